# A CMake and CTest project, as it is. With no GPU, `kernelgate run sm_90` simulates it.
archs:
  sm_89:
  sm_90:

suites:
  row_sum:
    kind: wrapped
    path: .
    archs: [sm_89, sm_90]
    inputs: []
    simulate: true
    routes:
      plain: [row_sum_plain]
      fast: [row_sum_fast]
    build:
      sources: [CMakeLists.txt, "*.cu", "*.h"]
      command: |
        cmake -S . -B "$KERNELGATE_BUILD" -DCMAKE_BUILD_TYPE=Release -DCMAKE_CUDA_ARCHITECTURES="$CMAKE_CUDA_ARCHITECTURES"
        cmake --build "$KERNELGATE_BUILD" --parallel
      binaries: [row_sum]
      fat: true  # one build serves both archs
      kernels: [row_sum_plain, row_sum_fast]
      must_launch: ["*"]
    correctness:
      command: ctest --test-dir "$KERNELGATE_BUILD" --output-junit "$KERNELGATE_RESULTS/ctest.xml"
      env: {ROW_SUM_FAST: 1}
      trace: true
      cases: 4
      routes: {fast: 3, plain: 1}  # the fast route declines 1,001 columns
    equivalence:
      commands:
        columns-1000: '"$KERNELGATE_BUILD/row_sum" print 1000'
      compare: arrays
      atol: 2.0e-4
      trace: true
      baseline: &off {env: {ROW_SUM_FAST: 0}, route: plain}
      candidate: {env: {ROW_SUM_FAST: 1}, route: fast}
    throughput:
      commands:
        bench: '"$KERNELGATE_BUILD/row_sum" bench 4096'
      trace: true  # in one untimed run of each arm
      baseline: *off
      candidate: {env: {ROW_SUM_FAST: 1}, route: fast, launches: [{route: fast, count: 21}]}
