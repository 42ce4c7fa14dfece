// The baseline, for every arch and shape: a workgroup of 4 waves keeps one query, and 2,048 keys stream past it.
#include "logits.h"

constexpr int kWaves = 4, kThreads = kWaves * kg::kWaveSize, kKeys = 2048, kMostHeads = 128;

template <int kDepth> __global__ void __launch_bounds__(kThreads) generic(Arguments call) {
  using Some = Keys<kDepth, 2>;
  __shared__ __align__(16) e4m3 heads[kMostHeads * Some::kStride];
  __shared__ __align__(16) float weights[kMostHeads];

  const int index = blockIdx.x, end = min(int(blockIdx.y + 1) * kKeys, call.keys);
  const Query query = {index, call.start[index], call.end[index], heads, weights};
  copy_heads<kThreads, kDepth>(heads, weights, call, size_t(index) * call.heads, call.heads);
  kg::commit_copies();
  kg::await_copies<0>();
  __syncthreads();
  for (int first = blockIdx.y * kKeys + kg::wave_id() * Some::kCount; first < end; first += kWaves * Some::kCount) {
    Some keys(call, first);
    if (query.sees_any(first, Some::kCount)) keys.load();
    keys.answer(query);
  }
}

template __global__ void generic<64>(Arguments);
template __global__ void generic<128>(Arguments);
