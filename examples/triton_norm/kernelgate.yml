# Triton and pytest. With no GPU, Triton's interpreter runs the kernel, which is compiled for the arch all the same.
strict: true
archs:
  gfx942:
  gfx1201:
  sm_90:

suites:
  norm:
    kind: jit
    path: .
    archs: [gfx942, gfx1201, sm_90]
    test_folders: [.]
    routes:
      fused: [fused_rms_norm]
      eager: ["at::native::*"]  # PyTorch's own kernels, which only a GPU launches
    build:
      sources: [norm.py]
      packages: [torch, triton]
      must_launch: ["*"]
    correctness:  # a plain pytest run, which knows nothing of kernelgate
      pytest: [test_values.py]
      env: {FUSED_NORM: 1}
      routes: {fused: 3}
    equivalence:
      tests: [test_arms.py]
      routes: {fused: 1, eager: 2}
    throughput:
      tests: [test_speed.py]
      routes: {fused: 1, eager: 1}
