// 16x16 tiles on the arch's matrix instructions: 16-bit operands and float sums, each spread over one wave.
//
//   BF16  gfx12 (WMMA); sm_80 and newer (mma.sync)
//   FP16  gfx9 (MFMA); sm_70 and newer (mma.sync)
//
//   load_a(at, stride)             A[m][k] from shared memory laid out as [m][k], as an Operand<T>
//   load_b(at, stride)             B[k][n] from [k][n]
//   load_b_transposed(at, stride)  B[k][n] from [n][k]
//   to_operand(sums)               the sums as an A of FP16, without leaving the registers
//   mma(sums, a, b)                sums += A · B
//
// Strides count elements, and every row starts on a 16-byte boundary.
//
//   Sums::row(i), Sums::column(i)  where this lane's sums.value[i] lies in the tile
//   Sums::slot(i)                  which of this lane's Sums::kRows rows that is; Sums::slot_row(slot) is the row
//   across_row(value, combine)     combines one value from each lane that shares this lane's rows
//   leads_row()                    true in one of those lanes
//
// With FP16, values 2i and 2i + 1 lie side by side in a row.
#pragma once

#include "copy.h"
#include "narrow.h"

namespace kg {

constexpr int kTile = 16;
constexpr int kSumsPerLane = kTile * kTile / kWaveSize;

}  // namespace kg

#if defined(__GFX12__)
#include "detail/tile_gfx12.h"
#elif defined(__GFX9__)
#include "detail/tile_gfx9.h"
#elif __CUDA_ARCH__ >= 750
#include "detail/tile_sm75.h"
#elif __CUDA_ARCH__ >= 700
#include "detail/tile_sm70.h"
#else
#error "kernelgate/tile.h has tiles for gfx9, gfx12, and sm_70 and newer"
#endif

namespace kg {

template <class Combine> KG_INLINE float across_row(float value, Combine combine) {
#pragma unroll
  for (int bit = 1; bit < kWaveSize; bit *= 2) {
    if (Sums::kRowLaneBits & bit) value = combine(value, shuffle_xor(value, bit));
  }
  return value;
}

KG_INLINE bool leads_row() { return (lane_id() & Sums::kRowLaneBits) == 0; }

}  // namespace kg
