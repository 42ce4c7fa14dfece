#!/bin/bash
# The first process of a runner's container: it starts GitHub's runner under the guard, and ends the container when
# the guard denies a job. The kernel kills every process of a container whose first one exits.
set -u

here=${0%/*}
if ! [[ -r $here/job-started.sh && -r $here/policy ]]; then
  echo "$here cannot be read, and no runner starts without its guard."
  exit 1
fi
KERNELGATE_GUARD_VERDICT=$(mktemp) || exit
export ACTIONS_RUNNER_HOOK_JOB_STARTED=$here/job-started.sh KERNELGATE_GUARD_PID=$$ KERNELGATE_GUARD_VERDICT

report() { echo "kernelgate guard: $1 $(<"$KERNELGATE_GUARD_VERDICT")"; }

# The job's worker is dead by now. The runner gets 5 s to tell GitHub, which would otherwise wait for minutes.
# That is less than the 10 s after which cancelling a job kills its hook.
end() {
  report denied
  for _ in {1..50}; do
    kill -0 "$runner" 2>/dev/null || break
    sleep 0.1
  done
  exit 77
}

trap 'report admitted' USR1
trap end USR2
trap 'kill -INT -- "-$runner"' INT TERM

set -m # or else the runner and every step would ignore SIGINT
/home/runner/run.sh &
runner=$!
set +m
while kill -0 "$runner" 2>/dev/null; do
  wait "$runner" # a signal interrupts this
done
wait "$runner"
