"""The plan: the tasks that a request comes to, in an order in which they can run.

Planning reads no file and starts no process. `run`, `plan`, the nox sessions and the workflows all use it.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from kernelgate.config.project import Project, Variant
from kernelgate.config.stages import CaseStage
from kernelgate.evidence.cell import Cell, Level, Shard, Stage
from kernelgate.files import digest

NEEDS = {
    Stage.BUILD: (),
    Stage.CORRECTNESS: (Stage.BUILD,),
    Stage.EQUIVALENCE: (Stage.BUILD,),
    Stage.THROUGHPUT: (Stage.BUILD, Stage.CORRECTNESS, Stage.EQUIVALENCE),
}


@dataclass(frozen=True)
class Request:
    """What is asked for. By default, every stage of every variant."""

    variants: Sequence[Variant] | None = None
    stages: Collection[Stage] = tuple(Stage)
    require: Level = Level.SIMULATED
    shard: Shard | None = None
    selection: str | None = None  # the filter of -k
    against: str | None = None
    seed: int = 0
    out: Path | None = None
    is_in_container: bool = False
    fails_fast: bool = False
    reuses: bool = False  # the passes of single cases
    is_seed_given: bool = False  # False: a pass with any seed can be reused
    step: "Step | None" = None


@dataclass(frozen=True, eq=False)
class Checkout:
    """The user's working tree, or a copy of the base commit."""

    project: Project
    out: Path  # its evidence folder
    ref: str | None = None  # None: the working tree


@dataclass(frozen=True)
class Base:
    """The commit of --against."""

    ref: str
    commit: str
    checkout: Checkout
    tops: tuple[Path, Path]  # of the repository, and of its copy at this commit


@dataclass(frozen=True)
class Step:
    """A step of a bisection: a commit takes the working tree's place, and is timed only against the base."""

    commit: Base
    rounds: int


@dataclass(frozen=True, eq=False)
class Task:
    """One stage of one variant, in one checkout."""

    checkout: Checkout
    variant: Variant
    stage: Stage
    must_run: bool = False  # False: current evidence serves
    is_reported: bool = False
    is_gated: bool = True  # False: another task only wants its binaries or its cases
    is_shared: bool = False  # the one build for all the archs of a fat suite
    shard: Shard | None = None
    selection: str | None = None
    needs: tuple["Task", ...] = ()  # earlier stages, which must have passed. The build is the first
    fat: "Task | None" = None  # the shared build that this build copies
    size_base: "Task | None" = None  # the build that its size is measured against
    base: Base | None = None  # the commit that it is compared with, or that it runs at
    at_base: "Task | None" = None  # the same stage at that commit, if the commit has it
    timed_variants: int = 1  # how many variants share the run's error rate
    rounds: int | None = None  # set in a step of a bisection

    def cell(self, level: Level = Level.BUILT) -> Cell:
        names = {"arch": self.variant.arch.name, "suite": self.variant.suite, "variant": self.variant.name}
        return Cell(**names, stage=self.stage, shard=self.shard, level=level)

    @property
    def title(self) -> str:
        return f"{self.cell()} at {self.checkout.ref}" if self.checkout.ref else str(self.cell())

    @property
    def is_strict(self) -> bool:
        return self.checkout.project.config.strict

    @property
    def is_whole(self) -> bool:
        """Whether it runs all its cases."""
        return self.selection is None and self.shard is None

    @property
    def build(self) -> "Task":
        return self.needs[0] if self.needs else self

    @property
    def section(self) -> CaseStage:
        return self.variant.entry.case_stages[self.stage]

    @property
    def compiles(self) -> bool:
        """Whether its cases compile the suite's kernels, so that the build's gates on binaries come here."""
        return self.stage is Stage.CORRECTNESS and bool(self.variant.triton_limits)

    @property
    def proving_stages(self) -> tuple[Stage, ...]:
        """The stages whose launches count for `must_launch`. Throughput does not run everywhere."""
        return tuple(stage for stage in self.variant.stages if stage in (Stage.CORRECTNESS, Stage.EQUIVALENCE))

    @cached_property
    def key(self) -> str:
        """A digest of the configuration that decides its result. inputs.py adds the files."""
        entry = self.variant.entry
        if self.stage is Stage.BUILD:
            own = [entry.build.model_dump(), self.variant.stages]
        else:
            shared = entry.model_dump(include={"routes", "env", "gpus", "inputs", "test_folders"})
            own = [self.section.model_dump(), shared, entry.build.must_launch, self.proving_stages]
            own += [entry.build.model_dump(), limits.model_dump()] if (limits := self.variant.triton_limits) else []
        return digest(recipe_key(self.variant), self.variant.arch.name, self.stage, own, self.is_strict)


def recipe_key(variant: Variant) -> str:
    """A digest of the configuration that decides a variant's binaries."""
    archs, entry = [arch.name for arch in variant.built_archs], variant.entry
    ways = variant.arch_entry.toolchain, variant.is_traced, variant.runs_as_ptx, bool(variant.triton_limits)
    return digest(archs, variant.name, entry.build.recipe, entry.env, *ways)


def plan(project: Project, request: Request, base: Base | None = None) -> list[Task]:
    """The tasks that were asked for, each after the tasks that it needs."""
    planner = _Planner(Checkout(project, request.out or project.root / "evidence"), request, base)
    if request.step:
        return planner.plan_step(request.step)
    for variant in planner.chosen:
        for stage in variant.stages:
            if stage in request.stages:
                planner.add(planner.working_tree, variant, stage)
    return list(planner.tasks.values())


class _Planner:
    def __init__(self, working_tree: Checkout, request: Request, base: Base | None) -> None:
        self.working_tree, self._request, self._base = working_tree, request, base
        self.chosen = dict.fromkeys(working_tree.project.all_variants if request.variants is None else request.variants)
        self.tasks: dict[object, Task] = {}
        self._timed_variants = sum(Stage.THROUGHPUT in variant.stages for variant in self.chosen)

    def plan_step(self, step: Step) -> list[Task]:
        """The step's commit is planned as a base is: with no gates, and kept away from the working tree's code."""
        project, timed = step.commit.checkout.project, []
        own = [project.variants(variant.arch.name, variant.suite).get(variant.name) for variant in self.chosen]
        later = _Planner(self.working_tree, replace(self._request, variants=list(filter(None, own))), step.commit)
        for variant in self.chosen:
            before, after = (planner._at_base(variant, Stage.THROUGHPUT) for planner in (self, later))
            if before and after:
                timed.append(replace(after, at_base=before, rounds=step.rounds, must_run=True))
        return [*self.tasks.values(), *later.tasks.values(), *timed]

    def add(self, checkout: Checkout, variant: Variant, stage: Stage) -> Task:
        if (variant, stage) not in self.tasks:
            self.tasks[variant, stage] = self._task(checkout, variant, stage)
        return self.tasks[variant, stage]

    def _task(self, checkout: Checkout, variant: Variant, stage: Stage) -> Task:
        request, is_at_base = self._request, checkout is not self.working_tree
        is_wanted = stage in request.stages and (variant in self.chosen or is_at_base)
        task = Task(
            checkout,
            variant,
            stage,
            # The base's outputs are not stored, so its equivalence runs again. Its other stages can be reused.
            must_run=is_wanted and (not is_at_base or stage is Stage.EQUIVALENCE),
            is_reported=variant in self.chosen and not set(request.stages).isdisjoint(variant.stages),
            is_gated=not is_at_base,
            needs=tuple(self.add(checkout, variant, need) for need in NEEDS[stage] if need in variant.stages),
        )
        if is_at_base:
            task = replace(task, base=self._base)
        elif is_wanted:
            task = replace(task, base=self._base, at_base=self._at_base(variant, stage))
        if stage is Stage.BUILD:
            size_base = None if is_at_base else self._size_base(variant)
            return replace(task, fat=self._fat(checkout, variant), size_base=size_base)
        selection = request.selection if is_wanted else None  # a stage that is only needed runs in full
        shard = None if is_at_base else request.shard  # with other cases, the base would be cut into other shards
        return replace(task, shard=shard, selection=selection, timed_variants=self._timed_variants)

    def _fat(self, checkout: Checkout, variant: Variant) -> Task | None:
        """The first arch with the same recipe stands for all of them."""
        if not variant.entry.build.is_fat:
            return None
        project = checkout.project
        siblings = (project.variants(arch.name, variant.suite).get(variant.name) for arch in variant.built_archs)
        first = next(other for other in siblings if other and recipe_key(other) == recipe_key(variant))
        base = self._base if checkout.ref else None
        shared = Task(checkout, first, Stage.BUILD, is_gated=False, is_shared=True, base=base)
        return self.tasks.setdefault((first, "fat"), shared)

    def _size_base(self, variant: Variant) -> Task | None:
        """The variant that the budget names, or else the base commit."""
        if variant.size_base:
            other = self.working_tree.project.variants(variant.arch.name, variant.suite)[variant.size_base]
            return self.add(self.working_tree, other, Stage.BUILD)
        size = variant.entry.build.size
        return None if size and size.base else self._at_base(variant, Stage.BUILD)

    def _at_base(self, variant: Variant, stage: Stage) -> Task | None:
        checkout = self._base and self._base.checkout
        other = checkout and checkout.project.variants(variant.arch.name, variant.suite).get(variant.name)
        if not (checkout and other and stage in other.stages):
            return None
        # The base is timed in turns with the working tree, so its throughput is no step of its own.
        return (self._task if stage is Stage.THROUGHPUT else self.add)(checkout, other, stage)
