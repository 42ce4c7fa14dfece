"""What happens inside and after a command."""

import pytest

from kernelgate import bash, processes
from kernelgate.errors import GateError

CRASH = "sh -c 'kill -SEGV $$'"


def run(command):
    return bash.run(command, seconds=60, cwd=None, env={}, finds_survivors=True)


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (f"{CRASH} | cat", 139),
        (f"{CRASH} | cat\necho done", 139),
        (f"{CRASH} | cat && echo done", 139),
        (f"{CRASH} | cat || exit 1", 139),
        ("sum=$(no-such-program | wc -c)", 127),
        ("(echo | (exit 3) | cat)", 3),
        ("f() { (exit 4) | cat; }; f; true", 4),
        ("trap 'echo bye' EXIT; (exit 5) | cat", 5),
        ("for i in 1 2; do (exit 6) |\n cat; done", 6),
    ],
)
def test_a_program_that_fails_in_a_pipe_fails_its_command(command, status):
    with pytest.raises(GateError, match=f"in the pipe into .* status {status}"):
        run(command).require_success("it")


@pytest.mark.parametrize(
    ("command", "doubted"),
    [
        ("yes | head -1", []),
        ("yes | grep -q y && [[ a == a ]]", []),
        ("n=$(grep absent /dev/null | wc -l); [ $n = 0 ]", [1]),
        ("no-such-program | cat || true", [127]),
        ("if no-such-program | grep -q x; then exit 1; fi", [127]),
        ('set +e; (exit 3) | cat; [ "${PIPESTATUS[0]}" = 3 ]', [3]),
    ],
)
def test_an_answer_or_a_handled_failure_is_at_most_a_doubt(command, doubted):
    finished = run(command)
    assert (finished.status, [failure.status for failure in finished.pipe_failures]) == (0, doubted)


def test_a_bare_wait_hides_no_failure_of_a_job_that_was_not_stopped_on_purpose():
    assert "in the background exited with status 3" in run("for i in 0 3 0; do (exit $i) & done; wait").ending
    assert run("sleep 60 & sleep 0.1; kill $!; wait").pipe_failures == ()
    assert run("(exit 3) & wait $! || true; wait").pipe_failures == ()


def test_a_process_that_outlives_its_command_is_named_and_a_helper_is_not():
    assert run("sleep 60 &").survivors == ("sleep",)
    assert run("echo a > >(cat)").survivors == ()


def test_endless_output_is_refused(monkeypatch):
    monkeypatch.setattr(processes, "MAX_OUTPUT_BYTES", 1 << 20)
    with pytest.raises(GateError, match="limit of 1 MiB"):
        run("head -c 2000000 /dev/zero; sleep 60")
