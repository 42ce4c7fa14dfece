// Brings a tile of keys or values into shared memory as FP16, in two steps with the products of another tile between.
//
// Each wave takes its own few keys. Unless they are FP16 already, it copies their bytes to a staging area, in 16-byte
// chunks that coalesce, and then each lane expands a unit from there. Without asynchronous copies the chunks
// wait in registers.
#pragma once

#include "formats.h"

template <class Tiling, class Format> struct Loader {
  static constexpr int kKeys = Tiling::kKeys / Tiling::kWaves, kRowUnits = Tiling::kHead / kUnit;
  static constexpr int kRowBytes = kRowUnits * Format::kUnitBytes, kRowChunks = kRowBytes / 16;
  // A lane that stays with one key works out one address. Eight adjacent chunks of FP16 fill the banks exactly.
  static constexpr int kLanesPerKey = kIsFp16<Format> && kg::kWaveSize / kKeys < 8 ? 8 : kg::kWaveSize / kKeys;
  static constexpr int kKeysAtOnce = kg::kWaveSize / kLanesPerKey, kRowPasses = (kRowChunks + kLanesPerKey - 1) / kLanesPerKey;
  static constexpr int kPasses = kKeys / kKeysAtOnce * kRowPasses;
  static constexpr int kStagedBytes = kIsFp16<Format> ? 0 : Tiling::kKeys * kRowBytes;
  static_assert(kKeys > 0 && kRowBytes % 16 == 0);

  const char* cache;
  typename Tiling::Row* rows;
  char* staged;
  kg::Words<4> held[kPasses];

  KG_INLINE Loader(const void* cache, typename Tiling::Row* tile, char* staging)
      : cache(static_cast<const char*>(cache)),
        rows(tile + kg::wave_id() * kKeys),
        staged(staging + kg::wave_id() * kKeys * kRowBytes) {}

  template <class Step> KG_INLINE void for_each_chunk(Step step) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int key = pass / kRowPasses * kKeysAtOnce + kg::lane_id() / kLanesPerKey;
      const int byte = (pass % kRowPasses * kLanesPerKey + kg::lane_id() % kLanesPerKey) * 16;
      char* row = kIsFp16<Format> ? reinterpret_cast<char*>(rows[key]) : staged + key * kRowBytes;
      if (byte < kRowBytes) step(pass, key, byte, row + byte);
    }
  }

  // Keys past the end repeat the last one: their own slots may hold anything, and a weight of 0 does not cancel a NaN.
  template <class Work> KG_INLINE void fetch(const Work& work, int first_key) {
    for_each_chunk([&](int pass, int key, int byte, char* to) {
      const unsigned row = work.cache_row(min(first_key + kg::wave_id() * kKeys + key, work.end_key - 1));
      const char* from = cache + size_t(row) * kRowBytes + byte;
      if constexpr (kg::kAsyncCopies) {
        kg::copy_16_bytes(to, from);
      } else {
        held[pass] = kg::Words<4>::load(from);
      }
    });
    kg::commit_copies();
  }

  // Other waves need a barrier after this.
  KG_INLINE void land() {
    kg::await_copies<0>();
    if constexpr (!kg::kAsyncCopies) for_each_chunk([&](int pass, int, int, char* to) { held[pass].store(to); });
    if constexpr (!kIsFp16<Format>) {
      kg::sync_wave();
      // Adjacent lanes take adjacent keys, which keeps their loads and their stores in different banks.
      static_assert(kKeys * kRowUnits <= kg::kWaveSize);
      if (kg::lane_id() < kKeys * kRowUnits) expand(kg::lane_id() % kKeys, kg::lane_id() / kKeys);
    }
  }

  KG_INLINE void expand(int key, int unit) {
    uint32_t words[Format::kUnitBytes / 4];
#pragma unroll
    for (int w = 0; w < Format::kUnitBytes / 4; ++w) {
      words[w] = kg::Words<1>::load(staged + key * kRowBytes + unit * Format::kUnitBytes + 4 * w).word[0];
    }
#pragma unroll
    for (int i = 0; i < kUnit; i += kChunk) expand_chunk<Format>(InRegisters{words}, i).store(&rows[key][unit * kUnit + i]);
  }
};
