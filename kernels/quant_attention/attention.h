// What both routes share. A workgroup serves a tile of tokens by query heads of one KV head, such as 8x8.
// On sm_90 a tile has all the heads of each token and may end within one, so that no row is idle.
#pragma once

#include "../flash/flash.h"

// Its twin is Arguments in attention.py.
struct Arguments {
  const f16* q;       // [token][kv head][group][head size]
  const void *k, *v;  // [key][kv head][head size]
  f16* out;           // like q
  int queries, keys;  // the queries are the last of the keys
  int kv_heads, group;
  float scale;
  float softcap;  // scaled scores become softcap · tanh(score / softcap); 0: they stay
};

// The grid is tiles of the group's heads, KV heads, and tiles of tokens.
template <class Tiles, bool kSoftcap> struct Work {
  static constexpr int first_key = 0;

  const Arguments& call;
  const int heads;  // of each token in a tile
  const void *k = call.k, *v = call.v;
  const unsigned first_row = (gridDim.z - 1 - blockIdx.z) * Tiles::kRows;  // the longest rows start first
  const int end_key = min(position(Tiles::kRows - 1) + 1, call.keys);
  const float scale = call.scale;

  KG_INLINE int token(int row) const { return (first_row + row) / heads; }
  KG_INLINE int head(int row) const { return blockIdx.x * heads + (first_row + row) % heads; }
  KG_INLINE size_t offset(int row) const {
    return ((size_t(token(row)) * call.kv_heads + blockIdx.y) * call.group + head(row)) * Tiles::kHead;
  }

  KG_INLINE int position(int row) const { return call.keys - call.queries + token(row); }
  KG_INLINE bool is_live(int row) const { return token(row) < call.queries && head(row) < call.group; }
  KG_INLINE const f16* query(int row) const { return call.q + offset(row); }
  KG_INLINE f16* output(int row) const { return call.out + offset(row); }
  KG_INLINE unsigned cache_row(int key) const { return key * call.kv_heads + blockIdx.y; }

  template <int kCount> KG_INLINE void adjust(Sums (&scores)[kCount]) const {
    if (!kSoftcap || call.softcap == 0) return;
    const float cap = call.softcap / scale, steepness = 2 * 1.44269504f / cap;
#pragma unroll
    for (int at = 0; at < kCount * kg::kSumsPerLane; ++at) {
      Sums& tile = scores[at / kg::kSumsPerLane];
      const int i = at % kg::kSumsPerLane;
      tile.value[i] = cap - 2 * cap / (kg::fast_exp2(tile.value[i] * steepness) + 1);
    }
  }
};
