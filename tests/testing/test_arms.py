import importlib

import pytest

from kernelgate.testing import Arm


@pytest.mark.parametrize("statement", ["import email.mime", "from email import mime", "import email.mime.text"])
def test_a_module_is_absent_however_it_is_imported_and_then_comes_back(statement):
    importlib.import_module("email.mime.text")
    with Arm("bare", "plain", without=("email.mime",))._applied(), pytest.raises(ImportError):
        exec(statement)
    exec(statement)
