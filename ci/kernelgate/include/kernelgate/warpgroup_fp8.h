// warpgroup.h's products in FP8 E4M3, at twice the rate of FP16. An element is a pair, so a step is 32 values deep.
//
//   Matrix<e4m3x2, rows, columns>   B, which is read by as_b_transposed()
//   start_fp8(sums, a, b)           begins sums[t] = a[t] · B for each t, 64 columns wide. a[t] is one Operand a step.
//   await_fp8(sums)                 until then the sums, A and B must be left alone
//
// Hardware keeps about 14 bits of these sums. The simulator keeps all 24.
#pragma once

#include "warpgroup.h"

namespace kg {

struct e4m3x2 {
  uint16_t bits;
};

namespace ptx {

template <bool kAdds> KG_INLINE void wgmma_e4m3(Sums (&d)[4], const Operand<e4m3x2>& a, uint64_t b) {
#if defined(KG_SIMULATED)
  kg_ptx_wgmma_e4m3(d, 4 * kTile, a.word, b, kAdds);
#else
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k32.f32.e4m3.e4m3 {" KG_NAMES_64 "}, {%32,%33,%34,%35}, %36, %37, 1, 1;"
               : KG_SUMS_64(0)
               : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "l"(b), "n"(int(kAdds)));
#endif
}

}  // namespace ptx

namespace warpgroup {

template <int kCount, int kSteps, int kStripBytes>
KG_INLINE void start_fp8(Sums (&sums)[kCount][4], Operand<e4m3x2> (&a)[kCount][kSteps], View<e4m3x2, kStripBytes, false> b) {
#pragma unroll
  for (int t = 0; t < kCount; ++t) {
    ptx::pin(sums[t]);
#pragma unroll
    for (int step = 0; step < kSteps; ++step) ptx::pin(a[t][step]);
  }
  ptx::wgmma_fence();
#pragma unroll
  for (int t = 0; t < kCount; ++t) {
    ptx::wgmma_e4m3<false>(sums[t], a[t][0], b[0]);
#pragma unroll
    for (int step = 1; step < kSteps; ++step) ptx::wgmma_e4m3<true>(sums[t], a[t][step], b[step]);
  }
  ptx::wgmma_commit();
}

template <int kCount> KG_INLINE void await_fp8(Sums (&sums)[kCount][4]) {
  ptx::wgmma_wait<0>();
#pragma unroll
  for (int t = 0; t < kCount; ++t) ptx::pin(sums[t]);
}

}  // namespace warpgroup

}  // namespace kg
