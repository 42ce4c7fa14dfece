archs:
  gfx1201: {toolchain: clang}
  gfx942:
  sm_70:
  sm_90:

suites:
  tiny:
    path: .
    archs: [gfx1201, sm_70, sm_90]
    build:
      sources: [scale.cu]
      kernels: [scale_plain, scale_fast]
    routes:
      plain: [scale_plain]
      fast: [scale_fast]
    correctness:
      tests: [correctness.py]
      routes: {plain: 1, fast: 1}
    equivalence:
      tests: [equivalence.py]
      routes: {fast: 1, plain: 1}
    throughput:
      tests: [throughput.py]
      routes: { plain: 1, fast: 1 }
      # One round, where a test is not about the verdict.
      budget_seconds: 0.001
      allow_inconclusive: true
