"""The manual against the product."""

import re

import pytest

from kernelgate import sessions, testing, timing
from kernelgate.config.load import load
from tests.projects import REPOSITORY

PAGES = [
    REPOSITORY / "README.md",
    *sorted(REPOSITORY.glob("docs/*.md")),
    *sorted(REPOSITORY.glob("kernels/*/README.md")),
]


def anchors(page):
    return {
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
        for title in re.findall(r"(?m)^#+ (.*)", page.read_text())
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_leads_to_every_page():
    manual = (REPOSITORY / "README.md").read_text().partition("## Manual")[2]
    assert {page.name for page in REPOSITORY.glob("docs/*.md")} == set(re.findall(r"docs/([\w-]+\.md)", manual))


def test_one_page_lists_the_whole_api():
    listed = set(re.findall(r"(\w+)`", (REPOSITORY / "docs/api.md").read_text()))
    assert {name for module in (sessions, testing, timing) for name in module.__all__} <= listed


@pytest.mark.parametrize("name", ["saxpy.hip", "test_saxpy.py"])
def test_the_tutorial_makes_the_example(name):
    assert (REPOSITORY / "examples/saxpy" / name).read_text() in (REPOSITORY / "docs/tutorial.md").read_text()


@pytest.mark.parametrize("suite", ["paged_prefill", "long_prefill", "mqa_logits", "quant_attention"])
def test_each_figure_of_speed_has_a_floor_a_tenth_under_it(suite):
    section = (REPOSITORY / "docs/speed.md").read_text().partition(f"## {suite}\n")[2].partition("\n## ")[0]
    rows = re.findall(r"(?m)^\| `(\S+?)`.*?\|.*?\| (\d*) \|.*?\| ([\d.]+)× \| ([\d.]*)", section)
    figures = [(name, 0.9 * float(figure)) for name, *cells in rows for figure in cells if figure]
    floors = load(REPOSITORY / "kernelgate.yml").variants("sm_90", suite)["default"].entry.throughput.floors
    declared = [(floor.row, least) for floor in floors for least in (floor.tflops, floor.speedup) if least]
    assert figures
    assert declared == [(name, pytest.approx(least, rel=0.01)) for name, least in figures]
