# An arch gets its sessions once a suite names it. docs/configuration.md describes every key.
archs:
  gfx1201:
  gfx942:
  gfx950:
  sm_70:
  sm_75:
  sm_86:
  sm_89:
  sm_90:

suites:
  paged_prefill:
    path: kernels/paged_prefill
    archs: [gfx1201, sm_90]
    build:
      sources: [shared_k.cu, bc64.cu]
      kernels: [shared_k<64>, shared_k<128>, shared_k<256>, shared_k<512>, bc64<256>, bc64<512>]
    routes:
      shared_k: [shared_k<*>]
      bc64: [bc64<*>]
    correctness:
      tests: [test_dispatch.py, test_correctness.py]
      cases: 37
      routes: {shared_k: 15, bc64: 8}
      full_routes: {shared_k: 6, bc64: 6}
    equivalence:
      tests: [test_equivalence.py]
      routes: {shared_k: 25, bc64: 10}
      full_routes: {shared_k: 12, bc64: 6}
    throughput:
      tests: [test_throughput.py]
      full_routes: {shared_k: 6, bc64: 6}
