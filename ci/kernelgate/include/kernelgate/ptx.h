// PTX instructions as functions. The simulator cannot run inline assembly, but it has a model of each of these.
//
//   from sm_70  mma_m8n8k4_f16
//   from sm_75  mma_m16n8k8_f16, ldmatrix_x4, ldmatrix_x4_trans
//   from sm_80  mma_m16n8k16_f16, mma_m16n8k16_bf16, cp_async_16, cp_async_commit, cp_async_wait
#pragma once

#include "device.h"

#if defined(__CUDA_ARCH__)

namespace kg::ptx {

#if defined(KG_SIMULATED)

template <bool kBByRows> KG_INLINE void mma_m8n8k4_f16(float* d, const uint32_t* a, const uint32_t* b) {
  kg_ptx_mma_m8n8k4_f16(a, b, d, kBByRows);
}
KG_INLINE void mma_m16n8k8_f16(float* d, const uint32_t* a, const uint32_t* b) { kg_ptx_mma_m16n8k8_f16(a, b, d); }
KG_INLINE void mma_m16n8k16_f16(float* d, const uint32_t* a, const uint32_t* b) { kg_ptx_mma_m16n8k16_f16(a, b, d); }
KG_INLINE void mma_m16n8k16_bf16(float* d, const uint32_t* a, const uint32_t* b) { kg_ptx_mma_m16n8k16_bf16(a, b, d); }
KG_INLINE void ldmatrix_x4(uint32_t* r, const void* row) { kg_ptx_ldmatrix_x4(r, row, false); }
KG_INLINE void ldmatrix_x4_trans(uint32_t* r, const void* row) { kg_ptx_ldmatrix_x4(r, row, true); }
KG_INLINE void cp_async_16(void* to, const void* from, bool read) { kg_ptx_cp_async_16(to, from, read); }
KG_INLINE void cp_async_commit() { kg_ptx_cp_async_commit(); }
template <int kPending> KG_INLINE void cp_async_wait() { kg_ptx_cp_async_wait(kPending); }

#else

KG_INLINE uint32_t shared_address(const void* pointer) { return uint32_t(__cvta_generic_to_shared(pointer)); }

// d[8] += a[2] · b[2], in four separate products. A lane holds a row of A, and a row or a column of B.
template <bool kBByRows> KG_INLINE void mma_m8n8k4_f16(float* d, const uint32_t* a, const uint32_t* b) {
#define KG_MMA(order)                                                                                          \
  asm volatile("mma.sync.aligned.m8n8k4.row." order ".f32.f16.f16.f32 "                                        \
               "{%0,%1,%2,%3,%4,%5,%6,%7}, {%8,%9}, {%10,%11}, {%0,%1,%2,%3,%4,%5,%6,%7};"                     \
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7]) \
               : "r"(a[0]), "r"(a[1]), "r"(b[0]), "r"(b[1]))
  if constexpr (kBByRows) {
    KG_MMA("row");
  } else {
    KG_MMA("col");
  }
#undef KG_MMA
}

// d[4] += a[2] · b[1]
KG_INLINE void mma_m16n8k8_f16(float* d, const uint32_t* a, const uint32_t* b) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
               : "r"(a[0]), "r"(a[1]), "r"(b[0]));
}

// d[4] += a[4] · b[2]
#define KG_MMA(type)                                                           \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 " \
               "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"         \
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
KG_INLINE void mma_m16n8k16_f16(float* d, const uint32_t* a, const uint32_t* b) { KG_MMA("f16"); }
KG_INLINE void mma_m16n8k16_bf16(float* d, const uint32_t* a, const uint32_t* b) { KG_MMA("bf16"); }
#undef KG_MMA

// Lane 8m + i names row i of the 8x8 matrix that r[m] receives.
KG_INLINE void ldmatrix_x4(uint32_t* r, const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(shared_address(row))
               : "memory");
}

KG_INLINE void ldmatrix_x4_trans(uint32_t* r, const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(shared_address(row))
               : "memory");
}

// Writes zeros, and leaves `from` alone, unless `read`.
KG_INLINE void cp_async_16(void* to, const void* from, bool read) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from), "r"(read ? 16 : 0)
               : "memory");
}

KG_INLINE void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int kPending> KG_INLINE void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

#endif

}  // namespace kg::ptx

#endif
