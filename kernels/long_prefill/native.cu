// The new route: a chunk of a size known at compile time, over keys that lie dense in a workspace.
//
// gather fills the workspace from the pages, and converts an FP8 cache on the way. Both kernels count keys in whole
// blocks of 32. A shorter chunk is padded in front, so its queries keep their places as the last of the keys.
#include "paged.h"

#if __CUDA_ARCH__ == 900
#include "../flash/hopper.h"
using Tiles = Warpgroups<kHead, fp16>;
#else
using Tiles = Tiling<kHead, 64>;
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
};

}  // namespace

// The grid is key blocks, KV heads, and K or V. The workspace is [K or V][kv head][key][head size].
template <class Format> __global__ void __launch_bounds__(kGatherThreads) gather(Request request, f16* workspace) {
  constexpr int kValueBytes = Format::kUnitBytes / kUnit;
  const char* cache = static_cast<const char*>(blockIdx.z ? request.v : request.k);
  f16* block = workspace + ((size_t(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * kKeyBlock * kHead;
#pragma unroll
  for (int pass = 0; pass < kKeyBlock * kHead / kChunk / kGatherThreads; ++pass) {
    const int at = (pass * kGatherThreads + threadIdx.x) * kChunk;
    const size_t row = request.cache_row(blockIdx.x * kKeyBlock + at / kHead, blockIdx.y);
    const auto raw = kg::Words<2 * kValueBytes>::load(cache + (row * kHead + at % kHead) * kValueBytes);
    if constexpr (kIsFp16<Format>) {
      raw.store(block + at);
    } else {
      expand_chunk<Format>(InRegisters{raw.word}, 0).store(block + at);
    }
  }
}

template <int kQueries> __global__ void __launch_bounds__(Tiles::kThreads, 1) native(Request request, const f16* workspace) {
  const size_t half = size_t(request.keys / kKeyBlock * kKeyBlock) * request.kv_heads * kHead;
  flash::attend<Tiles, fp16, fp16>(Chunk<kQueries>{request, workspace, workspace + half});
}

template __global__ void gather<fp16>(Request, f16*);
template __global__ void gather<fp8>(Request, f16*);

template __global__ void native<8000>(Request, const f16*);
template __global__ void native<8192>(Request, const f16*);

// The same code at a size that the simulator can run.
template __global__ void native<64>(Request, const f16*);
template __global__ void native<128>(Request, const f16*);
