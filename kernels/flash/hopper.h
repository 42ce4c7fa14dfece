// The loop of flash.h for sm_90, on two warpgroups. It gives the same bytes, and also takes BF16.
//
// A warpgroup holds 64 rows by 256 columns of the output. Its queries stay in shared memory, where its products read
// them, and while those run it fills in the next keys and values.
//
//   head size  rows  the warpgroups     keys a tile                K and V each have  barriers a tile
//   256        128   share the keys     64                         two tiles          1
//   512         64   split the columns  64, or 32 if not 16-bit    one tile           2
#pragma once

#include "feeders.h"
#include "flash.h"

#ifndef ORDER
#define ORDER 0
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
#ifdef WHOLE
  static constexpr int kStepTiles = kKeyTiles;
#else
  static constexpr int kStepTiles = 2;  // of the softmax: flash.h's 32 keys
#endif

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
  Keys keys{work, work.k, shared.staging};
  Values values{work, work.v, shared.staging + Keys::kStagedBytes};
  Mask<Work> mask{work, first_row};
  Softmax<kStepTiles> softmax{work.scale};
  Sums out[kColumnTiles] = {};

  // Eight lanes take one of the wave's rows, a strip at a time.
  template <class Step> KG_INLINE void for_each_chunk(Step step) {
#pragma unroll 1
    for (int row = first_row + kg::lane_id() / 8; row < first_row + kTile; row += 4) {
#pragma unroll
      for (int strip = 0; strip < Tiling::kColumns; strip += kUnit) step(row, first_column + strip + kg::lane_id() % 8 * kChunk);
    }
  }

  KG_INLINE void begin() {
    for_each_chunk([&](int row, int column) {
      kg::copy_16_bytes(shared.rows.at(row, column), work.query(row) + column, work.is_live(row));
    });
    keys.prime(work.first_key);  // its copies and the queries' are one group
    values.prime(work.first_key);
    keys.fill(shared.keys[0], work.first_key);
    if (kStages == 2) values.fill(shared.values[0], work.first_key);
  }

  KG_INLINE void meet() {
    keys.finish();
    values.finish();
#ifndef NOFENCE
    kg::warpgroup::publish();
#endif
    __syncthreads();
  }

  // One step's weights are made while the step before is multiplied.
  template <class Meanwhile> KG_INLINE void accumulate(const Sums (&scores)[kKeyTiles], const Tile& tile, Meanwhile meanwhile) {
    kg::Operand<T> weights[kKeyTiles];
#pragma unroll
    for (int first = 0; first < kKeyTiles; first += kStepTiles) {
      softmax.follow(scores + first);
#pragma unroll
      for (int t = first; t < first + kStepTiles; ++t) softmax.weigh(scores[t], weights[t]);
#ifdef COND
      if (softmax.has_moved) {
        if (first > 0) kg::warpgroup::await(out);
        softmax.scale_all(out);
      }
#else
      if (first > 0) kg::warpgroup::await(out);
      softmax.rescale(out);
#endif
      kg::warpgroup::start<kStepTiles>(out, weights + first, tile.as_b(first * kTile, first_column));
    }
    meanwhile();
    kg::warpgroup::await(out);
  }

  KG_INLINE void attend_to(int first_key, int stage) {
    const int next_key = first_key + kKeys, next = (stage + 1) % kStages;
    const bool more = next_key < work.end_key;
    const auto fill_keys = [&] { if (more) keys.fill(shared.keys[next], next_key); };
    const auto fill_values = [&] { if (more) values.fill(shared.values[next], next_key); };
    meet();  // this tile is whole, and the last one has been read
    if (kStages == 2 && ORDER == 2 && group == 1) fill_keys(), fill_values();
    if (kStages == 2 && ORDER == 3 && group == 1) fill_keys();
    Sums scores[kKeyTiles];
    const auto queries = shared.rows.as_a(group_row, first_column);
    kg::warpgroup::start<kColumnTiles>(scores, queries, shared.keys[stage].as_b_transposed(0, first_column));
    if (kStages == 1) values.fill(shared.values[0], first_key);
    if (kStages == 2 && ORDER == 0) fill_keys(), fill_values();
    if (kStages == 2 && ORDER == 1) fill_keys();
    if (kStages == 2 && ORDER == 2 && group == 0 && kIsFp16<Format>) fill_keys(), fill_values();
    if (kStages == 2 && ORDER == 3 && group == 1) fill_values();
    kg::warpgroup::await(scores);
    if (kStages == 1) {
      shared.partial.offer(place, scores);
      meet();  // V and the partial scores are whole, and K has been read
      if (kIsFp16<Format>) fill_keys();
      shared.partial.add_the_others(place, scores);
    }
    if constexpr (requires { work.adjust(scores); }) work.adjust(scores);
    mask.apply(scores, first_key);
    accumulate(scores, shared.values[stage], [&] {
      if (kStages == 1 && !kIsFp16<Format>) fill_keys();
      if (kStages == 2 && ORDER == 1) fill_values();
      if (kStages == 2 && ((ORDER == 2 && !kIsFp16<Format>) || ORDER == 3) && group == 0) fill_keys(), fill_values();
    });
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
    for (int first_key = work.first_key, stage = 0; first_key < work.end_key; first_key += kKeys) {
      attend_to(first_key, stage);
      stage = (stage + 1) % kStages;
    }
    store_output();
  }
};

}  // namespace flash
