# Written by `kernelgate workflows` from "kernelgate.yml". Edit that file, and run it again.
name: kernelgate GPU

on:
  push:
    branches: [main, ci/**]
  workflow_dispatch: {}

permissions:
  contents: read
concurrency:
  group: kernelgate-gpu-${{ github.ref }}
  cancel-in-progress: false
defaults:
  run:
    shell: bash

jobs:
  build:
    name: ${{ matrix.arch }} / ${{ matrix.suite }} / build
    strategy:
      fail-fast: false
      matrix:
        include:
          - {arch: gfx1201, suite: paged_prefill, runner: ubuntu-24.04, extras: clang, stages: build}
          - {arch: gfx1201, suite: mqa_logits, runner: ubuntu-24.04, extras: clang, stages: build}
          - {arch: gfx942, suite: mqa_logits, runner: ubuntu-24.04, extras: clang, stages: build}
          - {arch: gfx942, suite: quant_attention, runner: ubuntu-24.04, extras: clang, stages: build}
          - {arch: gfx950, suite: mqa_logits, runner: ubuntu-24.04, extras: clang, stages: build}
          - {arch: sm_70, suite: long_prefill, runner: ubuntu-24.04, extras: 'clang,inventory,nvrtc', stages: build}
          - {arch: sm_75, suite: quant_attention, runner: ubuntu-24.04, extras: 'clang,inventory,nvrtc', stages: build}
          - {arch: sm_86, suite: quant_attention, runner: ubuntu-24.04, extras: 'clang,inventory,nvrtc', stages: build}
          - {arch: sm_89, suite: quant_attention, runner: ubuntu-24.04, extras: 'clang,inventory,nvrtc', stages: build}
          - {arch: sm_90, suite: paged_prefill, runner: ubuntu-24.04, extras: 'clang,inventory,nvrtc', stages: build}
          - {arch: sm_90, suite: long_prefill, runner: ubuntu-24.04, extras: 'clang,inventory,nvrtc', stages: build}
          - {arch: sm_90, suite: mqa_logits, runner: ubuntu-24.04, extras: 'clang,inventory,nvrtc', stages: build}
          - {arch: sm_90, suite: quant_attention, runner: ubuntu-24.04, extras: 'clang,inventory,nvrtc', stages: build}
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
          key: kernelgate-${{ matrix.arch }}.${{ matrix.suite }}.f71e7265153b.gpu.${{ github.sha }}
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
          key: kernelgate-${{ matrix.arch }}.${{ matrix.suite }}.f71e7265153b.gpu.${{ github.sha }}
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

  test:
    name: ${{ matrix.arch }} / ${{ matrix.suite }} / test
    needs: build
    if: ${{ !cancelled() }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {arch: gfx1201, suite: paged_prefill, runner: [self-hosted, gfx1201], extras: amd, stages: correctness equivalence, shard: '1', shards: '1'}
          - {arch: gfx1201, suite: mqa_logits, runner: [self-hosted, gfx1201], extras: amd, stages: correctness, shard: '1', shards: '1'}
          - {arch: gfx942, suite: mqa_logits, runner: [self-hosted, gfx942], extras: amd, stages: correctness equivalence, shard: '1', shards: '1'}
          - {arch: gfx942, suite: quant_attention, runner: [self-hosted, gfx942], extras: amd, stages: correctness, shard: '1', shards: '1'}
          - {arch: gfx950, suite: mqa_logits, runner: [self-hosted, gfx950], extras: amd, stages: correctness equivalence, shard: '1', shards: '1'}
          - {arch: sm_70, suite: long_prefill, runner: [self-hosted, sm_70], extras: nvidia, stages: correctness equivalence, shard: '1', shards: '1'}
          - {arch: sm_75, suite: quant_attention, runner: [self-hosted, sm_75], extras: nvidia, stages: correctness equivalence, shard: '1', shards: '1'}
          - {arch: sm_86, suite: quant_attention, runner: [self-hosted, sm_86], extras: nvidia, stages: correctness equivalence, shard: '1', shards: '1'}
          - {arch: sm_89, suite: quant_attention, runner: [self-hosted, sm_89], extras: nvidia, stages: correctness equivalence, shard: '1', shards: '1'}
          - {arch: sm_90, suite: paged_prefill, runner: [self-hosted, sm_90], extras: nvidia, stages: correctness equivalence, shard: '1', shards: '1'}
          - {arch: sm_90, suite: long_prefill, runner: [self-hosted, sm_90], extras: nvidia, stages: correctness equivalence, shard: '1', shards: '1'}
          - {arch: sm_90, suite: mqa_logits, runner: [self-hosted, sm_90], extras: nvidia, stages: correctness equivalence, shard: '1', shards: '1'}
          - {arch: sm_90, suite: quant_attention, runner: [self-hosted, sm_90], extras: nvidia, stages: correctness equivalence, shard: '1', shards: '1'}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 195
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
      - name: Download the build
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: build-${{ matrix.arch }}.${{ matrix.suite }}.*
          path: evidence/builds
          merge-multiple: true
      - name: Unpack the build's newest attempt
        run: |
          for suite in $JOB_SUITES; do
            newest=$(printf '%s\n' evidence/builds/"$suite".*.tar | sort -V | tail -n 1)
            [ -f "$newest" ] || { echo "::error::$JOB_ARCH / $suite has no build. See its build job."; exit 1; }
            tar -C evidence -xf "$newest"
          done
      - name: Test on the GPU
        run: |
          read -ra suites <<< "$JOB_SUITES"
          read -ra stages <<< "$JOB_STAGES"
          kernelgate run "$JOB_ARCH" "${suites[@]/#/--suite=}" "${stages[@]/#/--stage=}" --out evidence --require hardware
      - name: Upload the evidence
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: evidence-${{ matrix.arch }}.${{ matrix.suite }}.shard-${{ matrix.shard }}.${{ github.run_attempt }}
          path: |
            evidence/${{ matrix.arch }}
            !evidence/**/build-*/bin
          if-no-files-found: error

  collect:
    name: kernelgate GPU
    needs: [build, test]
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
        run: kernelgate workflows plan gpu --out evidence/plan.json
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
          name: report-gpu.${{ github.run_attempt }}
          path: evidence/report
          if-no-files-found: error
      - name: Fail unless every job succeeded
        if: always()
        env:
          RESULTS: build=${{ needs.build.result }} test=${{ needs.test.result }}
        run: |
          for job in $RESULTS; do
            [ "${job#*=}" = success ] || { echo "::error::The job ${job%=*} ended in: ${job#*=}."; failed=1; }
          done
          exit "${failed:-0}"
