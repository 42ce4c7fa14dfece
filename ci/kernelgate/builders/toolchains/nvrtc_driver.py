"""NVRTC as a program, so that it runs in parallel and under a time limit like any other compiler.

    nvrtc_driver.py LIBRARY SOURCE CUBIN PTX OPTION...

It uses ctypes because cuda-bindings loads only the NVRTC of its own major version.
"""

import ctypes
import sys
from pathlib import Path


def main(library: str, source: str, cubin: str, ptx: str, *options: str) -> int:
    for builtins in Path(library).parent.glob("libnvrtc-builtins.so.*"):
        ctypes.CDLL(str(builtins))  # NVRTC asks for it by name alone
    nvrtc = ctypes.CDLL(library)
    program = ctypes.c_void_p()

    def fetch(what: str) -> bytes:
        size = ctypes.c_size_t()
        nvrtc[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
        data = ctypes.create_string_buffer(size.value)
        nvrtc[f"nvrtcGet{what}"](program, data)
        return data.raw

    status = nvrtc.nvrtcCreateProgram(ctypes.byref(program), Path(source).read_bytes(), source.encode(), 0, None, None)
    words = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    status = status or nvrtc.nvrtcCompileProgram(program, len(options), words)
    sys.stderr.buffer.write(fetch("ProgramLog").rstrip(b"\0"))
    if status == 0:
        Path(cubin).write_bytes(fetch("CUBIN"))
        Path(ptx).write_bytes(fetch("PTX").rstrip(b"\0"))
    return int(status)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
