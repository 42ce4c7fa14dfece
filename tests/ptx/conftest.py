import shutil

import pytest


@pytest.fixture
def nvcc(needs):
    needs(shutil.which("nvcc"), "nvcc")
    return "nvcc"
