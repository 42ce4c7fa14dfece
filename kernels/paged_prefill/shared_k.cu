// The baseline route, for every head size: 32 rows by 32 keys a tile, on 4 waves.
//
// K, then V, pass through one shared buffer in slices of at most 256 columns.
//   Q·K: each wave holds one 16x16 tile of the scores.
//   P·V: each wave holds all 32 rows of a quarter of every slice's columns.
#include "attention.h"

namespace {

constexpr int kRows = 32, kKeys = 32, kWaves = 4;
constexpr int kThreads = kWaves * kg::kWaveSize;
constexpr int kRowTiles = kRows / kTile;

template <int kHead> struct SharedK {
  static constexpr int kWidth = kHead < 256 ? kHead : 256;
  static constexpr int kSlices = kHead / kWidth;
  static constexpr int kColumnTiles = kWidth / kWaves / kTile;

  struct Shared {
    bf16 queries[kRows][kHead + kChunk];
    bf16 slice[kKeys][kWidth + kChunk];
    Weights<kRows, kKeys> tile;
  };

  const Work<kHead, kRows>& work;
  Shared& shared = kg::shared_memory<Shared>();
  SliceCopier<kThreads, kKeys, kWidth> copier = {};
  kg::Sums out[kSlices][kColumnTiles][kRowTiles] = {};

  static KG_INLINE int first_column(int tile) { return (kg::wave_id() * kColumnTiles + tile) * kTile; }

  KG_INLINE void stage(const bf16* cache, int slice) {
    __syncthreads();  // the last slice has been read
    copier.copy(shared.slice, cache + slice * kWidth);
    kg::commit_copies();
    kg::await_copies<0>();
    __syncthreads();
  }

  KG_INLINE void score() {
    const int first_row = kg::wave_id() / 2 * kTile, first_key = kg::wave_id() % 2 * kTile;
    kg::Sums scores;
    for (int slice = 0; slice < kSlices; ++slice) {
      stage(work.batch.k_cache, slice);
#pragma unroll
      for (int k = 0; k < kWidth; k += kTile) {
        kg::mma(scores, kg::load_a(&shared.queries[first_row][slice * kWidth + k], kHead + kChunk),
                kg::load_b_transposed(&shared.slice[first_key][k], kWidth + kChunk));
      }
    }
    shared.tile.store_scores(scores, first_row, first_key);
    __syncthreads();
  }

  KG_INLINE void accumulate(int slice) {
    stage(work.batch.v_cache, slice);
    for_each_tile(slice, [&](kg::Sums& sums, int first_row, int) { shared.tile.rescale(sums, first_row); });
#pragma unroll
    for (int k = 0; k < kKeys; k += kTile) {
      kg::Operand<bf16> weights[kRowTiles];
#pragma unroll
      for (int r = 0; r < kRowTiles; ++r) weights[r] = kg::load_a(&shared.tile.weights[r * kTile][k], kKeys + kChunk);
#pragma unroll
      for (int c = 0; c < kColumnTiles; ++c) {
        const kg::Operand<bf16> values = kg::load_b(&shared.slice[k][first_column(c)], kWidth + kChunk);
#pragma unroll
        for (int r = 0; r < kRowTiles; ++r) kg::mma(out[slice][c][r], weights[r], values);
      }
    }
  }

  template <class Step> KG_INLINE void for_each_tile(int slice, Step step) {
#pragma unroll
    for (int c = 0; c < kColumnTiles; ++c) {
#pragma unroll
      for (int r = 0; r < kRowTiles; ++r) step(out[slice][c][r], r * kTile, slice * kWidth + first_column(c));
    }
  }

  KG_INLINE void run() {
    Softmax<kThreads, kRows, kKeys> softmax(work);
    copy_queries<kThreads>(shared.queries, work);
    for (int first_key = work.first_key; first_key < work.end_key; first_key += kKeys) {
      copier.locate(work, first_key);
      score();
      softmax.weigh(shared.tile, first_key);
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice) accumulate(slice);
    }
    softmax.finish(shared.tile);
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      for_each_tile(slice, [&](kg::Sums& sums, int first_row, int first_column) {
        shared.tile.rescale(sums, first_row);
        store_output(work, sums, first_row, first_column);
      });
    }
  }
};

}  // namespace

template <int kHead> __global__ void __launch_bounds__(kThreads) shared_k(Arguments batch) {
  const Work<kHead, kRows> work(batch);
  if (work.rows > 0) SharedK<kHead>{work}.run();
}

template __global__ void shared_k<64>(Arguments);
template __global__ void shared_k<128>(Arguments);
template __global__ void shared_k<256>(Arguments);
template __global__ void shared_k<512>(Arguments);
