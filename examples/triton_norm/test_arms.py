from arms import OFF, ON
from norm import WIDEST, rms_norm

from kernelgate.testing import Arm, assert_close, assert_identical


def test_the_routes_differ_by_one_rounding(device, draw):
    x, weight, _ = draw(33, 4096)
    with device.arm(OFF):
        eager = rms_norm(x, weight)
    with device.arm(ON):
        assert_close(rms_norm(x, weight), eager, atol=0, rtol=2**-7)


def test_a_wide_row_is_declined(device, draw):
    x, weight, _ = draw(2, WIDEST + 1)
    with device.arm(OFF):
        eager = rms_norm(x, weight)
    with device.arm(Arm("on", route="eager", env=ON.env)):
        assert_identical(rms_norm(x, weight), eager)
