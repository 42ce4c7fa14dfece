# Triton and pytest. Routes come from PyTorch's profiler, so the same files serve NVIDIA and AMD.
archs:
  gfx942:
  sm_90:

suites:
  norm:
    kind: jit
    path: .
    archs: [gfx942, sm_90]
    test_folders: [.]
    routes:
      fused: [fused_rms_norm]
      eager: ["at::native::*"]
    build:
      sources: [norm.py]
      packages: [torch, triton]
    correctness:
      tests: [test_values.py]
      routes: {fused: 3}
    equivalence:
      tests: [test_arms.py]
      routes: {fused: 1, eager: 2}
    throughput:
      tests: [test_speed.py]
      routes: {fused: 1, eager: 1}
