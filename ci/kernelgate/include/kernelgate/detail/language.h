// The part of the CUDA and HIP language that is plain C++, for bare clang and the simulator.
//
// The includer defines __device__, the thread indices, and kg::detail's lane(), permute() and ballot().
#pragma once

#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define KG_BUILTIN __device__ __forceinline__

constexpr int warpSize = KG_WAVE_SIZE;

#define KG_VECTORS(name, T)                                       \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };              \
  struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };        \
  KG_BUILTIN name##2 make_##name##2(T x, T y) { return {x, y}; }  \
  KG_BUILTIN name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
KG_VECTORS(float, float)
KG_VECTORS(int, int)
KG_VECTORS(uint, unsigned)
KG_VECTORS(short, short)
KG_VECTORS(ushort, unsigned short)
KG_VECTORS(char, signed char)
KG_VECTORS(uchar, unsigned char)
#undef KG_VECTORS

template <class A, class B> KG_BUILTIN auto min(A a, B b) { return b < a ? b : a; }
template <class A, class B> KG_BUILTIN auto max(A a, B b) { return a < b ? b : a; }
KG_BUILTIN float min(float a, float b) { return __builtin_fminf(a, b); }
KG_BUILTIN float max(float a, float b) { return __builtin_fmaxf(a, b); }

// These are the functions that AMD's back end compiles with no device library.
KG_BUILTIN float fminf(float a, float b) { return __builtin_fminf(a, b); }
KG_BUILTIN float fmaxf(float a, float b) { return __builtin_fmaxf(a, b); }
KG_BUILTIN float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
KG_BUILTIN float fabsf(float x) { return __builtin_fabsf(x); }
KG_BUILTIN float floorf(float x) { return __builtin_floorf(x); }
KG_BUILTIN float ceilf(float x) { return __builtin_ceilf(x); }
KG_BUILTIN float rintf(float x) { return __builtin_rintf(x); }
KG_BUILTIN float sqrtf(float x) { return __builtin_sqrtf(x); }
KG_BUILTIN float rsqrtf(float x) { return 1.0f / __builtin_sqrtf(x); }
KG_BUILTIN float expf(float x) { return __builtin_expf(x); }
KG_BUILTIN float exp2f(float x) { return __builtin_exp2f(x); }
KG_BUILTIN float logf(float x) { return __builtin_logf(x); }
KG_BUILTIN float log2f(float x) { return __builtin_log2f(x); }
KG_BUILTIN float __expf(float x) { return __builtin_expf(x); }
KG_BUILTIN float __logf(float x) { return __builtin_logf(x); }

KG_BUILTIN unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
KG_BUILTIN float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
KG_BUILTIN int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
KG_BUILTIN float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
KG_BUILTIN int __popc(unsigned x) { return __builtin_popcount(x); }
KG_BUILTIN int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
KG_BUILTIN unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const auto pick = [=](int i) { return unsigned((uint64_t(high) << 32 | low) >> (selector >> 4 * i & 7) * 8 & 0xff) << 8 * i; };
  return pick(0) | pick(1) | pick(2) | pick(3);
}
template <class T> KG_BUILTIN T __ldg(const T* address) { return *address; }

namespace kg::detail {

// The type of an atomic's operand, which follows from its address alone.
template <class T> struct Identity {
  using Type = T;
};
template <class T> using Same = typename Identity<T>::Type;

template <class T> KG_BUILTIN T from_lane(uint64_t mask, T value, int source) {
  static_assert(sizeof(T) <= 8, "a shuffle moves at most 8 bytes");
  uint32_t words[2] = {};
  __builtin_memcpy(words, &value, sizeof(T));
  words[0] = permute(mask, words[0], source);
  if constexpr (sizeof(T) > 4) words[1] = permute(mask, words[1], source);
  __builtin_memcpy(&value, words, sizeof(T));
  return value;
}

// A wave is cut into groups of `width` lanes. A lane whose source lies outside its group keeps its own value.
KG_BUILTIN int source_index(int index, int width) { return (lane() & -width) + (index & (width - 1)); }
KG_BUILTIN int source_xor(int bits, int width) { return (lane() ^ bits) < (lane() & -width) + width ? lane() ^ bits : lane(); }
KG_BUILTIN int source_down(int delta, int width) { return (lane() & (width - 1)) + delta < width ? lane() + delta : lane(); }
KG_BUILTIN int source_up(int delta, int width) { return (lane() & (width - 1)) >= delta ? lane() - delta : lane(); }

}  // namespace kg::detail

#define KG_SHUFFLE(name, source)                                                                          \
  template <class T> KG_BUILTIN T name##_sync(uint64_t mask, T value, int which, int width = warpSize) {  \
    return kg::detail::from_lane(mask, value, kg::detail::source(which, width));                          \
  }                                                                                                       \
  template <class T> KG_BUILTIN T name(T value, int which, int width = warpSize) {                        \
    return name##_sync(~0ul, value, which, width);                                                        \
  }
KG_SHUFFLE(__shfl, source_index)
KG_SHUFFLE(__shfl_xor, source_xor)
KG_SHUFFLE(__shfl_down, source_down)
KG_SHUFFLE(__shfl_up, source_up)
#undef KG_SHUFFLE

KG_BUILTIN uint64_t __ballot_sync(uint64_t mask, int vote) { return kg::detail::ballot(mask, vote); }
KG_BUILTIN uint64_t __ballot(int vote) { return kg::detail::ballot(~0ul, vote); }

#undef KG_BUILTIN
