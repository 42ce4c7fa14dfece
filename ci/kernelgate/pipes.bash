# Sourced before a command that has a pipe or a `wait`. For each pipe in which a program before the last one fails, it
# appends a line to the file $1: the pipe's last program, the shell's flags, and every exit status, with tabs between
# the three. A background job that a bare `wait` would ignore counts as a pipe into `wait`.
# Unlike `set -o pipefail`, this changes nothing that the command itself sees.

__kernelgate_log=$1 __kernelgate_statuses='' __kernelgate_program='' __kernelgate_shell=''
__kernelgate_jobs='' __kernelgate_newest_job=''

__kernelgate_note() {
  local IFS=' '
  local statuses=${*:2:$#-2}
  if [[ $statuses != "$__kernelgate_statuses" && $statuses == *[1-9]*' '* ]]; then
    printf '%s\t%s\t%s\n' "$__kernelgate_program" "$-" "$statuses" >> "$__kernelgate_log"
  fi
  __kernelgate_statuses=$statuses __kernelgate_program=${1%%[[:space:]]*}
  if [[ ${!:-} != "$__kernelgate_newest_job" ]]; then
    __kernelgate_newest_job=$! __kernelgate_jobs+=" $!"
  fi
  if [[ $__kernelgate_program == wait ]]; then
    local job
    for job in $__kernelgate_jobs; do
      [[ $1 != wait ]] || wait "$job" || printf 'wait\t%s\t%s 0\n' "$-" "$?" >> "$__kernelgate_log"
    done
    __kernelgate_jobs=''
  fi
  # A shell may end with a pipe. Its EXIT trap is then one more command, before which we are called.
  if [[ $BASHPID != "$__kernelgate_shell" ]]; then
    __kernelgate_shell=$BASHPID __kernelgate_jobs=''
    trap : EXIT
  fi
}

# Passing "$_" last keeps its value. The redirection hides all this from `set -x`.
set -o functrace
trap : RETURN  # likewise for a function that ends with a pipe
trap '{ __kernelgate_note "$BASH_COMMAND" "${PIPESTATUS[@]}" "$_"; } 2> /dev/null' DEBUG
