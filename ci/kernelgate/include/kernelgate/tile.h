// 16x16 tiles on the arch's matrix instructions: BF16 operands, float sums, each spread over one wave.
//
//   load_a(at, stride)             A[m][k] from shared memory laid out as [m][k]
//   load_b(at, stride)             B[k][n] from [k][n]
//   load_b_transposed(at, stride)  B[k][n] from [n][k]
//   mma(sums, a, b)                sums += A · B
//   Sums::row(i), Sums::column(i)  where this lane's sums.value[i] lies in the tile
//
// Strides count elements, and every row starts on a 16-byte boundary.
//
// copy_16_bytes(to, from, read) copies from global to shared memory, or writes zeros unless `read`. Where
// kAsyncCopies holds it does not wait: commit_copies() closes a group, and await_copies<N>() returns once at most N of
// this thread's groups are open. Other threads need a barrier after that.
#pragma once

#include "device.h"
#include "ptx.h"

namespace kg {

constexpr int kTile = 16;
constexpr int kSumsPerLane = kTile * kTile / kWaveSize;

#if defined(__GFX12__)

// With n = lane % 16 and g = lane / 16, element e of an operand is A[n][k] or B[k][n], for k = 8(e/4) + 4g + e%4.
using Operand = short __attribute__((ext_vector_type(8)));

struct Sums {
  float __attribute__((ext_vector_type(8))) value = 0;
  static KG_INLINE int row(int i) { return lane_id() / 16 * 8 + i; }
  static KG_INLINE int column(int) { return lane_id() % 16; }
};

KG_INLINE Operand load_a(const bf16* at, int stride) {
  using Half = short __attribute__((ext_vector_type(4), may_alias));
  const bf16* first = at + lane_id() % 16 * stride + lane_id() / 16 * 4;
  const Half low = *reinterpret_cast<const Half*>(first), high = *reinterpret_cast<const Half*>(first + 8);
  return __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
}

KG_INLINE Operand load_b_transposed(const bf16* at, int stride) { return load_a(at, stride); }

KG_INLINE Operand load_b(const bf16* at, int stride) {
  const bf16* first = at + lane_id() / 16 * 4 * stride + lane_id() % 16;
  Operand b;
#pragma unroll
  for (int e = 0; e < 8; ++e) b[e] = first[(e / 4 * 8 + e % 4) * stride].bits;
  return b;
}

KG_INLINE void mma(Sums& sums, Operand a, Operand b) {
  sums.value = __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a, b, sums.value);
}

constexpr bool kAsyncCopies = false;

KG_INLINE void copy_16_bytes(void* to, const void* from, bool read = true) {
  using Chunk = uint32_t __attribute__((ext_vector_type(4), may_alias));
  *static_cast<Chunk*>(to) = read ? *static_cast<const Chunk*>(from) : Chunk(0);
}

KG_INLINE void commit_copies() {}
template <int kOpen> KG_INLINE void await_copies() {}

#elif __CUDA_ARCH__ >= 800

// A tile is two m16n8k16 products side by side. Registers 0 and 1 of B, and sums 0 to 3, belong to columns 0 to 7.
struct Operand {
  uint32_t word[4];
};

struct Sums {
  float value[kSumsPerLane] = {};
  static KG_INLINE int row(int i) { return lane_id() / 4 + i / 2 % 2 * 8; }
  static KG_INLINE int column(int i) { return i / 4 * 8 + lane_id() % 4 * 2 + i % 2; }
};

KG_INLINE Operand load_a(const bf16* at, int stride) {
  Operand a;
  ptx::ldmatrix_x4(a.word, at + lane_id() % 16 * stride + lane_id() / 16 * 8);
  return a;
}

KG_INLINE Operand load_b_transposed(const bf16* at, int stride) {
  Operand b;
  ptx::ldmatrix_x4(b.word, at + (lane_id() / 16 * 8 + lane_id() % 8) * stride + lane_id() / 8 % 2 * 8);
  return b;
}

KG_INLINE Operand load_b(const bf16* at, int stride) {
  Operand b;
  ptx::ldmatrix_x4_trans(b.word, at + lane_id() % 16 * stride + lane_id() / 16 * 8);
  return b;
}

KG_INLINE void mma(Sums& sums, const Operand& a, const Operand& b) {
  ptx::mma_m16n8k16_bf16(sums.value, a.word, b.word);
  ptx::mma_m16n8k16_bf16(sums.value + 4, a.word, b.word + 2);
}

constexpr bool kAsyncCopies = true;

KG_INLINE void copy_16_bytes(void* to, const void* from, bool read = true) { ptx::cp_async_16(to, from, read); }
KG_INLINE void commit_copies() { ptx::cp_async_commit(); }
template <int kOpen> KG_INLINE void await_copies() { ptx::cp_async_wait<kOpen>(); }

#else
#error "kernelgate/tile.h has tiles for gfx12, and for sm_80 and newer"
#endif

}  // namespace kg
