// Products of FP8 E4M3 rows, 16 by 16 at a time and 64 elements deep, into the Sums of tile.h.
//
//   load_rows(at, stride, rows)  16 rows from global or shared memory; those from `rows` on repeat the last one
//   mma(sums, a, b)              sums[m][n] += the dot product of row m of a and row n of b
//
// Every row starts on a 16-byte boundary. In shared memory, kFp8Padding after each row spreads them over the banks.
// A dot product may take its terms in any order, so each lane reads 16 adjacent bytes.
#pragma once

#include "tile.h"

namespace kg {

constexpr int kFp8Depth = 64;

#if defined(__gfx942__) || defined(__gfx950__)

constexpr int kFp8Padding = 16;

struct Fp8Rows {
  using Vector = long __attribute__((ext_vector_type(2)));
  Vector value;
};

KG_INLINE Fp8Rows load_rows(const e4m3* at, int stride, int rows = kTile) {
  return __builtin_bit_cast(Fp8Rows, Words<4>::load(at + min(lane_id() % 16, rows - 1) * stride + lane_id() / 16 * 16));
}

KG_INLINE void mma(Sums& sums, Fp8Rows a, Fp8Rows b) {
#pragma unroll
  for (int s = 0; s < 2; ++s) {
    sums.value = __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8(b.value[s], a.value[s], sums.value, 0, 0, 0);
  }
}

#elif __CUDA_ARCH__ >= 750

// Widened to FP16 once, as they are loaded. sm_90 does that inside every FP8 mma.sync, and before sm_89 there is none.
constexpr int kFp8Padding = 64;

struct Fp8Rows {
  uint32_t word[2][8];  // of rows lane / 4 and lane / 4 + 8
};

KG_INLINE Fp8Rows load_rows(const e4m3* at, int stride, int rows = kTile) {
  Fp8Rows wide;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const Words<4> raw = Words<4>::load(at + min(Sums::slot_row(half), rows - 1) * stride + lane_id() % 4 * 16);
#pragma unroll
    for (int w = 0; w < 8; ++w) wide.word[half][w] = widen_e4m3x2(raw.word[w / 2], w % 2).bits;
  }
  return wide;
}

KG_INLINE void mma(Sums& sums, const Fp8Rows& a, const Fp8Rows& b) {
#pragma unroll
  for (int w = 0; w < 8; w += 2) {
    mma(sums, Operand<f16>{{a.word[0][w], a.word[1][w], a.word[0][w + 1], a.word[1][w + 1]}},
        Operand<f16>{{b.word[0][w], b.word[0][w + 1], b.word[1][w], b.word[1][w + 1]}});
  }
}

#else

// A scalar loop, so that the source runs everywhere. The rows are read by mma(), and must last until then.
constexpr int kFp8Padding = 16;

struct Fp8Rows {
  const e4m3* at;
  int stride, rows;

  KG_INLINE float element(int row, int k) const { return to_float(at[min(row, rows - 1) * stride + k]); }
};

KG_INLINE Fp8Rows load_rows(const e4m3* at, int stride, int rows = kTile) { return {at, stride, rows}; }

KG_INLINE void mma(Sums& sums, const Fp8Rows& a, const Fp8Rows& b) {
#pragma unroll 1
  for (int k = 0; k < kFp8Depth; ++k) {
#pragma unroll
    for (int i = 0; i < kSumsPerLane; ++i) sums.value[i] += a.element(Sums::row(i), k) * b.element(Sums::column(i), k);
  }
}

#endif

}  // namespace kg
