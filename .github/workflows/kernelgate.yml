# Written by `kernelgate workflows` from "kernelgate.yml". Edit that file, and run it again.
name: kernelgate

on:
  push:
    branches: [main, ci/**]
  pull_request: {}
  merge_group: {}

permissions:
  contents: read
concurrency:
  group: kernelgate-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true
defaults:
  run:
    shell: bash

jobs:
  tests:
    name: kernelgate tests
    runs-on: ubuntu-24.04
    timeout-minutes: 120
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
      - name: Check the workflows for drift
        run: kernelgate workflows --check
      - name: Test
        run: .ci/run

  archs:
    name: ${{ matrix.arch }} / ${{ matrix.suite }}
    needs: tests
    strategy:
      fail-fast: false
      matrix:
        include:
          - {arch: gfx1201, suite: paged_prefill, runner: ubuntu-24.04, extras: clang, stages: build correctness equivalence}
          - {arch: gfx1201, suite: mqa_logits, runner: ubuntu-24.04, extras: clang, stages: build correctness}
          - {arch: gfx942, suite: mqa_logits, runner: ubuntu-24.04, extras: clang, stages: build correctness equivalence}
          - {arch: gfx942, suite: quant_attention, runner: ubuntu-24.04, extras: clang, stages: build correctness}
          - {arch: gfx950, suite: mqa_logits, runner: ubuntu-24.04, extras: clang, stages: build correctness equivalence}
          - {arch: sm_70, suite: long_prefill, runner: ubuntu-24.04, extras: 'clang,inventory,nvrtc', stages: build correctness equivalence}
          - {arch: sm_75, suite: quant_attention, runner: ubuntu-24.04, extras: 'clang,inventory,nvrtc', stages: build correctness equivalence}
          - {arch: sm_86, suite: quant_attention, runner: ubuntu-24.04, extras: 'clang,inventory,nvrtc', stages: build correctness equivalence}
          - {arch: sm_89, suite: quant_attention, runner: ubuntu-24.04, extras: 'clang,inventory,nvrtc', stages: build correctness equivalence}
          - {arch: sm_90, suite: paged_prefill, runner: ubuntu-24.04, extras: 'clang,inventory,nvrtc', stages: build correctness equivalence}
          - {arch: sm_90, suite: long_prefill, runner: ubuntu-24.04, extras: 'clang,inventory,nvrtc', stages: build correctness equivalence}
          - {arch: sm_90, suite: mqa_logits, runner: ubuntu-24.04, extras: 'clang,inventory,nvrtc', stages: build correctness equivalence}
          - {arch: sm_90, suite: quant_attention, runner: ubuntu-24.04, extras: 'clang,inventory,nvrtc', stages: build correctness equivalence}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 360
    env:
      JOB_ARCH: ${{ matrix.arch }}
      JOB_SUITES: ${{ matrix.suite }}
      JOB_STAGES: ${{ matrix.stages }}
    steps:
      - name: Check out
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 2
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
      - name: Find the pull request's base
        if: github.event_name == 'pull_request'
        run: |
          git rev-parse --verify --quiet 'HEAD^2' || { echo "::error::This is not the merge commit of the pull request, so its base is unknown."; exit 1; }
          git update-ref "refs/remotes/origin/$GITHUB_BASE_REF" 'HEAD^1'
          echo "JOB_AGAINST=origin/$GITHUB_BASE_REF" >> "$GITHUB_ENV"
      - name: Restore the build cache
        uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: |
            ~/.cache/kernelgate
            ~/.cache/ccache
          key: kernelgate-${{ matrix.arch }}.${{ matrix.suite }}.f71e7265153b.hosted.${{ github.sha }}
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
      - name: Build, check the inventory, and test
        run: |
          read -ra suites <<< "$JOB_SUITES"
          read -ra stages <<< "$JOB_STAGES"
          kernelgate run "$JOB_ARCH" "${suites[@]/#/--suite=}" "${stages[@]/#/--stage=}" --out evidence ${JOB_AGAINST:+--against "$JOB_AGAINST"}
      - name: Save the build cache
        if: ${{ !cancelled() }}
        uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: |
            ~/.cache/kernelgate
            ~/.cache/ccache
          key: kernelgate-${{ matrix.arch }}.${{ matrix.suite }}.f71e7265153b.hosted.${{ github.sha }}
      - name: Upload the evidence
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: evidence-${{ matrix.arch }}.${{ matrix.suite }}.${{ github.run_attempt }}
          path: |
            evidence/${{ matrix.arch }}
            !evidence/**/build-*/bin
          if-no-files-found: error

  collect:
    name: kernelgate
    needs: [tests, archs]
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
        run: kernelgate workflows plan hosted --out evidence/plan.json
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
          name: report-hosted.${{ github.run_attempt }}
          path: evidence/report
          if-no-files-found: error
      - name: Fail unless every job succeeded
        if: always()
        env:
          RESULTS: tests=${{ needs.tests.result }} archs=${{ needs.archs.result }}
        run: |
          for job in $RESULTS; do
            [ "${job#*=}" = success ] || { echo "::error::The job ${job%=*} ended in: ${job#*=}."; failed=1; }
          done
          exit "${failed:-0}"
