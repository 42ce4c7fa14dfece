// What every kernel shares: a wave holds a few tiles of keys in registers, and scores one query at a time against them.
//
// In a product the rows are keys and the columns are heads, so most of the sum over the heads stays inside a lane.
// Only a scale's sign is needed inside that sum, and the scale multiplies the result.
#pragma once

#include <kernelgate/tile_fp8.h>

using kg::e4m3;
using kg::kTile;
using kg::Sums;

// Its twin is Arguments in indexer.py.
struct Arguments {
  const e4m3* q;           // [query][head][depth]
  const e4m3* k;           // [key][depth]
  const float* scale;      // [key]
  const float* weights;    // [query][head]
  const int *start, *end;  // [query]: the keys that it sees
  float* out;              // [query][key]
  int queries, keys, heads;
};

// Times the scale, this is max(0, scale * dot).
KG_INLINE float kept(float dot, float scale) { return scale < 0 ? fminf(0, dot) : fmaxf(0, dot); }

struct Query {
  int index, start, end;
  const e4m3* heads;  // in shared memory
  const float* weights;

  KG_INLINE bool sees_any(int first_key, int count) const { return max(start, first_key) < min(end, first_key + count); }
};

// Starts to copy `count` heads, which follow each other across queries, and their weights.
template <int kThreads, int kDepth>
KG_INLINE void copy_heads(e4m3* heads, float* weights, const Arguments& call, size_t first, int count) {
  for (int at = threadIdx.x * 16; at < count * kDepth; at += kThreads * 16) {
    kg::copy_16_bytes(heads + at + at / kDepth * kg::kFp8Padding, call.q + first * kDepth + at);
  }
  for (int at = threadIdx.x * 4; at < count; at += kThreads * 4) kg::copy_16_bytes(weights + at, call.weights + first + at);
}

template <int kDepth, int kTiles> struct Keys {
  static constexpr int kCount = kTiles * kTile, kSteps = kDepth / kg::kFp8Depth, kStride = kDepth + kg::kFp8Padding;
  using Logits = float[kTiles][Sums::kRows];

  const Arguments& call;
  int first;
  kg::Fp8Rows rows[kTiles][kSteps];
  float scales[kTiles][Sums::kRows];

  KG_INLINE Keys(const Arguments& call, int first) : call(call), first(first) {}

  KG_INLINE int key(int tile, int slot) const { return first + tile * kTile + Sums::slot_row(slot); }

  // Keys past the end repeat the last one, and are never stored.
  KG_INLINE void load() {
#pragma unroll
    for (int t = 0; t < kTiles; ++t) {
      const int from = min(first + t * kTile, call.keys - 1);
#pragma unroll
      for (int s = 0; s < kSteps; ++s) {
        rows[t][s] = kg::load_rows(call.k + size_t(from) * kDepth + s * kg::kFp8Depth, kDepth, call.keys - from);
      }
#pragma unroll
      for (int slot = 0; slot < Sums::kRows; ++slot) scales[t][slot] = call.scale[min(key(t, slot), call.keys - 1)];
    }
  }

  KG_INLINE void add_16_heads(Logits& logits, const e4m3* heads, const float* weights) const {
    Sums dots[kTiles];
#pragma unroll
    for (int s = 0; s < kSteps; ++s) {
      const kg::Fp8Rows some = kg::load_rows(heads + s * kg::kFp8Depth, kStride);
#pragma unroll
      for (int t = 0; t < kTiles; ++t) kg::mma(dots[t], rows[t][s], some);
    }
#pragma unroll
    for (int i = 0; i < kg::kSumsPerLane; ++i) {
      const float weight = weights[Sums::column(i)];
#pragma unroll
      for (int t = 0; t < kTiles; ++t) logits[t][Sums::slot(i)] += weight * kept(dots[t].value[i], scales[t][Sums::slot(i)]);
    }
  }

  // The keys need not have been loaded if the query sees none of them.
  KG_INLINE void answer(const Query& query) const {
    Logits logits = {};
    if (query.sees_any(first, kCount)) {
      for (int head = 0; head < call.heads; head += kTile) {
        add_16_heads(logits, query.heads + head * kStride, query.weights + head);
      }
#pragma unroll
      for (int at = 0; at < kTiles * Sums::kRows; ++at) {
        const int t = at / Sums::kRows, slot = at % Sums::kRows;
        logits[t][slot] = kg::across_row(logits[t][slot], [](float a, float b) { return a + b; }) * scales[t][slot];
      }
    }
    float* out = call.out + size_t(query.index) * call.keys;
#pragma unroll
    for (int at = 0; at < kTiles * Sums::kRows; ++at) {
      const int t = at / Sums::kRows, slot = at % Sums::kRows, n = key(t, slot);
      if (kg::leads_row() && n < call.keys) out[n] = query.start <= n && n < query.end ? logits[t][slot] : -kg::infinity();
    }
  }
};
