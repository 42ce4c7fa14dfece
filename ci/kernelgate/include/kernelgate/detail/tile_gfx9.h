// With n = lane % 16 and g = lane / 16, element e of an operand is A[n][4g + e] or B[4g + e][n].
//
// The instruction is given B and A the other way round. Its result is then transposed, and lies as an A does.
#pragma once

namespace kg {

template <class T> struct Operand : Words<2> {};

struct Sums {
  static constexpr int kRows = 1, kRowLaneBits = 48;
  using Vector = float __attribute__((ext_vector_type(4)));  // clang 20 and older take this only on an alias
  Vector value = 0;

  static KG_INLINE constexpr int slot(int) { return 0; }
  static KG_INLINE int slot_row(int) { return lane_id() % 16; }
  static KG_INLINE int row(int) { return slot_row(0); }
  static KG_INLINE int column(int i) { return lane_id() / 16 * 4 + i; }
};

KG_INLINE Operand<f16> load_a(const f16* at, int stride) {
  return {Words<2>::load(at + lane_id() % 16 * stride + lane_id() / 16 * 4)};
}

KG_INLINE Operand<f16> load_b_transposed(const f16* at, int stride) { return load_a(at, stride); }

KG_INLINE Operand<f16> load_b(const f16* at, int stride) {
  const f16* first = at + lane_id() / 16 * 4 * stride + lane_id() % 16;
  const auto pair = [=](int e) { return first[e * stride].bits | uint32_t(first[(e + 1) * stride].bits) << 16; };
  return {{{pair(0), pair(2)}}};
}

KG_INLINE Operand<f16> to_operand(const Sums& sums) {
  return {{{to_f16x2(sums.value[0], sums.value[1]).bits, to_f16x2(sums.value[2], sums.value[3]).bits}}};
}

KG_INLINE void mma(Sums& sums, Operand<f16> a, Operand<f16> b) {
  using Halves = _Float16 __attribute__((ext_vector_type(4)));
  const Halves first = __builtin_bit_cast(Halves, b), second = __builtin_bit_cast(Halves, a);
  sums.value = __builtin_amdgcn_mfma_f32_16x16x16f16(first, second, sums.value, 0, 0, 0);
}

}  // namespace kg
