// Two ways for 8 waves to fill a Matrix with a tile of keys or values.
//
// prime() comes before the first tile. After fill() and finish() the tile is ready to be published.
// The slots of keys past the end are never read: they may hold anything, and a weight of 0 does not cancel a NaN.
#pragma once

#include <kernelgate/warpgroup.h>

#include "formats.h"

namespace flash {

constexpr int kFeederWaves = 8;

// From one lane, so that what follows from it stays in uniform registers. A feeder has few others.
KG_INLINE unsigned feeder_wave() { return kg::shuffle(kg::wave_id() % kFeederWaves, 0); }

// A wave's copy of the bytes of kKeyCount keys by 4 units, from key `own_keys` of a tile on. The keys must be evenly spaced.
template <int kHead, class Format, class Work, int kKeyCount = 8> struct Staged {
  static constexpr int kKeys = kKeyCount, kUnits = 4, kKeyBytes = kUnits * Format::kUnitBytes, kBytes = kKeys * kKeyBytes;
  static constexpr int kAcross = kHead / (kUnits * kUnit);
  static_assert(kKeyBytes % 16 == 0);

  const Work& work;
  const unsigned own_keys, own_part;
  const unsigned pitch = (work.cache_row(1) - work.cache_row(0)) * kAcross * kKeyBytes;
  const char* cache;  // the wave's part of a tile at key 0
  char* staged;

  KG_INLINE Staged(const Work& work, const void* cache, unsigned own_keys, unsigned own_part, char* staged)
      : work(work),
        own_keys(own_keys),
        own_part(own_part),
        cache(static_cast<const char*>(cache) + (size_t(work.cache_row(own_keys)) * kAcross + own_part) * kKeyBytes),
        staged(staged) {}

  // Eight lanes take one key.
  KG_INLINE void prime(int first_key) {
    const int key = kg::lane_id() / 8, byte = kg::lane_id() % 8 * 16, left = work.end_key - first_key - int(own_keys);
    const char* from = cache + byte + size_t(unsigned(first_key + key)) * pitch;
#pragma unroll
    for (int first = 0; first < kKeys; first += 4, from += 4 * pitch) {
#pragma unroll
      for (int line = 0; line < kKeyBytes; line += 128) {
        if (line + byte >= kKeyBytes) continue;
        kg::copy_16_bytes(staged + first * kKeyBytes + line + (key * kKeyBytes + byte), from + line, key < left - first);
      }
    }
    kg::commit_copies();
  }
};

// Any cache but a 16-bit one is expanded. Each lane takes one of its wave's units, which are staged a tile ahead.
// The feeders of K and V take turns, so each awaits all copies but the other's.
template <class Tiling, class Format, class Work, bool kIsCopied = kIsFp16<Format>> struct Feeder {
  using Own = Staged<Tiling::kHead, Format, Work>;
  static constexpr int kWords = Format::kUnitBytes / 4, kStagedBytes = kFeederWaves * Own::kBytes;
  static_assert(kFeederWaves / Own::kAcross * Own::kKeys == Tiling::kKeys);

  Own own;

  KG_INLINE Feeder(const Work& work, const void* cache, char* staging, unsigned wave = feeder_wave())
      : own(work, cache, wave / Own::kAcross * Own::kKeys, wave % Own::kAcross, staging + wave * Own::kBytes) {}

  KG_INLINE void prime(int first_key) { own.prime(first_key); }

  // Adjacent lanes take adjacent keys, which keeps their loads and their stores in different banks.
  template <class Matrix> KG_INLINE void fill(Matrix& tiles, unsigned first_row, int first_key) {
    const int key = kg::lane_id() % Own::kKeys, unit = kg::lane_id() / Own::kKeys;
    uint32_t words[kWords];
    kg::await_copies<1>();
    kg::sync_wave();
#pragma unroll
    for (int w = 0; w < kWords; ++w) {
      words[w] = kg::Words<1>::load(own.staged + key * Own::kKeyBytes + (unit * kWords + w) * 4).word[0];
    }
    kg::sync_wave();
    prime(first_key + Tiling::kKeys);
    const unsigned place =
        tiles.offset(own.own_keys + key, (own.own_part * Own::kUnits + unit) * kUnit) + first_row * kg::warpgroup::kStripRowBytes;
#pragma unroll
    for (int i = 0; i < kUnit; i += kChunk) expand_chunk<Format>(InRegisters{words}, i).store(tiles.at(place ^ 2 * i));
  }

  KG_INLINE void finish() {}
};

// A 16-bit cache is copied as it is. Eight lanes take one key, a strip at a time.
template <class Tiling, class Format, class Work> struct Feeder<Tiling, Format, Work, true> {
  static constexpr int kKeysAtOnce = kFeederWaves * 4, kPasses = Tiling::kKeys / kKeysAtOnce, kStagedBytes = 0;

  const Work& work;
  const uint16_t* cache;
  const uint16_t* rows[kPasses];  // of the next tile, so that no copy waits for a block table

  KG_INLINE Feeder(const Work& work, const void* cache, char*) : work(work), cache(static_cast<const uint16_t*>(cache)) {}

  static KG_INLINE int key_of(int pass) { return pass * kKeysAtOnce + threadIdx.x / 8 % kKeysAtOnce; }
  static KG_INLINE int column() { return kg::lane_id() % 8 * kChunk; }

  KG_INLINE void prime(int first_key) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      rows[pass] = cache + size_t(work.cache_row(min(first_key + key_of(pass), work.end_key - 1))) * Tiling::kHead + column();
    }
  }

  template <class Matrix> KG_INLINE void fill(Matrix& tiles, unsigned first_row, int first_key) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
#pragma unroll
      for (int strip = 0; strip < Tiling::kHead; strip += kUnit) {
        auto* to = tiles.at(first_row + key_of(pass), column()) + strip * Tiling::kStages * Tiling::kKeys;
        kg::copy_16_bytes(to, rows[pass] + strip);
      }
    }
    kg::commit_copies();
    prime(first_key + Tiling::kKeys);
  }

  KG_INLINE void finish() { kg::await_copies<0>(); }
};

}  // namespace flash
