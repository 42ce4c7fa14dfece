// The loop for sm_90 at head size 256 over a 16-bit cache, on three warpgroups.
#pragma once

#include <kernelgate/mbarrier.h>

#include "rows.h"
#include "scores.h"

#ifndef T_ORDER
#define T_ORDER 0
#endif
#ifndef T_TURNS
#define T_TURNS 1
#endif
#ifndef T_FENCE
#define T_FENCE 0
#endif
#ifndef T_REGS
#define T_REGS 232
#endif
#ifndef T_KEYS
#define T_KEYS 80
#endif
#ifndef T_HELD
#define T_HELD 4
#endif
#if T_CLUSTER
#define T_ATTR __cluster_dims__(2)
#else
#define T_ATTR
#endif

// Its twin is Pipelined in tiling.py.
template <int kKeyCount, int kHeldSteps> struct Pipelined {
  static constexpr int kHead = 256, kRows = 2 * kg::warpgroup::kRows, kKeys = kKeyCount, kHeld = kHeldSteps;
  static constexpr int kThreads = 3 * kg::warpgroup::kThreads;
  template <class T> using Tile = kg::warpgroup::Matrix<T, kKeys, kHead>;
};

namespace flash {

namespace warpgroup = kg::warpgroup;

template <class Tiling, class WorkOf> struct Pipeline {
  using Work = decltype((*static_cast<WorkOf*>(nullptr))(0));
  template <class T> static KG_INLINE T element_of(const T*);
  using T = decltype(element_of(static_cast<Work*>(nullptr)->query(0)));
  using Tile = typename Tiling::template Tile<T>;

  static constexpr int kKeys = Tiling::kKeys, kKeyTiles = kKeys / kTile, kHeld = Tiling::kHeld, kStages = 2;
  static constexpr bool kIsTiled = requires(Work work) { work.tiles(true); };
  static constexpr int kRegisters = T_REGS, kFeederRegisters = 3 * 168 - 2 * kRegisters;
  enum { kK, kV };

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

  static KG_INLINE int tile_count(const Work& work) { return (work.end_key - work.first_key + kKeys - 1) / kKeys; }

  static KG_INLINE int key_of(const Work& work, int first_key) {
#if T_REVERSE
    return max(work.first_key, 2 * work.first_key + (tile_count(work) - 1) * kKeys - first_key);
#else
    return first_key;
#endif
  }

  KG_INLINE void prefetch(int index) {
#if T_PREFETCH
    const T* row = work_of(index).query(threadIdx.x % 128);
    for (int line = 0; line < 4; ++line) asm volatile("prefetch.global.L2 [%0];" ::"l"(row + line * 64));
#endif
  }

  KG_INLINE void feed_tiles(const Work& work, int which) {
    const Tile* from = reinterpret_cast<const Tile*>(work.tiles(which == kV));
#pragma unroll 1
    for (int left = tile_count(work); left > 0; --left, ++tile, ++from) {
      kg::Mbarrier& full = shared.rings[which].claim(tile);
      full.arrive_and_expect(sizeof(Tile));
#if T_CLUSTER
      const unsigned part = blockIdx.x % 2 * (sizeof(Tile) / 2);
      asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], %2, [%3], %4;"
               :: "r"(kg::ptx::shared_address(&shared.tiles[which][tile % kStages]) + part), "l"((const char*)from + part), "r"(unsigned(sizeof(Tile) / 2)), "r"(full.address()), "h"((unsigned short)3) : "memory");
#else
      kg::copy_bulk(&shared.tiles[which][tile % kStages], from, sizeof(Tile), full);
#endif
    }
#if T_CLUSTER
    shared.rings[which].claim(tile), shared.rings[which].claim(tile + 1);
#endif
  }

  // Each lane looks one key up, and then eight lanes copy one key, a strip at a time. Keys past the end repeat the last one:
  // their own slots may hold anything, and a weight of 0 does not cancel a NaN.
  KG_INLINE void feed_keys(const Work& work, int which, int own_keys, int index) {
    static_assert(kKeys == 2 * kg::kWaveSize);
    const int column = kg::lane_id() % 8 * kChunk;
    const T* cache = static_cast<const T*>(which == kV ? work.v : work.k) + column;
    const auto look_up = [&](int first_key) { return work.cache_row(min(key_of(work, first_key) + own_keys + kg::lane_id(), work.end_key - 1)); };
    unsigned next_row = look_up(work.first_key);
#pragma unroll 1
    for (int first_key = work.first_key; first_key < work.end_key; first_key += kKeys, ++tile) {
      const unsigned row = next_row;
      next_row = look_up(first_key + kKeys);
      kg::Mbarrier& full = shared.rings[which].claim(tile);
#pragma unroll
      for (int first = 0; first < kg::kWaveSize; first += 4) {
        const int key = first % 8 + kg::lane_id() / 8;
        const T* from = cache + size_t(kg::shuffle(row, first / 8 * 8 + key)) * Tiling::kHead;
        T* to = shared.tiles[which][tile % kStages].at(own_keys + key, column) + first / 8 * 8 * kUnit;
#pragma unroll
        for (int strip = 0; strip < Tiling::kHead; strip += kUnit) kg::copy_16_bytes(to + strip * kKeys, from + strip);
      }
#if T_FENCE == 1
      kg::commit_copies(), kg::await_copies<0>();
      warpgroup::publish();
      full.arrive();
#else
      full.arrive_after_copies();
#endif
#if T_PREFETCH == 2
      if (index + 1 < works && first_key == work.first_key + (blockIdx.x % 12 + 3) * kKeys) prefetch(index + 1);
#endif
    }
  }

  KG_INLINE void feed() {
    const int wave = kg::shuffle(kg::wave_id() % warpgroup::kWaves, 0), which = wave / 2;
#pragma unroll 1
    for (int index = 0; index < works; ++index) {
      if constexpr (kIsTiled) {
        if (wave % 2 == 0 && kg::lane_id() == 0) feed_tiles(work_of(index), which);
      } else {
#if T_PREFETCH == 1
        if (index > 0) prefetch(index);
#endif
        feed_keys(work_of(index), which, wave % 2 * kg::kWaveSize, index);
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

  KG_INLINE void await_turn() {
    if (T_TURNS) shared.turns[group].await(tile + group - 1);
  }

  KG_INLINE void pass_turn() {
    if (T_TURNS && kg::lane_id() == 0) shared.turns[1 - group].arrive();
  }

  KG_INLINE const Tile& await_tile(int which, unsigned number) {
    shared.rings[which].await(number);
    if constexpr (!kIsTiled && T_FENCE == 0) warpgroup::publish();
    return shared.tiles[which][number % kStages];
  }

  KG_INLINE void release(int which, unsigned number) {
#if T_CLUSTER
    kg::sync_wave();
    if (kg::lane_id() < 2)
      asm volatile("{ .reg .b32 r; mapa.shared::cluster.u32 r, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [r]; }" :: "r"(shared.rings[which].free[number % kStages].address()), "r"(kg::lane_id()) : "memory");
#else
    shared.rings[which].release(number);
#endif
  }

  KG_INLINE void attend(int index) {
    const Work work = work_of(index);
    const Mask<Work> mask{work, first_row()};
    auto& queries = shared.queries[group];
    Softmax<kKeyTiles> softmax{work.scale};
    Sums scores[kKeyTiles], out[kWaveColumnTiles];
    kg::Operand<T> held[kHeld ? kHeld : 1], weights[kKeyTiles];

    const auto start_scores = [&] {
      const Tile& keys = await_tile(kK, tile);
      if constexpr (kHeld > 0) warpgroup::start<kHeld>(scores, held, keys.as_b_transposed(0, 0));
      if constexpr (kHeld < kWaveColumnTiles) {
        warpgroup::start<kWaveColumnTiles - kHeld, kHeld ? warpgroup::kAdd : warpgroup::kReplace>(
            scores, queries.as_a(0, kHeld * kTile), keys.as_b_transposed(0, kHeld * kTile));
      }
    };
    const auto start_output = [&](unsigned number) {
      warpgroup::start<kKeyTiles, warpgroup::kAdd>(out, weights, await_tile(kV, number).as_b(0, 0));
    };
    const auto weigh = [&](int first_key, kg::Operand<T>(&into)[kKeyTiles]) {
      mask.apply(scores, key_of(work, first_key));
      const Rescale rescale = softmax.follow(scores);
      if (T_ORDER != 2 && rescale.is_needed) rescale.apply(out);
#pragma unroll
      for (int t = 0; t < kKeyTiles; ++t) softmax.weigh(scores[t], into[t]);
      return rescale;
    };
    const auto fetch_next_queries = [&] {
      if (index + 1 < works) shared.query_rings[group].release(index), fetch_queries(index + 1);
    };

#if !T_EARLYQ
    shared.query_rings[group].await(index);
    warpgroup::publish();
#endif
#pragma unroll
    for (int step = 0; step < kHeld; ++step) {
      kg::ptx::ldmatrix_x4(held[step].word, queries.at(first_row() % warpgroup::kRows + kg::lane_id() % kTile, step * kTile + kg::lane_id() / kTile * kChunk));
    }
#if T_ORDER == 0
    int first_key = work.first_key;
#pragma unroll 1
    do {
      await_turn();
      start_scores();
      pass_turn();
      warpgroup::await(scores);
      release(kK, tile);
      if (first_key + kKeys >= work.end_key) fetch_next_queries();
      weigh(first_key, weights);
      start_output(tile);
      warpgroup::await(out);
      release(kV, tile);
      ++tile, first_key += kKeys;
    } while (first_key < work.end_key);
#else
    await_turn();
    start_scores();
    pass_turn();
    warpgroup::await(scores);
    release(kK, tile);
    weigh(work.first_key, weights);
    ++tile;
#pragma unroll 1
    for (int first_key = work.first_key + kKeys; first_key < work.end_key; first_key += kKeys, ++tile) {
      await_turn();
#if T_ORDER == 1
      start_output(tile - 1);
      start_scores();
      pass_turn();
      warpgroup::await<(kHeld > 0) + (kHeld < kWaveColumnTiles)>(out);
      release(kV, tile - 1);
      warpgroup::await(scores);
      release(kK, tile);
      weigh(first_key, weights);
#else
      start_scores();
      start_output(tile - 1);
      pass_turn();
      warpgroup::await<1>(scores);
      release(kK, tile);
      mask.apply(scores, key_of(work, first_key));
      const Rescale rescale = softmax.follow(scores);
#pragma unroll
      for (int t = 0; t < kKeyTiles; ++t) {
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          scores[t].value[i] = kg::fast_exp2(softmax.lag(scores[t].value[i], Sums::slot(i)));
          if (!kg::ptx::kIsBf16<T>) softmax.total[Sums::slot(i)] += scores[t].value[i];
        }
      }
      kg::ptx::pin(scores);
      warpgroup::await(out);
      release(kV, tile - 1);
      if (rescale.is_needed) rescale.apply(out);
#pragma unroll
      for (int t = 0; t < kKeyTiles; ++t) {
#pragma unroll
        for (int w = 0; w < 4; ++w) {
          const uint32_t pair = weights[t].word[w] = kg::pack<T>(scores[t].value[2 * w], scores[t].value[2 * w + 1]);
          if (kg::ptx::kIsBf16<T>) softmax.total[w % 2] += __uint_as_float(pair << 16) + __uint_as_float(pair & 0xffff0000u);
        }
      }
#endif
    }
    fetch_next_queries();
    start_output(tile - 1);
    warpgroup::await(out);
    release(kV, tile - 1);
#endif
#if T_EARLYQ
    if (index + 1 < works) shared.query_rings[group].await(index + 1), warpgroup::publish();
#endif
    store_rows<T>(work, first_row(), 0, softmax, [&](int c) -> const Sums& { return out[c]; });
  }

  KG_INLINE void run() {
    if (threadIdx.x < 2) {
#if T_CLUSTER
      shared.rings[threadIdx.x].init(1, 4 * warpgroup::kWaves);
#else
      shared.rings[threadIdx.x].init(kIsTiled ? 1 : 2 * kg::kWaveSize, 2 * warpgroup::kWaves);
#endif
      shared.query_rings[threadIdx.x].init(warpgroup::kThreads, warpgroup::kWaves);
      shared.turns[threadIdx.x].init(warpgroup::kWaves);
    }
#if T_CLUSTER
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#else
    __syncthreads();
#endif
    if (group == 2) {
      warpgroup::lower_registers<kFeederRegisters>();
      feed();
    } else {
      warpgroup::raise_registers<kRegisters>();
      fetch_queries(0);
#if T_EARLYQ
      shared.query_rings[group].await(0), warpgroup::publish();
#endif
#pragma unroll 1
      for (int index = 0; index < works; ++index) attend(index);
    }
  }
};

// Attends to work_of(0), work_of(1) and so on. There is at least one.
template <class Tiling, class WorkOf> KG_INLINE void attend_each(int works, const WorkOf& work_of) {
  Pipeline<Tiling, WorkOf>{works, work_of}.run();
}

}  // namespace flash
