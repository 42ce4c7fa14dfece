"""The plan, as the pure function that it is."""

import pytest

from kernelgate.config.load import load
from kernelgate.evidence.cell import Stage
from kernelgate.plan import Base, Checkout, Request, plan

BUILD = {"sources": ["source"], "command": "make", "binaries": ["a"]}
ARMS = {"commands": {"c": "true"}, "baseline": {}, "candidate": {}}
STAGES = {"correctness": {"command": "true"}, "equivalence": ARMS, "throughput": ARMS}


def planned(wrapped, *stages, arch="cpu", variants=(), is_against=False, **request):
    project = load(wrapped.root / "kernelgate.yml")
    at_base = Checkout(load(project.file), wrapped.root, "main")
    base = Base("main", "abc", at_base, (wrapped.root, wrapped.root)) if is_against else None
    chosen = project.chosen([project.arch(arch)], (), variants)
    return plan(project, Request(chosen, [Stage(stage) for stage in stages] or list(Stage), **request), base)


def titles(tasks):
    """With ! for a task that runs even if its evidence is current."""
    return [task.title.replace(" / ", " ") + "!" * task.must_run for task in tasks]


def test_a_stage_comes_after_those_that_it_needs_and_only_it_is_filtered(wrapped):
    tasks = planned(wrapped.declare(**STAGES), "throughput", selection="some")
    assert titles(tasks) == ["cpu s build", "cpu s correctness", "cpu s equivalence", "cpu s throughput!"]
    assert [task.selection for task in tasks] == [None, None, None, "some"]
    assert tasks[-1].needs == tuple(tasks[:-1])


def test_the_base_commit_is_further_tasks(wrapped):
    tasks = planned(wrapped.declare(**STAGES), is_against=True)
    at_base = [task for task in tasks if task.checkout.ref]
    assert titles(at_base) == ["cpu s build at main", "cpu s correctness at main", "cpu s equivalence at main!"]
    assert not any(task.is_reported for task in at_base)
    assert set(tasks[-1].at_base.needs) == set(at_base)


def test_so_is_a_size_base(wrapped):
    wrapped.declare(build=BUILD | {"size": {"base": "bare", "ratio": 2.0}}, variants={"bare": {"stages": ["build"]}})
    bare, default = planned(wrapped, variants=["default"])
    assert (default.size_base, bare.is_reported, bare.must_run) == (bare, False, False)
    assert titles(planned(wrapped)) == ["cpu s+bare build!", "cpu s build!"]


def test_and_a_fat_build_which_archs_share_only_if_their_recipes_agree(wrapped):
    own_flags = {"sm_120": {"env": {"FLAGS": "-DNEW"}}}
    wrapped.declare(archs=["sm_86", "sm_89", "sm_120"], build=BUILD | {"fat": True}, per_arch=own_flags)
    shared = [planned(wrapped, arch=arch)[-1].fat.variant.arch.name for arch in ("sm_86", "sm_89", "sm_120")]
    assert shared == ["sm_86", "sm_86", "sm_120"]


@pytest.mark.parametrize(
    ("change", "changed"),
    [
        ({"build": BUILD | {"size": {"bytes": 1}}}, ["build"]),
        ({"build": BUILD | {"command": "make -j"}}, list(Stage)),
        ({"env": {"A": 1}}, list(Stage)),
        ({"correctness": {"command": "false"}}, ["correctness"]),
        ({"throughput": ARMS | {"threshold": "9%"}}, ["throughput"]),
        ({"shards": 2}, []),
    ],
)
def test_a_key_follows_only_the_configuration_that_decides_its_task(wrapped, change, changed):
    before, after = (planned(wrapped.declare(**{"build": BUILD} | STAGES | more)) for more in ({}, change))
    assert [old.stage for old, new in zip(before, after, strict=True) if old.key != new.key] == changed
