// Two ways for 8 waves to fill a warpgroup's Matrix with a tile of keys or values.
//
// prime() comes before the first tile, fill() starts on a tile, and after finish() and a barrier the tile is whole.
// Keys past the end repeat the last one: their own slots may hold anything, and a weight of 0 does not cancel a NaN.
#pragma once

#include <kernelgate/warpgroup.h>

#include "formats.h"

namespace flash {

// A 16-bit cache is copied as it is. Eight lanes take one key, a strip at a time.
template <class Tiling, class Format, class Work> struct Copier {
  static constexpr int kKeys = Tiling::kKeys / Tiling::kWaves, kKeysAtOnce = 4, kStagedBytes = 0;

  const Work& work;
  const void* cache;

  KG_INLINE Copier(const Work& work, const void* cache, char*) : work(work), cache(cache) {}
  KG_INLINE void prime(int) {}
  KG_INLINE void finish() { kg::await_copies<0>(); }

  template <class Matrix> KG_INLINE void fill(Matrix& tile, int first_key) {
    const int column = kg::lane_id() % 8 * kChunk;
#pragma unroll
    for (int pass = 0; pass < kKeys; pass += kKeysAtOnce) {
      const int key = kg::wave_id() * kKeys + pass + kg::lane_id() / 8;
      const size_t row = work.cache_row(min(first_key + key, work.end_key - 1));
      const uint16_t* from = static_cast<const uint16_t*>(cache) + row * Tiling::kHead + column;
#pragma unroll
      for (int strip = 0; strip < Tiling::kHead; strip += kUnit) {
        kg::copy_16_bytes(tile.at(key, column) + strip * Tiling::kKeys, from + strip);
      }
    }
    kg::commit_copies();
  }
};

// Any other is expanded. A wave's share is 8 keys by 4 units, whose bytes it stages a tile ahead, and a lane's is a unit.
// The Expanders of K and V take turns, so each awaits all copies but the other's.
template <class Tiling, class Format, class Work> struct Expander {
  static constexpr int kKeys = 8, kUnits = 4, kKeyBytes = kUnits * Format::kUnitBytes, kWords = Format::kUnitBytes / 4;
  static constexpr int kAcross = Tiling::kHead / (kUnits * kUnit), kStagedBytes = Tiling::kWaves * kKeys * kKeyBytes;
  static_assert(Tiling::kWaves / kAcross * kKeys == Tiling::kKeys && kKeyBytes % 16 == 0);

  const Work& work;
  const char* cache;
  char* staged;
  const int own_keys = kg::wave_id() / kAcross * kKeys, own_units = kg::wave_id() % kAcross * kUnits;

  KG_INLINE Expander(const Work& work, const void* cache, char* staging)
      : work(work), cache(static_cast<const char*>(cache)), staged(staging + kg::wave_id() * kKeys * kKeyBytes) {}

  KG_INLINE void finish() {}

  KG_INLINE void prime(int first_key) {
    if (first_key < work.end_key) {
      const int key = kg::lane_id() / 4, byte = kg::lane_id() % 4 * 16;
      const size_t row = work.cache_row(min(first_key + own_keys + key, work.end_key - 1));
      const char* from = cache + row * (kAcross * kKeyBytes) + own_units * Format::kUnitBytes + byte;
#pragma unroll
      for (int at = 0; at < kKeyBytes; at += 64) {
        if (at + 64 <= kKeyBytes || at + byte < kKeyBytes) kg::copy_16_bytes(staged + key * kKeyBytes + byte + at, from + at);
      }
    }
    kg::commit_copies();
  }

  // Adjacent lanes take adjacent keys, which keeps their loads and their stores in different banks.
  template <class Matrix> KG_INLINE void fill(Matrix& tile, int first_key) {
    const int key = kg::lane_id() % kKeys, unit = kg::lane_id() / kKeys;
    uint32_t words[kWords];
    kg::await_copies<1>();
    kg::sync_wave();
#pragma unroll
    for (int w = 0; w < kWords; ++w) words[w] = kg::Words<1>::load(staged + key * kKeyBytes + (unit * kWords + w) * 4).word[0];
    kg::sync_wave();
    prime(first_key + Tiling::kKeys);
#pragma unroll
    for (int i = 0; i < kUnit; i += kChunk) {
      expand_chunk<Format>(InRegisters{words}, i).store(tile.at(own_keys + key, (own_units + unit) * kUnit + i));
    }
  }
};

template <class Tiling, class Format, class Work, bool kCopied = kIsFp16<Format>> struct Feeder : Copier<Tiling, Format, Work> {
  using Copier<Tiling, Format, Work>::Copier;
};

template <class Tiling, class Format, class Work> struct Feeder<Tiling, Format, Work, false> : Expander<Tiling, Format, Work> {
  using Expander<Tiling, Format, Work>::Expander;
};

}  // namespace flash
