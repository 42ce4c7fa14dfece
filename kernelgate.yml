# An arch gets its sessions once a suite names it. docs/configuration.md describes every key.
strict: true
archs:
  gfx1201: {labels: [self-hosted, gfx1201]}
  gfx942: {labels: [self-hosted, gfx942]}
  gfx950: {labels: [self-hosted, gfx950]}
  sm_70: {labels: [self-hosted, sm_70]}
  sm_75: {labels: [self-hosted, sm_75]}
  sm_86: {labels: [self-hosted, sm_86]}
  sm_89: {labels: [self-hosted, sm_89]}
  sm_90: {labels: [self-hosted, sm_90]}

github: {branches: [main, ci/**], source: ., tests: .ci/run}

suites:
  paged_prefill:
    path: kernels/paged_prefill
    archs: [gfx1201, sm_90]
    inputs: [../flash]
    build:
      sources: [shared_k.cu, bc64.cu]
      kernels: [shared_k<64>, shared_k<128>, shared_k<256>, shared_k<512>, bc64<256>, bc64<512>]
      must_launch: ["*"]
      lock: kernels.lock
    routes:
      shared_k: [shared_k<*>]
      bc64: [bc64<*>]
    correctness:
      tests: [test_dispatch.py, test_correctness.py]
      accepted_doubts: &host-only
        - {doubt: no-launch, case: "test_dispatch::*", reason: "these test the host's choice of a route"}
      cases: 38
      routes: {shared_k: 15, bc64: 9}
      full_routes: {shared_k: 6, bc64: 6}
    equivalence:
      tests: [test_equivalence.py]
      routes: {shared_k: 25, bc64: 10}
      full_routes: {shared_k: 12, bc64: 6}
    throughput:
      tests: [test_throughput.py]
      optional_peers: [torch, flash_attn_interface]
      precision: 2%
      full_routes: {shared_k: 6, bc64: 6}
      budget_seconds: 60
    mutate:  # its home arch is gfx1201
      accepted:
        - reason: a tile has no more rows than keys, so no window hides all of a row's first tile
          mutants: ["attention.h: weigh: -kg::infinity() -> kg::infinity() (2)"]
        - reason: the first tile multiplies the total by 0
          mutants: ["attention.h: Softmax: float total = 0 -> float total = 1"]
        - reason: a key past the end repeats the last one and is masked, and a row past the end stores the last one again
          mutants:
            - "attention.h: copy: key(pass) < live_keys -> key(pass) <= live_keys"
            - "attention.h: store_output: row < work.rows -> row <= work.rows"
            - "attention.h: store_output: row < work.rows -> true"
        - reason: it only adds a tile that is all masked, or a copy that is unused or made again
          mutants:
            - "bc64.cu: prefetch: first_key < work.end_key -> first_key <= work.end_key"
            - "bc64.cu: prefetch: first_key < work.end_key -> true"
            - "bc64.cu: run: step < kRing - 1 -> step <= kRing - 1"
            - "bc64.cu: run: kRing - 1 -> kRing"
            - "bc64.cu: run: first_key < work.end_key -> first_key <= work.end_key"
            - "shared_k.cu: run: first_key < work.end_key -> first_key <= work.end_key"
    per_arch:
      sm_90:
        build: {sources: [shared_k.cu, bc64_hopper.cu]}
        throughput:
          floors:  # docs/speed.md says how they were set
            - {row: d512-t2048, device: "H*00", tflops: 360, speedup: 3.1}
            - {row: d512-t8192, device: "H*00", tflops: 410, speedup: 3.3}
            - {row: d512-mixed, device: "H*00", tflops: 350, speedup: 3.2}
            - {row: "d512-t*", device: "H*00", peer: "*", speedup: 2.2}
            - {row: d256-t2048, device: "H*00", tflops: 355, speedup: 3.1}
            - {row: d256-t8192, device: "H*00", tflops: 490, speedup: 4}
            - {row: d256-mixed, device: "H*00", tflops: 315, speedup: 3.1}
            - {row: "d256-t*", device: "H*00", peer: FlashAttention-3, speedup: 0.88}
            - {row: "d256-t*", device: "H*00", peer: flex_attention, speedup: 1.6}

  long_prefill:
    path: kernels/long_prefill
    archs: [sm_70, sm_90]
    inputs: [../flash]
    build:
      sources: [native.cu, general.cu, decode.cu]
      kernels: [native<8000>, native<8192>, native<64>, native<128>, gather<fp16>, gather<fp8>,
                general<fp16>, general<fp8>, decode<fp16>, decode<fp8>, merge]
      must_launch: [native<64>, native<128>, gather<*>, general<*>, decode<*>, merge]
      lock: kernels.lock
    routes:
      native: [native<*>]
      bridge: [gather<fp8>]
      general: [general<*>]
      decode: [decode<*>, merge]
    correctness:
      tests: [test_dispatch.py, test_correctness.py]
      accepted_doubts: *host-only
      cases: 43
      routes: {native: 12, bridge: 1, general: 9, decode: 5}
      full_routes: {native: 13, bridge: 1, general: 9, decode: 2}
    equivalence:
      tests: [test_equivalence.py]
      routes: {native: 3, bridge: 2, general: 1}
      full_routes: {native: 3, bridge: 2, general: 1}
      case_seconds: 300  # a GPU that stands in for sm_70 emulates its matrix instruction
    throughput:
      tests: [test_throughput.py]
      optional_peers: [torch, flash_attn_interface]
      precision: 2%
      peer_seconds: 15
      full_routes: {native: 4}
      warm_ups: 30
      samples: 100
      budget_seconds: 1  # one round: the fallback is a peer, and the arm by itself has no verdict to wait for
    mutate:  # its home arch is sm_70
      files: ["*.cu", "*.h", ../flash/flash.h, ../flash/pipeline.h, ../flash/rows.h, ../flash/scores.h, ../flash/softmax.h]
      accepted:
        - reason: it only adds keys that are masked, or a copy that is never used
          mutants:
            - "general.cu: Rows: Tiles::kRows - 1 -> Tiles::kRows"
            - "../flash/flash.h: run: first_key < work.end_key -> first_key <= work.end_key"
            - "../flash/flash.h: run: first_key + kKeys < work.end_key -> first_key + kKeys <= work.end_key"
            - "../flash/flash.h: run: first_key + kKeys < work.end_key -> true"
            - "../flash/flash.h: run: first_key + kKeys -> first_key - kKeys"
        - reason: it only applies the mask to a tile that needs none
          mutants:
            - "../flash/scores.h: apply: first_key + kKeyTiles * kTile - 1 -> first_key + kKeyTiles * kTile"
            - >-
              ../flash/scores.h: apply: first_key + kKeyTiles * kTile - 1 <= last_seen_by_all
              -> first_key + kKeyTiles * kTile - 1 < last_seen_by_all
            - >-
              ../flash/scores.h: apply: first_key + kKeyTiles * kTile - 1 <= last_seen_by_all
              && (!kHasWindow || first_key >= first_seen_by_all) -> false
        - reason: it only moves the point from which a shift is subtracted first
          mutants:
            - "../flash/softmax.h: is_huge: shift[slot] * scale -> shift[slot] + scale"
            - "../flash/softmax.h: is_huge: fabsf(shift[slot] * scale) > 1024 -> fabsf(shift[slot] * scale) >= 1024"
        - reason: a wave's first two rows are heads of one token, since the group is even
          mutants: ["../flash/scores.h: Mask: last_seen(0) -> last_seen(1)"]
        - reason: each of these two bounds keeps a live row within its keys without the other
          mutants:
            - "../flash/scores.h: last_seen: work.end_key - 1 -> work.end_key"
            - "decode.cu: position: end_key - 1 -> end_key"
        - reason: a partition with no key then writes a part that merge never reads
          mutants:
            - "decode.cu: decode: work.first_key < work.end_key -> work.first_key <= work.end_key"
            - "decode.cu: decode: work.first_key < work.end_key -> true"
        - reason: the padding is in front, so no row lies past the last query
          mutants:
            - >-
              native.cu: is_live: unsigned(own_row(row)) < request.queries * kGroup
              -> unsigned(own_row(row)) <= request.queries * kGroup
        - reason: every lane of a row holds the same total
          mutants: ["../flash/flash.h: store_output: first_column == 0 && kg::leads_row() -> first_column == 0"]
    per_arch:
      sm_90:
        throughput:
          floors:  # docs/speed.md says how they were set
            - {row: "q8192-*", device: H100, tflops: 630}
            - {row: "q8192-*", device: H100, peer: the fallback, speedup: 2.6}
            - {row: "q8192-*", device: H100, peer: FlashAttention-3, speedup: 0.9}
            - {row: "q8192-*", device: H100, peer: cuDNN*, speedup: 1.05}
            - {row: "q8192-*", device: H100, peer: SDPA*, speedup: 2.4}
            - {row: q8192-kv128000, device: H200, tflops: 630}
            - {row: q8192-kv128000, device: H200, peer: FlashAttention-3, speedup: 0.9}
            - {row: q8192-kv128000, device: H200, peer: cuDNN*, speedup: 1.05}

  mqa_logits:
    path: kernels/mqa_logits
    archs: [gfx942, gfx950, gfx1201, sm_90]
    build:
      sources: [generic.cu, tuned.cu]
      kernels: [generic<64>, generic<128>, "tuned<4, 2, 8>", "tuned<4, 2, 32>", "tuned<4, 3, 64>", "tuned<4, 4, 16>",
                "tuned<4, 4, 64>"]
      must_launch: ["*"]
      lock: kernels.lock
    routes:
      generic: [generic<*>]
      fixed: [fixed]
      tuned: [tuned<*>, streamed<*>]
    correctness:
      tests: [test_dispatch.py, test_correctness.py, test_variants.py]
      accepted_doubts: *host-only
      routes: {generic: 3, tuned: 12}
      full_routes: {tuned: 48}
    equivalence:
      tests: [test_equivalence.py]
      routes: {generic: 4, tuned: 5}
    throughput:
      tests: [test_throughput.py]
      optional_peers: [torch, deep_gemm]
      precision: {"m*-d128": 2%}
      full_routes: {generic: 24, tuned: 24}
      warm_ups: 3
      samples: 10
      threshold: 0.02
      budget_seconds: 90
      accepted:
        - {row: "*-single", ratio: 1.1, reason: the table may pick that very variant or one that ties with it}
    mutate:  # its home arch is gfx950
      accepted:
        - reason: it only scores keys that are then masked, or that are scored again with the same result
          mutants:
            - "generic.cu: generic: min(int(blockIdx.y + 1) * kKeys, call.keys) -> max(int(blockIdx.y + 1) * kKeys, call.keys)"
            - "generic.cu: generic: first < end -> first <= end"
            - "generic.cu: generic: query.sees_any(first, Some::kCount) -> true"
            - "logits.h: answer: query.sees_any(first, kCount) -> true"
            - "logits.h: sees_any: max(start, first_key) -> min(start, first_key)"
            - "logits.h: sees_any: min(end, first_key + count) -> max(end, first_key + count)"
            - >-
              logits.h: sees_any: max(start, first_key) < min(end, first_key + count)
              -> max(start, first_key) <= min(end, first_key + count)
        - reason: it only copies one stage twice
          mutants:
            - "resident.h: keep_keys_resident: stage < kRing - 1 -> stage <= kRing - 1"
            - "resident.h: keep_keys_resident: kRing - 1 -> kRing"
        - reason: with no row left, load_rows repeats the row before, which is the last key again
          mutants: ["logits.h: load: call.keys - 1 -> call.keys"]
        - reason: one pass copies the weights of 512 heads or more, and there are at most 128
          mutants: ["logits.h: copy_heads: at += kThreads * 4 -> at += 2 * kThreads * 4"]
        - reason: every lane of a row holds the same logit
          mutants: ["logits.h: answer: kg::leads_row() && n < call.keys -> n < call.keys"]
    per_arch:
      sm_90:
        build:
          sources: [generic.cu, streamed.cu]
          kernels: [generic<64>, generic<128>, "streamed<1, 256>", "streamed<2, 512>", "streamed<2, 1024>"]
        throughput:
          floors:  # docs/speed.md says how they were set
            - {row: m2048-n16384-h32-d128, device: "H*00", tflops: 1000, speedup: 3.3}
            - {row: m2048-n16384-h32-d128, device: "H*00", peer: torch.compile, speedup: 4.5}
            - {row: m2048-n32768-h64-d128, device: "H*00", tflops: 1030, speedup: 2.9}
            - {row: "m*-d128", device: "H*00", speedup: 2.2}
            - {row: "m*-d128", device: "H*00", peer: DeepGEMM, speedup: 0.95}
      gfx942:
        build: {sources: [generic.cu, fixed.cu], kernels: [generic<64>, generic<128>, fixed]}
        correctness:
          tests: [test_dispatch.py, test_correctness.py]
          routes: {fixed: 4, tuned: null}
          full_routes: {fixed: 48, tuned: null}
        equivalence: {routes: {fixed: 5, generic: null, tuned: null}}
        throughput: {full_routes: {fixed: 24, tuned: null}, accepted: null}
      gfx1201:  # stands for the archs that have only the generic kernel
        stages: [build, correctness]
        build: {sources: [generic.cu], kernels: [generic<64>, generic<128>]}
        correctness:
          tests: [test_correctness.py]
          routes: {generic: 7, tuned: null}
          full_routes: {generic: 48, tuned: null}

  quant_attention:
    path: kernels/quant_attention
    archs: [sm_75, sm_86, sm_89, sm_90, gfx942]
    inputs: [../flash]
    build:
      sources: [f16.cu, generated/default/*.cu]
      kernels: [cast<q4_0>, cast<q4_1>, cast<q5_0>, cast<q5_1>, cast<q8_0>,
                flash_f16<64>, flash_f16<128>, flash_f16<256>, flash_f16<512>]
      kernels_file: generated/{variant}/{arch}.txt
      counts: {native<*>: 6}
      forbidden: ["native<*, true>"]  # softcap
      must_launch: ["*"]
      generated:
        command: cd .. && python -m quant_attention.generate
        sources: [__init__.py, table.py, generate.py]
        files: [generated]
      size: {base: without-native, ratio: 3.2}
      lock: kernels.lock
    routes:
      f16: [cast<*>, flash_f16<*>]
      native: [native<*>]
    correctness:
      tests: [test_dispatch.py, test_correctness.py]
      accepted_doubts: *host-only
      cases: 35
      routes: {native: 8, f16: 18}
      full_routes: {native: 30, f16: 32}
    equivalence:
      tests: [test_equivalence.py]
      routes: {native: 6, f16: 3}
    throughput:
      tests: [test_throughput.py]
      optional_peers: [torch, flash_attn_interface]
      precision: {"d*": 2%}
      full_routes: {native: 30, f16: 32}
      warm_ups: 3
      samples: 10
      threshold: 0.03
      budget_seconds: 120
    mutate:  # its home arch is sm_86. long_prefill answers for the rest of flash
      files: ["*.cu", "*.h", ../flash/feeders.h, ../flash/formats.h, ../flash/hopper.h, ../flash/loader.h, ../flash/transposed.h]
      accepted:
        - reason: it only adds a key that is masked
          mutants: ["attention.h: Work: Tiles::kRows - 1 -> Tiles::kRows"]
        - reason: with a power of two of heads in a tile, it only puts a token's heads in another order
          mutants: ["attention.h: head: first_row + row -> first_row - row"]
          archs: [sm_75, sm_86, sm_89]
        - reason: only cast reads these types in the default variant, and it rounds an offset down to an even one
          mutants:
            - "../flash/formats.h: steps_from_zero: chunk / 16 * 2 -> chunk / 16 * 3"
            - "../flash/formats.h: pair: block + 2 -> block + 3"
        - reason: the selectors take no byte from that argument
          mutants:
            - >-
              ../flash/formats.h: twice: __byte_perm(word, 0, upper ? 0x3232 : 0x1010)
              -> __byte_perm(word, 1, upper ? 0x3232 : 0x1010)
        - reason: a wave has at most 32 units of these tiles, so the loop runs once
          mutants: ["../flash/loader.h: land: unit += kg::kWaveSize -> unit += 2 * kg::kWaveSize"]
          archs: [sm_86, sm_89]
        - reason: this one is wrong, but the simulator checks no index into a struct's last array if that has one element
          mutants:
            - >-
              ../flash/loader.h: expand: kg::Words<1>::load(staged + key * kRowBytes + unit * Format::kUnitBytes + 4 * w).word[0]
              -> kg::Words<1>::load(staged + key * kRowBytes + unit * Format::kUnitBytes + 4 * w).word[1]
    variants:
      all-quants:
        stages: [build, equivalence]
        build:
          sources: [f16.cu, generated/*/*.cu]
          counts: {native<*>: 9}
          must_launch: [native<*>]
          size: {ratio: 4.3}
        equivalence:
          tests: [test_equivalence.py, test_all_quants.py]
          routes: {native: 9, f16: 6}
      without-native:
        stages: [build]
        build: {sources: [f16.cu], kernels_file: null, counts: {native<*>: 0}, must_launch: null, size: null}
    per_arch:
      sm_90:
        throughput:
          floors:  # docs/speed.md says how they were set
            - {row: "d256-*-q2048-kv16384", device: "H*00", tflops: 530, speedup: 1.8}
            - {row: "d256-*-q2048-kv16384", device: H100, peer: cast + FlashAttention-3, speedup: 0.7}
            - {row: d512-gqa8-q4_0-q2048-kv16384, device: "H*00", tflops: 375, speedup: 1.4}
            - {row: d512-gqa8-q8_0-q2048-kv16384, device: "H*00", tflops: 325, speedup: 1.4}
            - {row: "d512-*-q2048-kv16384", device: "H*00", peer: "*", speedup: 1.6}
            - {row: "d*", device: H100, speedup: 1.3}
            - {row: "d*", device: H200, speedup: 1.03}
      gfx*:  # the same sources must give no native kernel here
        stages: [build, correctness]
        variants: null
        build: {kernels_file: null, counts: {native<*>: 0}, size: null}
        correctness:
          tests: [test_unadmitted_arch.py]
          cases: 12
          routes: {native: null, f16: 12}
          full_routes: null
