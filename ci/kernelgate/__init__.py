"""CI for GPU kernels that cannot be green by accident.

The public Python API is `kernelgate.testing`, `kernelgate.timing.ab` and `kernelgate.sessions.register`.
Everything else may change.

PYTEST_DONT_REWRITE: this package is imported before pytest starts. Without that word, pytest would warn of it, which
stops a project whose warnings are errors.
"""

__version__ = "0.1.0"
