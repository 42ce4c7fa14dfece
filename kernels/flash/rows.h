// How the rows of a warpgroup on sm_90 come in and go out. Each wave moves its own 16 rows by 256 columns.
#pragma once

#include <kernelgate/warpgroup.h>

#include "formats.h"
#include "softmax.h"

namespace flash {

constexpr int kWaveColumns = 256, kWaveColumnTiles = kWaveColumns / kg::kTile;

// Starts the copies. Eight lanes take one row, a strip at a time. The Matrix has 64 rows.
template <class Work, class Matrix> KG_INLINE void copy_queries(const Work& work, int first_row, int first_column, Matrix& queries) {
#pragma unroll 1
  for (int row = first_row + kg::lane_id() / 8; row < first_row + kg::kTile; row += 4) {
#pragma unroll
    for (int strip = 0; strip < kWaveColumns; strip += kUnit) {
      const int column = first_column + strip + kg::lane_id() % 8 * kChunk;
      kg::copy_16_bytes(queries.at(row % kg::warpgroup::kRows, column), work.query(row) + column, work.is_live(row));
    }
  }
}

// Among the four lanes of a row: lane a's word b becomes lane b's word a.
KG_INLINE void transpose_across_row(kg::Words<4>& words) {
#pragma unroll
  for (int bit = 1; bit < 4; bit *= 2) {
    const bool is_upper = kg::lane_id() & bit;
#pragma unroll
    for (int w = 0; w < 4; ++w) {
      if (w & bit) continue;
      const uint32_t low = words.word[w], high = words.word[w | bit], traded = kg::shuffle_xor(is_upper ? low : high, bit);
      words.word[w] = is_upper ? traded : low, words.word[w | bit] = is_upper ? high : traded;
    }
  }
}

// Straight from the registers, 16 bytes a lane.
template <class T, class Work, class Softmax>
KG_INLINE void store_rows(const Work& work, int first_row, int first_column, const Softmax& softmax, const Sums (&out)[kWaveColumnTiles]) {
#pragma unroll
  for (int slot = 0; slot < Sums::kRows; ++slot) {
    const int row = first_row + Sums::slot_row(slot);
    const float share = 1 / softmax.row_total(slot);
    T* to = work.output(row) + first_column + kg::lane_id() % 4 * kChunk;
#pragma unroll
    for (int c = 0; c < kWaveColumnTiles; c += 2) {
      kg::Words<4> words;
#pragma unroll
      for (int w = 0; w < 4; ++w) {
        const float* pair = out[c + w / 2].value + w % 2 * 4 + slot * 2;
        words.word[w] = kg::pack<T>(pair[0] * share, pair[1] * share);
      }
      transpose_across_row(words);
      if (work.is_live(row)) words.store(to + c * kg::kTile);
    }
  }
}

}  // namespace flash
