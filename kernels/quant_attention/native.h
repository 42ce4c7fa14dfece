// The new route: each tile of the cache is expanded to FP16 in shared memory, so no FP16 copy of the cache exists.
#pragma once

#include "attention.h"

template <int kHead, int kTokens, int kHeads, class K, class V, bool kSoftcap>
__global__ void __launch_bounds__((Tiling<kHead, kTokens * kHeads>::kThreads)) native(Arguments call) {
  using Tiles = Tiling<kHead, kTokens * kHeads>;
  flash::attend<Tiles, K, V>(Work<Tiles, kSoftcap>{call, kHeads});
}
