"""CI for GPU kernels that cannot be green by accident.

The public Python API is `kernelgate.testing` and `kernelgate.sessions.register`. Every other module may change.
"""

__version__ = "0.1.0"
