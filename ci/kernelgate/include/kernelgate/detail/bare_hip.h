// HIP's keywords and built-ins for a clang that has no ROCm headers or device libraries.
#pragma once

#include "integers.h"

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __launch_bounds__(threads, ...) __attribute__((amdgpu_flat_work_group_size(1, threads)))

struct dim3 {
  unsigned x, y, z;
};

#define KG_XYZ(builtin) (dim3{builtin##_x(), builtin##_y(), builtin##_z()})
#define threadIdx KG_XYZ(__builtin_amdgcn_workitem_id)
#define blockIdx KG_XYZ(__builtin_amdgcn_workgroup_id)
#define blockDim KG_XYZ(__builtin_amdgcn_workgroup_size)
#define gridDim kg::detail::workgroups()

__device__ inline void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

__device__ inline void __threadfence_block() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup"); }
__device__ inline void __threadfence() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }
__device__ inline void __threadfence_system() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); }

namespace kg::detail {

// The dispatch packet counts threads, not workgroups.
__device__ inline dim3 workgroups() {
  const dim3 threads = KG_XYZ(__builtin_amdgcn_grid_size), each = blockDim;
  return {threads.x / each.x, threads.y / each.y, threads.z / each.z};
}

__device__ inline int lane() { return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0)); }

__device__ inline uint32_t permute(uint64_t, uint32_t word, int source) {
  return __builtin_amdgcn_ds_bpermute(source * 4, word);
}

__device__ inline uint64_t ballot(uint64_t mask, bool vote) {
#if KG_WAVE_SIZE == 64
  return mask & __builtin_amdgcn_ballot_w64(vote);
#else
  return mask & __builtin_amdgcn_ballot_w32(vote);
#endif
}

}  // namespace kg::detail

#include "language.h"

#define KG_ATOMIC(name, builtin)                                                        \
  template <class T> __device__ inline T name(T* address, kg::detail::Same<T> value) {  \
    return builtin(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);         \
  }
KG_ATOMIC(atomicAdd, __hip_atomic_fetch_add)
KG_ATOMIC(atomicSub, __hip_atomic_fetch_sub)
KG_ATOMIC(atomicMax, __hip_atomic_fetch_max)
KG_ATOMIC(atomicMin, __hip_atomic_fetch_min)
KG_ATOMIC(atomicAnd, __hip_atomic_fetch_and)
KG_ATOMIC(atomicOr, __hip_atomic_fetch_or)
KG_ATOMIC(atomicXor, __hip_atomic_fetch_xor)
KG_ATOMIC(atomicExch, __hip_atomic_exchange)
#undef KG_ATOMIC

__device__ inline unsigned atomicInc(unsigned* address, unsigned last) {
  return __builtin_amdgcn_atomic_inc32(address, last, __ATOMIC_RELAXED, "agent");
}

__device__ inline unsigned atomicDec(unsigned* address, unsigned last) {
  return __builtin_amdgcn_atomic_dec32(address, last, __ATOMIC_RELAXED, "agent");
}

template <class T> __device__ inline T atomicCAS(T* address, kg::detail::Same<T> expected, kg::detail::Same<T> value) {
  __hip_atomic_compare_exchange_strong(address, &expected, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  return expected;
}
