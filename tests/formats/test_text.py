import io

import pytest

from kernelgate.errors import GateError
from kernelgate.formats.text import decode, read_limited, read_stream

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("1\r\n", "1\n"),
        ("größe;1,5;µs ± 128×64\n", None),
        ("\x1b[1;32m3 µs\x1b[0m\n", "3 µs\n"),
        ("a,1,ms\n" * 40_000 + "b,1,µs\n", None),
    ],
    ids=["short", "not ASCII", "coloured", "ASCII until the end"],
)
def test_text_as_people_save_it(text, plain, encoding):
    assert decode(text.encode(encoding)) == (plain or text)


@pytest.mark.parametrize("data", [b"", bytes(range(256)), "µ".encode()[:1], "name".encode("utf-16")[:-1]])
def test_any_bytes_give_text(data):
    assert "\0" not in decode(data)


def test_a_file_or_a_stream_is_read_up_to_the_limit(tmp_path):
    (file := tmp_path / "file").write_bytes(b"12345")
    assert read_limited(file, 5) == b"12345"
    with pytest.raises(GateError, match="larger than the limit"):
        read_limited(file, 4)
    with pytest.raises(GateError, match="larger than the limit"):
        read_stream("a pipe", io.BytesIO(b"12345"), 4)
