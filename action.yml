name: kernelgate
description: Merge test and benchmark results, list the kernels of a GPU binary, or audit workflows for exposed runners.
branding: {icon: cpu, color: green}

inputs:
  command:
    description: collect, inventory or audit.
    required: true
  paths:
    description: Its files and folders, one a line. `*` and `**` are expanded.
    default: ''
  options:
    description: More options, quoted as in a shell.
    default: ''
  out:
    description: Where collect writes its four reports.
    default: kernelgate-report
  python:
    description: A Python of version 3.11 or newer.
    default: python3

runs:
  using: composite
  steps:
    - name: Install kernelgate
      shell: bash
      env:
        COMMAND: ${{ inputs.command }}
        PYTHON: ${{ inputs.python }}
      run: |
        case "$COMMAND" in
          collect | audit) extras= ;;
          inventory) extras='[inventory]' ;;
          *) echo '::error::kernelgate: the input "command" must be collect, inventory or audit.'; exit 2 ;;
        esac
        venv="$RUNNER_TEMP/kernelgate-action"
        [ -d "$venv" ] || "$PYTHON" -m venv "$venv"
        links=$(echo "$venv"/lib/*/site-packages)/runner.pth  # what that Python has is not downloaded again
        "$PYTHON" -c 'import sys; print(*sys.path, sep="\n")' | sed -n '/-packages$/p' > "$links"
        "$venv/bin/pip" install --quiet "$GITHUB_ACTION_PATH$extras"
    - name: Run kernelgate
      shell: bash
      env:
        COMMAND: ${{ inputs.command }}
        PATHS: ${{ inputs.paths }}
        OPTIONS: ${{ inputs.options }}
        OUT: ${{ inputs.out }}
      run: exec "$RUNNER_TEMP/kernelgate-action/bin/python" -P -m kernelgate.github.action
