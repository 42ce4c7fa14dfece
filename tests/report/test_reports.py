import lxml.html
import pytest
from markdown_it import MarkdownIt

from kernelgate.collect import Collection, collect
from kernelgate.evidence.cases import Case, CaseGroup, Result, Results
from kernelgate.evidence.cell import Problem
from kernelgate.evidence.rows import Benchmark, Conditions, Row, Samples, Work
from kernelgate.report import html, markdown
from kernelgate.report.outline import outline
from tests.results import evidence, plan

HOSTILE = '</pre><script>alert(1)</script> <img src=x onerror="y"> | *b* _i_ [l](x) `c` ``` &amp; $m$ ~~s~~ \\'


def rendered(text):
    return lxml.html.fromstring(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))


def page_of(name):
    cases = [Case(name, name, Result.FAILED, message=name, output=f"```\n# {name}\n````")]
    loose = Results([CaseGroup(name, cases)], [Benchmark(name, 1.0, device=name)], not_measured=[f"# {name}"])
    return outline(Collection([], loose))


@pytest.mark.parametrize(
    "view", [lambda page: rendered(markdown.render(page)), lambda page: lxml.html.fromstring(html.render(page))]
)
def test_names_and_logs_stay_text(view):
    hostile, harmless = view(page_of(HOSTILE)), view(page_of("harmless"))
    assert [element.tag for element in hostile.iter()] == [element.tag for element in harmless.iter()]
    assert hostile.text_content().count(HOSTILE) == harmless.text_content().count("harmless") > 5


def test_markdown_mentions_nobody():
    prose = rendered(markdown.render(page_of("@someone #12 http://example.com")))
    for element in prose.xpath("//td | //strong | //li"):
        assert not any(part in element.text_content() for part in ("@someone", "#12", "http://"))


def test_markdown_stays_under_a_mebibyte_with_failures_first_and_every_section():
    cases = [Case(f"case {n} " + "名" * 900, "", Result.FAILED, message="誤" * 9000) for n in range(3000)]
    loose = Results([CaseGroup(f"{n} " + "組" * 900, [case]) for n, case in enumerate(cases)])
    text = markdown.render(outline(Collection([], loose)))
    assert len(text.encode()) < 2**20
    assert [each.text for each in rendered(text).xpath("//h2")] == ["Problems", "Failures", "Cases", "Not measured"]
    assert "more, in report.html" in text


def test_hundreds_of_one_problem_hide_no_other_and_scroll_in_a_box():
    problems = [Problem(code="grew", message=f"kernel {n}") for n in range(300)] + [Problem(code="rare", message="x")]
    page = lxml.html.fromstring(html.render(outline(Collection([], Results(problems=problems)))))
    [section] = page.xpath("//section[h2='Problems']")
    assert page.xpath("//nav/a[.='Problems']/@href") == [f"#{section.get('id')}"]
    assert section.find("p").text.startswith("1 × rare, 300 × grew")
    assert section.xpath("div[contains(@class, 'long')]/pre")[0].text_content().startswith("[rare] x\n[grew]")


@pytest.fixture
def full_page(tmp_path):
    def row(name, ratio, verdict, **more):
        arms = {
            "baseline": Samples(arm="off", route="old", peak_bytes=2**20, rounds=[[2e-3, 2.01e-3]] * 6),
            "candidate": Samples(arm="on", route="new", peak_bytes=2**21, rounds=[[2e-3 * ratio]] * 6),
        }
        state = [Conditions(core_mhz=1400, throttled_by=["heat"]), Conditions(core_mhz=1980)]
        method = {"threshold": 0.01, "mode": "flushed", "unit": "process", "conditions": state}
        interval = ratio - 0.002, ratio + 0.002
        return Row(
            name=name, verdict=verdict, ratio=ratio, interval=interval, noise_floor=0.003, **method, **arms, **more
        )

    rows = [row("large", 0.5, "faster", work=Work(bytes=1e9)), row("small", 1.125, "slower", accepted="kept for large")]
    evidence(tmp_path / "a", "build")
    evidence(tmp_path / "b", status="failed")
    evidence(tmp_path / "c", attempt=2)
    evidence(tmp_path / "d", level="simulated")
    evidence(tmp_path / "e", "throughput", rows=rows)
    return outline(collect([tmp_path], plan_file=plan(tmp_path / "plan.json", "equivalence")))


@pytest.mark.parametrize(
    "expected",
    [
        "| sm_90 | s | ✅ passed | ✅ passed (simulated)<br>⚠️ flaky (hardware) |",
        "| ❌ missing (needs hardware) | ✅ passed (hardware) |",
        "Time ratio 0.750 (geomean; 0.500 to 1.125). Threshold 1%, 6 processes an arm, flushed mode.",
        "Core clock 1400 to 1980 MHz, throttled by heat.",
        "| 1 ms (new) | 0.500 | 0.498 to 0.502 | 0.30% | ✅ faster | 1,000 GB/s | 1.0 → 2.0 MiB |",
        "- small may be slower: kept for large",
        "| k.cubin | 1 | abc |",
        "## Not measured\n\n- sm_90 / s / equivalence, at level hardware.",
    ],
    ids=range(8),
)
def test_what_a_reviewer_reads(full_page, expected):
    assert expected in markdown.render(full_page)


def test_the_page_needs_nothing_but_itself_and_plots_each_row(full_page):
    page = lxml.html.fromstring(html.render(full_page))
    assert page.xpath("//*[@src or @href[not(starts-with(., '#'))]]") == []
    [one] = {float(line.get("d")[1:].split()[0]) for line in page.find_class("one")}
    faster, slower = (float(dot.get("cx")) for dot in page.xpath("//circle"))
    assert faster < one < slower
    assert all(
        float(band.get("x")) < one < float(band.get("x")) + float(band.get("width"))
        for band in page.find_class("noise")
    )
    assert page.find_class("baseline")
    assert page.find_class("candidate")
