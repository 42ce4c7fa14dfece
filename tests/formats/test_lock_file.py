import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from kernelgate.errors import GateError
from kernelgate.formats import lock_file

FORMAT_1 = """\
# Each kernel's resources, by arch, variant and compiler. `kernelgate lock` updates this file.
format: 1
archs:
  sm_90:
    default:
      nvcc 13.0.88:
        gemm<64, true>: {registers: 96, shared_bytes: 0, stack_bytes: 0, code_bytes: 4096}
"""


def test_format_1_opens_and_is_written_back_as_it_was(tmp_path):
    (tmp_path / "a").write_text(FORMAT_1)
    lock_file.write(tmp_path / "b", lock_file.read(tmp_path / "a"))
    assert (tmp_path / "b").read_text() == FORMAT_1


@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1))
@example("k<" + "a::b<1>, " * 300 + ">")
@example("null")
def test_any_name_stays_text(tmp_path_factory, name):
    file = tmp_path_factory.getbasetemp() / "names.lock"
    locked = {"sm_90": {"on": {"1.0": {name: lock_file.Resources(shared_bytes=0, code_bytes=1)}, "none": {}}}}
    lock_file.write(file, locked)
    assert lock_file.read(file) == locked


@pytest.mark.parametrize(
    "text",
    [
        "",
        FORMAT_1.replace("format: 1", "format: 2"),
        FORMAT_1.replace("registers", "register"),
        FORMAT_1.replace("96", "-1"),
        FORMAT_1 + FORMAT_1.splitlines()[-1],
        FORMAT_1[:-9],
    ],
    ids=["empty", "newer", "typo", "negative", "twice", "cut"],
)
def test_a_damaged_file_is_a_clear_error(tmp_path, text):
    (tmp_path / "a.lock").write_text(text)
    with pytest.raises(GateError, match=r"the lock file a\.lock"):
        lock_file.read(tmp_path / "a.lock")
