"""Result files, recognised by content. A new format is one reader, and one line in the table here."""

from functools import partial

from pydantic import ValidationError

from kernelgate.config.stages import TableHint
from kernelgate.errors import GateError
from kernelgate.evidence.cases import Results
from kernelgate.formats import (
    backend_ops,
    benchmarks,
    first_mistake,
    junit,
    llama_bench,
    tables,
    unreadable,
    vllm_bench,
)
from kernelgate.formats.document import Document, Malformed
from kernelgate.formats.tables import Origin, Search
from kernelgate.formats.text import decode

_READERS = {
    "JUnit XML": junit.read,
    "test-backend-ops": backend_ops.read,  # before the JSON readers, which a line of its log could stop
    "vllm bench": vllm_bench.read,  # before any reader that would take the times of failed requests
    "kernelgate samples": benchmarks.read_samples,
    "nvbench": benchmarks.read_nvbench,
    "pytest-benchmark": benchmarks.read_pytest_benchmark,
    "Google Benchmark": benchmarks.read_google,
    "hyperfine": benchmarks.read_hyperfine,
    "llama-bench": llama_bench.read,
    "CSV or JSON of name, value and unit": benchmarks.read_plain,
}
_TABLE = "a table with units"  # the last resort
_FIXED_TABLES = (llama_bench.read, benchmarks.read_plain)  # they give way to a hint that names their columns


def read_results(name: str, data: bytes, search: Search | None = None) -> Results | None:
    """None for a file of no known format. One of a known format that cannot be read is a GateError.

    With `search`, any table of figures is a known format.
    """
    document = Document(decode(data), data)
    any_table = {_TABLE: partial(tables.read, file=name, search=search)} if search else {}
    for kind, read in (_READERS | any_table).items():
        try:
            if search and read in _FIXED_TABLES and tables.is_hinted(document, search):
                continue
            results = read(document)
            if search and results and read is llama_bench.read:
                results.extend(tables.beside_llama_bench(document, name))
        except Malformed as error:
            raise unreadable(name, str(error)) from None
        except ValidationError as error:
            raise unreadable(name, f"it looks like {kind}, but {first_mistake(error)}") from None
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            cause = f"the key {error} is missing" if isinstance(error, KeyError) else f"a value is wrong ({error})"
            raise unreadable(name, f"it looks like {kind}, but {cause}") from None
        if results is not None:
            results.problems = [problem.led_by(f"{name}: ") for problem in results.problems]
            return results
    return None


def read_printed(name: str, output: bytes, log: bytes, hint: TableHint) -> Results | None:
    """What a benchmark printed. If its output has no results, its standard error is searched: loggers write there."""
    if results := read_results(name, output, Search(hint, Origin.OUTPUT)):
        return results
    try:
        results = tables.read(Document(decode(log)), name, Search(hint, Origin.LOG))
    except Malformed as error:
        raise unreadable(f"{name} to standard error", str(error)) from None
    if results is None and hint != TableHint():
        raise unreadable(name, "it holds no table, though columns of one were asked for")
    return results


def unknown_format(name: str) -> GateError:
    return unreadable(name, f"it is none of {', '.join([*_READERS, _TABLE])}")
