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

// So that __device__ variables can be told from the runtime's own.
#pragma clang section data = "kg_variables_data" bss = "kg_variables_bss"

// The runtime sets them for each fiber. To the kernel they are constants.
extern "C" const dim3 threadIdx, blockIdx, blockDim, gridDim;

// The line tells two barriers apart, however the optimiser merges or copies the calls.
__attribute__((always_inline)) inline void __syncthreads(int line = __builtin_LINE()) { kg_sync_workgroup(line); }

__attribute__((always_inline)) inline void __threadfence_block() { kg_fence(false); }
__attribute__((always_inline)) inline void __threadfence() { kg_fence(true); }
__attribute__((always_inline)) inline void __threadfence_system() { kg_fence(true); }

// simulator/instrument.py adds the calls to these.
#define KG_INSERTED extern "C" __attribute__((used, always_inline, nodebug, no_sanitize("address", "undefined"))) inline
KG_INSERTED void kg_fence_device() { kg_fence(true); }
KG_INSERTED void kg_announce_access(const void* address, kg::sim::Access access) { kg_announce(address, access); }
KG_INSERTED void kg_require_aligned(const void* pointer, size_t alignment) {
  // An object whose size is known here is a local, which a GPU keeps in registers. Using its address would be slow.
  if (__builtin_object_size(pointer, 0) != size_t(-1)) return;
  if (const auto address = reinterpret_cast<uintptr_t>(pointer); address % alignment) kg_misaligned(address, alignment);
}
#undef KG_INSERTED

namespace kg::detail {

inline int lane() { return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % KG_WAVE_SIZE; }
constexpr auto permute = kg_permute;
constexpr auto ballot = kg_ballot;

template <class T> __attribute__((no_sanitize("address"), noinline)) T unchecked_load(const T* address) { return *address; }
template <class T> __attribute__((no_sanitize("address"), noinline)) void unchecked_store(T* address, T value) { *address = value; }

// Fibers take turns only at barriers and wave instructions, so a plain update is atomic.
template <sim::Access kAccess, class T, class Update> __attribute__((always_inline)) inline T atomic(T* address, Update update) {
  static_assert(sizeof(T) <= 8, "an atomic has at most 8 bytes");
  kg_check_atomic(address, sizeof(T), kAccess);
  T before = unchecked_load(address);
  unchecked_store<T>(address, update(before));
  uint64_t bits = 0;
  __builtin_memcpy(&bits, &before, sizeof(T));
  bits = kg_use_atomic_result(address, bits);
  __builtin_memcpy(&before, &bits, sizeof(T));
  return before;
}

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

#define KG_ATOMIC(name, access, result)                                                     \
  template <class T> __forceinline__ T name(T* address, kg::detail::Same<T> value) {       \
    return kg::detail::atomic<kg::sim::Access::access>(address, [=](T old) { return result; }); \
  }
KG_ATOMIC(atomicAdd, kAtomic, old + value)
KG_ATOMIC(atomicSub, kAtomic, old - value)
KG_ATOMIC(atomicMax, kAtomic, max(old, value))
KG_ATOMIC(atomicMin, kAtomic, min(old, value))
KG_ATOMIC(atomicAnd, kAtomic, old & value)
KG_ATOMIC(atomicOr, kAtomic, old | value)
KG_ATOMIC(atomicXor, kAtomic, old ^ value)
KG_ATOMIC(atomicInc, kAtomic, old >= value ? 0 : old + 1)
KG_ATOMIC(atomicDec, kAtomic, old == 0 || old > value ? value : old - 1)
KG_ATOMIC(atomicExch, kExchange, value)
#undef KG_ATOMIC

template <class T> __forceinline__ T atomicCAS(T* address, kg::detail::Same<T> expected, kg::detail::Same<T> value) {
  const auto swap = [=](T old) { return __builtin_memcmp(&old, &expected, sizeof(T)) ? old : value; };
  return kg::detail::atomic<kg::sim::Access::kCompareAndSwap>(address, swap);
}

#if defined(__HIP__)

__forceinline__ void __builtin_amdgcn_s_barrier(int line = __builtin_LINE()) { kg_sync_workgroup(line); }
__forceinline__ void __builtin_amdgcn_wave_barrier() { kg_sync_wave(~0ul); }
__forceinline__ void __builtin_amdgcn_fence(int order, const char* scope) {
  const bool releases = order != __ATOMIC_ACQUIRE, is_workgroup = !__builtin_strncmp(scope, "workgroup", 9);
  const bool is_narrower = !__builtin_strncmp(scope, "wavefront", 9) || !__builtin_strncmp(scope, "singlethread", 12);
  if (releases && !is_narrower) kg_fence(!is_workgroup);
}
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
