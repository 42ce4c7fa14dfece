"""The manual against the product."""

import re
from itertools import product

import pytest

from kernelgate import sessions, testing, timing
from kernelgate.config.load import load
from kernelgate.config.section import matches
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
def test_the_published_figures_meet_their_floors(suite):
    section = (REPOSITORY / "docs/speed.md").read_text().partition(f"## {suite}\n")[2].partition("\n## ")[0]
    rows = re.findall(r"(?m)^\| `(\S+)` \|.*?\| ([\d,]+) \|.*?\| (.*?) \| \**([\d.]*)", section)
    floors = load(REPOSITORY / "kernelgate.yml").variants("sm_90", suite)["default"].entry.throughput.floors
    rates, speedups = [], []  # each figure over its floor
    for (name, tflops, peer, ratio), floor in product(rows, floors):
        if matches(name, [floor.row]) and floor.tflops:
            rates.append(float(tflops.replace(",", "")) / floor.tflops)
        if matches(name, [floor.row]) and floor.peer and matches(peer, [floor.peer.removeprefix("cast + ")]):
            speedups.append(1 / float(ratio) / floor.speedup)
    assert 1 < min(rates) <= max(rates) < 1 / 0.8  # the page says that floors are up to 20% under
    assert 1 < min(speedups) < 1 / 0.8
