// The new route: each tile of the cache is expanded to FP16 in shared memory, so no FP16 copy of the cache exists.
#pragma once

#include "attention.h"

#if __CUDA_ARCH__ == 900
#include "../flash/hopper.h"
// A tile is a warpgroup's. At head size 256 a workgroup has two, which expand the cache once for both.
template <int kHead, int kRows, class K> using NativeTiles = Warpgroups<kHead, K>;
#else
template <int kHead, int kRows, class K> using NativeTiles = Tiling<kHead, kRows>;
#endif

template <int kHead, int kTokens, int kHeads, class K, class V, bool kSoftcap>
__global__ void __launch_bounds__((NativeTiles<kHead, kTokens * kHeads, K>::kThreads), 1) native(Arguments call) {
  using Tiles = NativeTiles<kHead, kTokens * kHeads, K>;
  flash::attend<Tiles, K, V>(Work<Tiles, kSoftcap>{call, kHeads});
}
