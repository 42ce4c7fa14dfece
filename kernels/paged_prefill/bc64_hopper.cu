// The new route on sm_90: 64 keys a tile, on the warpgroups of flash/hopper.h.
#include "../flash/hopper.h"
#include "paged.h"

namespace {

template <int kHead> using Tiles = Warpgroups<kHead, fp16>;

template <int kHead> struct Rows : Work<kHead, Tiles<kHead>::kRows> {
  const void *k = this->batch.k_cache, *v = this->batch.v_cache;
  const int window = this->batch.window;
  const float scale = this->batch.scale;

  KG_INLINE explicit Rows(const Arguments& batch) : Rows::Work(batch) {}
  KG_INLINE bool is_live(int row) const { return row < this->rows; }
  KG_INLINE const bf16* query(int row) const { return this->batch.q + this->row_offset(row); }
  KG_INLINE bf16* output(int row) const { return this->batch.out + this->row_offset(row); }
};

}  // namespace

template <int kHead> __global__ void __launch_bounds__(Tiles<kHead>::kThreads, 1) bc64(Arguments batch) {
  const Rows<kHead> work(batch);
  if (work.rows > 0) flash::attend<Tiles<kHead>, fp16, fp16>(work);
}

template __global__ void bc64<256>(Arguments);
template __global__ void bc64<512>(Arguments);
