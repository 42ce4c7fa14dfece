# `nox -s pretrained`. It stands apart from kernelgate.yml because it downloads a model.
archs:
  gfx1201:
  sm_90:

suites:
  distilgpt2:
    path: .
    archs: [gfx1201, sm_90]
    inputs: [../flash]
    build:
      sources: [shared_k.cu, bc64.cu]
      kernels: [shared_k<64>, shared_k<128>, shared_k<256>, shared_k<512>, bc64<256>, bc64<512>]
    routes:
      shared_k: [shared_k<*>]
      bc64: [bc64<*>]
    equivalence:
      tests: [test_pretrained.py]
      routes: {shared_k: 3, bc64: 3}
      case_seconds: 900  # the first case waits for the download
    per_arch:
      sm_90:
        build: {sources: [shared_k.cu, bc64_hopper.cu]}
