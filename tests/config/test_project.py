import pytest

from kernelgate.config.load import load
from kernelgate.config.section import matches
from kernelgate.errors import UsageError
from tests.projects import REPOSITORY


@pytest.fixture
def refusal(tiny, monkeypatch):
    monkeypatch.chdir(tiny.root)

    def attempt():
        with pytest.raises(UsageError) as caught:
            load()
        return str(caught.value)

    return attempt


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("suites:", "suits:", 7, 'unknown key "suits". Did you mean "suites"?'),
        ("    correctness:", "    corectness:", 17, 'Did you mean "correctness"?'),
        ("      kernels:", "      kernel:", 13, 'Did you mean "kernels"?'),
        ("  gfx942:", "  gxf942:", 3, 'unknown arch "gxf942". Did you mean "gfx942"?'),
        ("sm_70, sm_90", "sm70, sm_90", 10, 'Did you mean "sm_70"?'),
        ("sm_70, sm_90", "sm_75, sm_90", 10, '"sm_75" is not declared'),
        ("toolchain: clang", "toolchain: nvcc", 2, "Valid: clang, hipcc."),
        ("[scale.cu]", "scale.cu", 12, "valid list; found 'scale.cu'"),
        ("[scale.cu]", "[*.cu]", 12, "Quote a value that starts with *"),
        ("[scale.cu]", "[scale.cu]\n      forbidden: [a<1, true>]", 13, '"true>" is a part of a name that YAML split'),
        ("budget_seconds: 0.001", "threshold: 5", 27, "5 would mean 500%. Write 5%"),
        ("[scale.cu]", "[]", 12, "at least 1 item"),
        ("[scale.cu]", "[scales.cu]", 12, 'does not exist. Did you mean "scale.cu"?'),
        ("[scale.cu]", "[scale.cu, ./scale.cu]", 12, 'both build "scale"'),
        ("[scale.cu]", "[scale.cu]\n      flags: {nvc: [-G]}", 13, 'Did you mean "nvcc"?'),
        ("{plain: 1, fast: 1}", "{plain: one, fast: 1}", 19, "valid integer; found 'one'"),
        ("{plain: 1, fast: 1}", "{plain: true, fast: 1}", 19, "valid integer; found True"),
        ("{plain: 1, fast: 1}", "{plain: 1, fats: 1}", 19, 'unknown route "fats". Did you mean "fast"?'),
        ("fast: [scale_fast]", "fast: [scale_fats]", 16, 'no declared kernel matches it. Did you mean "scale_fast"?'),
        ("    path: .\n", "", 8, 'the key "path" is missing'),
        ("    path: .\n", "    path: .\n    kind: wraped\n", 10, 'Did you mean "wrapped"?'),
        ("    equivalence:", "    correctness:", 20, "given twice"),
        ("[throughput.py]", "[throughput.py]\n      floors: [{row: a, device: b}]", 25, "needs speedup, tflops"),
        ("[throughput.py]", "[throughput.py]\n      mode: hto", 25, 'Did you mean "hot"?'),
        ("[throughput.py]", "[throughput.py]\n      mode: cold\n      samples: 9", 23, "one sample a process"),
        ("  tiny:", "  ../tiny:", 8, "should match pattern"),
        ("    path: .", "\tpath: .", 9, "not valid YAML"),
    ],
)
def test_a_mistake_comes_with_file_line_and_remedy(tiny, refusal, old, new, line, said):
    tiny.edit("kernelgate.yml", old, new)
    first = refusal().splitlines()[0]
    assert first.startswith(f"kernelgate.yml:{line}: ")
    assert said in first


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", 'the key "archs" is missing'),
        (b"- a\n", "should be a mapping"),
        (b"\x80\x00", "not valid YAML"),
        (b"archs: &loop {cpu: *loop}\nsuites: {}", 'unknown key "cpu"'),
        (b"archs: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_a_file_that_is_no_configuration(tiny, refusal, content, said):
    (tiny.root / "kernelgate.yml").write_bytes(content)
    assert said in refusal()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tiny, encoding):
    file = tiny.root / "kernelgate.yml"
    plain = load(file)
    file.write_text(file.read_text(), encoding=encoding, newline="\r\n")
    assert load(file).config == plain.config


def test_a_number_where_a_name_belongs_is_one_mistake(tiny, refusal):
    suite = "{kind: wrapped, path: ., archs: [cpu], inputs: [], build: {sources: [.]}, "
    suite += "correctness: {command: a, each: [a, 2]}}"
    tiny.write("kernelgate.yml", f"archs: {{cpu: }}\nsuites: {{s: {suite}}}")
    said = "kernelgate.yml:2: suites.s.correctness.each.1: Input should be a valid string; found 2. Put it in quotes."
    assert refusal() == said


def test_it_is_found_from_a_folder_below(tiny, monkeypatch):
    (tiny.root / "below").mkdir()
    monkeypatch.chdir(tiny.root / "below")
    assert load().root == tiny.root


def test_where_there_is_none_the_next_step_is_named(tiny, refusal):
    misnamed = (tiny.root / "kernelgate.yml").rename(tiny.root / "kernelgate.yaml")
    assert "Rename kernelgate.yaml" in refusal()
    misnamed.unlink()
    assert "`kernelgate init` writes one" in refusal()


def test_a_suite_of_other_archs_is_no_typing_mistake():
    project = load(REPOSITORY / "kernelgate.yml")
    with pytest.raises(UsageError, match='"long_prefill" runs on sm_70, sm_90, and not on gfx1201'):
        project.chosen([project.arch("gfx1201")], ["long_prefill"])


def test_an_arch_appears_once_it_has_a_suite(tiny):
    project = load(tiny.root / "kernelgate.yml")
    assert [arch.name for arch in project.archs] == ["gfx1201", "sm_70", "sm_90"]
    with pytest.raises(UsageError, match=r'no suite in .* names "gfx942"'):
        project.arch("gfx942")


def test_this_repository_declares_its_eight_archs():
    declared = load(REPOSITORY / "kernelgate.yml").config.archs
    assert list(declared) == ["gfx1201", "gfx942", "gfx950", "sm_70", "sm_75", "sm_86", "sm_89", "sm_90"]


def test_only_a_star_is_special_in_a_pattern():
    assert matches("test_a[d512]", ["other", "test_a[d*]"])
    assert not matches("test_ad", ["test_a[d512]", "test_a?", "test_a"])


@pytest.mark.parametrize(("written", "share"), [("7%", 0.07), ("0.07", 0.07), ("100%", 1), ("250%", 2.5)])
def test_a_threshold_keeps_its_meaning_in_a_variant(tiny, written, share):
    tiny.edit("kernelgate.yml", "budget_seconds: 0.001", f"threshold: {written}")
    [variant] = load(tiny.root / "kernelgate.yml").variants("sm_90", "tiny").values()
    assert variant.entry.throughput.threshold == share
