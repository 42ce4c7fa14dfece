// The steps of flash attention on 16x16 tiles, which shared_k.cu and bc64.cu share.
#pragma once

#include <kernelgate/tile.h>

#include "paged.h"

using kg::kTile;

constexpr int kChunk = 8;  // elements in a 16-byte copy; rows are padded by as much, to spread them over the banks

template <int kThreads, int kHead, int kRows>
KG_INLINE void copy_queries(bf16 (&queries)[kRows][kHead + kChunk], const Work<kHead, kRows>& work) {
  for (int at = threadIdx.x * kChunk; at < kRows * kHead; at += kThreads * kChunk) {
    kg::copy_16_bytes(&queries[at / kHead][at % kHead], work.batch.q + work.row_offset(at / kHead) + at % kHead);
  }
}

// Copies slices of kKeys x kWidth from either cache. Each thread looks its keys' pages up once a tile.
template <int kThreads, int kKeys, int kWidth> struct SliceCopier {
  static constexpr int kThreadsPerKey = kWidth / kChunk;
  static constexpr int kKeysPerPass = kThreads / kThreadsPerKey;
  static_assert(kKeys % kKeysPerPass == 0);

  size_t offsets[kKeys / kKeysPerPass];
  int live_keys;

  static KG_INLINE int key(int pass) { return pass * kKeysPerPass + threadIdx.x / kThreadsPerKey; }

  template <int kHead, int kRows> KG_INLINE void locate(const Work<kHead, kRows>& work, int first_key) {
    live_keys = work.end_key - first_key;
#pragma unroll
    for (int pass = 0; pass < kKeys / kKeysPerPass; ++pass) {
      offsets[pass] = work.cache_row(first_key + min(key(pass), live_keys - 1)) * kHead;
    }
  }

  // Keys past the end become zeros: their slots may hold anything, and a weight of 0 does not cancel a NaN.
  KG_INLINE void copy(bf16 (&slice)[kKeys][kWidth + kChunk], const bf16* cache) const {
    const int column = threadIdx.x % kThreadsPerKey * kChunk;
#pragma unroll
    for (int pass = 0; pass < kKeys / kKeysPerPass; ++pass) {
      kg::copy_16_bytes(&slice[key(pass)][column], cache + offsets[pass] + column, key(pass) < live_keys);
    }
  }
};

// One tile of keys on its way through the softmax.
template <int kRows, int kKeys> struct alignas(16) Weights {
  float scores[kRows][kKeys + 4];
  bf16 weights[kRows][kKeys + kChunk];
  float factors[kRows];  // what each row's sums must be multiplied by next

  KG_INLINE void store_scores(const kg::Sums& tile, int first_row, int first_key) {
#pragma unroll
    for (int i = 0; i < kg::kSumsPerLane; ++i) scores[first_row + tile.row(i)][first_key + tile.column(i)] = tile.value[i];
  }

  KG_INLINE void rescale(kg::Sums& tile, int first_row) const {
#pragma unroll
    for (int i = 0; i < kg::kSumsPerLane; ++i) tile.value[i] *= factors[first_row + tile.row(i)];
  }
};

// The online softmax, striped: a row belongs to a few adjacent lanes, and each takes its own share of the keys.
template <int kThreads, int kRows, int kKeys> struct Softmax {
  static constexpr int kStripes = kThreads / kRows;
  static constexpr int kShare = kKeys / kStripes;
  static_assert(kStripes <= kg::kWaveSize && kShare % kChunk == 0);

  const int row = threadIdx.x / kStripes, first = threadIdx.x % kStripes * kShare;
  const int position, window;
  const float scale;                // includes log2(e), for exp2f
  float highest = -kg::infinity();  // of the row so far
  float total = 0;                  // of this lane's weights so far

  template <class Work>
  KG_INLINE explicit Softmax(const Work& work)
      : position(work.position(row)), window(work.batch.window), scale(work.batch.scale * 1.44269504f) {}

  KG_INLINE bool sees(int key) const { return key <= position && position - key < window; }

  KG_INLINE void weigh(Weights<kRows, kKeys>& tile, int first_key) {
    float scores[kShare], peak = highest;
#pragma unroll
    for (int i = 0; i < kShare; ++i) {
      const float score = tile.scores[row][first + i] * scale;
      scores[i] = sees(first_key + first + i) ? score : -kg::infinity();
      peak = fmaxf(peak, scores[i]);
    }
#pragma unroll
    for (int step = 1; step < kStripes; step *= 2) peak = fmaxf(peak, kg::shuffle_xor(peak, step));

    const float shift = peak == -kg::infinity() ? 0 : peak;  // a window can hide a whole tile from a row
    const float factor = exp2f(highest - shift);
    highest = peak;
    total *= factor;
#pragma unroll
    for (int i = 0; i < kShare; ++i) {
      const bf16 weight = kg::to_bf16(exp2f(scores[i] - shift));
      tile.weights[row][first + i] = weight;
      total += kg::to_float(weight);  // as rounded, so that the weights that P·V uses sum to one
    }
    if (first == 0) tile.factors[row] = factor;
  }

  // Leaves the factors that normalise the rows.
  KG_INLINE void finish(Weights<kRows, kKeys>& tile) {
#pragma unroll
    for (int step = 1; step < kStripes; step *= 2) total += kg::shuffle_xor(total, step);
    __syncthreads();
    if (first == 0) tile.factors[row] = 1 / total;
    __syncthreads();
  }
};

template <class Work> KG_INLINE void store_output(const Work& work, const kg::Sums& tile, int first_row, int first_column) {
#pragma unroll
  for (int i = 0; i < kg::kSumsPerLane; ++i) {
    const int row = first_row + tile.row(i);
    if (row < work.rows) work.batch.out[work.row_offset(row) + first_column + tile.column(i)] = kg::to_bf16(tile.value[i]);
  }
}
