// The keywords and built-ins of CUDA and HIP, for a build that runs on the CPU with one fiber a thread.
#pragma once

#include "simulator_calls.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __launch_bounds__(...)

// thread_local is the one storage class that fits both `__shared__ T x[N]` and `extern __shared__ T x[]` in a function.
// The alignment leaves a gap after each array, so that an overrun does not land in the next one. `used` keeps the
// optimiser from folding reads of an array that nothing writes.
#define __shared__ __attribute__((used, aligned(1 << 18))) thread_local

// The runtime sets them for each fiber. To the kernel they are constants.
extern "C" const dim3 threadIdx, blockIdx, blockDim, gridDim;

// The line tells two barriers apart, however the optimiser merges or copies the calls.
__attribute__((always_inline)) inline void __syncthreads(int line = __builtin_LINE()) { kg_sync_workgroup(line); }

// Fibers take turns only at barriers and wave instructions, so a plain update is atomic.
template <class T> __attribute__((no_sanitize("address"), noinline)) T kg_fetch_add(T* address, T value) {
  const T before = *address;
  *address = before + value;
  return before;
}

template <class T> __attribute__((always_inline)) inline T atomicAdd(T* address, decltype(+T()) value) {
  kg_check_atomic(address, sizeof(T));
  return kg_fetch_add(address, value);
}

namespace kg::detail {

inline int lane() { return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % KG_WAVE_SIZE; }
constexpr auto permute = kg_permute;
constexpr auto ballot = kg_ballot;

template <class, int... I> struct Indices {};

// Not checked itself: the arguments lie in host memory.
template <class... A, int... I>
__attribute__((no_sanitize("address", "undefined"))) void call(void (*kernel)(A...), void** arguments, Indices<int, I...>) {
  kernel(*static_cast<A*>(arguments[I])...);
}

template <class... A> void call(void (*kernel)(A...), void** arguments) {
  call(kernel, arguments, __make_integer_seq<Indices, int, sizeof...(A)>());
}

}  // namespace kg::detail

#include "language.h"

#if defined(__HIP__)

__forceinline__ void __builtin_amdgcn_s_barrier(int line = __builtin_LINE()) { kg_sync_workgroup(line); }
__forceinline__ void __builtin_amdgcn_wave_barrier() { kg_sync_wave(~0ul); }
__forceinline__ void __builtin_amdgcn_fence(int, const char*) {}
__forceinline__ int __builtin_amdgcn_ds_bpermute(int byte, int word) { return kg_permute(~0ul, word, byte / 4 % warpSize); }

#if defined(__GFX12__)
template <class Operand, class Sums>
__forceinline__ Sums __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(Operand a, Operand b, Sums sums) {
  static_assert(sizeof(Operand) == 16 && sizeof(Sums) == 32);
  kg_gfx12_wmma_bf16(&a, &b, &sums);
  return sums;
}
#endif

// The last three arguments, which broadcast lanes, have no model: anything but a literal 0 does not compile.
#if defined(__GFX9__)
using KgZero = decltype(nullptr);

template <class Operand, class Sums>
__forceinline__ Sums __builtin_amdgcn_mfma_f32_16x16x16f16(Operand a, Operand b, Sums sums, KgZero, KgZero, KgZero) {
  static_assert(sizeof(Operand) == 8 && sizeof(Sums) == 16);
  kg_gfx9_mfma_f16(&a, &b, &sums);
  return sums;
}
#endif

#if defined(__gfx942__) || defined(__gfx950__)
template <class Sums>
__forceinline__ Sums __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8(long a, long b, Sums sums, KgZero, KgZero, KgZero) {
  static_assert(sizeof(Sums) == 16);
#if defined(__gfx942__)
  kg_gfx9_mfma_fp8(&a, &b, &sums, true);
#else
  kg_gfx9_mfma_fp8(&a, &b, &sums, false);
#endif
  return sums;
}
#endif

#else

__forceinline__ void __syncwarp(unsigned mask = ~0u) { kg_sync_wave(mask); }

#endif
