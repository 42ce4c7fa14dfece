// The new kernels, for depth 128 and 16, 32 or 64 heads: the keys stay in registers, and kQueries queries stream past.
//
// Each of kWaves waves holds kTiles tiles of keys. The queries pass through a ring in shared memory, 64 heads a stage.
#pragma once

#include "logits.h"

template <int kWaves, int kTiles, int kQueries> KG_INLINE void keep_keys_resident(const Arguments& call) {
  constexpr int kDepth = 128, kThreads = kWaves * kg::kWaveSize, kStageHeads = 64, kRing = 3;
  using Own = Keys<kDepth, kTiles>;
  static_assert(kQueries <= kThreads);
  __shared__ __align__(16) e4m3 heads[kRing][kStageHeads * Own::kStride];
  __shared__ __align__(16) float weights[kRing][kStageHeads];
  __shared__ int2 ranges[kQueries];

  const int first_query = blockIdx.x * kQueries, queries = min(kQueries, call.queries - first_query);
  const auto prefetch = [&](int stage) {
    const int done = stage * kStageHeads, count = min(kStageHeads, queries * call.heads - done);
    const size_t first = size_t(first_query) * call.heads + done;
    copy_heads<kThreads, kDepth>(heads[stage % kRing], weights[stage % kRing], call, first, count);
    kg::commit_copies();
  };
#pragma unroll
  for (int stage = 0; stage < kRing - 1; ++stage) prefetch(stage);
  if (threadIdx.x < queries) {
    ranges[threadIdx.x] = make_int2(call.start[first_query + threadIdx.x], call.end[first_query + threadIdx.x]);
  }

  Own keys(call, (blockIdx.y * kWaves + kg::wave_id()) * Own::kCount);
  keys.load();
  for (int stage = 0, query = 0; query < queries; ++stage) {
    kg::await_copies<kRing - 2>();
    __syncthreads();  // this stage is whole, and the last one has been read
    prefetch(stage + kRing - 1);
    for (int head = 0; head < kStageHeads && query < queries; head += call.heads, ++query) {
      const int2 range = ranges[query];
      const e4m3* own_heads = heads[stage % kRing] + head * Own::kStride;
      keys.answer({first_query + query, range.x, range.y, own_heads, weights[stage % kRing] + head});
    }
  }
}
