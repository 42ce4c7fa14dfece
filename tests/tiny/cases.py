import os

import numpy as np

from kernelgate.testing import Arm, assert_identical

OFF, ON = Arm("off", "plain", {"FAST": None}), Arm("on", "fast", {"FAST": "1"})


def scale(device, values, count=None):
    out = device.output(values.shape, np.float32)
    kernel = "scale_fast" if os.environ.get("FAST") else "scale_plain"
    device.launch(kernel, len(values) // 64 + 1, 64, out, device.input(values), 2.0, count or len(values))
    return out


def check(device, values, arm=OFF):
    with device.arm(arm):
        assert_identical(scale(device, values), 2 * values)
