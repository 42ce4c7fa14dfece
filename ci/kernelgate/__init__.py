"""CI for GPU kernels that cannot be green by accident.

The public Python API is `kernelgate.testing`, `kernelgate.timing.ab` and `kernelgate.sessions.register`.
Everything else may change.
"""

__version__ = "0.1.0"
