// With n = lane % 16 and g = lane / 16, element e of an operand is A[n][k] or B[k][n], for k = 8(e/4) + 4g + e%4.
#pragma once

namespace kg {

template <class T> struct Operand {
  using Vector = short __attribute__((ext_vector_type(8)));  // clang 20 and older take this only on an alias
  Vector value;
};

struct Sums {
  static constexpr int kRows = 8, kRowLaneBits = 15;
  using Vector = float __attribute__((ext_vector_type(8)));
  Vector value = 0;

  static KG_INLINE constexpr int slot(int i) { return i; }
  static KG_INLINE int slot_row(int slot) { return lane_id() / 16 * 8 + slot; }
  static KG_INLINE int row(int i) { return slot_row(i); }
  static KG_INLINE int column(int) { return lane_id() % 16; }
};

KG_INLINE Operand<bf16> load_a(const bf16* at, int stride) {
  using Half = short __attribute__((ext_vector_type(4), may_alias));
  const bf16* first = at + lane_id() % 16 * stride + lane_id() / 16 * 4;
  const Half low = *reinterpret_cast<const Half*>(first), high = *reinterpret_cast<const Half*>(first + 8);
  return {__builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7)};
}

KG_INLINE Operand<bf16> load_b_transposed(const bf16* at, int stride) { return load_a(at, stride); }

KG_INLINE Operand<bf16> load_b(const bf16* at, int stride) {
  const bf16* first = at + lane_id() / 16 * 4 * stride + lane_id() % 16;
  Operand<bf16> b;
#pragma unroll
  for (int e = 0; e < 8; ++e) b.value[e] = first[(e / 4 * 8 + e % 4) * stride].bits;
  return b;
}

KG_INLINE void mma(Sums& sums, Operand<bf16> a, Operand<bf16> b) {
  sums.value = __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a.value, b.value, sums.value);
}

}  // namespace kg
