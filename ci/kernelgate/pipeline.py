"""The whole program: plan the tasks, then reuse each, or run it, judge it and save it."""

from collections.abc import Callable
from functools import partial

from kernelgate import stages
from kernelgate.base_commit import base_commit
from kernelgate.config.archs import Arch
from kernelgate.config.project import Project
from kernelgate.evidence.cell import Status
from kernelgate.evidence.manifest import Evidence
from kernelgate.executors.machine import Machine
from kernelgate.gates.task import judge
from kernelgate.plan import Request, plan
from kernelgate.store import Store


def run(project: Project, arch: Arch, request: Request, progress: Callable[[str, str], None]) -> list[Evidence]:
    """The evidence of the stages that were asked for, and of the stages that they need."""
    machine = Machine(arch)
    store = Store(request, machine)
    on_wait = partial(progress, arch.name)
    with base_commit(project, request.against, on_wait) as base:
        tasks = plan(project, request, base)
        with store.claimed(tasks, on_wait):
            for task in store.needed(tasks):
                if store.reuse(task):
                    continue
                store.begin(task)
                outcome = stages.run(task, request, machine, store, partial(progress, task.title))
                judge(task, outcome)
                is_last = request.fails_fast and task.is_reported and outcome.status is Status.FAILED
                outcome.not_measured += ["all that comes after the first failure, because of --fail-fast"] * is_last
                store.save(task, outcome)
                if is_last:
                    break
    return [store[task] for task in tasks if task.is_reported and task in store]
