from kernelgate.evidence.cell import Problem
from kernelgate.github import job
from tests.projects import Folder
from tests.results import junit


def test_escaping(monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    [line] = job.annotations([Problem(code="a,b", message="100%0A\r\n::stop-commands::x ##[group]")])
    assert line == "::error title=kernelgate%3A a%2Cb::100%250A%0D%0A::stop-commands::x ## [group]"


def test_a_job_gets_a_summary_and_ten_annotations_and_no_other_command(tmp_path):
    folder = Folder(tmp_path, {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(tmp_path / "summary")})
    folder.write("summary", "earlier\n" * 124_000)
    failure = "<testcase><failure>x\n  ::add-mask::y ##[error]z</failure></testcase>"
    folder.write("a.xml", junit(*[failure] * 300))
    run = folder.kernelgate("collect", "a.xml", "--out", "out")
    commands = [line for line in run.stdout.splitlines() if line.lstrip().startswith("::") or "##[" in line]
    assert [line.partition(" title=")[0] for line in commands] == ["::error"] * 10
    assert "192 more problems" in commands[-1]
    assert (
        folder.read("summary").rpartition("earlier\n")[2].startswith("<!-- kernelgate report -->\n# kernelgate: failed")
    )
    assert (tmp_path / "summary").stat().st_size < 2**20
    assert folder.kernelgate("collect", "a.xml", "--out", "out", "--json").summary["tests"]["failed"] == 300


def test_nothing_is_annotated_elsewhere(monkeypatch):
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    assert list(job.annotations([Problem(code="a", message="b")])) == []
