archs: {gfx942: , sm_90: }
suites:
  language:
    kind: jit
    path: .
    archs: [gfx942, sm_90]
    build: {sources: [test_language.py], packages: [torch, triton]}
    correctness: {pytest: [test_language.py], skips: [{because: block pointers are gone}]}
  faults:
    kind: jit
    path: .
    archs: [gfx942, sm_90]
    build: {sources: [test_faults.py], packages: [torch, triton]}
    correctness: {pytest: [test_faults.py], interpreter: {steps: 2000}}
