// m8n8k4 is four separate products, and each makes a quarter of the tile: bit 2 of a lane's number picks the upper or
// lower rows, and bit 3 the left or right columns. Four such instructions cover the 16 values of k.
#pragma once

namespace kg {

// One row of A, or one column of B.
template <class T> struct Operand {
  uint32_t word[8];
};

// For each instruction, four columns of one row of B. There is no ldmatrix to transpose it with.
struct RowsOfB {
  Words<2> step[4];
};

namespace detail {
KG_INLINE int four_rows() { return (lane_id() & 4) * 2 + lane_id() / 16 * 4; }
KG_INLINE int four_columns() { return (lane_id() & 8) + lane_id() / 16 * 4; }

KG_INLINE Operand<f16> load_line(const f16* at) {
  const Words<4> low = Words<4>::load(at), high = Words<4>::load(at + 8);
  Operand<f16> line;
#pragma unroll
  for (int w = 0; w < 4; ++w) line.word[w] = low.word[w], line.word[4 + w] = high.word[w];
  return line;
}
}  // namespace detail

struct Sums {
  static constexpr int kRows = 2, kRowLaneBits = 2 | 8;
  float value[kSumsPerLane] = {};

  static KG_INLINE constexpr int slot(int i) { return i / 2 % 2; }
  static KG_INLINE int slot_row(int slot) { return detail::four_rows() + (lane_id() & 1) + 2 * slot; }
  static KG_INLINE int row(int i) { return slot_row(slot(i)); }
  static KG_INLINE int column(int i) { return (lane_id() & kRowLaneBits) + (i & 5); }
};

KG_INLINE Operand<f16> load_a(const f16* at, int stride) {
  return detail::load_line(at + (detail::four_rows() + lane_id() % 4) * stride);
}

KG_INLINE Operand<f16> load_b_transposed(const f16* at, int stride) {
  return detail::load_line(at + (detail::four_columns() + lane_id() % 4) * stride);
}

KG_INLINE RowsOfB load_b(const f16* at, int stride) {
  RowsOfB b;
#pragma unroll
  for (int s = 0; s < 4; ++s) b.step[s] = Words<2>::load(at + (4 * s + lane_id() % 4) * stride + detail::four_columns());
  return b;
}

// A lane holds quarters of two rows, and needs one whole. It trades the other row away, and then fetches the far half.
KG_INLINE Operand<f16> to_operand(const Sums& sums) {
  const bool second_row = lane_id() & 2, right_half = lane_id() & 8;
  Operand<f16> a;
#pragma unroll
  for (int h = 0; h < 2; ++h) {
    const float* four = sums.value + 4 * h;
    const uint32_t first = to_f16x2(four[0], four[1]).bits, second = to_f16x2(four[2], four[3]).bits;
    const uint32_t traded = shuffle_xor(second_row ? first : second, 2);
    const uint32_t near[2] = {second_row ? traded : first, second_row ? second : traded};
#pragma unroll
    for (int w = 0; w < 2; ++w) {
      const uint32_t far = shuffle_xor(near[w], 8);
      a.word[2 * h + w] = right_half ? far : near[w];
      a.word[4 + 2 * h + w] = right_half ? near[w] : far;
    }
  }
  return a;
}

KG_INLINE void mma(Sums& sums, const Operand<f16>& a, const Operand<f16>& b) {
#pragma unroll
  for (int s = 0; s < 4; ++s) ptx::mma_m8n8k4_f16<false>(sums.value, a.word + 2 * s, b.word + 2 * s);
}

KG_INLINE void mma(Sums& sums, const Operand<f16>& a, const RowsOfB& b) {
#pragma unroll
  for (int s = 0; s < 4; ++s) ptx::mma_m8n8k4_f16<true>(sums.value, a.word + 2 * s, b.step[s].word);
}

}  // namespace kg
