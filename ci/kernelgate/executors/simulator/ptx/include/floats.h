// The floating-point instructions and the conversions. An approximate one is computed as well as the host can.
#pragma once

#include "values.h"

#define KG_FLOAT template <Float T, u64 M> KG_COSTLY Bits<T>

namespace kg::ptx {

template <Float T, u64 M, class Compute, class... Operands> inline Bits<T> computed(Compute compute, Operands... operands) {
  return result<T, M>(rounded<M>(compute, number<T, M>(operands)...));
}

KG_FLOAT add_(Bits<T> a, Bits<T> b) { return computed<T, M>([](auto x, auto y) { return x + y; }, a, b); }
KG_FLOAT sub_(Bits<T> a, Bits<T> b) { return computed<T, M>([](auto x, auto y) { return x - y; }, a, b); }
KG_FLOAT mul_(Bits<T> a, Bits<T> b) { return computed<T, M>([](auto x, auto y) { return x * y; }, a, b); }

KG_FLOAT fma_(Bits<T> a, Bits<T> b, Bits<T> c) {
  const auto fused = [](auto x, auto y, auto z) {
    if constexpr (sizeof(Bits<T>) == 2) {
      return sum_to_odd(x * y, z);
    } else {
      return __builtin_elementwise_fma(x, y, z);
    }
  };
  return computed<T, M>(fused, a, b, c);
}

KG_FLOAT mad_(Bits<T> a, Bits<T> b, Bits<T> c) { return fma_<T, M>(a, b, c); }

KG_FLOAT div_(Bits<T> a, Bits<T> b) {
  return computed<T, M>([](auto x, auto y) { return M & _approx && __builtin_fabs(y) > 0x1p126 ? x * (0 / y) : x / y; }, a, b);
}

// The approximate forms for FP64 that flush see only the upper half of their operand, and give only an upper half.
template <Float T, u64 M, class Compute> inline Bits<T> by_upper_half(Compute compute, Bits<T> a) {
  if constexpr (kIs<T, f64> && M & _approx && M & _ftz) {
    const u64 bits = computed<T, M>(compute, a >> 32 << 32);
    return (bits << 1 > 0x7fful << 53 ? 0x7fffffff : bits >> 32) << 32;
  }
  return computed<T, M>(compute, a);
}

KG_FLOAT rcp_(Bits<T> a) { return by_upper_half<T, M>([](auto x) { return 1 / x; }, a); }
KG_FLOAT rsqrt_(Bits<T> a) { return by_upper_half<T, M>([](double x) { return 1 / __builtin_sqrt(x); }, a); }
KG_FLOAT sqrt_(Bits<T> a) { return computed<T, M>([](auto x) { return __builtin_elementwise_sqrt(x); }, a); }
KG_FLOAT ex2_(Bits<T> a) { return computed<T, M>([](float x) { return __builtin_exp2f(x); }, a); }
KG_FLOAT lg2_(Bits<T> a) { return computed<T, M>([](float x) { return __builtin_log2f(x); }, a); }
KG_FLOAT sin_(Bits<T> a) { return computed<T, M>([](float x) { return __builtin_sinf(x); }, a); }
KG_FLOAT cos_(Bits<T> a) { return computed<T, M>([](float x) { return __builtin_cosf(x); }, a); }
KG_FLOAT tanh_(Bits<T> a) { return computed<T, M>([](float x) { return __builtin_tanhf(x); }, a); }
KG_FLOAT abs_(Bits<T> a) { return result<T, M>(number<T, M>(a & ~T::kSign)); }
KG_FLOAT neg_(Bits<T> a) { return result<T, M>(number<T, M>(a ^ T::kSign)); }
KG_FLOAT copysign_(Bits<T> sign, Bits<T> size) { return (sign & T::kSign) | (size & ~T::kSign); }

template <Float T, u64 M, bool kLarger> inline Bits<T> extreme(Bits<T> a, Bits<T> b) {
  const Bits<T> sign = M & _xorsign ? (a ^ b) & T::kSign : 0, kept = M & _xorsign ? T::kSign - 1 : -1;
  const auto x = number<T, M>(a & kept), y = number<T, M>(b & kept);
  if (M & _NaN ? x != x || y != y : x != x && y != y) return result<T>(x + y);
  const bool is_less = x < y || (x == y && a & kept & T::kSign);
  return sign | flushed<T, M>((y != y || (x == x && is_less != kLarger) ? a : b) & kept);
}

KG_FLOAT min_(Bits<T> a, Bits<T> b) { return extreme<T, M, false>(a, b); }
KG_FLOAT max_(Bits<T> a, Bits<T> b) { return extreme<T, M, true>(a, b); }

// A comparison is the set of outcomes for which it holds.
enum Outcome { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

template <class T, u64 M, int kOutcomes> inline bool compare(Bits<T> a, Bits<T> b) {
  const auto holds = [](auto x, auto y) {
    constexpr int kOrdered = kOutcomes & kUnordered ? ~kOutcomes & 7 : kOutcomes;
    const bool answers[] = {false, x < y, x == y, x <= y, x > y, x < y || x > y, x >= y, x == x && y == y};
    return answers[kOrdered] != bool(kOutcomes & kUnordered);
  };
  if constexpr (Float<T>) {
    return holds(number<T, M>(a), number<T, M>(b));
  } else {
    return holds(a, b);
  }
}

// One bit for each class, in the order NaN, infinite, normal, subnormal, zero.
template <Float T> inline int class_of(Bits<T> a) { return __builtin_fpclassify(1, 2, 4, 8, 16, number<T>(a)); }

template <u64 M> inline double integral(double value) {
  if (M & _rzi) return __builtin_trunc(value);
  if (M & _rmi) return __builtin_floor(value);
  if (M & _rpi) return __builtin_ceil(value);
  return M & _rni ? __builtin_rint(value) : value;
}

// .ftz flushes only FP32.
template <class T, u64 M> constexpr u64 kFlushing = kIs<T, f32> ? M : M & ~_ftz;

template <Integer To, Integer From, u64 M> inline To cvt_(From a) { return M & _sat ? clamped<To>(a) : To(a); }

template <Integer To, Float From, u64 M> KG_COSTLY To cvt_(Bits<From> a) {
  const double value = integral<M>(number<From, kFlushing<From, M>>(a));
  if (value != value) return kIs<From, f64> || sizeof(To) == 8 ? 1ul << (kWidth<To> - 1) : 0;
  if (value >= 0x1p64) return clamped<To>(s128(1) << 64);
  return clamped<To>(value >= 0 ? s128(u64(value)) : value > -0x1p63 ? s64(value) : -(s128(1) << 63));
}

template <Float To, Integer From, u64 M> KG_COSTLY Bits<To> cvt_(From a) {
  if constexpr (sizeof(From) < 8) {
    return result<To, M>(double(a));
  } else if constexpr (kIs<To, f64>) {
    return a ? result<To, M>(rounded<M>([](double x, double y) { return x + y; }, (a >> 32) * 0x1p32, double(u32(a)))) : 0;
  } else {
    return result<To, M>(sum_to_odd((a >> 32) * 0x1p32, u32(a)));
  }
}

template <Float To, Float From, u64 M> KG_COSTLY Bits<To> cvt_(Bits<From> a) {
  constexpr u64 kOfInput = kIs<To, f16> ? M & ~_ftz : kFlushing<From, M>;  // on the way to FP16, a GPU flushes nothing
  const Bits<To> bits = result<To, kFlushing<To, M>>(integral<M>(number<From, kOfInput>(a)));
  return kIs<To, tf32> ? bits << 13 : bits;
}

}  // namespace kg::ptx
