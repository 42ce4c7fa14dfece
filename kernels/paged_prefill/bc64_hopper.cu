// The new route on sm_90: 64 keys a tile. Head size 512 takes the loop of flash/hopper.h, and 256 that of flash/pipeline.h.
#include "../flash/hopper.h"
#include "../flash/pipeline.h"
#include "paged.h"

namespace {

using GlobalTiles = Warpgroups<512>;
using SlidingTiles = Pipelined<false>;

struct GlobalRows : Work<512, GlobalTiles::kRows> {
  const void *k = batch.k_cache, *v = batch.v_cache;
  const int window = batch.window;
  const float scale = batch.scale;

  KG_INLINE explicit GlobalRows(const Arguments& batch) : Work(batch) {}
  KG_INLINE bool is_live(int row) const { return row < rows; }
  KG_INLINE const bf16* query(int row) const { return batch.q + row_offset(row); }
  KG_INLINE bf16* output(int row) const { return batch.out + row_offset(row); }
};

// The grid is workgroups and requests. A request's pieces are 64 tokens of one KV head, from the last token to the first.
// They are dealt to its workgroups forth and back, which evens out their keys.
struct SlidingRequest {
  static constexpr int kGroup = 2, kTokens = SlidingTiles::kRows / kGroup;

  const Arguments& batch;
  const int first_token = batch.query_start_loc[blockIdx.y], queries = batch.query_start_loc[blockIdx.y + 1] - first_token;
  const int prefix = batch.seq_lens[blockIdx.y] - queries;

  KG_INLINE unsigned tiles() const { return unsigned(queries + kTokens - 1) / kTokens; }
  static KG_INLINE unsigned piece(unsigned round) { return round * gridDim.x + (round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x); }

  KG_INLINE int rounds() const {
    const unsigned pieces = tiles() * batch.kv_heads, whole = pieces / gridDim.x;
    return whole + (piece(whole) < pieces);
  }
};

struct SlidingRows {
  static constexpr int kGroup = SlidingRequest::kGroup, kTokens = SlidingRequest::kTokens;

  const SlidingRequest& request;
  const unsigned piece;
  const Arguments& batch = request.batch;
  const bf16 *k = batch.k_cache, *v = batch.v_cache;
  const int window = batch.window;
  const float scale = batch.scale;
  const int kv_head = piece % batch.kv_heads, first_query = (request.tiles() - 1 - piece / batch.kv_heads) * kTokens;
  const int first_key = max(0, position(0) - window + 1), end_key = position(SlidingTiles::kRows - 1) + 1;

  // Rows past the end repeat the last token, and are never stored.
  KG_INLINE int query_of(unsigned row) const { return min(first_query + int(row / kGroup), request.queries - 1); }
  KG_INLINE int position(int row) const { return request.prefix + query_of(row); }
  KG_INLINE bool is_live(unsigned row) const { return first_query + int(row / kGroup) < request.queries; }
  KG_INLINE const bf16* query(int row) const { return batch.q + offset(row); }
  KG_INLINE bf16* output(int row) const { return batch.out + offset(row); }

  KG_INLINE size_t offset(unsigned row) const {
    return ((size_t(request.first_token + query_of(row)) * batch.kv_heads + kv_head) * kGroup + row % kGroup) * SlidingTiles::kHead;
  }

  KG_INLINE unsigned cache_row(int key) const {
    const unsigned page = batch.block_table[blockIdx.y * batch.table_stride + (key >> batch.page_shift)];
    return ((page << batch.page_shift) + (key & ((1 << batch.page_shift) - 1))) * batch.kv_heads + kv_head;
  }
};

}  // namespace

template <int kHead>
__global__ void __launch_bounds__(kHead == 256 ? SlidingTiles::kThreads : GlobalTiles::kThreads, 1) bc64(Arguments batch) {
  if constexpr (kHead == 256) {
    const SlidingRequest request{batch};
    const int rounds = request.rounds();
    const auto work_of = [&](int round) { return SlidingRows{request, request.piece(round)}; };
    if (rounds > 0) flash::attend_each<SlidingTiles, bf16>(rounds, work_of);
  } else {
    const GlobalRows work(batch);
    if (work.rows > 0) flash::attend<GlobalTiles, fp16, fp16>(work);
  }
}

template __global__ void bc64<256>(Arguments);
template __global__ void bc64<512>(Arguments);
