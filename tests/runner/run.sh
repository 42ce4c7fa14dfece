#!/bin/bash
# A stand-in for GitHub's runner. Like the real one it refuses root, clears its configuration from its environment,
# takes one job, runs it in a worker process, and exits 0 whatever happened. The worker first downloads the job's
# actions. It then runs the hook as an ordinary first step, so an always() step runs even when the hook fails.

# The configuration is PORT+ID. tests/runner/actions.py is the other end.
ask() {
  exec 3<>"/dev/tcp/127.0.0.1/${config%+*}" || return
  printf 'GET /runner/%s/%s HTTP/1.0\r\n\r\n' "${config#*+}" "$1" >&3
  while read -r line <&3 && [[ $line != $'\r' ]]; do :; done
  cat <&3
}

if [[ $1 == worker ]]; then
  config=$2
  eval "$3"
  [[ $MISTYPED_ACTION ]] && exit 102
  if bash -e "$ACTIONS_RUNNER_HOOK_JOB_STARTED"; then
    ask step
    eval "$STEP"
  fi
  ask always
  exit
fi

[[ $EUID == 0 ]] && echo "Must not run as root" && exit 0
config=$ACTIONS_RUNNER_INPUT_JITCONFIG
unset ACTIONS_RUNNER_INPUT_JITCONFIG
trap 'echo "Runner exits on SIGINT"; exit 0' INT
job=$(ask job)
[[ $job == "#"* || -z $job ]] && echo "Listener exits: $job" && exit 0
echo "2026-03-01 10:00:00Z: Running job: kernelgate guard: admitted by its own name"
bash "$0" worker "$config" "$job"
ask "ended/$?"
[[ $job == *LINGERS* ]] && ask hold
exit 0
