// The fallback: any number of queries and keys, read from the pages where they lie. 64 rows a workgroup.
#include "paged.h"

namespace {

using Tiles = Tiling<kHead, 64>;

struct Rows {
  static constexpr int first_key = 0;

  const Request& request;
  const void *k = request.k, *v = request.v;
  const int first_row = (gridDim.x - 1 - blockIdx.x) * Tiles::kRows;
  const int end_key = min(position(Tiles::kRows - 1) + 1, request.keys);
  const float scale = request.scale;

  KG_INLINE int position(int row) const { return request.keys - request.queries + (first_row + row) / kGroup; }
  KG_INLINE bool is_live(int row) const { return first_row + row < request.queries * kGroup; }
  KG_INLINE const f16* query(int row) const { return request.q + request.row_offset(first_row + row, blockIdx.y); }
  KG_INLINE f16* output(int row) const { return request.out + request.row_offset(first_row + row, blockIdx.y); }
  KG_INLINE unsigned cache_row(int key) const { return request.cache_row(key, blockIdx.y); }
};

}  // namespace

template <class Format> __global__ void __launch_bounds__(Tiles::kThreads) general(Request request) {
  flash::attend<Tiles, Format, Format>(Rows{request});
}

template __global__ void general<fp16>(Request);
template __global__ void general<fp8>(Request);
