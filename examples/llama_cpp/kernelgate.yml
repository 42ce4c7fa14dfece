# llama.cpp's own programs, from PATH, on a tiny model. docs/wrapping.md has the changes for a GPU build, and for vLLM.
archs:
  cpu:

suites:
  # Does the size of a prompt's batches, or the company of other requests, change any token?
  server:
    kind: wrapped
    path: .
    archs: [cpu]
    inputs: [client.py, prompts.txt]
    build:
      sources: [tiny_model.py]
      packages: [gguf]
      command: |
        python tiny_model.py "$KERNELGATE_BUILD/tiny.gguf"
        ln -s "$(command -v llama-server)" "$(command -v llama-bench)" "$KERNELGATE_BUILD"
      binaries: [tiny.gguf, llama-server, llama-bench]  # the evidence has the SHA-256 of each
    equivalence:
      commands:
        one-by-one: python client.py prompts.txt
        together: python client.py prompts.txt --at-once $AT_ONCE
      compare: tokens
      fields: {cached_tokens: 0}
      baseline: &small
        env: {BATCH: 4, AT_ONCE: 1}
        service: &server
          start: |
            llama-server -m "$KERNELGATE_BUILD/tiny.gguf" --host 127.0.0.1 --port $KERNELGATE_PORT \
              --threads 1 --parallel 3 --ubatch-size $BATCH --cache-type-k f32 --cache-type-v f32 --flash-attn off
          ready: curl --silent --fail --noproxy '*' http://127.0.0.1:$KERNELGATE_PORT/health
      candidate: &large
        env: {BATCH: 128, AT_ONCE: 3}
        service: *server
    throughput:
      commands:
        served: python client.py prompts.txt --tokens 4
      baseline: *small
      candidate: *large
    variants:
      # The same two settings under llama-bench, with no server beside it.
      bench:
        throughput:
          commands:
            served: null
            llama-bench: llama-bench -m "$KERNELGATE_BUILD/tiny.gguf" -t 1 -p 256 -n 0 -ub $BATCH -r 3 -o json
          baseline: {service: null}
          candidate: {service: null}
