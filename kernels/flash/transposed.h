// The loop of flash.h for sm_90 at head size 512 over a cache of blocks, on four warpgroups. It gives the same bytes.
//
// A workgroup has room for the output of only 64 rows, which is too few to pay for expanding both K and V in shared memory.
// So the scorer expands 64 keys in its registers, as the left operand of K · Qᵀ, and hands the transposed scores over.
// The feeder expands V, 32 keys a step. Each of the other two takes the softmax, and holds 64 rows by 256 columns of the output.
#pragma once

#include <kernelgate/mbarrier.h>

#include "feeders.h"
#include "flash.h"
#include "rows.h"

// Its twin is Transposed in tiling.py.
struct Transposed {
  static constexpr int kHead = 512, kRows = kg::warpgroup::kRows, kKeys = 32, kThreads = 4 * kg::warpgroup::kThreads;
};

namespace flash {

namespace warpgroup = kg::warpgroup;

// 16 keys by 16 rows on their way from one wave's Sums to the transposed Sums of another. A quad is rows r and r + 8 by
// keys k and k + 8, which one lane holds on either side. Both sides meet every bank once.
struct ScoreTile {
  float4 quads[8][8];

  KG_INLINE float4& quad(unsigned row, unsigned key) { return quads[row][key ^ row]; }

  KG_INLINE void put(const Sums& a, const Sums& b) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const auto sum = [&](int at) { return a.value[at + i] + b.value[at + i]; };
      quad(Sums::column(i), Sums::row(i)) = make_float4(sum(0), sum(2), sum(4), sum(6));
    }
  }

  KG_INLINE void get(Sums& scores) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float4 four = quad(Sums::row(i), Sums::column(i));
      scores.value[i] = four.x, scores.value[4 + i] = four.y, scores.value[2 + i] = four.z, scores.value[6 + i] = four.w;
    }
  }
};

template <class K, class V, class Work> struct Attention<Transposed, K, V, Work> {
  using Keys = Staged<Transposed::kHead, K, Work, kTile>;
  using Values = Feeder<Transposed, V, Work>;

  static constexpr int kWaves = warpgroup::kWaves, kScoredKeys = kWaves * kTile, kUnitSteps = kUnit / kTile;
  static constexpr int kStepKeys = Transposed::kKeys, kStepTiles = kStepKeys / kTile, kSteps = kScoredKeys / kStepKeys;
  // A thread starts with 128 registers. ptxas fits each instruction into those, so the output is two products.
  static constexpr int kHalfTiles = kWaveColumnTiles / 2, kRegisters = 168, kFeederRegisters = 48;

  struct Shared {
    warpgroup::Matrix<f16, Transposed::kRows, Transposed::kHead> queries;
    warpgroup::Matrix<f16, 2 * kStepKeys, Transposed::kHead> values;
    ScoreTile scores[2][kWaves][kWaves];           // stage, keys, rows
    char staged_keys[kWaves][2][Keys::kBytes];     // wave, half of the head
    char staged_values[Values::kStagedBytes];
    kg::Ring<2> score_ring, value_ring;
    kg::Mbarrier has_queries;
  };

  const Work& work;
  Shared& shared = kg::shared_memory<Shared>();
  const int tiles = (work.end_key + kScoredKeys - 1) / kScoredKeys;
  const int group = warpgroup::id(), wave = kg::shuffle(kg::wave_id() % kWaves, 0);

  KG_INLINE void fetch_keys(int tile, int half) {
    Keys(work, work.k, wave * kTile, half, shared.staged_keys[wave][half]).prime(tile * kScoredKeys);
  }

  // Each lane reads the two bytes of each pair that it holds of an Operand.
  KG_INLINE void expand_keys(int half, int unit, kg::Operand<f16> (&keys)[kUnitSteps]) {
#pragma unroll
    for (int at = 0; at < kUnitSteps * 4; ++at) {
      const int step = at / 4, w = at % 4;
      const char* bytes = shared.staged_keys[wave][half] + (w % 2 * 8 + threadIdx.x / 4 % 8) * Keys::kKeyBytes + unit * K::kUnitBytes;
      const InMemory unit_bytes = {reinterpret_cast<const uint16_t*>(bytes)};
      keys[step].word[w] = K::pair(unit_bytes, step * kTile + w / 2 * 8, threadIdx.x % 4 * 2).bits;
    }
  }

  // A unit is expanded while the one before is multiplied.
  KG_INLINE void start_half(Sums (&sums)[kWaves], int tile, int half) {
    kg::Operand<f16> keys[2][kUnitSteps];
    kg::await_copies<1>();
    kg::sync_wave();
#pragma unroll
    for (int unit = 0; unit < Keys::kUnits; ++unit) {
      if (unit != 0 || half != 0) warpgroup::await<1>();
      expand_keys(half, unit, keys[unit % 2]);
      const auto queries = shared.queries.as_b_transposed(0, 0).after((half * Keys::kUnits + unit) * kUnitSteps);
      if (unit == 0) warpgroup::start<kUnitSteps>(sums, keys[unit % 2], queries);
      if (unit != 0) warpgroup::start<kUnitSteps, warpgroup::kAdd>(sums, keys[unit % 2], queries);
    }
    kg::sync_wave();
    fetch_keys(tile + 1, half);
  }

  // The halves of the head have sums of their own, as they have in flash.h.
  KG_INLINE void score() {
#pragma unroll 1
    for (int half = 0; half < 2; ++half) fetch_keys(0, half);
    shared.has_queries.await(0);
    warpgroup::publish();
#pragma unroll 1
    for (unsigned tile = 0; tile < tiles; ++tile) {
      Sums first[kWaves], second[kWaves];
      start_half(first, tile, 0);
      start_half(second, tile, 1);
      kg::Mbarrier& full = shared.score_ring.claim(tile);
      warpgroup::await(first, second);
#pragma unroll
      for (int rows = 0; rows < kWaves; ++rows) shared.scores[tile % 2][wave][rows].put(first[rows], second[rows]);
      full.arrive();
    }
    kg::await_copies<0>();
  }

  // Each wave does the work of two of a Feeder's eight.
  KG_INLINE void feed() {
    Values upper(work, work.v, shared.staged_values, wave), lower(work, work.v, shared.staged_values, wave + kWaves);
    upper.prime(0), lower.prime(0);
#pragma unroll 1
    for (unsigned step = 0; step < tiles * kSteps; ++step) {
      kg::Mbarrier& full = shared.value_ring.claim(step);
      upper.fill(shared.values, step % 2 * kStepKeys, step * kStepKeys);
      lower.fill(shared.values, step % 2 * kStepKeys, step * kStepKeys);
      warpgroup::publish();
      full.arrive();
    }
    kg::await_copies<0>();
  }

  KG_INLINE void accumulate() {
    const int first_row = wave * kTile, first_column = group * kWaveColumns;
    const Mask<Work> mask{work, first_row};
    Softmax<kStepTiles> softmax{work.scale};
    Sums out[2][kHalfTiles] = {};
    copy_queries(work, first_row, first_column, shared.queries);
    shared.has_queries.arrive_after_copies();
    unsigned step = 0;
#pragma unroll 1
    do {
      Sums scores[kStepTiles];
      kg::Operand<f16> weights[kStepTiles];
      const unsigned tile = step / kSteps;
      shared.score_ring.await(tile);
#pragma unroll
      for (int t = 0; t < kStepTiles; ++t) shared.scores[tile % 2][step % kSteps * kStepTiles + t][wave].get(scores[t]);
      if (step % kSteps == kSteps - 1) shared.score_ring.free[tile % 2].arrive();
      if constexpr (requires { work.adjust(scores); }) work.adjust(scores);
      mask.apply(scores, step * kStepKeys);
      if (const Rescale rescale = softmax.follow(scores); rescale.is_needed) rescale.apply(out[0]), rescale.apply(out[1]);
#pragma unroll
      for (int t = 0; t < kStepTiles; ++t) softmax.weigh(scores[t], weights[t]);
      shared.value_ring.await(step);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const auto values = shared.values.as_b(step % 2 * kStepKeys, first_column + half * kHalfTiles * kTile);
        warpgroup::start<kStepTiles, warpgroup::kAdd>(out[half], weights, values);
      }
      warpgroup::await(out[0], out[1]);
      shared.value_ring.release(step);
    } while (++step < tiles * kSteps);
    store_rows<f16>(work, first_row, first_column, softmax, reinterpret_cast<const Sums(&)[kWaveColumnTiles]>(out));
  }

  KG_INLINE void run() {
    if (threadIdx.x == 0) {
      shared.score_ring.init(warpgroup::kThreads, 2 * warpgroup::kThreads);
      shared.value_ring.init(warpgroup::kThreads, 2 * kWaves);
      shared.has_queries.init(2 * warpgroup::kThreads);
    }
    __syncthreads();
    if (group == 3) {
      warpgroup::lower_registers<512 - 2 * kRegisters - kFeederRegisters>();
      score();
    } else if (group == 2) {
      warpgroup::lower_registers<kFeederRegisters>();
      feed();
    } else {
      warpgroup::raise_registers<kRegisters>();
      accumulate();
    }
  }
};

}  // namespace flash
