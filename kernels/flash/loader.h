// Brings a tile of keys or values into shared memory as FP16, in two steps with the products of another tile between.
//
// Each wave takes its own few keys. Unless they are FP16 already, it copies their bytes to a staging area, in 16-byte
// chunks that coalesce, and then each lane expands whole units from there. Without asynchronous copies the chunks
// wait in registers.
#pragma once

#include "formats.h"

template <class Tiling, class Format> struct Loader {
  static constexpr int kKeys = Tiling::kKeys / Tiling::kWaves, kRowUnits = Tiling::kHead / kUnit;
  static constexpr int kRowBytes = kRowUnits * Format::kUnitBytes, kRowChunks = kRowBytes / 16;
  static constexpr int kPasses = (kKeys * kRowChunks + kg::kWaveSize - 1) / kg::kWaveSize;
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
      const unsigned chunk = pass * kg::kWaveSize + kg::lane_id(), key = chunk / kRowChunks, byte = chunk % kRowChunks * 16;
      if (key < kKeys) step(pass, key, byte, kIsFp16<Format> ? reinterpret_cast<char*>(rows[key]) + byte : staged + chunk * 16);
    }
  }

  // Keys past the end repeat the last one: their own slots may hold anything, and a weight of 0 does not cancel a NaN.
  template <class Work> KG_INLINE void fetch(const Work& work, int first_key) {
    for_each_chunk([&](int pass, int key, unsigned byte, char* to) {
      const unsigned row = work.cache_row(min(first_key + kg::wave_id() * kKeys + key, work.end_key - 1));
      const char* from = cache + byte + size_t(row) * kRowBytes;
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
    if constexpr (!kg::kAsyncCopies) for_each_chunk([&](int pass, int, unsigned, char* to) { held[pass].store(to); });
    if constexpr (!kIsFp16<Format>) {
      kg::sync_wave();
      // Adjacent lanes take adjacent keys, which keeps their loads and their stores in different banks.
#pragma unroll 1
      for (int unit = kg::lane_id(); unit < kKeys * kRowUnits; unit += kg::kWaveSize) expand(unit % kKeys, unit / kKeys);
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
