import shutil

import pytest

from tests.projects import REPOSITORY, Folder

pytest.register_assert_rewrite("tests.faults.planting")


@pytest.fixture
def copy(tmp_path):
    """With no lock files, so that a fault goes red for what it does, and not for the size of its code."""
    Folder.copy("kernels", tmp_path / "kernels")
    config = shutil.copy(REPOSITORY / "kernelgate.yml", tmp_path / "kernelgate.yml")
    config.write_text(config.read_text().replace("      lock: kernels.lock\n", ""))
    return Folder(tmp_path)
