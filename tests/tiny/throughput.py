from cases import OFF, ON, scale

from kernelgate.testing import assert_identical


def test_speed(device, values):
    def check(out):
        assert_identical(out, 2 * values)

    device.time("scale", lambda: scale(device, values), check=check, baseline=OFF, candidate=ON, flops=1e9)
