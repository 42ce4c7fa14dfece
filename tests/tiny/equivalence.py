from cases import OFF, ON, scale

from kernelgate.testing import assert_identical


def test_arms(device, values):
    with device.arm(OFF):
        baseline = scale(device, values)
    device.assert_unchanged(baseline)
    with device.arm(ON):
        assert_identical(scale(device, values), baseline)
