// The new route: a chunk of a size known at compile time, over keys that lie dense in a workspace.
//
// gather fills the workspace from the pages, and converts an FP8 cache on the way. Both kernels count keys in whole
// blocks of 32. A shorter chunk is padded in front, so its queries keep their places as the last of the keys.
#include "paged.h"

#if __CUDA_ARCH__ == 900
#include "../flash/pipeline.h"
using Tiles = Pipelined<T_KEYS, T_HELD>;
using Block = Tiles::Tile<f16>;  // as the products read it, so that one bulk copy fetches it
constexpr int kBlockKeys = Tiles::kKeys;
#else
#define T_ATTR
using Tiles = Tiling<kHead, 64>;
constexpr int kBlockKeys = kKeyBlock;
#endif

namespace {

constexpr int kGatherThreads = 256;

KG_INLINE int whole_blocks(int keys) { return kBlockKeys == kKeyBlock ? keys : (keys + kBlockKeys - 1) / kBlockKeys * kBlockKeys; }

// The last block of 80 may end after the keys. It then repeats the last one, since a weight of 0 does not cancel a NaN.
KG_INLINE int key_to_gather(int key, int keys) { return kBlockKeys == kKeyBlock ? key : min(key, keys - 1); }

KG_INLINE f16* place_in(f16* block, int at) {
#if __CUDA_ARCH__ == 900
  return block + Block::offset(at / kHead, at % kHead) / sizeof(f16);
#else
  return block + at;
#endif
}

template <int kQueries> struct Chunk {
  static_assert(kQueries * kGroup % Tiles::kRows == 0);
  static constexpr int first_key = 0;

  const Request& request;
  const f16 *k, *v;
  const int keys = request.keys / kKeyBlock * kKeyBlock;
  const int first_row = (gridDim.x - 1 - blockIdx.x) * Tiles::kRows;  // late rows see the most keys, so they start first
  const int padding_rows = (kQueries - request.queries) * kGroup;
#if T_CLUSTER
  const int end_key = position((blockIdx.x % 2 + 1) * Tiles::kRows - 1) + 1;
#else
  const int end_key = position(Tiles::kRows - 1) + 1;
#endif
  const float scale = request.scale;

  KG_INLINE int own_row(int row) const { return first_row + row - padding_rows; }
  KG_INLINE int position(int row) const { return keys - kQueries + (first_row + row) / kGroup; }
  KG_INLINE bool is_live(int row) const { return unsigned(own_row(row)) < request.queries * kGroup; }
  KG_INLINE const f16* query(int row) const { return request.q + request.row_offset(own_row(row), blockIdx.y); }
  KG_INLINE f16* output(int row) const { return request.out + request.row_offset(own_row(row), blockIdx.y); }
#if __CUDA_ARCH__ == 900
  KG_INLINE const f16* tiles(bool of_values) const { return (of_values ? v : k) + size_t(blockIdx.y) * whole_blocks(keys) * kHead; }
#else
  KG_INLINE unsigned cache_row(int key) const { return blockIdx.y * keys + key; }
#endif
};

}  // namespace

// The grid is key blocks, KV heads, and K or V. The workspace is [K or V][kv head][key][head size].
template <class Format> __global__ void __launch_bounds__(kGatherThreads) gather(Request request, f16* workspace) {
  constexpr int kValueBytes = Format::kUnitBytes / kUnit;
  const char* cache = static_cast<const char*>(blockIdx.z ? request.v : request.k);
  f16* block = workspace + ((size_t(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * kBlockKeys * kHead;
#pragma unroll
  for (int pass = 0; pass < kBlockKeys * kHead / kChunk / kGatherThreads; ++pass) {
    const int at = (pass * kGatherThreads + threadIdx.x) * kChunk;
    const size_t row = request.cache_row(key_to_gather(blockIdx.x * kBlockKeys + at / kHead, request.keys), blockIdx.y);
    const auto raw = kg::Words<2 * kValueBytes>::load(cache + (row * kHead + at % kHead) * kValueBytes);
    if constexpr (kIsFp16<Format>) {
      raw.store(place_in(block, at));
    } else {
      expand_chunk<Format>(InRegisters{raw.word}, 0).store(place_in(block, at));
    }
  }
}

template <int kQueries> __global__ void T_ATTR __launch_bounds__(Tiles::kThreads, 1) native(Request request, const f16* workspace) {
  const size_t half = size_t(whole_blocks(request.keys / kKeyBlock * kKeyBlock)) * request.kv_heads * kHead;
#if __CUDA_ARCH__ == 900
  flash::attend_each<Tiles>(1, [&](int) { return Chunk<kQueries>{request, workspace, workspace + half}; });
#else
  flash::attend<Tiles, fp16, fp16>(Chunk<kQueries>{request, workspace, workspace + half});
#endif
}

template __global__ void gather<fp16>(Request, f16*);
template __global__ void gather<fp8>(Request, f16*);

template __global__ void native<8192>(Request, const f16*);
#ifndef T_ONLY
template __global__ void native<8000>(Request, const f16*);

// The same code at a size that the simulator can run.
template __global__ void native<64>(Request, const f16*);
template __global__ void native<128>(Request, const f16*);
#endif
