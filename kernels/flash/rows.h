// How the rows of a warpgroup on sm_90 come in and go out. Each wave moves its own 16 rows by 256 columns.
#pragma once

#include <kernelgate/warpgroup.h>

#include "formats.h"
#include "softmax.h"

namespace flash {

constexpr int kWaveColumns = 256, kWaveColumnTiles = kWaveColumns / kg::kTile;

// Starts the copies. Eight lanes take one row, a strip at a time.
template <class Work, class T, int kRows, int kColumns>
KG_INLINE void copy_queries(const Work& work, int first_row, int first_column, kg::warpgroup::Matrix<T, kRows, kColumns>& queries) {
#pragma unroll 1
  for (int row = first_row + kg::lane_id() / 8; row < first_row + kg::kTile; row += 4) {
#pragma unroll
    for (int strip = 0; strip < kWaveColumns; strip += kUnit) {
      const int column = first_column + strip + kg::lane_id() % 8 * kChunk;
      kg::copy_16_bytes(queries.at(row % kRows, column), work.query(row) + column, work.is_live(row));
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

// Straight from the registers, 16 bytes a lane, where shared memory has no room for store_rows_through().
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

constexpr int kStagedColumns = 2 * kUnit;

// Through the wave's own rows of shared memory, kStagedColumns at a time. From there the stores are whole lines.
template <class T, int kRows, int kColumns, class Work, class Softmax>
KG_INLINE void store_rows_through(kg::warpgroup::Matrix<T, kRows, kColumns>& staging, const Work& work, int first_row, int first_column,
                                  const Softmax& softmax, const Sums (&out)[kWaveColumnTiles]) {
  const float shares[] = {1 / softmax.row_total(0), 1 / softmax.row_total(1)};
  const unsigned lane = threadIdx.x % kg::kWaveSize;
  const unsigned first_pair = staging.offset(first_row + lane / 4, first_column) + lane % 4 * 4;
#pragma unroll
  for (int done = 0; done < kWaveColumns; done += kStagedColumns) {
#pragma unroll
    for (int at = 0; at < kStagedColumns / kg::kTile * kg::kSumsPerLane; at += 2) {
      const int c = at / kg::kSumsPerLane, i = at % kg::kSumsPerLane, slot = Sums::slot(i), column = c * kg::kTile + i / 4 * 8;
      const float* two = out[done / kg::kTile + c].value + i;
      const kg::Words<1> pair = {kg::pack<T>(two[0] * shares[slot], two[1] * shares[slot])};
      // This is at(first_row + Sums::row(i), first_column + c * kTile + Sums::column(i)), by constants from first_pair.
      pair.store(staging.at((first_pair ^ column % kUnit * 2) + staging.offset(slot * 8, column / kUnit * kUnit)));
    }
    kg::sync_wave();
#pragma unroll
    for (int turn = 0; turn < kg::kTile / 4; ++turn) {
      const int row = first_row + turn * 4 + lane / 8, column = first_column + lane % 8 * kChunk;
      const auto left = kg::Words<4>::load(staging.at(row, column)), right = kg::Words<4>::load(staging.at(row, column + kUnit));
      T* to = work.output(row) + column + done;
      if (work.is_live(row)) left.store(to), right.store(to + kUnit);
    }
    kg::sync_wave();
  }
}

}  // namespace flash
