// The online softmax of a lane's rows. Weights are taken against a shift that may lag behind the row's highest score,
// so that after the first few tiles the output seldom needs rescaling.
#pragma once

#include <kernelgate/tile.h>

using kg::Sums;

namespace flash {

template <int kKeyTiles> struct Softmax {
  static constexpr float kMostLag = 8;  // so a weight is at most 2^8

  float scale;  // includes log2(e)
  float shift[Sums::kRows], total[Sums::kRows] = {};

  KG_INLINE explicit Softmax(float scale) : scale(scale * 1.44269504f) {
#pragma unroll
    for (int slot = 0; slot < Sums::kRows; ++slot) shift[slot] = -kg::infinity();
  }

  // Leaves what each row's sums must be multiplied by, and says whether any lane has a factor other than 1.
  KG_INLINE bool follow(const Sums (&scores)[kKeyTiles], float (&factors)[Sums::kRows]) {
    bool moved = false;
#pragma unroll
    for (int slot = 0; slot < Sums::kRows; ++slot) {
      float peak = shift[slot];
#pragma unroll
      for (int at = 0; at < kKeyTiles * kg::kSumsPerLane; ++at) {
        const int t = at / kg::kSumsPerLane, i = at % kg::kSumsPerLane;
        if (Sums::slot(i) == slot) peak = fmaxf(peak, scores[t].value[i]);
      }
      peak = kg::across_row(peak, [](float a, float b) { return fmaxf(a, b); });
      const float lag = (peak - shift[slot]) * scale;
      factors[slot] = lag > kMostLag ? kg::fast_exp2(-lag) : 1;
      shift[slot] = lag > kMostLag ? peak : shift[slot];
      total[slot] *= factors[slot];
      moved |= lag > kMostLag;
    }
    return kg::any_lane(moved);
  }

  // Subtracts before it scales: the rounding error of a huge scaled shift would overflow the exponential.
  KG_INLINE kg::Operand<kg::f16> weigh(Sums scores) {
#pragma unroll
    for (int i = 0; i < kg::kSumsPerLane; ++i) {
      scores.value[i] = kg::fast_exp2((scores.value[i] - shift[Sums::slot(i)]) * scale);
      total[Sums::slot(i)] += scores.value[i];
    }
    return kg::to_operand(scores);
  }
};

}  // namespace flash
