import pytest

from kernelgate.github.audit import audit_repository
from kernelgate.github.audit.dry_run import Trust
from tests.projects import Folder


@pytest.fixture
def audit(tmp_path):
    def run(*, strict=False, hosted=(), approved=(), **files):
        for name, text in files.items():
            Folder(tmp_path).write(f".github/workflows/{name}.yml", text)
        return audit_repository(tmp_path, Trust(hosted, approved), strict=strict)

    return run
