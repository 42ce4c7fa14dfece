// sm_90's variants, for depth 128: a workgroup keeps kColumns heads of its queries, and keys stream past them.
//
//   workgroup  kColumns heads in shared memory, as quads of 4 queries. The workgroups of a grid's column share the keys.
//   warpgroup  kTiles tiles of 64 keys in registers. Its next keys are on their way into shared memory.
//   product    those keys by 16 heads of a quad, in FP8
//   lane       2 · kTiles adjacent keys, and all the heads of one query of the quad, so no sum crosses lanes
//
// No warpgroup waits for another. While one runs a product, the other three apply the weights to theirs.
#include <kernelgate/warpgroup_fp8.h>

#include "logits.h"

namespace {

using kg::e4m3x2;
namespace warpgroup = kg::warpgroup;

constexpr int kDepth = 128, kPairs = kDepth / 2, kSteps = kPairs / kTile, kChunks = kDepth / 16;
constexpr int kQuad = 4, kProductColumns = kQuad * kTile;
constexpr int kGroups = 4, kThreads = kGroups * warpgroup::kThreads;  // which leaves each lane 128 registers

// A wave's keys. Those past the end are zeros: if they repeated the last one, all workgroups would queue for one cache line.
template <int kTiles> struct WaveKeys {
  static constexpr int kCount = kTiles * kTile, kPerLane = kTiles * Sums::kRows;
  static constexpr int kStride = kPairs + 8;  // spreads the rows over the banks
  using Staged = e4m3x2[kCount][kStride];

  kg::Operand<e4m3x2> steps[kTiles][kSteps];
  float scales[kPerLane];

  // Starts to copy them, in an order that makes a lane's rows adjacent keys. Returns the scale of one key a lane.
  static KG_INLINE float prefetch(Staged& staged, const Arguments& call, int first) {
#pragma unroll
    for (int turn = 0; turn < kCount * kChunks / kg::kWaveSize; ++turn) {
      const int key = turn * (kg::kWaveSize / kChunks) + kg::lane_id() / kChunks, chunk = kg::lane_id() % kChunks;
      const e4m3* from = call.k + size_t(min(first + key, call.keys - 1)) * kDepth;
      kg::copy_16_bytes(&staged[key % kPerLane * 8 + key / kPerLane][chunk * 8], from + chunk * 16, first + key < call.keys);
    }
    kg::commit_copies();
    return call.scale[min(first + kg::lane_id() % kCount, call.keys - 1)];
  }

  // Each key takes its scale's sign. Afterwards `staged` may be filled again.
  KG_INLINE WaveKeys(const Staged& staged, float prefetched_scale) {
    kg::await_copies<0>();
    kg::sync_wave();
    uint32_t signs[kPerLane];
#pragma unroll
    for (int own = 0; own < kPerLane; ++own) {
      const float scale = kg::shuffle(prefetched_scale, kg::lane_id() / kQuad * kPerLane + own);
      scales[own] = fabsf(scale), signs[own] = scale < 0 ? 0x80808080u : 0;
    }
#pragma unroll
    for (int at = 0; at < kTiles * kSteps; ++at) {
      const int tile = at / kSteps, step = at % kSteps;
      steps[tile][step] = kg::load_a(&staged[tile * kTile][step * kTile], kStride);
#pragma unroll
      for (int w = 0; w < 4; ++w) steps[tile][step].word[w] ^= signs[tile * Sums::kRows + w % 2];
    }
    kg::sync_wave();
  }
};

// A query and the keys that it sees, which are none if it is past the end.
struct alignas(16) Row {
  int start, end, query, padding;
};

template <int kTiles, int kColumns, int kHeads> struct Streamed {
  using Own = WaveKeys<kTiles>;
  using Logits = float[Own::kPerLane];
  static constexpr int kGroupKeys = warpgroup::kWaves * Own::kCount;
  static constexpr int kQuads = kColumns / kHeads / kQuad, kProducts = kHeads / kTile;  // the products are for one quad

  // dispatch.py repeats its size.
  struct Shared {
    warpgroup::Matrix<e4m3x2, kColumns, kPairs> heads;
    float4 weights[kColumns / 4];  // [product][4 heads][query of the quad]
    Row rows[kColumns / kTile];    // [quad][query of the quad]
    typename Own::Staged keys[kThreads / kg::kWaveSize];
  };

  const Arguments& call;
  Shared& shared = kg::shared_memory<Shared>();

  // Quads are dealt to the workgroups forwards and backwards in turn, so a causal mask leaves each the same work.
  static KG_INLINE int query_of(unsigned quad, unsigned member) {
    return (quad * gridDim.x + (quad % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x)) * kQuad + member;
  }

  // A tile of 16 columns holds 4 heads of each query of a quad. Queries past the end repeat the last one.
  KG_INLINE size_t first_head(unsigned tile, unsigned member) const {
    constexpr int kQuadTiles = kHeads * kQuad / kTile;
    return size_t(min(query_of(tile / kQuadTiles, member), call.queries - 1)) * kHeads + tile % kQuadTiles * 4;
  }

  // Of every 8 columns of a product, lane l of a quad gets columns 2l and 2l + 1. They hold two heads of query l.
  KG_INLINE void keep_queries() {
    const unsigned own = threadIdx.x, chunk = own % kChunks;
    Row row = {0, 0, query_of(own / kQuad, own % kQuad)};
    if (own < kQuads * kQuad && row.query < call.queries) row.start = call.start[row.query], row.end = call.end[row.query];
#pragma unroll
    for (unsigned first = 0; first < kColumns; first += kThreads / kChunks) {
      const unsigned column = first + own / kChunks;
      const size_t head = first_head(column / kTile, column / 2 % kQuad) + column / 8 % 2 * 2 + column % 2;
      kg::copy_16_bytes(shared.heads.at(column, chunk * 8), call.q + head * kDepth + chunk * 16);
    }
    if (own < kColumns / 4) kg::copy_16_bytes(&shared.weights[own], call.weights + first_head(own / kQuad, own % kQuad));
    kg::commit_copies();
    if (own < kQuads * kQuad) shared.rows[own] = {row.start, min(row.end, call.keys), row.query};
    kg::await_copies<0>();
    warpgroup::publish();
    __syncthreads();
  }

  KG_INLINE void add_16_heads(Logits& logits, Own& keys, int product) const {
    Sums dots[kTiles][4];
    warpgroup::start_fp8(dots, keys.steps, shared.heads.as_b_transposed(product * kProductColumns, 0));
    warpgroup::await_fp8(dots);
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      const float4 four = shared.weights[(product * 4 + part) * kQuad + kg::lane_id() % kQuad];
      const float weights[] = {four.x, four.y, four.z, four.w};
#pragma unroll
      for (int at = 0; at < kTiles * kg::kSumsPerLane; ++at) {
        const int tile = at / kg::kSumsPerLane, i = at % kg::kSumsPerLane;
        logits[tile * Sums::kRows + Sums::slot(i)] += weights[i / 4 * 2 + i % 2] * fmaxf(0, dots[tile][part].value[i]);
      }
    }
  }

  KG_INLINE void store(const Logits& logits, const Own& keys, Row row, int first_key) const {
    const size_t at = size_t(row.query) * call.keys + first_key;
    if (row.start <= first_key && first_key + Own::kPerLane <= row.end && call.keys % Own::kPerLane == 0) {
      kg::Words<Own::kPerLane> all;
#pragma unroll
      for (int own = 0; own < Own::kPerLane; ++own) all.word[own] = __float_as_uint(logits[own] * keys.scales[own]);
      all.store(call.out + at);
    } else if (row.query < call.queries) {
#pragma unroll
      for (int own = 0; own < Own::kPerLane; ++own) {
        const int key = first_key + own;
        if (key < call.keys) call.out[at + own] = row.start <= key && key < row.end ? logits[own] * keys.scales[own] : -kg::infinity();
      }
    }
  }

  KG_INLINE void answer(Own& keys, int group_key, int lane_key) const {
#pragma unroll 1
    for (int quad = 0; quad < kQuads; ++quad) {
      const Row row = shared.rows[quad * kQuad + kg::lane_id() % kQuad];
      Logits logits = {};
      if (kg::any_lane(max(row.start, group_key) < min(row.end, group_key + kGroupKeys))) {
#pragma unroll 1  // or ptxas overlaps two products, and runs out of registers
        for (int product = 0; product < kProducts; ++product) add_16_heads(logits, keys, quad * kProducts + product);
      }
      store(logits, keys, shared.rows[quad * kQuad + kg::lane_id() % kQuad], lane_key);
    }
  }

  KG_INLINE void run() {
    const int stride = gridDim.y * kGroups * kGroupKeys, in_group = kg::wave_id() % warpgroup::kWaves * Own::kCount;
    auto& staged = shared.keys[kg::wave_id()];
    int first = (warpgroup::id() * gridDim.y + blockIdx.y) * kGroupKeys;
    float scale = first < call.keys ? Own::prefetch(staged, call, first + in_group) : 0;
    keep_queries();
    for (; first < call.keys; first += stride) {
      Own keys(staged, scale);
      if (first + stride < call.keys) scale = Own::prefetch(staged, call, first + stride + in_group);
      answer(keys, first, first + in_group + kg::lane_id() / kQuad * Own::kPerLane);
    }
  }
};

}  // namespace

template <int kTiles, int kColumns> __global__ void __launch_bounds__(kThreads, 1) streamed(Arguments call) {
  if (call.heads == 16) Streamed<kTiles, kColumns, 16>{call}.run();
  if (call.heads == 32) Streamed<kTiles, kColumns, 32>{call}.run();
  if (call.heads == 64) Streamed<kTiles, kColumns, 64>{call}.run();
}

template __global__ void streamed<1, 256>(Arguments);
template __global__ void streamed<2, 512>(Arguments);
template __global__ void streamed<2, 1024>(Arguments);
