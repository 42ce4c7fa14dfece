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

// A dot product may take its terms in any order. Word w of a lane's 16 bytes gives both its pairs of step w.
KG_INLINE uint32_t pair(uint32_t four, int upper) { return kg::widen_e4m3x2(four >> upper * 16).bits; }

// A wave's 16 keys, as they come from memory. Keys past the end repeat the last one, and are never stored.
struct RawKeys {
  kg::Words<4> bytes[Sums::kRows][kHalves];
  float scales[Sums::kRows];

  KG_INLINE RawKeys(const Arguments& call, int first) {
#pragma unroll
    for (int slot = 0; slot < Sums::kRows; ++slot) {
      const size_t key = min(first + Sums::slot_row(slot), call.keys - 1);
      scales[slot] = call.scale[key];
#pragma unroll
      for (int half = 0; half < kHalves; ++half) {
        bytes[slot][half] = kg::Words<4>::load(call.k + key * kDepth + half * kg::kFp8Depth + kg::lane_id() % kQuad * 16);
      }
    }
  }
};

// Each key takes its scale's sign.
struct WideKeys {
  kg::Operand<f16> steps[kSteps];
  float scales[Sums::kRows];

  KG_INLINE explicit WideKeys(const RawKeys& raw) : scales{fabsf(raw.scales[0]), fabsf(raw.scales[1])} {
#pragma unroll
    for (int at = 0; at < kSteps * 4; ++at) {
      const int step = at / 4, slot = at % 2;
      const uint32_t four = raw.bytes[slot][step / 4].word[step % 4] ^ (raw.scales[slot] < 0 ? 0x80808080u : 0);
      steps[step].word[at % 4] = pair(four, at / 2 % 2);
    }
  }
};

template <int kGroups, int kColumns, int kKeys> struct Streamed {
  static constexpr int kThreads = kGroups * warpgroup::kThreads;

  // Its size has a twin in dispatch.py.
  struct Shared {
    warpgroup::Matrix<f16, kColumns, kDepth> heads;
    float4 weights[kColumns / 4];  // [product][tile][query]: those of the lane's four columns in that tile
    int2 ranges[kColumns / kTile];  // as many as there can be queries
  };

  const Arguments& call;
  Shared& shared = kg::shared_memory<Shared>();
  const int products = call.heads / kTile;  // for a quad of queries
  const int first_query = blockIdx.x * (kColumns / call.heads);
  const int queries = min(kColumns / call.heads, call.queries - first_query);

  // In each tile t, lane l holds columns 2l + {0, 1, 8, 9}. They are given heads 2t + {0, 1, 8, 9} of query l.
  KG_INLINE void keep_column(int column, int half) {
    const int product = column / kProductColumns, tile = column / kTile % 4, lane = column / 2 % kQuad;
    const int query = first_query + min(product / products * kQuad + lane, queries - 1);
    const size_t head = size_t(query) * call.heads + product % products * kTile + (column & 9) + tile * 2;
    kg::Words<4> bytes[kQuad];
#pragma unroll
    for (int l = 0; l < kQuad; ++l) bytes[l] = kg::Words<4>::load(call.q + head * kDepth + half * kg::kFp8Depth + l * 16);
    if (half == 0) (&shared.weights[column / kTile * kQuad + lane].x)[column / 8 % 2 * 2 + column % 2] = call.weights[head];
#pragma unroll
    for (int chunk = 0; chunk < 8; ++chunk) {
      kg::Words<4> wide;
#pragma unroll
      for (int l = 0; l < kQuad; ++l) wide.word[l] = pair(bytes[l].word[chunk / 2], chunk % 2);
      wide.store(shared.heads.at(column, half * kg::kFp8Depth + chunk * 8));
    }
  }

  KG_INLINE void keep_queries() {
    if (const int own = threadIdx.x; own < kColumns / kTile) {
      shared.ranges[own] =
          own < queries ? make_int2(call.start[first_query + own], call.end[first_query + own]) : make_int2(0, 0);
    }
#pragma unroll
    for (int at = 0; at < kColumns * kHalves; at += kThreads) {
      keep_column((at + threadIdx.x) % kColumns, (at + threadIdx.x) / kColumns);
    }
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

  KG_INLINE void answer(WideKeys& keys, int group_key, int wave_key, int quad, float* out) const {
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
      const float logit = ((parts[slot][0] + parts[slot][1]) + (parts[slot][2] + parts[slot][3])) * keys.scales[slot];
      if (query < queries && key < call.keys) out[slot * 8] = range.x <= key && key < range.y ? logit : -kg::infinity();
    }
  }

  KG_INLINE void run() {
    constexpr int kStride = kGroups * warpgroup::kRows;
    const int end = min(int(blockIdx.y + 1) * kKeys, call.keys), own = kg::wave_id() % warpgroup::kWaves * kTile;
    int first = blockIdx.y * kKeys + warpgroup::id() * warpgroup::kRows;
    RawKeys next(call, first + own);
    keep_queries();
    for (; first < end; first += kStride) {
      WideKeys keys(next);
      if (first + kStride < end) next = RawKeys(call, first + kStride + own);
      float* out = call.out + size_t(first_query + kg::lane_id() % kQuad) * call.keys + first + own + Sums::slot_row(0);
#pragma unroll 1
      for (int quad = 0; quad * kQuad < queries; ++quad, out += size_t(kQuad) * call.keys) {
        answer(keys, first, first + own, quad, out);
      }
    }
  }
};

}  // namespace

// Sixteen waves share a multiprocessor, which leaves each lane 128 registers.
template <int kGroups, int kColumns, int kKeys>
__global__ void __launch_bounds__(kGroups * warpgroup::kThreads, 4 / kGroups) streamed(Arguments call) {
  Streamed<kGroups, kColumns, kKeys>{call}.run();
}

template __global__ void streamed<2, 256, 256>(Arguments);
template __global__ void streamed<2, 256, 512>(Arguments);
template __global__ void streamed<2, 256, 1024>(Arguments);
template __global__ void streamed<2, 256, 2048>(Arguments);
template __global__ void streamed<4, 512, 2048>(Arguments);
template __global__ void streamed<4, 512, 4096>(Arguments);
