// The new route: a chunk of a size known at compile time, over keys that lie dense in a workspace.
//
// gather fills the workspace from the pages, a tile of keys a workgroup, and converts an FP8 cache on the way. Both kernels
// count keys in whole blocks of 32. A shorter chunk is padded in front, so its queries keep their places as the last of the keys.
#include "paged.h"

#if __CUDA_ARCH__ == 900
#include "../flash/pipeline.h"
using Tiles = Pipelined<true>;
// A tile lies in the workspace as it will in shared memory. The last one may end after the keys, and then repeats the last key.
KG_INLINE int place_in_tile(int at) { return Tiles::Tile<f16>::offset(at / kHead, at % kHead) / sizeof(f16); }
KG_INLINE int in_whole_tiles(int keys) { return (keys + Tiles::kKeys - 1) / Tiles::kKeys * Tiles::kKeys; }
KG_INLINE int key_to_gather(int key, int keys) { return min(key, keys - 1); }
#else
using Tiles = Tiling<kHead, 64>;
static_assert(Tiles::kKeys == kKeyBlock);
KG_INLINE int place_in_tile(int at) { return at; }
KG_INLINE int in_whole_tiles(int keys) { return keys; }
KG_INLINE int key_to_gather(int key, int) { return key; }
#endif

namespace {

constexpr int kGatherThreads = 256;

template <int kQueries> struct Chunk {
  static_assert(kQueries * kGroup % Tiles::kRows == 0);
  static constexpr int first_key = 0;

  const Request& request;
  const f16 *k, *v;
  const int keys = request.keys / kKeyBlock * kKeyBlock;
  const int first_row = (gridDim.x - 1 - blockIdx.x) * Tiles::kRows;  // late rows see the most keys, so they start first
  const int padding_rows = (kQueries - request.queries) * kGroup;
  const int end_key = position(Tiles::kRows - 1) + 1;
  const float scale = request.scale;

  KG_INLINE int own_row(int row) const { return first_row + row - padding_rows; }
  KG_INLINE int position(int row) const { return keys - kQueries + (first_row + row) / kGroup; }
  KG_INLINE bool is_live(int row) const { return unsigned(own_row(row)) < request.queries * kGroup; }
  KG_INLINE const f16* query(int row) const { return request.q + request.row_offset(own_row(row), blockIdx.y); }
  KG_INLINE f16* output(int row) const { return request.out + request.row_offset(own_row(row), blockIdx.y); }
  KG_INLINE unsigned cache_row(int key) const { return blockIdx.y * keys + key; }
  KG_INLINE const f16* tiles(bool of_values) const { return (of_values ? v : k) + size_t(blockIdx.y) * in_whole_tiles(keys) * kHead; }
};

}  // namespace

// The grid is tiles, KV heads, and K or V. The workspace is [K or V][kv head][tile].
template <class Format> __global__ void __launch_bounds__(kGatherThreads) gather(Request request, f16* workspace) {
  constexpr int kValueBytes = Format::kUnitBytes / kUnit;
  const char* cache = static_cast<const char*>(blockIdx.z ? request.v : request.k);
  f16* tile = workspace + ((size_t(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * Tiles::kKeys * kHead;
#pragma unroll
  for (int pass = 0; pass < Tiles::kKeys * kHead / kChunk / kGatherThreads; ++pass) {
    const int at = (pass * kGatherThreads + threadIdx.x) * kChunk;
    const size_t row = request.cache_row(key_to_gather(blockIdx.x * Tiles::kKeys + at / kHead, request.keys), blockIdx.y);
    const auto raw = kg::Words<2 * kValueBytes>::load(cache + (row * kHead + at % kHead) * kValueBytes);
    if constexpr (kIsFp16<Format>) {
      raw.store(tile + place_in_tile(at));
    } else {
      expand_chunk<Format>(InRegisters{raw.word}, 0).store(tile + place_in_tile(at));
    }
  }
}

template <int kQueries> __global__ void __launch_bounds__(Tiles::kThreads, 1) native(Request request, const f16* workspace) {
  const size_t half = size_t(in_whole_tiles(request.keys / kKeyBlock * kKeyBlock)) * request.kv_heads * kHead;
#if __CUDA_ARCH__ == 900
  flash::attend_each<Tiles, f16>(1, [&](int) { return Chunk<kQueries>{request, workspace, workspace + half}; });
#else
  flash::attend<Tiles, fp16, fp16>(Chunk<kQueries>{request, workspace, workspace + half});
#endif
}

template __global__ void gather<fp16>(Request, f16*);
template __global__ void gather<fp8>(Request, f16*);

template __global__ void native<8000>(Request, const f16*);
template __global__ void native<8192>(Request, const f16*);

// The same code at a size that the simulator can run.
template __global__ void native<64>(Request, const f16*);
template __global__ void native<128>(Request, const f16*);
