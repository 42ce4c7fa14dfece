"""A wrapped suite's named commands under its two arms, one arm after the other, since two servers may not fit a GPU."""

import hashlib
import tempfile
from pathlib import Path

from kernelgate.config.commands import ComparedCommands
from kernelgate.evidence.cases import Property
from kernelgate.evidence.digests import digest, files_under
from kernelgate.suites.protocol import SIDES, Outcome, Progress
from kernelgate.suites.wrapped import proof
from kernelgate.suites.wrapped.cases import Cases
from kernelgate.suites.wrapped.outputs import Outputs, agreement, require_fields
from kernelgate.suites.wrapped.shell import Arm, Shell


def compare_arms(shell: Shell, declared: ComparedCommands, progress: Progress) -> Outcome:
    commands = shell.commands(declared)
    cases, of_baseline = Cases(commands), {}
    for side in SIDES:
        progress(f"starting the {side} arm")
        with shell.arm(side, getattr(declared, side), watched=True) as arm:
            for name in cases.passing:
                progress(f"{name}, {side}")
                with cases.blaming(name):
                    outputs = _outputs(arm, name, commands[name], declared)
                    cases.prove_route(name, arm)
                    if side == "baseline":
                        of_baseline[name] = outputs
                    else:
                        cases.note(name, _compared(commands[name], of_baseline.pop(name), outputs, declared))
                        cases.note_fields(name, declared.fields)
    return cases.outcome(shell, declared)


def _outputs(arm: Arm, name: str, command: str, declared: ComparedCommands) -> Outputs:
    with tempfile.TemporaryDirectory() as fresh:
        finished = arm.run(command, arm.shell.case_seconds, {"KERNELGATE_RESULTS": fresh, "KERNELGATE_CASE": name})
        require_fields(finished.require_success(arm.what).stdout, declared.fields, arm.what)
        if declared.output == "stdout":
            return {"the output": finished.stdout}
        return {str(file.relative_to(fresh)): file.read_bytes() for file in sorted(files_under(Path(fresh)))}


def _compared(command: str, baseline: Outputs, candidate: Outputs, declared: ComparedCommands) -> proof.Properties:
    properties: proof.Properties = [agreement(baseline, candidate, declared)]
    if declared.compare == "bytes":  # other outputs may hold times, or sums in another order
        pinned = digest({name: hashlib.sha256(data).hexdigest() for name, data in baseline.items()})
        properties.append((Property.PINNED, f"{digest(command)}:{pinned}"))
    return properties
