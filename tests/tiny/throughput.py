from cases import OFF, ON, scale


def test_speed(device, values):
    device.time("scale", lambda: scale(device, values), baseline=OFF, candidate=ON, flops=1e9)
