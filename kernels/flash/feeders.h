// Two ways for a warpgroup to fill a Matrix with a tile of keys or values.
//
// prime() comes before the first tile. After fill() and finish() the tile is ready to be published.
// Keys past the end repeat the last one: their own slots may hold anything, and a weight of 0 does not cancel a NaN.
#pragma once

#include <kernelgate/warpgroup.h>

#include "formats.h"

namespace flash {

// Any cache but a 16-bit one is expanded. A share is 8 keys by 4 units, a unit a lane, and its bytes are staged a tile
// ahead. The feeders of K and V take turns, so each awaits all copies but the other's.
template <class Tiling, class Format, class Work, bool kIsCopied = kIsFp16<Format>> struct Feeder {
  static constexpr int kKeys = 8, kUnits = 4, kKeyBytes = kUnits * Format::kUnitBytes, kWords = Format::kUnitBytes / 4;
  static constexpr int kWaves = Tiling::kFeeders * kg::warpgroup::kWaves, kAcross = Tiling::kHead / (kUnits * kUnit), kShares = 8 / kWaves;
  static constexpr int kStagedBytes = kWaves * kShares * kKeys * kKeyBytes;
  static_assert(kStagedBytes == Tiling::kKeys * kAcross * kKeyBytes && kKeyBytes % 16 == 0);

  const Work& work;
  const char* cache;
  char* staged;

  KG_INLINE Feeder(const Work& work, const void* cache, char* staging)
      : work(work), cache(static_cast<const char*>(cache)), staged(staging + first_share() * kKeys * kKeyBytes) {}

  static KG_INLINE unsigned first_share() { return threadIdx.x / kg::kWaveSize % kWaves * kShares; }
  static KG_INLINE int key_of(int share, int key) { return (first_share() + share) / kAcross * kKeys + key; }
  static KG_INLINE int part_of(int share) { return (first_share() + share) % kAcross; }

  KG_INLINE void prime(int first_key) {
#ifdef QUADS
    const int key = kg::lane_id() / 4, byte = kg::lane_id() % 4 * 16;
#pragma unroll
    for (int share = 0; share < kShares && first_key < work.end_key; ++share) {
      const size_t row = work.cache_row(min(first_key + key_of(share, key), work.end_key - 1));
      const char* from = cache + (row * kAcross + part_of(share)) * kKeyBytes + byte;
      char* to = staged + (share * kKeys + key) * kKeyBytes + byte;
#pragma unroll
      for (int at = 0; at < kKeyBytes; at += 64) {
        if (at + 64 <= kKeyBytes || at + byte < kKeyBytes) kg::copy_16_bytes(to + at, from + at);
      }
    }
#else
    constexpr int kLanes = kKeyBytes >= 256 ? 16 : 8;
    const auto copy = [&](int share, int key, int byte) {
      const size_t row = work.cache_row(min(first_key + key_of(share, key), work.end_key - 1));
      const char* from = cache + (row * kAcross + part_of(share)) * kKeyBytes + byte;
      if (byte < kKeyBytes) kg::copy_16_bytes(staged + (share * kKeys + key) * kKeyBytes + byte, from);
    };
#pragma unroll
    for (int share = 0; share < kShares; ++share) {
#pragma unroll
      for (int key = 0; key < kKeys; key += kg::kWaveSize / kLanes) copy(share, key + kg::lane_id() / kLanes, kg::lane_id() % kLanes * 16);
      copy(share, kg::lane_id() / 4, (kLanes + kg::lane_id() % 4) * 16);
    }
#endif
    kg::commit_copies();
  }

  // Adjacent lanes take adjacent keys, which keeps their loads and their stores in different banks.
  template <class Matrix> KG_INLINE void fill(Matrix& tile, int first_key) {
    const int key = kg::lane_id() % kKeys, unit = kg::lane_id() / kKeys;
    uint32_t words[kShares][kWords];
    kg::await_copies<1>();
    kg::sync_wave();
#pragma unroll
    for (int at = 0; at < kShares * kWords; ++at) {
      const char* own = staged + (at / kWords * kKeys + key) * kKeyBytes + unit * Format::kUnitBytes;
      words[at / kWords][at % kWords] = kg::Words<1>::load(own + at % kWords * 4).word[0];
    }
#ifdef EARLY
    kg::sync_wave();
    if (first_key + Tiling::kKeys < work.end_key) prime(first_key + Tiling::kKeys);
    else kg::commit_copies();
#endif
#pragma unroll
    for (int at = 0; at < kShares * kUnit; at += kChunk) {
      const int share = at / kUnit, column = (part_of(share) * kUnits + unit) * kUnit + at % kUnit;
      expand_chunk<Format>(InRegisters{words[share]}, at % kUnit).store(tile.at(key_of(share, key), column));
    }
#ifndef EARLY
    kg::sync_wave();
    if (first_key + Tiling::kKeys < work.end_key) prime(first_key + Tiling::kKeys);
    else kg::commit_copies();
#endif
  }

  KG_INLINE void finish() {}
};

// A 16-bit cache is copied as it is. Eight lanes take one key, a strip at a time.
template <class Tiling, class Format, class Work> struct Feeder<Tiling, Format, Work, true> {
  static constexpr int kKeysAtOnce = kg::warpgroup::kThreads / 8, kPasses = Tiling::kKeys / kKeysAtOnce, kStagedBytes = 0;

  const Work& work;
  const uint16_t* cache;
  const uint16_t* rows[kPasses];  // of the next tile, so that no copy waits for a block table

  KG_INLINE Feeder(const Work& work, const void* cache, char*) : work(work), cache(static_cast<const uint16_t*>(cache)) {}

  static KG_INLINE int key_of(int pass) { return pass * kKeysAtOnce + threadIdx.x % kg::warpgroup::kThreads / 8; }
  static KG_INLINE int column() { return kg::lane_id() % 8 * kChunk; }

  KG_INLINE void prime(int first_key) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      rows[pass] = cache + size_t(work.cache_row(min(first_key + key_of(pass), work.end_key - 1))) * Tiling::kHead + column();
    }
  }

  template <class Matrix> KG_INLINE void fill(Matrix& tile, int first_key) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
#pragma unroll
      for (int strip = 0; strip < Tiling::kHead; strip += kUnit) {
        kg::copy_16_bytes(tile.at(key_of(pass), column()) + strip * Tiling::kKeys, rows[pass] + strip);
      }
    }
    kg::commit_copies();
    prime(first_key + Tiling::kKeys);
  }

  KG_INLINE void finish() { kg::await_copies<0>(); }
};

}  // namespace flash
