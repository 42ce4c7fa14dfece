// out[0] = A · B by a warpgroup, and out[1] by tile.h. A is 64 x 128. The second of two warpgroups works.
#include <kernelgate/warpgroup.h>

using kg::kTile;
using kg::Sums;
namespace warpgroup = kg::warpgroup;

constexpr int kDepth = 128, kSteps = kDepth / kTile;
enum Mistake { kNone, kNoPublish, kNoBarrier, kNoAwait, kOverwrites, kWaitsAlone };

template <class T, int kN> struct Shared {
  warpgroup::Matrix<T, 64, kDepth> a;
  warpgroup::Matrix<T, kDepth, (kN < 64 ? 64 : kN)> b;
  warpgroup::Matrix<T, kN, kDepth> b_transposed;
  T plain_a[64][kDepth], plain_b[kN][kDepth];

  template <class A> KG_INLINE void start(Sums (&sums)[kN / kTile], A&& left, bool is_transposed) const {
    if (is_transposed) warpgroup::start<kSteps>(sums, left, b_transposed.as_b_transposed(0, 0));
    if (!is_transposed) warpgroup::start<kSteps>(sums, left, b.as_b(0, 0));
  }
};

template <class T, int kN>
__global__ void __launch_bounds__(256) product(float (*out)[64][kN], const T* a, const T* b, int is_held, int is_transposed, int mistake) {
  auto& shared = kg::shared_memory<Shared<T, kN>>();
  for (int at = threadIdx.x; at < 64 * kDepth; at += 256) {
    *shared.a.at(at / kDepth, at % kDepth) = shared.plain_a[at / kDepth][at % kDepth] = a[at];
  }
  for (int at = threadIdx.x; at < kDepth * kN; at += 256) {
    *shared.b.at(at / kN, at % kN) = *shared.b_transposed.at(at % kN, at / kN) = shared.plain_b[at % kN][at / kN] = b[at];
  }
  if (mistake != kNoPublish) warpgroup::publish();
  if (mistake != kNoBarrier) __syncthreads();

  const int first_row = kg::wave_id() % warpgroup::kWaves * kTile;
  const bool works = warpgroup::id() == 1;
  Sums sums[kN / kTile];
  kg::Operand<T> held[kSteps];
  if (works && !is_held) shared.start(sums, shared.a.as_a(0, 0), is_transposed);
  for (int step = 0; works && step < kSteps; ++step) held[step] = kg::load_a(&shared.plain_a[first_row][step * kTile], kDepth);
  if (works && is_held) shared.start(sums, held, is_transposed);
  __syncthreads();
  if (mistake == kOverwrites && threadIdx.x == 0) *shared.a.at(0, 0) = a[1];
  if (!works) return;
  if (mistake == kWaitsAlone && first_row == 16) warpgroup::await(sums);
  if (mistake != kNoAwait) warpgroup::await(sums);

#pragma unroll
  for (int t = 0; t < kN / kTile; ++t) {
    Sums plain;
    for (int step = 0; step < kSteps; ++step) {
      kg::mma(plain, held[step], kg::load_b_transposed(&shared.plain_b[t * kTile][step * kTile], kDepth));
    }
#pragma unroll
    for (int i = 0; i < kg::kSumsPerLane; ++i) {
      out[0][first_row + Sums::row(i)][t * kTile + Sums::column(i)] = sums[t].value[i];
      out[1][first_row + Sums::row(i)][t * kTile + Sums::column(i)] = plain.value[i];
    }
  }
}

#define PRODUCT(T, n) template __global__ void product<kg::T, n>(float (*)[64][n], const kg::T*, const kg::T*, int, int, int);
PRODUCT(f16, 32)
PRODUCT(bf16, 64)
PRODUCT(bf16, 128)
PRODUCT(f16, 256)
