// The online softmax of a lane's rows. Weights are taken against a shift that may lag behind the row's highest score,
// so that after the first few steps the output seldom needs rescaling.
#pragma once

#include <kernelgate/tile.h>

using kg::Sums;

namespace flash {

// What a step asks of the output so far, before its own weights are added.
struct Rescale {
  bool is_needed;  // by any lane of the wave
  float factors[Sums::kRows];

  template <int kCount> KG_INLINE void apply(Sums (&out)[kCount]) const {
#pragma unroll
    for (int c = 0; c < kCount; ++c) {
#pragma unroll
      for (int i = 0; i < kg::kSumsPerLane; ++i) out[c].value[i] *= factors[Sums::slot(i)];
    }
  }
};

// A step is kKeyTiles tiles of keys.
template <int kKeyTiles> struct Softmax {
  static constexpr float kMostLag = 8;      // so a weight is at most 2^8
  static constexpr float kLowest = -3e38f;  // finite, because a window can hide a row's first step from it

  float scale;  // includes log2(e)
  float shift[Sums::kRows], total[Sums::kRows] = {};

  KG_INLINE explicit Softmax(float scale) : scale(scale * 1.44269504f) {
#pragma unroll
    for (int slot = 0; slot < Sums::kRows; ++slot) shift[slot] = kLowest;
  }

  KG_INLINE float lag(float score, int slot) const { return (score - shift[slot]) * scale; }

  // One fused multiply-add scales a score and subtracts the scaled shift. If that is huge, its rounding error would
  // overflow the exponential, so follow() subtracts such a shift from the scores first.
  KG_INLINE bool is_huge(int slot) const { return fabsf(shift[slot] * scale) > 1024; }

  KG_INLINE Rescale follow(Sums (&scores)[kKeyTiles]) {
    float peaks[Sums::kRows];
    bool is_outgrown = false;
#pragma unroll
    for (int slot = 0; slot < Sums::kRows; ++slot) {
      peaks[slot] = kLowest;
#pragma unroll
      for (int at = 0; at < kKeyTiles * kg::kSumsPerLane; ++at) {
        const int t = at / kg::kSumsPerLane, i = at % kg::kSumsPerLane;
        if (Sums::slot(i) == slot) peaks[slot] = fmaxf(peaks[slot], scores[t].value[i]);
      }
      is_outgrown |= (lag(peaks[slot], slot) > kMostLag) | is_huge(slot);
    }
    Rescale rescale = {kg::any_lane(is_outgrown)};
    if (!rescale.is_needed) return rescale;
#pragma unroll
    for (int slot = 0; slot < Sums::kRows; ++slot) {
      const float peak = kg::across_row(peaks[slot], [](float a, float b) { return fmaxf(a, b); });
      const float behind = lag(peak, slot);
      rescale.factors[slot] = behind > kMostLag ? kg::fast_exp2(-behind) : 1;
      shift[slot] = behind > kMostLag ? peak : shift[slot];
      total[slot] *= rescale.factors[slot];
    }
#pragma unroll
    for (int at = 0; at < kKeyTiles * kg::kSumsPerLane; ++at) {
      const int t = at / kg::kSumsPerLane, i = at % kg::kSumsPerLane;
      if (is_huge(Sums::slot(i))) scores[t].value[i] -= shift[Sums::slot(i)];
    }
    return rescale;
  }

  KG_INLINE float weight(float score, int slot) const {
    return kg::fast_exp2(fmaf(score, scale, is_huge(slot) ? 0 : -shift[slot] * scale));
  }

  KG_INLINE void weigh(Sums scores, kg::Operand<kg::f16>& weights) {
#pragma unroll
    for (int i = 0; i < kg::kSumsPerLane; ++i) {
      scores.value[i] = weight(scores.value[i], Sums::slot(i));
      total[Sums::slot(i)] += scores.value[i];
    }
    weights = kg::to_operand(scores);
  }

  // BF16 is so coarse that the total must be that of the rounded weights.
  template <class Bf16Operand> KG_INLINE void weigh(const Sums& scores, Bf16Operand& weights) {
#pragma unroll
    for (int i = 0; i < kg::kSumsPerLane; i += 2) {
      const int slot = Sums::slot(i);
      const uint32_t pair = weights.word[i / 2] = kg::pack<kg::bf16>(weight(scores.value[i], slot), weight(scores.value[i + 1], slot));
      total[slot] += __uint_as_float(pair << 16) + __uint_as_float(pair & 0xffff0000u);
    }
  }

  KG_INLINE float row_total(int slot) const { return kg::across_row(total[slot], [](float a, float b) { return a + b; }); }
};

}  // namespace flash
