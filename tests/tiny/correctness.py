from cases import ON, check


def test_plain(device, values):
    check(device, values)


def test_fast(device, values):
    check(device, values, ON)
