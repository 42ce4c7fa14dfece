// What happens to a wave's scores on their way to the softmax.
#pragma once

#include <kernelgate/tile.h>

using kg::kTile;
using kg::Sums;

namespace flash {

// Where kParts waves each hold a part of the head of the same rows, each needs the sum of all their scores.
// Their places are adjacent.
template <int kPlaces, int kParts, int kKeyTiles> struct PartialScores {
  static constexpr int kQuads = kKeyTiles * kg::kSumsPerLane / 4;

  float4 quads[kParts > 1 ? kPlaces * kQuads * kg::kWaveSize : 1];

  template <class Step> KG_INLINE void for_each_quad(int place, Step step) {
#pragma unroll
    for (int quad = 0; quad < kQuads; ++quad) {
      float4& own = quads[(place * kQuads + quad) * kg::kWaveSize + kg::lane_id()];
      step(own, quad * 4 / kg::kSumsPerLane, quad * 4 % kg::kSumsPerLane);
    }
  }

  // A barrier lies between these two.
  KG_INLINE void offer(int place, const Sums (&scores)[kKeyTiles]) {
    if constexpr (kParts > 1) {
      for_each_quad(place, [&](float4& quad, int t, int i) {
        quad = make_float4(scores[t].value[i], scores[t].value[i + 1], scores[t].value[i + 2], scores[t].value[i + 3]);
      });
    }
  }

  KG_INLINE void add_the_others(int place, Sums (&scores)[kKeyTiles]) {
#pragma unroll
    for (int other = 1; other < kParts; ++other) {
      for_each_quad(place ^ other, [&](float4 part, int t, int i) {
        scores[t].value[i] += part.x, scores[t].value[i + 1] += part.y;
        scores[t].value[i + 2] += part.z, scores[t].value[i + 3] += part.w;
      });
    }
  }
};

// Hides from the wave's 16 rows the keys that they must not see. Most tiles have none.
template <class Work> struct Mask {
  static constexpr bool kHasWindow = requires(Work work) { work.window; };

  const Work& work;
  const int first_row;
  const int first_seen_by_all = first_seen(kTile - 1), last_seen_by_all = last_seen(0);

  KG_INLINE int last_seen(int row) const { return min(work.position(first_row + row), work.end_key - 1); }
  KG_INLINE int first_seen(int row) const {
    if constexpr (kHasWindow) return work.position(first_row + row) - work.window + 1;
    return 0;
  }

  template <int kKeyTiles> KG_INLINE void apply(Sums (&scores)[kKeyTiles], int first_key) const {
    if (first_key + kKeyTiles * kTile - 1 <= last_seen_by_all && (!kHasWindow || first_key >= first_seen_by_all)) return;
#pragma unroll
    for (int i = 0; i < kg::kSumsPerLane; ++i) {
      const int first = first_seen(Sums::row(i)), last = last_seen(Sums::row(i));
#pragma unroll
      for (int t = 0; t < kKeyTiles; ++t) {
        const int key = first_key + t * kTile + Sums::column(i);
        if (key > last || (kHasWindow && key < first)) scores[t].value[i] = -kg::infinity();
      }
    }
  }
};

}  // namespace flash
