// The new route: each tile of the cache is expanded to FP16 where it is used, so no FP16 copy of the cache exists.
#pragma once

#include "attention.h"

#if __CUDA_ARCH__ == 900
#include "../flash/hopper.h"
#include "../flash/transposed.h"
// At head size 256 a workgroup has two tiles of rows, and expands the cache once for both.
template <int kHead> struct HopperTiles {
  using Type = Warpgroups<kHead>;
};
template <> struct HopperTiles<512> {
  using Type = Transposed;
};
template <int kHead, int kRows> using NativeTiles = typename HopperTiles<kHead>::Type;
constexpr bool kPacksHeads = true;
#else
template <int kHead, int kRows> using NativeTiles = Tiling<kHead, kRows>;
constexpr bool kPacksHeads = false;
#endif

template <int kHead, int kTokens, int kHeads, class K, class V, bool kSoftcap>
__global__ void __launch_bounds__((NativeTiles<kHead, kTokens * kHeads>::kThreads), 1) native(Arguments call) {
  using Tiles = NativeTiles<kHead, kTokens * kHeads>;
  flash::attend<Tiles, K, V>(Work<Tiles, kSoftcap>{call, kPacksHeads && kHeads > 2 ? call.group : kHeads});
}
