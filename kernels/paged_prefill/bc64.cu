// The new route, for head sizes 256 and 512: 64 keys a tile, on 8 waves.
//
// K and V stream through a ring of slices, 64 keys by kWidth columns, which is filled ahead of the products.
//
//                             rows  kWidth  ring  Q·K: a wave holds  P·V: of each slice, a wave holds
//   64 KiB of shared memory     32      64     2  16 rows x 16 keys  16 rows x 16 columns
//   160 KiB or more             64     128     4  16 rows x 32 keys  64 rows x 16 columns
#include "attention.h"

namespace {

constexpr bool kRoomy = kg::kSharedBytes >= 160 * 1024;
constexpr int kRows = kRoomy ? 64 : 32, kWidth = kRoomy ? 128 : 64, kRing = kRoomy ? 4 : 2;
constexpr int kKeys = 64, kWaves = 8;
constexpr int kThreads = kWaves * kg::kWaveSize;
static_assert(kThreads == 256);

constexpr int kKeyTiles = kKeys / kTile;
constexpr int kScoreTiles = kRows / kTile * kKeyTiles / kWaves;  // side by side
constexpr int kWavesAcross = kWidth / kTile;
constexpr int kOutputTiles = kRows / kTile * kWavesAcross / kWaves;  // one above the other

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
  kg::Sums out[kSlices][kOutputTiles] = {};

  static KG_INLINE int output_row(int tile) { return (kg::wave_id() / kWavesAcross * kOutputTiles + tile) * kTile; }
  static KG_INLINE int output_column() { return kg::wave_id() % kWavesAcross * kTile; }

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
    const int own_tile = kg::wave_id() * kScoreTiles;
    const int own_row = own_tile / kKeyTiles * kTile, own_key = own_tile % kKeyTiles * kTile;
    kg::Sums scores[kScoreTiles];
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      const Slice& keys = advance(first_key, slice);
#pragma unroll
      for (int k = 0; k < kWidth; k += kTile) {
        const kg::Operand<bf16> queries = kg::load_a(&shared.queries[own_row][slice * kWidth + k], kHead + kChunk);
#pragma unroll
        for (int t = 0; t < kScoreTiles; ++t) {
          kg::mma(scores[t], queries, kg::load_b_transposed(&keys[own_key + t * kTile][k], kWidth + kChunk));
        }
      }
    }
#pragma unroll
    for (int t = 0; t < kScoreTiles; ++t) shared.tile.store_scores(scores[t], own_row, own_key + t * kTile);
    __syncthreads();  // the softmax reads other waves' scores
  }

  KG_INLINE void accumulate(int first_key) {
    kg::Operand<bf16> weights[kKeyTiles][kOutputTiles];
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      const Slice& values = advance(first_key, kSlices + slice);
      if (slice == 0) rescale();
#pragma unroll
      for (int k = 0; k < kKeyTiles; ++k) {
        const kg::Operand<bf16> columns = kg::load_b(&values[k * kTile][output_column()], kWidth + kChunk);
#pragma unroll
        for (int t = 0; t < kOutputTiles; ++t) {
          if (slice == 0) weights[k][t] = kg::load_a(&shared.tile.weights[output_row(t)][k * kTile], kKeys + kChunk);
          kg::mma(out[slice][t], weights[k][t], columns);
        }
      }
    }
  }

  KG_INLINE void rescale() {
    for_each_tile([&](kg::Sums& sums, int first_row, int) { shared.tile.rescale(sums, first_row); });
  }

  template <class Step> KG_INLINE void for_each_tile(Step step) {
#pragma unroll
    for (int t = 0; t < kOutputTiles; ++t) {
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice) step(out[slice][t], output_row(t), slice * kWidth + output_column());
    }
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
    for_each_tile([&](kg::Sums& sums, int first_row, int first_column) { store_output(work, sums, first_row, first_column); });
  }
};

}  // namespace

template <int kHead> __global__ void __launch_bounds__(kThreads) bc64(Arguments batch) {
  const Work<kHead, kRows> work(batch);
  if (work.rows > 0) Bc64<kHead>{work}.run();
}

template __global__ void bc64<256>(Arguments);
template __global__ void bc64<512>(Arguments);
