// A tile is two m16n8k16 products side by side. Registers 0 and 1 of B, and sums 0 to 3, belong to columns 0 to 7.
// sm_75 has only m16n8k8, which takes the same registers half at a time.
#pragma once

namespace kg {

template <class T> struct Operand {
  uint32_t word[4];
};

struct Sums {
  static constexpr int kRows = 2, kRowLaneBits = 3;
  float value[kSumsPerLane] = {};

  static KG_INLINE constexpr int slot(int i) { return i / 2 % 2; }
  static KG_INLINE int slot_row(int slot) { return lane_id() / 4 + slot * 8; }
  static KG_INLINE int row(int i) { return slot_row(slot(i)); }
  static KG_INLINE int column(int i) { return i / 4 * 8 + lane_id() % 4 * 2 + i % 2; }
};

template <class T> KG_INLINE Operand<T> load_a(const T* at, int stride) {
  Operand<T> a;
  ptx::ldmatrix_x4(a.word, at + lane_id() % 16 * stride + lane_id() / 16 * 8);
  return a;
}

template <class T> KG_INLINE Operand<T> load_b_transposed(const T* at, int stride) {
  Operand<T> b;
  ptx::ldmatrix_x4(b.word, at + (lane_id() / 16 * 8 + lane_id() % 8) * stride + lane_id() / 8 % 2 * 8);
  return b;
}

template <class T> KG_INLINE Operand<T> load_b(const T* at, int stride) {
  Operand<T> b;
  ptx::ldmatrix_x4_trans(b.word, at + lane_id() % 16 * stride + lane_id() / 16 * 8);
  return b;
}

KG_INLINE Operand<f16> to_operand(const Sums& sums) {
  Operand<f16> a;
#pragma unroll
  for (int w = 0; w < 4; ++w) a.word[w] = to_f16x2(sums.value[2 * w], sums.value[2 * w + 1]).bits;
  return a;
}

#if __CUDA_ARCH__ >= 800

KG_INLINE void mma(Sums& sums, const Operand<bf16>& a, const Operand<bf16>& b) {
  ptx::mma_m16n8k16_bf16(sums.value, a.word, b.word);
  ptx::mma_m16n8k16_bf16(sums.value + 4, a.word, b.word + 2);
}

KG_INLINE void mma(Sums& sums, const Operand<f16>& a, const Operand<f16>& b) {
  ptx::mma_m16n8k16_f16(sums.value, a.word, b.word);
  ptx::mma_m16n8k16_f16(sums.value + 4, a.word, b.word + 2);
}

#else

KG_INLINE void mma(Sums& sums, const Operand<f16>& a, const Operand<f16>& b) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    ptx::mma_m16n8k8_f16(sums.value, a.word + 2 * half, b.word + half);
    ptx::mma_m16n8k8_f16(sums.value + 4, a.word + 2 * half, b.word + 2 + half);
  }
}

#endif

}  // namespace kg
