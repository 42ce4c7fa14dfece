#!/bin/bash
# GitHub's runner calls this before a job's first step. The runner itself sets the variables read here, from what
# GitHub sent it: a workflow's `env` does not reach a hook.
: "${KERNELGATE_GUARD_PID:?this is a hook, for a runner that start.sh has started}"
set +e
LC_ALL=C # or [a-z] could match capitals
trap '' INT TERM HUP PIPE

job="${GITHUB_EVENT_NAME:-no event} of ${GITHUB_REF:-no ref} in ${GITHUB_REPOSITORY:-no repository}, run ${GITHUB_RUN_ID:-?}"
reason="the guard itself failed"

# A hook that merely fails lets `if: always()` steps run. So this kills the worker that would start them, has the
# container ended, and never returns.
deny() {
  echo "$job: $reason" >"$KERNELGATE_GUARD_VERDICT"
  kill -USR2 "$KERNELGATE_GUARD_PID"
  kill -KILL "$PPID"
  while kill -0 "$KERNELGATE_GUARD_PID" 2>/dev/null; do sleep 1; done
}
trap deny EXIT # every way out but the last line is a denial

require() {
  reason=$1
  shift
  "$@" || exit 1
}

read_policy() {
  local key value
  format='' repository='' ref_is_admitted=false
  while read -r key value; do
    case $key in
      format) format=$value ;;
      repository) repository=$value ;;
      admit | refuse) # the last rule that matches decides
        [[ $GITHUB_REF =~ ^($value)$ ]]
        case $?$key in
          0admit) ref_is_admitted=true ;;
          0refuse) ref_is_admitted=false ;;
          2*) return 1 ;;
        esac
        ;;
      end) [[ $format == 1 && $repository ]] && return ;;
      *) return 1 ;;
    esac
  done <"${0%/*}/policy"
  return 1
}

is_a_writers_event() { [[ $GITHUB_EVENT_NAME == push || $GITHUB_EVENT_NAME == workflow_dispatch ]]; }

require "only push and workflow_dispatch may use this runner" is_a_writers_event
require "the policy cannot be read" read_policy
require "this runner serves $repository" test "${GITHUB_REPOSITORY,,}" = "${repository,,}"
require "the ref is not among github.branches" "$ref_is_admitted"

echo "$job" >"$KERNELGATE_GUARD_VERDICT"
require "the container's first process is gone" kill -USR1 "$KERNELGATE_GUARD_PID"
echo "kernelgate's guard admits this job."
# The runner's files bear the date of its release. Nobody reads a pod's log, so the warning goes to the job.
if [[ $(find /home/runner/run.sh -mtime +30 2>/dev/null) ]]; then
  echo "::warning::GitHub's runner in this image is over 30 days old. Build the image with a newer one:" \
    "30 days after the next release, GitHub may refuse it."
fi
trap - EXIT
