from arms import OFF, ON
from norm import rms_norm

from kernelgate.testing import assert_relative_l2


def test_speed(device, draw):
    x, weight, expected = draw(1024, 4096)
    device.time(
        "1024 x 4096",
        lambda: rms_norm(x, weight),
        check=lambda out: assert_relative_l2(out, expected, 3e-3),
        baseline=OFF,
        candidate=ON,
        bytes=2 * x.nbytes,
    )
