"""Result files, recognised by content. A new format is one reader, and one line in the table here."""

from pydantic import ValidationError

from kernelgate.errors import GateError
from kernelgate.evidence.cases import Results
from kernelgate.formats import backend_ops, benchmarks, junit, llama_bench, vllm_bench
from kernelgate.formats.document import Document, Malformed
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


def read_results(name: str, data: bytes) -> Results | None:
    """None for a file of no known format. One of a known format that cannot be read is a GateError."""
    document = Document(decode(data), data)
    for kind, read in _READERS.items():
        try:
            results = read(document)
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


def unreadable(name: str, cause: str) -> GateError:
    return GateError("unreadable", f"{name} cannot be read: {cause}.")


def unknown_format(name: str) -> GateError:
    return unreadable(name, f"it is none of {', '.join(_READERS)}")


def first_mistake(error: ValidationError) -> str:
    first = error.errors()[0]
    if first["loc"] == ("format",) and type(first["input"]) is int:
        return f"it has format {first['input']!r}, which a newer kernelgate may read"
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
