// The loop of flash.h for sm_90, on four warpgroups. It gives the same bytes, and also takes BF16.
//
// Two warpgroups feed tiles of K and V into shared memory. Each of the other two holds 64 rows by 256 columns of the
// output, and its queries stay in shared memory, where its products read them.
//
//   head size  the cache  rows  tiles of 64 keys  the two that multiply
//   256        blocks     128   two of K and V    take turns: one runs the products while the other runs the softmax
//   512        16-bit      64   one of K and V    split the columns, and add up their scores
#pragma once

#include "feeders.h"
#include "flash.h"
#include "rows.h"

// Its twin is Warpgroups in tiling.py.
template <int kHeadSize> struct Warpgroups {
  static constexpr int kHead = kHeadSize, kColumns = 256, kParts = kHead / kColumns, kStages = 2 / kParts;
  static constexpr int kRows = 2 * kg::warpgroup::kRows / kParts, kKeys = 64;
  static constexpr int kThreads = 4 * kg::warpgroup::kThreads;
};

namespace flash {

namespace warpgroup = kg::warpgroup;

template <int kHead, class K, class V, class Work> struct Attention<Warpgroups<kHead>, K, V, Work> {
  using Tiling = Warpgroups<kHead>;
  template <class T> static KG_INLINE T element_of(const T*);
  using T = decltype(element_of(static_cast<Work*>(nullptr)->query(0)));
  using Keys = Feeder<Tiling, K, Work>;
  using Values = Feeder<Tiling, V, Work>;

  static constexpr int kKeys = Tiling::kKeys, kParts = Tiling::kParts, kStages = Tiling::kStages;
  static constexpr int kKeyTiles = kKeys / kTile, kColumnTiles = Tiling::kColumns / kTile;
  // The softmax takes the steps that it takes in flash.h, or its shifts and so the bytes would differ.
  static constexpr int kStepKeys = 32, kStepTiles = kStepKeys / kTile, kSteps = kKeys / kStepKeys;
  // A thread starts with 128 registers. ptxas fits each instruction into those, so the output is two products.
  static constexpr int kHalfTiles = kColumnTiles / 2, kRegisters = 208;

  struct Shared {
    warpgroup::Matrix<T, Tiling::kRows, kHead> rows;  // first the queries, then the output
    warpgroup::Matrix<T, kStages * kKeys, kHead> keys, values;
    PartialScores<2 * warpgroup::kWaves, kParts, kKeyTiles> partial;
    char staging[larger(16, Keys::kStagedBytes + Values::kStagedBytes)];
  };

  const Work& work;
  Shared& shared = kg::shared_memory<Shared>();
  const int tiles = (work.end_key - work.first_key + kKeys - 1) / kKeys;
  const int group = warpgroup::id(), wave = kg::wave_id() % warpgroup::kWaves;
  const int group_row = group / kParts * warpgroup::kRows, first_row = group_row + wave * kTile;
  const int first_column = group % kParts * Tiling::kColumns;
  Mask<Work> mask{work, first_row};
  Softmax<kStepTiles> softmax{work.scale};
  Sums scores[kKeyTiles] = {}, out[2][kHalfTiles] = {};
  kg::Operand<T> weights[kKeyTiles] = {};
  Rescale rescales[kSteps] = {};

  KG_INLINE int key_of(int tile) const { return work.first_key + tile * kKeys; }
  static KG_INLINE unsigned row_of(unsigned tile) { return tile % kStages * kKeys; }

  // It meets the others where take_turns() and split_columns() do.
  KG_INLINE void feed() {
    Keys keys(work, work.k, shared.staging);
    Values values(work, work.v, shared.staging + Keys::kStagedBytes);
    const auto hand_over = [&] {
      keys.finish(), values.finish();
      warpgroup::publish();
      warpgroup::meet();
    };
    keys.prime(work.first_key);
    values.prime(work.first_key);
#pragma unroll 1
    for (int tile = 0; tile < tiles; ++tile) {
      keys.fill(shared.keys, row_of(tile), key_of(tile));
      hand_over();
      values.fill(shared.values, row_of(tile), key_of(tile));
      if (kStages == 1 || tile + 1 == tiles) hand_over();
    }
    kg::await_copies<0>();
  }

  KG_INLINE void load_queries() {
    copy_queries(work, first_row, first_column, shared.rows);
    kg::commit_copies();
    kg::await_copies<0>();
    warpgroup::publish();
  }

  KG_INLINE void start_scores(int tile) {
    const auto queries = shared.rows.as_a(group_row, first_column);
    warpgroup::start<kColumnTiles>(scores, queries, shared.keys.as_b_transposed(row_of(tile), first_column));
  }

  KG_INLINE void hide(int tile) {
    if constexpr (requires { work.adjust(scores); }) work.adjust(scores);
    mask.apply(scores, key_of(tile));
  }

  KG_INLINE void weigh(int step) {
    rescales[step] = softmax.follow(reinterpret_cast<Sums(&)[kStepTiles]>(scores[step * kStepTiles]));
#pragma unroll
    for (int t = step * kStepTiles; t < (step + 1) * kStepTiles; ++t) softmax.weigh(scores[t], weights[t]);
  }

  // The step before has been awaited.
  KG_INLINE void start_output(int tile, int step) {
    if (rescales[step].is_needed) rescales[step].apply(out[0]), rescales[step].apply(out[1]);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const auto some = shared.values.as_b(row_of(tile) + step * kStepKeys, first_column + half * kHalfTiles * kTile);
      warpgroup::start<kStepTiles, warpgroup::kAdd>(out[half], weights + step * kStepTiles, some);
    }
  }

  // Round r reads K of tile r, and V of the tile before.
  KG_INLINE void multiply(int round) {
    if (round == 0) {
      start_scores(0);
      warpgroup::await(scores);
      return;
    }
    start_output(round - 1, 0);
    start_scores(round);  // between the steps, so that the second waits for the first at no cost
    warpgroup::await<1>(out[0], out[1]);
    start_output(round - 1, 1);
    warpgroup::await(out[0], out[1], scores);
  }

  // A round has two turns, and the first warpgroup multiplies in the first. Both take the last V together.
  KG_INLINE void take_turns() {
#pragma unroll 1
    for (int turn = 0; turn <= 2 * tiles; ++turn) {
      const int round = turn / 2;
      if (turn % 2 == 0) warpgroup::meet();
      if (turn % 2 == group) {
        if (round < tiles) multiply(round);
      } else if (round >= group) {
        hide(round - group);
        weigh(0), weigh(1);
      }
    }
#pragma unroll
    for (int step = 0; step < kSteps; ++step) start_output(tiles - 1, step), warpgroup::await(out[0], out[1]);
  }

  KG_INLINE void split_columns() {
    const int place = wave * kParts + group;
    for (int tile = 0; tile < tiles; ++tile) {
      warpgroup::meet();  // K is whole, and the last V has been read
      start_scores(tile);
      warpgroup::await(scores);
      shared.partial.offer(place, scores);
      warpgroup::meet();  // V and the partial scores are whole, and K has been read
      shared.partial.add_the_others(place, scores);
      hide(tile);
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        weigh(step);
        if (step > 0) warpgroup::await(out[0], out[1]);
        start_output(tile, step);
      }
      warpgroup::await(out[0], out[1]);
    }
  }

  KG_INLINE void run() {
    if (group >= 2) {
      warpgroup::lower_registers<256 - kRegisters>();
      feed();
    } else {
      warpgroup::raise_registers<kRegisters>();
      load_queries();
      if constexpr (kParts == 1) take_turns();
      if constexpr (kParts == 2) split_columns();
      // In place of the wave's queries, whose last product lies before a barrier.
      store_rows_through(shared.rows, work, first_row, first_column, softmax, reinterpret_cast<Sums(&)[kColumnTiles]>(out));
    }
  }
};

}  // namespace flash
