# The smallest compiled suite. docs/tutorial.md makes it from an empty folder.
archs:
  gfx1201:

suites:
  saxpy:
    path: .
    archs: [gfx1201]
    build:
      sources: [saxpy.hip]
      kernels: [saxpy]
    correctness:
      tests: [test_saxpy.py]
      cases: 3
