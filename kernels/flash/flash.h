// Causal flash attention on FP16 tiles with float sums, for any cache format and any way of addressing it.
//
// A workgroup serves kRows rows of one KV head, where a row is one query head of one token. A wave holds 16 rows by
// kColumns of the queries and of the output in registers, and the scores never leave them. Where that is only a part of
// the head, the waves that share the rows add up their partial scores through shared memory.
//
// K and V have one tile each in shared memory: one is fetched while the other is multiplied.
//
// The caller describes its workgroup's Work:
//   first_key, end_key, scale     every row sees one of these keys
//   window                        optional: how many keys a row sees at most
//   position(row)                 the last key that the row sees; it does not fall from row to row
//   is_live(row)                  other rows are neither read nor written
//   query(row), output(row)       the output is FP16 or float; on warpgroups it has the queries' type
//   k, v, cache_row(key)          a key's row in the caches
//   adjust(scores)                optional: changes a tile of scores before the mask
//   note_total(row, log2_total)   optional: receives the softmax's denominator
#pragma once

#include <kernelgate/tile.h>

#include "loader.h"
#include "scores.h"
#include "softmax.h"

KG_INLINE constexpr int larger(int a, int b) { return a > b ? a : b; }

// Its twin is Tiling in tiling.py.
template <int kHeadSize, int kRowCount> struct Tiling {
  static constexpr int kHead = kHeadSize, kRows = kRowCount;
  static constexpr int kMostColumns = kg::kAsyncCopies ? 256 : 128;  // else chunks on their way need registers too
  static constexpr int kParts = larger(larger(1, kHead / kMostColumns), 4 * kTile / kRows);  // four waves at least
  static constexpr int kColumns = kHead / kParts;
  static constexpr int kWaves = kRows / kTile * kParts, kThreads = kWaves * kg::kWaveSize;
  static constexpr int kKeys = kHead > 256 && kg::kSharedBytes <= 96 * 1024 ? 16 : 32;  // 64 leave too few registers

  using Row = f16[kHead + kChunk];  // padded, to spread the rows over the banks
};

namespace flash {

KG_INLINE void store_pair(f16* to, float a, float b) { kg::Words<1>{kg::to_f16x2(a, b).bits}.store(to); }
KG_INLINE void store_pair(float* to, float a, float b) { *reinterpret_cast<float2*>(to) = make_float2(a, b); }

template <class Tiling, class K, class V, class Work> struct Attention {
  static constexpr int kKeys = Tiling::kKeys, kParts = Tiling::kParts, kStride = Tiling::kHead + kChunk;
  static constexpr int kKeyTiles = kKeys / kTile, kColumnTiles = Tiling::kColumns / kTile;

  struct Shared {
    typename Tiling::Row rows[larger(Tiling::kRows, 2 * kKeys)];  // first the queries, then K and V
    PartialScores<Tiling::kWaves, kParts, kKeyTiles> partial;
    char staging[larger(16, larger(Loader<Tiling, K>::kStagedBytes, Loader<Tiling, V>::kStagedBytes))];
  };

  const Work& work;
  Shared& shared = kg::shared_memory<Shared>();
  const int first_row = kg::wave_id() / kParts * kTile, first_column = kg::wave_id() % kParts * Tiling::kColumns;
  Softmax<kKeyTiles> softmax{work.scale};
  kg::Operand<f16> queries[kColumnTiles] = {};
  Sums out[kColumnTiles] = {};

  KG_INLINE void load_queries() {
    for (int at = threadIdx.x * kChunk; at < Tiling::kRows * Tiling::kHead; at += Tiling::kThreads * kChunk) {
      const int row = at / Tiling::kHead, column = at % Tiling::kHead;
      kg::copy_16_bytes(&shared.rows[row][column], work.query(row) + column, work.is_live(row));
    }
    kg::commit_copies();
    kg::await_copies<0>();
    __syncthreads();
#pragma unroll
    for (int c = 0; c < kColumnTiles; ++c) queries[c] = kg::load_a(&shared.rows[first_row][first_column + c * kTile], kStride);
    __syncthreads();
  }

  KG_INLINE void score(Sums (&scores)[kKeyTiles]) {
#pragma unroll
    for (int c = 0; c < kColumnTiles; ++c) {
#pragma unroll
      for (int t = 0; t < kKeyTiles; ++t) {
        kg::mma(scores[t], queries[c], kg::load_b_transposed(&shared.rows[t * kTile][first_column + c * kTile], kStride));
      }
    }
  }

  KG_INLINE void accumulate(Sums (&scores)[kKeyTiles]) {
    if (const Rescale rescale = softmax.follow(scores); rescale.is_needed) rescale.apply(out);
#pragma unroll
    for (int t = 0; t < kKeyTiles; ++t) {
      kg::Operand<f16> weights;
      softmax.weigh(scores[t], weights);
#pragma unroll
      for (int c = 0; c < kColumnTiles; ++c) {
        kg::mma(out[c], weights, kg::load_b(&shared.rows[kKeys + t * kTile][first_column + c * kTile], kStride));
      }
    }
  }

  KG_INLINE void store_output() {
#pragma unroll
    for (int slot = 0; slot < Sums::kRows; ++slot) {
      const int row = first_row + Sums::slot_row(slot);
      const float total = softmax.row_total(slot), share = 1 / total;
      if (!work.is_live(row)) continue;
      if constexpr (requires { work.note_total(row, total); }) {
        if (first_column == 0 && kg::leads_row()) work.note_total(row, softmax.shift[slot] * softmax.scale + log2f(total));
      }
      auto* to = work.output(row) + first_column;
#pragma unroll
      for (int at = 0; at < kColumnTiles * kg::kSumsPerLane; at += 2) {
        const int c = at / kg::kSumsPerLane, i = at % kg::kSumsPerLane;
        if (Sums::slot(i) != slot) continue;
        store_pair(to + c * kTile + Sums::column(i), out[c].value[i] * share, out[c].value[i + 1] * share);
      }
    }
  }

  KG_INLINE void run() {
    Loader<Tiling, K> keys(work.k, shared.rows, shared.staging);
    Loader<Tiling, V> values(work.v, shared.rows + kKeys, shared.staging);
    const Mask<Work> mask{work, first_row};
    load_queries();
    keys.fetch(work, work.first_key);
    for (int first_key = work.first_key; first_key < work.end_key; first_key += kKeys) {
      keys.land();
      __syncthreads();  // K is whole, and the last V has been read
      values.fetch(work, first_key);
      Sums scores[kKeyTiles];
      score(scores);
      shared.partial.offer(kg::wave_id(), scores);
      values.land();
      __syncthreads();  // V and the partial scores are whole, and K has been read
      if (first_key + kKeys < work.end_key) keys.fetch(work, first_key + kKeys);
      shared.partial.add_the_others(kg::wave_id(), scores);
      if constexpr (requires { work.adjust(scores); }) work.adjust(scores);
      mask.apply(scores, first_key);
      accumulate(scores);
    }
    store_output();
  }
};

template <class Tiling, class K, class V, class Work> KG_INLINE void attend(const Work& work) {
  Attention<Tiling, K, V, Work>{work}.run();
}

}  // namespace flash
