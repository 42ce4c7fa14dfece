# A wrapped suite: each stage is the project's own command. Try it with `kernelgate run cpu`.
archs:
  cpu:

suites:
  crc32:
    kind: wrapped
    path: .
    archs: [cpu]
    inputs: [test_crc32.py]
    build:
      sources: [crc32.c]
      command: cc -O2 crc32.c -o "$KERNELGATE_BUILD/crc32"
      binaries: [crc32]
    correctness:
      command: python -m pytest -q test_crc32.py --junitxml "$KERNELGATE_RESULTS/junit.xml"
      cases: 8
    equivalence:
      commands:
        one-byte: printf x | "$KERNELGATE_BUILD/crc32"
        numbers: seq 100000 | "$KERNELGATE_BUILD/crc32"
      baseline: &off {env: {CRC_TABLE: 0}}
      candidate: &on {env: {CRC_TABLE: 1}}
    throughput:
      commands:
        7-megabytes: seq 1000000 | "$KERNELGATE_BUILD/crc32"
      baseline: *off
      candidate: *on
