// The new route on gfx1201, for head sizes 256 and 512: 32 rows and 64 keys a tile, on 8 waves.
//
// K and V stream through a ring of slices, 64 keys by kWidth columns, which is filled ahead of the products.
// In Q·K a wave holds 16 rows by 16 keys, and in P·V 16 rows by 16 columns of each slice.
#include "attention.h"

namespace {

constexpr int kRows = 32, kKeys = 64, kWidth = 64, kRing = 2, kWaves = 8;
constexpr int kThreads = kWaves * kg::kWaveSize;
static_assert(kThreads == 256);

constexpr int kKeyTiles = kKeys / kTile;
static_assert(kWidth == kKeys && kRows / kTile * kKeyTiles == kWaves, "a wave has one place in both products");

using Slice = bf16[kKeys][kWidth + kChunk];

template <int kHead> struct Bc64 {
  static constexpr int kSlices = kHead / kWidth;
  static constexpr int kSteps = 2 * kSlices;  // a tile's slices of K, then those of V
  static_assert(kSteps % kRing == 0, "a step's place in the ring is a constant");

  struct Shared {
    bf16 queries[kRows][kHead + kChunk];
    Slice ring[kRing];
    Weights<kRows, kKeys> tile;
  };

  const Work<kHead, kRows>& work;
  Shared& shared = kg::shared_memory<Shared>();
  SliceCopier<kThreads, kKeys, kWidth> copier = {};
  const int own_row = kg::wave_id() / kKeyTiles * kTile, own_column = kg::wave_id() % kKeyTiles * kTile;
  kg::Sums out[kSlices] = {};

  // Starts the copy for a step, which may lie in the tile after the one at `first_key`.
  KG_INLINE void prefetch(int first_key, int step) {
    first_key += step / kSteps * kKeys;
    step %= kSteps;
    if (first_key < work.end_key) {
      if (step == 0) copier.locate(work, first_key);
      const bf16* cache = step < kSlices ? work.batch.k_cache : work.batch.v_cache;
      copier.copy(shared.ring[step % kRing], cache + step % kSlices * kWidth);
    }
    kg::commit_copies();
  }

  // One barrier both publishes this step's slice and frees the last one for the next copy.
  KG_INLINE const Slice& advance(int first_key, int step) {
    kg::await_copies<kRing - 2>();
    __syncthreads();
    prefetch(first_key, step + kRing - 1);
    return shared.ring[step % kRing];
  }

  KG_INLINE void score(int first_key) {
    kg::Sums scores;
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      const Slice& keys = advance(first_key, slice);
#pragma unroll
      for (int k = 0; k < kWidth; k += kTile) {
        const kg::Operand<bf16> queries = kg::load_a(&shared.queries[own_row][slice * kWidth + k], kHead + kChunk);
        kg::mma(scores, queries, kg::load_b_transposed(&keys[own_column][k], kWidth + kChunk));
      }
    }
    shared.tile.store_scores(scores, own_row, own_column);
    __syncthreads();  // the softmax reads other waves' scores
  }

  KG_INLINE void accumulate(int first_key) {
    kg::Operand<bf16> weights[kKeyTiles];
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      const Slice& values = advance(first_key, kSlices + slice);
      if (slice == 0) rescale();
#pragma unroll
      for (int k = 0; k < kKeyTiles; ++k) {
        if (slice == 0) weights[k] = kg::load_a(&shared.tile.weights[own_row][k * kTile], kKeys + kChunk);
        kg::mma(out[slice], weights[k], kg::load_b(&values[k * kTile][own_column], kWidth + kChunk));
      }
    }
  }

  KG_INLINE void rescale() {
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) shared.tile.rescale(out[slice], own_row);
  }

  KG_INLINE void run() {
    Softmax<kThreads, kRows, kKeys> softmax(work);
    copy_queries<kThreads>(shared.queries, work);
#pragma unroll
    for (int step = 0; step < kRing - 1; ++step) prefetch(work.first_key, step);
    for (int first_key = work.first_key; first_key < work.end_key; first_key += kKeys) {
      score(first_key);
      softmax.weigh(shared.tile, first_key);
      accumulate(first_key);
    }
    softmax.finish(shared.tile);
    rescale();
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) store_output(work, out[slice], own_row, slice * kWidth + own_column);
  }
};

}  // namespace

template <int kHead> __global__ void __launch_bounds__(kThreads) bc64(Arguments batch) {
  const Work<kHead, kRows> work(batch);
  if (work.rows > 0) Bc64<kHead>{work}.run();
}

template __global__ void bc64<256>(Arguments);
template __global__ void bc64<512>(Arguments);
