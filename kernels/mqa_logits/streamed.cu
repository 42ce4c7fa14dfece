// sm_90's variants, for depth 128: a workgroup keeps kColumns heads of its queries as FP16, and kKeys keys stream past.
//
// Each warpgroup takes 64 keys at a time from global memory into its registers, so none ever waits for another.
// A product is those keys by 16 heads of four queries, in an order that gives each lane all the heads of one query.
//
// The FP8 wgmma has twice the rate, but is reported to keep only 14 bits of its sums: too few for the logits' bound.
#include <kernelgate/warpgroup.h>

#include "logits.h"

namespace {

using kg::f16;
namespace warpgroup = kg::warpgroup;

constexpr int kDepth = 128, kSteps = kDepth / kTile, kHalves = kDepth / kg::kFp8Depth;
constexpr int kQuad = 4, kProductColumns = kQuad * kTile;
constexpr int kGroups = 4, kThreads = kGroups * warpgroup::kThreads;  // which leaves each lane 128 registers

// A dot product may take its terms in any order. Word w of a lane's 16 bytes gives both its pairs of step w.
KG_INLINE uint32_t pair(uint32_t four, int upper) { return kg::widen_e4m3x2(four, upper).bits; }

// A lane's quarter of a key with its scale, or of a head with its weight, as they come from memory.
struct RawRow {
  kg::Words<4> bytes[kHalves];
  float factor;

  static KG_INLINE RawRow load(const e4m3* rows, const float* factors, size_t row) {
    const e4m3* own = rows + row * kDepth + threadIdx.x % kQuad * 16;
    return {{kg::Words<4>::load(own), kg::Words<4>::load(own + kg::kFp8Depth)}, factors[row]};
  }

  KG_INLINE uint32_t word(int step) const { return bytes[step / 4].word[step % 4]; }
};

// A wave's 16 keys. Those past the end repeat the last one, and are never stored.
struct RawKeys {
  RawRow rows[Sums::kRows];

  KG_INLINE RawKeys(const Arguments& call, int first) {
#pragma unroll
    for (int slot = 0; slot < Sums::kRows; ++slot) {
      rows[slot] = RawRow::load(call.k, call.scale, min(first + Sums::slot_row(slot), call.keys - 1));
    }
  }
};

// Each key takes its scale's sign.
struct WideKeys {
  kg::Operand<f16> steps[kSteps];
  float scales[Sums::kRows];

  KG_INLINE explicit WideKeys(const RawKeys& raw) : scales{fabsf(raw.rows[0].factor), fabsf(raw.rows[1].factor)} {
#pragma unroll
    for (int at = 0; at < kSteps * 4; ++at) {
      const RawRow& key = raw.rows[at % 2];
      steps[at / 4].word[at % 4] = pair(key.word(at / 4) ^ (key.factor < 0 ? 0x80808080u : 0), at / 2 % 2);
    }
  }
};

template <int kColumns, int kKeys> struct Streamed {
  static constexpr int kMostQueries = kColumns / kTile;

  // Its size has a twin in dispatch.py.
  struct Shared {
    warpgroup::Matrix<f16, kColumns, kDepth> heads;
    float4 weights[kColumns / 4];  // [product][tile][query]: those of the lane's four columns in that tile
    int2 ranges[kMostQueries];     // empty for a query past the end
  };

  const Arguments& call;
  Shared& shared = kg::shared_memory<Shared>();
  const int doublings = call.heads / 32;  // from 16 heads to 16, 32 or 64. A division would delay the first load.
  const int products = 1 << doublings;    // for a quad of queries
  const int first_query = blockIdx.x * (kMostQueries >> doublings);
  const int queries = min(kMostQueries >> doublings, call.queries - first_query);

  // In each tile t, lane l holds columns 2l + {0, 1, 8, 9}. They are given heads 2t + {0, 1, 8, 9} of query l.
  KG_INLINE size_t head_of(unsigned column) const {
    const int product = column / kProductColumns, tile = column / kTile % 4, lane = column / 2 % kQuad;
    const int query = first_query + min((product >> doublings) * kQuad + lane, queries - 1);
    return size_t(query) * call.heads + (product & (products - 1)) * kTile + (column & 9) + tile * 2;
  }

  KG_INLINE void keep_column(unsigned column, const RawRow& head) {
    const unsigned lane = threadIdx.x % kQuad;
    float* weights = &shared.weights[column / kTile * kQuad + column / 2 % kQuad].x;
    if (lane == 0) weights[column / 8 % 2 * 2 + column % 2] = head.factor;
#pragma unroll
    for (int chunk = 0; chunk < kSteps * 2; ++chunk) {
      const kg::Words<1> wide = {pair(head.word(chunk / 2), chunk % 2)};
      wide.store(shared.heads.at(column, chunk * 8 + lane * 2));
    }
  }

  // Every load comes before the first store, so that the workgroup waits for memory once.
  KG_INLINE void keep_queries() {
    constexpr int kAtOnce = kThreads / kQuad, kTurns = kColumns / kAtOnce;
    const int own = threadIdx.x, query = first_query + min(own, queries - 1);
    const int2 range = make_int2(call.start[query], min(call.end[query], call.keys));
    RawRow heads[kTurns];
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      heads[turn] = RawRow::load(call.q, call.weights, head_of(turn * kAtOnce + threadIdx.x / kQuad));
    }
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) keep_column(turn * kAtOnce + threadIdx.x / kQuad, heads[turn]);
    if (own < kMostQueries) shared.ranges[own] = own < queries ? range : make_int2(0, 0);
    warpgroup::publish();
    __syncthreads();
  }

  // The terms are added in the order of logits.h, so the two agree to the bit.
  KG_INLINE void add_16_heads(float (&parts)[Sums::kRows][4], WideKeys& keys, int product) const {
    Sums dots[4];
    warpgroup::start<kSteps>(dots, keys.steps, shared.heads.as_b_transposed(product * kProductColumns, 0));
    warpgroup::await(dots);
#pragma unroll
    for (int t = 0; t < 4; ++t) {
      const float4 four = shared.weights[(product * 4 + t) * kQuad + kg::lane_id() % kQuad];
      const float weights[] = {four.x, four.y, four.z, four.w};
#pragma unroll
      for (int i = 0; i < kg::kSumsPerLane; ++i) {
        parts[Sums::slot(i)][t] += weights[i / 4 * 2 + i % 2] * fmaxf(0, dots[t].value[i]);
      }
    }
  }

  static KG_INLINE float logit(const float (&parts)[4], float scale) {
    return ((parts[0] + parts[1]) + (parts[2] + parts[3])) * scale;
  }

  // Where every query sees all of the warpgroup's keys, as most do under a causal mask.
  KG_INLINE void answer_unmasked(WideKeys& keys, float* out) const {
#pragma unroll 1
    for (int product = 0; product < kColumns / kProductColumns; out += size_t(kQuad) * call.keys) {
      float parts[Sums::kRows][4] = {};
      add_16_heads(parts, keys, product++);
#pragma unroll 1
      while (product & (products - 1)) add_16_heads(parts, keys, product++);
#pragma unroll
      for (int slot = 0; slot < Sums::kRows; ++slot) out[slot * 8] = logit(parts[slot], keys.scales[slot]);
    }
  }

  KG_INLINE void answer_masked(WideKeys& keys, int group_key, int wave_key, float* out) const {
#pragma unroll 1
    for (int quad = 0; quad * kQuad < queries; ++quad, out += size_t(kQuad) * call.keys) {
      const int query = quad * kQuad + kg::lane_id() % kQuad;
      const int2 range = shared.ranges[query];
      float parts[Sums::kRows][4] = {};
      if (kg::any_lane(max(range.x, group_key) < min(range.y, group_key + warpgroup::kRows))) {
#pragma unroll 1
        for (int product = quad * products; product < (quad + 1) * products; ++product) add_16_heads(parts, keys, product);
      }
#pragma unroll
      for (int slot = 0; slot < Sums::kRows; ++slot) {
        const int key = wave_key + Sums::slot_row(slot);
        const float value = range.x <= key && key < range.y ? logit(parts[slot], keys.scales[slot]) : -kg::infinity();
        if (query < queries && key < call.keys) out[slot * 8] = value;
      }
    }
  }

  KG_INLINE void run() {
    constexpr int kStride = kGroups * warpgroup::kRows;
    const int end = min(int(blockIdx.y + 1) * kKeys, call.keys), own = kg::wave_id() % warpgroup::kWaves * kTile;
    int first = blockIdx.y * kKeys + warpgroup::id() * warpgroup::kRows;
    RawKeys next(call, first + own);
    keep_queries();
    static_assert(kMostQueries <= kg::kWaveSize, "a wave's lanes hold the ranges of all the queries");
    const int2 range = shared.ranges[kg::lane_id() & ((kMostQueries >> doublings) - 1)];
    for (; first < end; first += kStride) {
      WideKeys keys(next);
      if (first + kStride < end) next = RawKeys(call, first + kStride + own);
      float* out = call.out + size_t(first_query + kg::lane_id() % kQuad) * call.keys + first + own + Sums::slot_row(0);
      if (kg::any_lane(first < range.x || first + warpgroup::kRows > range.y)) {
        answer_masked(keys, first, first + own, out);
      } else {
        answer_unmasked(keys, out);
      }
    }
  }
};

}  // namespace

template <int kColumns, int kKeys> __global__ void __launch_bounds__(kThreads, 1) streamed(Arguments call) {
  Streamed<kColumns, kKeys>{call}.run();
}

template __global__ void streamed<256, 256>(Arguments);
template __global__ void streamed<256, 512>(Arguments);
template __global__ void streamed<512, 512>(Arguments);
template __global__ void streamed<512, 1024>(Arguments);
template __global__ void streamed<512, 2048>(Arguments);
template __global__ void streamed<512, 4096>(Arguments);
