# Written by `kernelgate workflows` from "kernelgate.yml". Edit that file, and run it again.
name: kernelgate perf
run-name: kernelgate perf ${{ inputs.request }}

on:
  workflow_dispatch:
    inputs:
      archs:
        description: Archs, separated by spaces. Empty for all that have a runner.
        type: string
        default: ''
      suites:
        description: Suites, separated by spaces. Empty for all.
        type: string
        default: ''
      against:
        description: Also compare with this branch, tag or commit.
        type: string
        default: ''
      request:
        description: Leave empty. `kernelgate dispatch` finds its run by this.
        type: string
        default: ''

permissions:
  contents: read
defaults:
  run:
    shell: bash

jobs:
  choose:
    name: choose
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    outputs:
      commit: ${{ steps.inputs.outputs.commit }}
      builds: ${{ steps.inputs.outputs.builds }}
      timed: ${{ steps.inputs.outputs.timed }}
    steps:
      - name: Check out
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0
      - name: Install kernelgate
        env:
          SOURCE: .
        run: |
          venv="$RUNNER_TEMP/kernelgate"
          python3 -m venv "$venv"
          links=$(echo "$venv"/lib/*/site-packages)/runner.pth
          python3 -c 'import sys; print(*sys.path, sep="\n")' | sed -n '/-packages$/p' > "$links"
          "$venv/bin/pip" install --quiet --editable "$SOURCE"
          # pip takes the runner's own kernelgate for this one if their version numbers agree.
          [ -x "$venv/bin/kernelgate" ] || "$venv/bin/pip" install --quiet --ignore-installed --no-deps --editable "$SOURCE"
          echo "$venv/bin" >> "$GITHUB_PATH"
      - id: inputs
        name: Resolve the inputs
        env:
          ARCHS: ${{ inputs.archs }}
          SUITES: ${{ inputs.suites }}
          AGAINST: ${{ inputs.against }}
        run: kernelgate workflows choose --archs="$ARCHS" --suites="$SUITES" --against="$AGAINST" >> "$GITHUB_OUTPUT"

  build:
    name: ${{ matrix.arch }} / ${{ matrix.suite }} / build
    needs: choose
    if: needs.choose.outputs.commit == ''
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.choose.outputs.builds) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 105
    env:
      JOB_ARCH: ${{ matrix.arch }}
      JOB_SUITES: ${{ matrix.suite }}
      JOB_STAGES: ${{ matrix.stages }}
    steps:
      - name: Check out
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install kernelgate
        env:
          SOURCE: .
          EXTRAS: ${{ matrix.extras }}
        run: |
          venv="$RUNNER_TEMP/kernelgate"
          python3 -m venv "$venv"
          links=$(echo "$venv"/lib/*/site-packages)/runner.pth
          python3 -c 'import sys; print(*sys.path, sep="\n")' | sed -n '/-packages$/p' > "$links"
          "$venv/bin/pip" install --quiet --editable "$SOURCE${EXTRAS:+[$EXTRAS]}"
          # pip takes the runner's own kernelgate for this one if their version numbers agree.
          [ -x "$venv/bin/kernelgate" ] || "$venv/bin/pip" install --quiet --ignore-installed --no-deps --editable "$SOURCE${EXTRAS:+[$EXTRAS]}"
          echo "$venv/bin" >> "$GITHUB_PATH"
      - name: Restore the build cache
        uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: |
            ~/.cache/kernelgate
            ~/.cache/ccache
          key: kernelgate-${{ matrix.arch }}.${{ matrix.suite }}.f71e7265153b.perf.${{ github.sha }}
          restore-keys: kernelgate-${{ matrix.arch }}.${{ matrix.suite }}.f71e7265153b.
      - name: Limit the cache, and let CMake use ccache if it is installed
        run: |
          {
            echo "KERNELGATE_CACHE_GB=${KERNELGATE_CACHE_GB:-2}"
            if command -v ccache > /dev/null; then
              echo "CCACHE_MAXSIZE=${CCACHE_MAXSIZE:-2G}"
              printf 'CMAKE_%s_COMPILER_LAUNCHER=ccache\n' C CXX CUDA HIP
            fi
          } >> "$GITHUB_ENV"
      - name: Build
        run: |
          read -ra suites <<< "$JOB_SUITES"
          read -ra stages <<< "$JOB_STAGES"
          kernelgate run "$JOB_ARCH" "${suites[@]/#/--suite=}" "${stages[@]/#/--stage=}" --out evidence
      - name: Save the build cache
        if: ${{ !cancelled() }}
        uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: |
            ~/.cache/kernelgate
            ~/.cache/ccache
          key: kernelgate-${{ matrix.arch }}.${{ matrix.suite }}.f71e7265153b.perf.${{ github.sha }}
      - name: Pack the build, since an artifact loses file modes
        run: |
          mkdir evidence/builds
          tar -C evidence -cf "evidence/builds/$JOB_SUITES.$GITHUB_RUN_ATTEMPT.tar" "$JOB_ARCH"
      - name: Upload the build
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: build-${{ matrix.arch }}.${{ matrix.suite }}.${{ github.run_attempt }}
          path: evidence/builds
          if-no-files-found: error
          retention-days: 7
      - name: Upload the evidence
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: evidence-${{ matrix.arch }}.${{ matrix.suite }}.build.${{ github.run_attempt }}
          path: |
            evidence/${{ matrix.arch }}
            !evidence/**/build-*/bin
          if-no-files-found: error

  time:
    name: ${{ matrix.arch }} / time
    needs: [choose, build]
    if: ${{ !cancelled() && needs.choose.result == 'success' }}
    concurrency:
      group: kernelgate-perf-${{ matrix.arch }}
      cancel-in-progress: false
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.choose.outputs.timed) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 1155
    env:
      JOB_ARCH: ${{ matrix.arch }}
      JOB_SUITES: ${{ matrix.suite }}
      JOB_STAGES: ${{ matrix.stages }}
    steps:
      - name: Check out
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0
      - name: Install kernelgate
        env:
          SOURCE: .
          EXTRAS: ${{ matrix.extras }}
        run: |
          venv="$RUNNER_TEMP/kernelgate"
          python3 -m venv "$venv"
          links=$(echo "$venv"/lib/*/site-packages)/runner.pth
          python3 -c 'import sys; print(*sys.path, sep="\n")' | sed -n '/-packages$/p' > "$links"
          "$venv/bin/pip" install --quiet --editable "$SOURCE${EXTRAS:+[$EXTRAS]}"
          # pip takes the runner's own kernelgate for this one if their version numbers agree.
          [ -x "$venv/bin/kernelgate" ] || "$venv/bin/pip" install --quiet --ignore-installed --no-deps --editable "$SOURCE${EXTRAS:+[$EXTRAS]}"
          echo "$venv/bin" >> "$GITHUB_PATH"
      - name: Download the build
        if: needs.choose.outputs.commit == ''
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: build-${{ matrix.arch }}.*
          path: evidence/builds
          merge-multiple: true
      - name: Unpack the build's newest attempt
        if: needs.choose.outputs.commit == ''
        run: |
          for suite in $JOB_SUITES; do
            newest=$(printf '%s\n' evidence/builds/"$suite".*.tar | sort -V | tail -n 1)
            [ -f "$newest" ] || { echo "::error::$JOB_ARCH / $suite has no build. See its build job."; exit 1; }
            tar -C evidence -xf "$newest"
          done
      - name: Prove, then time
        env:
          JOB_AGAINST: ${{ needs.choose.outputs.commit }}
        run: |
          read -ra suites <<< "$JOB_SUITES"
          read -ra stages <<< "$JOB_STAGES"
          kernelgate run "$JOB_ARCH" "${suites[@]/#/--suite=}" "${stages[@]/#/--stage=}" --out evidence --require hardware ${JOB_AGAINST:+--against "$JOB_AGAINST"}
      - name: Upload the evidence
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: evidence-${{ matrix.arch }}.timed.${{ github.run_attempt }}
          path: |
            evidence/${{ matrix.arch }}
            !evidence/**/build-*/bin
          if-no-files-found: error

  collect:
    name: kernelgate perf
    needs: [choose, time]
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - name: Check out
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install kernelgate
        env:
          SOURCE: .
        run: |
          venv="$RUNNER_TEMP/kernelgate"
          python3 -m venv "$venv"
          links=$(echo "$venv"/lib/*/site-packages)/runner.pth
          python3 -c 'import sys; print(*sys.path, sep="\n")' | sed -n '/-packages$/p' > "$links"
          "$venv/bin/pip" install --quiet --editable "$SOURCE"
          # pip takes the runner's own kernelgate for this one if their version numbers agree.
          [ -x "$venv/bin/kernelgate" ] || "$venv/bin/pip" install --quiet --ignore-installed --no-deps --editable "$SOURCE"
          echo "$venv/bin" >> "$GITHUB_PATH"
      - name: Plan
        env:
          ARCHS: ${{ inputs.archs }}
          SUITES: ${{ inputs.suites }}
        run: kernelgate workflows plan perf --out evidence/plan.json --archs="$ARCHS" --suites="$SUITES"
      - name: Download the evidence
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: evidence-*
          path: evidence/in
      - name: Collect
        if: ${{ !cancelled() }}
        run: kernelgate collect evidence/in --plan evidence/plan.json --out evidence/report
      - name: Upload the report
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: report-perf.${{ github.run_attempt }}
          path: evidence/report
          if-no-files-found: error
      - name: Fail unless every job succeeded
        if: always()
        env:
          RESULTS: choose=${{ needs.choose.result }} time=${{ needs.time.result }}
        run: |
          for job in $RESULTS; do
            [ "${job#*=}" = success ] || { echo "::error::The job ${job%=*} ended in: ${job#*=}."; failed=1; }
          done
          exit "${failed:-0}"
