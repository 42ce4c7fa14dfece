// The loop of flash.h for sm_90 at head size 256 over a cache of FP16 or BF16, on three warpgroups.
//
// One warpgroup feeds K and V, two tiles of each, and runs ahead as far as they are free. Each of the other two holds 64 rows
// by 256 columns of the output. Those two take turns, so that one runs a product while the other runs the softmax.
// They keep the first 64 columns of their queries in registers, which spares reads of shared memory.
// The Work of a tiled cache has tiles(of_values) in place of cache_row().
//
//   the cache                       keys a tile  is fed by                     from
//   is made of whole Tiles already  80           one bulk copy a tile          the first key to the last
//   is paged                        64           two waves for K, two for V    the last key to the first
#pragma once

#include <kernelgate/mbarrier.h>

#include "rows.h"
#include "scores.h"

// Its twin is Pipelined in tiling.py.
template <bool kIsCacheTiled> struct Pipelined {
  static constexpr bool kIsTiled = kIsCacheTiled;
  static constexpr int kHead = 256, kRows = 2 * kg::warpgroup::kRows, kKeys = kIsTiled ? 80 : 64;
  static constexpr int kThreads = 3 * kg::warpgroup::kThreads;
  template <class T> using Tile = kg::warpgroup::Matrix<T, kKeys, kHead>;
};

namespace flash {

namespace warpgroup = kg::warpgroup;

// Attends to work_of(0), work_of(1) and so on. There is at least one. The next is fetched while the last is stored.
template <class Tiling, class T, class WorkOf> struct Pipeline {
  using Work = decltype((*static_cast<WorkOf*>(nullptr))(0));
  using Tile = typename Tiling::template Tile<T>;
  enum { kK, kV };

  static constexpr bool kIsTiled = Tiling::kIsTiled;
  static constexpr int kKeys = Tiling::kKeys, kKeyTiles = kKeys / kTile, kStages = 2, kHeldTiles = 4;
  static constexpr int kRegisters = kIsTiled ? 240 : 232;  // a thread starts with 168

  struct Shared {
    warpgroup::Matrix<T, warpgroup::kRows, Tiling::kHead> queries[2];
    Tile tiles[2][kStages];  // of K and of V
    // Tiles of 80 keys leave no room to stage the output. Then this is unused, and as small as a Matrix can be.
    warpgroup::Matrix<T, kIsTiled ? 8 : Tiling::kRows, kIsTiled ? kUnit : kStagedColumns> outputs;
    kg::Ring<kStages> rings[2];
    kg::Ring<1> query_rings[2];
    kg::Mbarrier turns[2];
  };

  const int works;
  const WorkOf& work_of;
  Shared& shared = kg::shared_memory<Shared>();
  const int group = warpgroup::id();
  unsigned tile = 0;  // it counts on from one work to the next

  static KG_INLINE int tile_count(const Work& work) { return (work.end_key - work.first_key + kKeys - 1) / kKeys; }

  // The loops count keys upwards, and this gives the first key of the tile that they take. Paged works come from the last rows
  // to the first, so their last keys are in the L2 cache already.
  static KG_INLINE int key_of(const Work& work, int counted) {
    if constexpr (kIsTiled) return counted;
    return max(work.first_key, 2 * work.first_key + (tile_count(work) - 1) * kKeys - counted);
  }

  KG_INLINE void feed_tiles(const Work& work, int cache) {
    const Tile* from = reinterpret_cast<const Tile*>(work.tiles(cache == kV));
#pragma unroll 1
    for (int left = tile_count(work); left > 0; --left, ++tile, ++from) {
      kg::Mbarrier& full = shared.rings[cache].claim(tile);
      full.arrive_and_expect(sizeof(Tile));
      kg::copy_bulk(&shared.tiles[cache][tile % kStages], from, sizeof(Tile), full);
    }
  }

  // Each lane looks one key up, a tile ahead. Then eight lanes copy one key, a strip at a time. Keys past the end repeat the
  // last one: their own slots may hold anything, and a weight of 0 does not cancel a NaN.
  KG_INLINE void feed_keys(const Work& work, int cache, int own_keys) {
    const int column = kg::lane_id() % 8 * kChunk;
    const T* rows = (cache == kV ? work.v : work.k) + column;
    const auto look_up = [&](int counted) {
      return work.cache_row(min(key_of(work, counted) + own_keys + kg::lane_id(), work.end_key - 1));
    };
    unsigned next_row = look_up(work.first_key);
#pragma unroll 1
    for (int counted = work.first_key; counted < work.end_key; counted += kKeys, ++tile) {
      const unsigned row = next_row;
      next_row = look_up(counted + kKeys);
      kg::Mbarrier& full = shared.rings[cache].claim(tile);
#pragma unroll
      for (int first = 0; first < kg::kWaveSize; first += 4) {
        const int key = first % 8 + kg::lane_id() / 8;
        const T* from = rows + size_t(kg::shuffle(row, first / 8 * 8 + key)) * Tiling::kHead;
        T* to = shared.tiles[cache][tile % kStages].at(own_keys + key, column) + first / 8 * 8 * kUnit;
#pragma unroll
        for (int strip = 0; strip < Tiling::kHead; strip += kUnit) kg::copy_16_bytes(to + strip * kKeys, from + strip);
      }
      kg::commit_copies(), kg::await_copies<0>();
      warpgroup::publish();
      full.arrive();
    }
  }

  KG_INLINE void feed() {
    const int wave = kg::shuffle(kg::wave_id() % warpgroup::kWaves, 0), cache = wave / 2;
#pragma unroll 1
    for (int index = 0; index < works; ++index) {
      if constexpr (kIsTiled) {
        if (wave % 2 == 0 && kg::lane_id() == 0) feed_tiles(work_of(index), cache);
      } else {
        feed_keys(work_of(index), cache, wave % 2 * kg::kWaveSize);
      }
    }
    kg::commit_copies(), kg::await_copies<0>();
  }

  KG_INLINE int first_row() const { return group * warpgroup::kRows + kg::wave_id() % warpgroup::kWaves * kTile; }

  KG_INLINE void fetch_queries(int index) {
    const Work work = work_of(index);
    kg::Mbarrier& full = shared.query_rings[group].claim(index);
    copy_queries(work, first_row(), 0, shared.queries[group]);
    full.arrive_after_copies();
  }

  KG_INLINE void await_turn() { shared.turns[group].await(tile + group - 1); }
  KG_INLINE void pass_turn() {
    if (kg::lane_id() == 0) shared.turns[1 - group].arrive();
  }

  KG_INLINE const Tile& await_tile(int cache, unsigned number) {
    shared.rings[cache].await(number);
    return shared.tiles[cache][number % kStages];
  }

  // In its turn a warpgroup starts the output of one tile and the scores of the next. With 80 keys it is faster to start the
  // scores first, and to find their highest while the output is still under way.
  KG_INLINE void attend(int index) {
    const Work work = work_of(index);
    const Mask<Work> mask{work, first_row()};
    auto& queries = shared.queries[group];
    Softmax<kKeyTiles> softmax{work.scale};
    Sums scores[kKeyTiles], out[kWaveColumnTiles];
    kg::Operand<T> held[kHeldTiles], weights[kKeyTiles];

    const auto start_scores = [&] {
      constexpr int kRest = kHeldTiles * kTile;
      const Tile& keys = await_tile(kK, tile);
      warpgroup::start<kHeldTiles>(scores, held, keys.as_b_transposed(0, 0));
      warpgroup::start<kWaveColumnTiles - kHeldTiles, warpgroup::kAdd>(scores, queries.as_a(0, kRest), keys.as_b_transposed(0, kRest));
    };
    const auto start_output = [&] {
      warpgroup::start<kKeyTiles, warpgroup::kAdd>(out, weights, await_tile(kV, tile - 1).as_b(0, 0));
    };
    const auto follow_scores = [&](int counted) {
      shared.rings[kK].release(tile);
      mask.apply(scores, key_of(work, counted));
      return softmax.follow(scores);
    };
    const auto weigh_scores = [&] {
#pragma unroll
      for (int t = 0; t < kKeyTiles; ++t) softmax.weigh(scores[t], weights[t]);
    };

    shared.query_rings[group].await(index);
    warpgroup::publish();
#pragma unroll
    for (int c = 0; c < kHeldTiles; ++c) {
      const int row = first_row() % warpgroup::kRows + kg::lane_id() % kTile;
      kg::ptx::ldmatrix_x4(held[c].word, queries.at(row, c * kTile + kg::lane_id() / kTile * kChunk));
    }
    await_turn();
    start_scores();
    pass_turn();
    warpgroup::await(scores);
    follow_scores(work.first_key);  // there is no output to rescale yet
    weigh_scores();
    ++tile;
#pragma unroll 1
    for (int counted = work.first_key + kKeys; counted < work.end_key; counted += kKeys, ++tile) {
      await_turn();
      Rescale rescale;
      if constexpr (kIsTiled) {
        start_scores(), start_output(), pass_turn();
        warpgroup::await<1>(scores);
        rescale = follow_scores(counted);
        warpgroup::await(out);
        shared.rings[kV].release(tile - 1);
      } else {
        start_output(), start_scores(), pass_turn();
        warpgroup::await<2>(out);  // the scores are two products
        shared.rings[kV].release(tile - 1);
        warpgroup::await(scores);
        rescale = follow_scores(counted);
      }
      if (rescale.is_needed) rescale.apply(out);
      weigh_scores();
    }
    if (index + 1 < works) shared.query_rings[group].release(index), fetch_queries(index + 1);
    start_output();
    warpgroup::await(out);
    shared.rings[kV].release(tile - 1);
    if constexpr (kIsTiled) {
      store_rows<T>(work, first_row(), 0, softmax, out);
    } else {
      store_rows_through(shared.outputs, work, first_row(), 0, softmax, out);
    }
  }

  KG_INLINE void run() {
    if (threadIdx.x < 2) {
      shared.rings[threadIdx.x].init(kIsTiled ? 1 : 2 * kg::kWaveSize, 2 * warpgroup::kWaves);
      shared.query_rings[threadIdx.x].init(warpgroup::kThreads, warpgroup::kWaves);
      shared.turns[threadIdx.x].init(warpgroup::kWaves);
    }
    __syncthreads();
    if (group == 2) {
      warpgroup::lower_registers<3 * 168 - 2 * kRegisters>();
      feed();
    } else {
      warpgroup::raise_registers<kRegisters>();
      fetch_queries(0);
#pragma unroll 1
      for (int index = 0; index < works; ++index) attend(index);
    }
  }
};

template <class Tiling, class T, class WorkOf> KG_INLINE void attend_each(int works, const WorkOf& work_of) {
  Pipeline<Tiling, T, WorkOf>{works, work_of}.run();
}

}  // namespace flash
