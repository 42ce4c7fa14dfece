// What one source needs to build as CUDA, as HIP and for the CPU simulator. Every toolchain includes it first.
//
// The build defines KG_WAVE_SIZE and KG_SHARED_BYTES. The simulator defines KG_SIMULATED, and also the vendor's arch
// macros, so that a source's #ifs go the same way there as on the GPU.
#pragma once

#if defined(KG_SIMULATED)
#include "detail/simulated.h"
#elif defined(KG_NO_VENDOR_HEADERS)
#include "detail/bare_hip.h"
#elif defined(__CUDACC_RTC__)
#include "detail/integers.h"
#elif defined(__HIP__)
#include <hip/hip_runtime.h>
#include <stdint.h>
#else
#include <stdint.h>
#endif

#define KG_INLINE __device__ __forceinline__

namespace kg {

constexpr int kWaveSize = KG_WAVE_SIZE;
constexpr int kSharedBytes = KG_SHARED_BYTES;

// These two assume a workgroup of one dimension.
KG_INLINE int lane_id() { return threadIdx.x % kWaveSize; }
KG_INLINE int wave_id() { return threadIdx.x / kWaveSize; }

// Every lane of the wave must take part. sync_wave() orders the wave's own accesses to memory.
#if defined(__HIP__)
template <class T> KG_INLINE T shuffle(T value, int lane) { return __shfl(value, lane); }
template <class T> KG_INLINE T shuffle_xor(T value, int mask) { return __shfl_xor(value, mask); }
KG_INLINE bool any_lane(bool vote) { return __ballot(vote) != 0; }
KG_INLINE void sync_wave() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
#else
template <class T> KG_INLINE T shuffle(T value, int lane) { return __shfl_sync(~0u, value, lane); }
template <class T> KG_INLINE T shuffle_xor(T value, int mask) { return __shfl_xor_sync(~0u, value, mask); }
KG_INLINE bool any_lane(bool vote) { return __ballot_sync(~0u, vote) != 0; }
KG_INLINE void sync_wave() { __syncwarp(); }
#endif

KG_INLINE float infinity() { return __uint_as_float(0x7f800000u); }

// One instruction on NVIDIA, where a result under 2^-126 becomes zero.
KG_INLINE float fast_exp2(float x) {
#if defined(__CUDA_ARCH__) && !defined(KG_SIMULATED)
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return exp2f(x);
#endif
}

// The workgroup's dynamic shared memory, as one structure.
template <class Shared> KG_INLINE Shared& shared_memory() {
#if !defined(KG_SHARED_LIMIT_IS_UNKNOWN)  // kSharedBytes is then only what every arch of the vendor has
  static_assert(sizeof(Shared) <= kSharedBytes);
#endif
  if constexpr (alignof(Shared) <= 16) {
    extern __shared__ __align__(16) char kg_shared[];
    return *reinterpret_cast<Shared*>(kg_shared);
  } else {
    extern __shared__ __align__(1024) char kg_aligned_shared[];
    return *reinterpret_cast<Shared*>(kg_aligned_shared);
  }
}

// Storage only: arithmetic is done in float, or by the matrix instructions.
struct bf16 {
  uint16_t bits;
};

KG_INLINE float to_float(bf16 value) { return __uint_as_float(uint32_t(value.bits) << 16); }

// Rounds to nearest, ties to even.
KG_INLINE bf16 to_bf16(float value) {
#if __CUDA_ARCH__ >= 800 && !defined(KG_SIMULATED)
  bf16 rounded;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(rounded.bits) : "f"(value));
  return rounded;
#else
  const uint32_t bits = __float_as_uint(value);
  if ((bits & 0x7fffffffu) > 0x7f800000u) return {0x7fff};  // rounding a NaN could carry it into infinity or zero
  return {uint16_t((bits + 0x7fffu + (bits >> 16 & 1)) >> 16)};
#endif
}

}  // namespace kg
