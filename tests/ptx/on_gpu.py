"""Runs every form on an NVIDIA GPU of sm_89 or later. It needs only the driver and NumPy.

`python -m tests.ptx.on_gpu FILE.npz` keeps the results, for a machine that has the simulator's compiler and no GPU.
"""

import ctypes
import hashlib
import sys

import numpy as np

from tests.ptx import float_forms, integer_forms, wave_forms
from tests.ptx.form import LANES, THREADS, module

FORMS = [*integer_forms.FORMS, *float_forms.FORMS, *wave_forms.FORMS]
_MAJOR, _MINOR = 75, 76
_BUFFER_BYTES = 64 * 8 * THREADS


class NoGpu(Exception):
    pass


def key(form):
    """A result is good only for the very kernel and inputs that gave it."""
    return hashlib.sha256(form.kernel("form").encode() + form.inputs.tobytes()).hexdigest()[:16]


def run(forms):
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise NoGpu from None

    def call(name, *arguments):
        if status := getattr(driver, name)(*arguments):
            raise RuntimeError(f"{name} gave error {status}")

    def made(name, *arguments):
        call(name, ctypes.byref(handle := ctypes.c_uint64()), *arguments)
        return handle

    if driver.cuInit(0) or tuple(made("cuDeviceGetAttribute", which, 0).value for which in (_MAJOR, _MINOR)) < (8, 9):
        raise NoGpu
    call("cuCtxSetCurrent", made("cuDevicePrimaryCtxRetain", 0))
    buffers = [made("cuMemAlloc_v2", ctypes.c_size_t(_BUFFER_BYTES)) for _ in ("inputs", "outputs")]
    arguments, results = (ctypes.c_void_p * 2)(*map(ctypes.addressof, buffers)), {}
    for form in forms:
        inputs, outputs = form.inputs, np.zeros((len(form.results), THREADS), np.uint64)
        try:
            kernel = made("cuModuleGetFunction", made("cuModuleLoadData", module([form]).encode()), b"form0")
            call("cuMemcpyHtoD_v2", buffers[0], inputs.ctypes, ctypes.c_size_t(inputs.nbytes))
            call("cuLaunchKernel", kernel, THREADS // LANES, 1, 1, LANES, 1, 1, 0, None, arguments, None)
            call("cuMemcpyDtoH_v2", outputs.ctypes, buffers[1], ctypes.c_size_t(outputs.nbytes))
            results[key(form)] = outputs
        except RuntimeError as error:  # its test then fails for want of a result
            print(f"{form.name}: {error}", file=sys.stderr)
    return results


if __name__ == "__main__":
    np.savez_compressed(sys.argv[1], **(found := run(FORMS)))
    print(f"{len(found)} of {len(FORMS)} forms ran")
