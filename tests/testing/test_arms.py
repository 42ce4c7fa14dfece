import importlib

import pytest

from kernelgate.testing import Arm
from kernelgate.testing.base_device import applied


@pytest.mark.parametrize("statement", ["import email.mime", "from email import mime", "import email.mime.text"])
def test_a_module_is_absent_however_it_is_imported_and_then_comes_back(statement):
    importlib.import_module("email.mime.text")
    with applied(Arm("bare", "plain", without=("email.mime",))), pytest.raises(ImportError):
        exec(statement)
    exec(statement)
