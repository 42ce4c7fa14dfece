// The loop of flash.h for sm_90 at head size 256 over a cache of FP16 or BF16, on three warpgroups.
//
// One warpgroup feeds K and V, two tiles of each, and runs ahead as far as they are free. Each of the other two holds 64 rows
// by 256 columns of the output. Those two take turns, so that one runs a product while the other runs the softmax.
// Shared memory is their bottleneck, so they keep the first columns of their queries in registers.
//
//   the cache                       keys a tile  is fed by                     from
//   is made of whole Tiles already  80           one bulk copy a tile          the first key to the last
//   is paged                        64           two waves for K, two for V    the last key to the first
#pragma once

#include <kernelgate/mbarrier.h>

#include "flash.h"
#include "rows.h"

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
  using Tile = typename Tiling::template Tile<T>;
  enum Cache { kK, kV };

  static constexpr bool kIsTiled = Tiling::kIsTiled;
  static constexpr int kKeys = Tiling::kKeys, kKeyTiles = kKeys / kTile, kStages = 2;
  static constexpr int kHeldTiles = kIsTiled ? 8 : 4;
  static constexpr int kRegisters = kIsTiled ? 240 : 232;  // a thread starts with 168

  struct Shared {
    warpgroup::Matrix<T, warpgroup::kRows, Tiling::kHead> queries[2];
    Tile tiles[2][kStages];  // of K and of V
    kg::Ring<kStages> rings[2];
    kg::Ring<1> query_rings[2];
    kg::Mbarrier turns[2];
  };

  const int works;
  const WorkOf& work_of;
  Shared& shared = kg::shared_memory<Shared>();
  const int group = warpgroup::id();
  unsigned tile = 0;  // it counts on from one work to the next

  static KG_INLINE int steps_of(const auto& work) { return unsigned(work.end_key - work.first_key + kKeys - 1) / kKeys; }

  // Works come from the last rows to the first, so the last keys of a paged one are in the L2 cache already.
  static KG_INLINE int key_of(const auto& work, int step) {
    return work.first_key + (kIsTiled ? step : max(steps_of(work) - 1 - step, 0)) * kKeys;
  }

  KG_INLINE void feed_tiles(const auto& work, Cache cache) {
    const Tile* tiles = reinterpret_cast<const Tile*>((cache == kV ? work.v : work.k) + size_t(work.cache_row(0)) * Tiling::kHead);
#pragma unroll 1
    for (int step = 0; step < steps_of(work); ++step, ++tile) {
      kg::Mbarrier& full = shared.rings[cache].claim(tile);
      full.arrive_and_expect(sizeof(Tile));
      kg::copy_bulk(&shared.tiles[cache][tile % kStages], tiles + step, sizeof(Tile), full);
    }
  }

  // Each lane looks one key up, a step ahead. Then eight lanes copy one key, a strip at a time. Keys past the end repeat the
  // last one: their own slots may hold anything, and a weight of 0 does not cancel a NaN.
  KG_INLINE void feed_keys(const auto& work, Cache cache, int own_keys) {
    const int column = kg::lane_id() % 8 * kChunk;
    const T* rows = (cache == kV ? work.v : work.k) + column;
    const auto look_up = [&](int step) { return work.cache_row(min(key_of(work, step) + own_keys + kg::lane_id(), work.end_key - 1)); };
    unsigned next_row = look_up(0);
#pragma unroll 1
    for (int step = 0; step < steps_of(work); ++step, ++tile) {
      const unsigned row = next_row;
      next_row = look_up(step + 1);
      kg::Mbarrier& full = shared.rings[cache].claim(tile);
#pragma unroll
      for (int first = 0; first < kg::kWaveSize; first += 4) {
        const int eights = first / 8 * 8, key = first % 8 + kg::lane_id() / 8;
        const T* from = rows + size_t(kg::shuffle(row, eights + key)) * Tiling::kHead;
        T* to = shared.tiles[cache][tile % kStages].at(own_keys + key, column) + eights * kUnit;
#pragma unroll
        for (int strip = 0; strip < Tiling::kHead; strip += kUnit) kg::copy_16_bytes(to + strip * kKeys, from + strip);
      }
      kg::commit_copies();
      kg::await_copies<0>();
      warpgroup::publish();
      full.arrive_as_wave();
    }
  }

  KG_INLINE void feed() {
    const int wave = kg::shuffle(kg::wave_id() % warpgroup::kWaves, 0);
#pragma unroll 1
    for (int index = 0; index < works; ++index) {
      if constexpr (kIsTiled) {
        if (wave < 2 && kg::lane_id() == 0) feed_tiles(work_of(index), Cache(wave));
      } else {
        feed_keys(work_of(index), Cache(wave % 2), wave / 2 * kg::kWaveSize);
      }
    }
  }

  KG_INLINE int first_row() const { return group * warpgroup::kRows + kg::wave_id() % warpgroup::kWaves * kTile; }

  KG_INLINE void fetch_queries(int index) {
    kg::Mbarrier& full = shared.query_rings[group].claim(index);
    copy_queries(work_of(index), first_row(), 0, shared.queries[group]);
    full.arrive_after_copies();
  }

  KG_INLINE void await_queries(int index, kg::Operand<T> (&held)[kHeldTiles]) {
    shared.query_rings[group].await(index);
    warpgroup::publish();
    const int row = first_row() % warpgroup::kRows + kg::lane_id() % kTile, column = kg::lane_id() / kTile * kChunk;
#pragma unroll
    for (int c = 0; c < kHeldTiles; ++c) kg::ptx::ldmatrix_x4(held[c].word, shared.queries[group].at(row, c * kTile + column));
  }

  KG_INLINE void score(Sums (&scores)[kKeyTiles], kg::Operand<T> (&held)[kHeldTiles]) {
    constexpr int kRest = kHeldTiles * kTile;
    const Tile& keys = shared.tiles[kK][tile % kStages];
    shared.turns[group].await(tile + group - 1);
    shared.rings[kK].await(tile);
    warpgroup::start<kHeldTiles>(scores, held, keys.as_b_transposed(0, 0));
    warpgroup::start<kWaveColumnTiles - kHeldTiles, warpgroup::kAdd>(scores, shared.queries[group].as_a(0, kRest),
                                                                     keys.as_b_transposed(0, kRest));
    shared.turns[1 - group].arrive_as_wave();
    warpgroup::await(scores);
    shared.rings[kK].release(tile);
  }

  KG_INLINE void accumulate(Sums (&out)[kWaveColumnTiles], Softmax<kKeyTiles>& softmax, const Sums (&scores)[kKeyTiles]) {
    kg::Operand<T> weights[kKeyTiles];
    if (const Rescale rescale = softmax.follow(scores); rescale.is_needed) rescale.apply(out);
#pragma unroll
    for (int t = 0; t < kKeyTiles; ++t) softmax.weigh(scores[t], weights[t]);
    shared.rings[kV].await(tile);
    warpgroup::start<kKeyTiles, warpgroup::kAdd>(out, weights, shared.tiles[kV][tile % kStages].as_b(0, 0));
    warpgroup::await(out);
    shared.rings[kV].release(tile);
  }

  KG_INLINE void attend(int index) {
    const auto work = work_of(index);
    const Mask<decltype(work)> mask{work, first_row()};
    Softmax<kKeyTiles> softmax{work.scale};
    Sums scores[kKeyTiles], out[kWaveColumnTiles];
    kg::Operand<T> held[kHeldTiles];
    await_queries(index, held);
    int step = 0;
#pragma unroll 1
    do {
      score(scores, held);
      if (step + 1 == steps_of(work) && index + 1 < works) shared.query_rings[group].release(index), fetch_queries(index + 1);
      mask.apply(scores, key_of(work, step));
      accumulate(out, softmax, scores);
      ++tile;
    } while (++step < steps_of(work));
    store_rows<T>(work, first_row(), 0, softmax, out);
  }

  KG_INLINE void run() {
    if (threadIdx.x < 2) {
      shared.rings[threadIdx.x].init(kIsTiled ? 1 : 2, 2 * warpgroup::kWaves);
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

template <bool kIsTiled, class Work> struct Attention<Pipelined<kIsTiled>, fp16, fp16, Work> {
  const Work& work;

  KG_INLINE void run() { attend_each<Pipelined<kIsTiled>, f16>(1, [&](int) { return work; }); }
};

}  // namespace flash
