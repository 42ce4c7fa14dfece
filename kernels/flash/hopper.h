// The loop of flash.h for sm_90, on two warpgroups. It gives the same bytes, and also takes BF16.
//
// A warpgroup holds 64 rows by 256 columns of the output. Its queries stay in shared memory, where its products read them.
//
//   head size  rows  keys a tile                K and V each have  the warpgroups
//   256        128   64                         two tiles          take turns: one multiplies while the other weighs
//   512         64   64, or 32 if not 16-bit    one tile           split the columns, and add up their scores
#pragma once

#include "feeders.h"
#include "flash.h"

#ifndef T1
#define T1 3
#endif
#ifndef PP
#define PP 1
#endif

// Its twin is Warpgroups in tiling.py.
template <int kHeadSize, class Format> struct Warpgroups {
  static constexpr int kHead = kHeadSize, kColumns = 256, kParts = kHead / kColumns;
  static constexpr int kThreads = 2 * kg::warpgroup::kThreads, kWaves = kThreads / kg::kWaveSize;
  static constexpr int kRows = 2 * kg::warpgroup::kRows / kParts, kStages = 2 / kParts;
  static constexpr int kKeys = kIsFp16<Format> ? 64 : 64 / kParts;
};

namespace flash {

template <int kHead, class Format, class K, class V, class Work> struct Attention<Warpgroups<kHead, Format>, K, V, Work> {
  using Tiling = Warpgroups<kHead, Format>;
  template <class T> static T element_of(const T*);
  using T = decltype(element_of(static_cast<Work*>(nullptr)->query(0)));
  using Tile = kg::warpgroup::Matrix<T, Tiling::kKeys, kHead>;
  using Keys = Feeder<Tiling, K, Work>;
  using Values = Feeder<Tiling, V, Work>;

  static constexpr int kKeys = Tiling::kKeys, kParts = Tiling::kParts, kStages = Tiling::kStages;
  static constexpr int kKeyTiles = kKeys / kTile, kColumnTiles = Tiling::kColumns / kTile;
  static constexpr int kStepTiles = 2, kSteps = kKeyTiles / kStepTiles;  // of the softmax: flash.h's 32 keys

  struct Shared {
    kg::warpgroup::Matrix<T, Tiling::kRows, kHead> rows;  // first the queries, then the output
    Tile keys[kStages], values[kStages];
    PartialScores<Tiling::kWaves, kParts, kKeyTiles> partial;
    char staging[larger(16, Keys::kStagedBytes + Values::kStagedBytes)];
  };

  const Work& work;
  Shared& shared = kg::shared_memory<Shared>();
  const int group = kg::warpgroup::id(), wave = kg::wave_id() % kg::warpgroup::kWaves;
  const int group_row = group / kParts * kg::warpgroup::kRows, first_row = group_row + wave * kTile;
  const int first_column = group % kParts * Tiling::kColumns, place = wave * 2 + group;
  const int tiles = (work.end_key - work.first_key + kKeys - 1) / kKeys;
  Keys keys{work, work.k, shared.staging};
  Values values{work, work.v, shared.staging + Keys::kStagedBytes};
  Mask<Work> mask{work, first_row};
  Softmax<kStepTiles> softmax{work.scale};
  Sums scores[kKeyTiles] = {}, out[kColumnTiles] = {};
  kg::Operand<T> weights[kKeyTiles] = {};
  Rescale rescales[kSteps] = {};

  // Eight lanes take one of the wave's rows, a strip at a time.
  template <class Step> KG_INLINE void for_each_chunk(Step step) {
#pragma unroll 1
    for (int row = first_row + kg::lane_id() / 8; row < first_row + kTile; row += 4) {
#pragma unroll
      for (int strip = 0; strip < Tiling::kColumns; strip += kUnit) step(row, first_column + strip + kg::lane_id() % 8 * kChunk);
    }
  }

  KG_INLINE int key_of(int tile) const { return work.first_key + tile * kKeys; }

  KG_INLINE void begin() {
    for_each_chunk([&](int row, int column) {
      kg::copy_16_bytes(shared.rows.at(row, column), work.query(row) + column, work.is_live(row));
    });
    keys.prime(work.first_key);  // its copies and the queries' are one group
    values.prime(work.first_key);
    keys.fill(shared.keys[0], work.first_key);
  }

  KG_INLINE void meet() {
    keys.finish();
    values.finish();
    kg::warpgroup::publish();
    __syncthreads();
  }

  KG_INLINE void fill_keys(unsigned tile) {
    if (tile < tiles) keys.fill(shared.keys[tile % kStages], key_of(tile));
  }

  KG_INLINE void fill_values(unsigned tile) {
    if (tile < tiles) values.fill(shared.values[tile % kStages], key_of(tile));
  }

  KG_INLINE void start_scores(unsigned tile) {
    const auto queries = shared.rows.as_a(group_row, first_column);
    kg::warpgroup::start<kColumnTiles>(scores, queries, shared.keys[tile % kStages].as_b_transposed(0, first_column));
  }

  KG_INLINE void weigh(int tile) {
    if constexpr (requires { work.adjust(scores); }) work.adjust(scores);
    mask.apply(scores, key_of(tile));
#pragma unroll
    for (int t = 0; t < kKeyTiles; ++t) {
      if (t % kStepTiles == 0) rescales[t / kStepTiles] = softmax.follow(scores + t);
      softmax.weigh(scores[t], weights[t]);
    }
  }

  KG_INLINE void start_output(unsigned tile) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      if (rescales[step].is_needed) {
        kg::warpgroup::await(out);
        rescales[step].apply(out);
      }
      const auto some_values = shared.values[tile % kStages].as_b(step * kStepTiles * kTile, first_column);
      kg::warpgroup::start<kStepTiles, kg::warpgroup::kAdd>(out, weights + step * kStepTiles, some_values);
    }
  }

  // A round has two turns, and the first warpgroup multiplies in the first. Round r reads K of tile r and V of the tile
  // before, and writes those of the next round.
  KG_INLINE void take_turns() {
#pragma unroll 1
    for (int turn = 0; turn < 2 * tiles + 2; ++turn) {
      const int round = turn / 2;
      if (turn % 2 == 0) {
        meet();
        if (PP == 2 && kIsFp16<Format>) fill_values(round), fill_keys(round + 1);
      }
      if (turn % 2 == group) {
#if T1 == 1
        if (round > 0) start_output(round - 1), kg::warpgroup::await(out);
        if (round < tiles) start_scores(round), kg::warpgroup::await(scores);
#elif T1 == 2
        if (round > 0) start_output(round - 1), start_scores(min(round, tiles - 1)), kg::warpgroup::await(out, scores);
        else start_scores(0), kg::warpgroup::await(scores);
#else
        start_scores(min(round, tiles - 1));
        if (round > 0) start_output(round - 1);
        kg::warpgroup::await(out, scores);
#endif
      } else {
        if (PP == 1 || (PP == 2 && !kIsFp16<Format>)) fill_values(round), fill_keys(round + 1);
        if (const int tile = round - group; 0 <= tile && tile < tiles) weigh(tile);
        if (PP == 3) fill_values(round), fill_keys(round + 1);
      }
    }
  }

  // A copy starts as early as it may. An expansion waits until there is a product to hide behind.
  KG_INLINE void split_columns() {
    for (int tile = 0; tile < tiles; ++tile) {
      meet();  // K is whole, and the last V has been read
      start_scores(tile);
      fill_values(tile);
      kg::warpgroup::await(scores);
      shared.partial.offer(place, scores);
      meet();  // V and the partial scores are whole, and K has been read
      if constexpr (kIsFp16<Format> && PP == 1) fill_keys(tile + 1);
      shared.partial.add_the_others(place, scores);
      if constexpr (kIsFp16<Format> && PP == 2) fill_keys(tile + 1);
      weigh(tile);
      start_output(tile);
      if constexpr (!kIsFp16<Format> || PP == 3) fill_keys(tile + 1);
      kg::warpgroup::await(out);
    }
  }

  // Through shared memory, so that the stores are whole lines.
  KG_INLINE void store_output() {
    __syncthreads();  // every product has read its queries
    const float shares[] = {1 / softmax.row_total(0), 1 / softmax.row_total(1)};
#pragma unroll
    for (int at = 0; at < kColumnTiles * kg::kSumsPerLane; at += 2) {
      const int c = at / kg::kSumsPerLane, i = at % kg::kSumsPerLane;
      const float share = shares[Sums::slot(i)];
      const kg::Words<1> pair = {kg::pack<T>(out[c].value[i] * share, out[c].value[i + 1] * share)};
      pair.store(shared.rows.at(first_row + Sums::row(i), first_column + c * kTile + Sums::column(i)));
    }
    kg::sync_wave();
    for_each_chunk([&](int row, int column) {
      if (work.is_live(row)) kg::Words<4>::load(shared.rows.at(row, column)).store(work.output(row) + column);
    });
  }

  KG_INLINE void run() {
    begin();
    if constexpr (kParts == 1) take_turns();
    if constexpr (kParts == 2) split_columns();
    store_output();
  }
};

}  // namespace flash
