"""An ordinary pytest file, which knows nothing of kernelgate but where the build went."""

import os
import random
import subprocess
import zlib

import pytest


@pytest.mark.parametrize("table", ["0", "1"])
@pytest.mark.parametrize("size", [0, 1, 65_535, 65_537])
def test_against_zlib(size, table):
    data = random.Random(os.environ["KERNELGATE_SEED"]).randbytes(size)
    printed = subprocess.check_output([f"{os.environ['KERNELGATE_BUILD']}/crc32"], input=data, env={"CRC_TABLE": table})
    assert int(printed, 16) == zlib.crc32(data)
