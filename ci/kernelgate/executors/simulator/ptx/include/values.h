// PTX's types and modifiers, and how a floating-point instruction reads its operands and finishes its result.
//
// A register holds bits. An instruction is a function template of a type and a set of modifiers, from bits to bits.
#pragma once

#include "../../runtime/formats.h"

// Inlined into a long kernel, such a function would cost more time in the compiler than it saves.
#if KG_IS_LONG
#define KG_COSTLY __attribute__((noinline, const))
#else
#define KG_COSTLY inline
#endif

namespace kg::ptx {

using sim::Rounding;

using pred = bool;
using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using s8 = int8_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = int64_t;
using u128 = unsigned __int128;
using s128 = __int128;
using e4m3 = sim::E4m3;
using e5m2 = sim::E5m2;
using f16 = sim::F16;
using bf16 = sim::Bf16;
using tf32 = sim::Tf32;
using f32 = sim::F32;
struct f64 {
  using Bits = u64;
  static constexpr u64 kSign = 1ul << 63;
};

// Each is named after its modifier.
enum Modifier : u64 {
  _rz = 1 << 0,
  _rm = 1 << 1,
  _rp = 1 << 2,
  _rna = 1 << 3,
  _rni = 1 << 4,
  _rzi = 1 << 5,
  _rmi = 1 << 6,
  _rpi = 1 << 7,
  _ftz = 1 << 8,
  _sat = 1 << 9,
  _satfinite = 1 << 10,
  _relu = 1 << 11,
  _approx = 1 << 12,
  _NaN = 1 << 13,
  _xorsign = 1 << 14,
  _lo = 1 << 15,
  _hi = 1 << 16,
  _wide = 1 << 17,
  _l = 1 << 18,
  _clamp = 1 << 19,
  _shiftamt = 1 << 20,
  _add = 1 << 21,
  _f4e = 1 << 22,
  _b4e = 1 << 23,
  _rc8 = 1 << 24,
  _ecl = 1 << 25,
  _ecr = 1 << 26,
  _rc16 = 1 << 27,
};

template <class T> concept Float = requires { T::kSign; };
template <class T> concept Integer = !Float<T>;
template <class A, class B> constexpr bool kIs = __is_same(A, B);
template <class T> constexpr int kWidth = 8 * sizeof(T);
template <class T> constexpr bool kIsSigned = T(-1) < T(0);

template <bool kFirst, class A, class B> struct Choice { using Type = A; };
template <class A, class B> struct Choice<false, A, B> { using Type = B; };
template <bool kFirst, class A, class B> using Either = typename Choice<kFirst, A, B>::Type;

template <class T> struct Register { using Bits = T; };
template <Float T> struct Register<T> { using Bits = typename T::Bits; };
template <class T> using Bits = typename Register<T>::Bits;

// What the host computes in. For a narrow format it is a double, which leaves one rounding that matters.
template <class T> using Number = Either<kIs<T, f32>, float, double>;

constexpr Rounding rounding(u64 modifiers) {
  if (modifiers & (_rz | _rzi)) return Rounding::kTowardZero;
  if (modifiers & (_rm | _rmi)) return Rounding::kDown;
  if (modifiers & (_rp | _rpi)) return Rounding::kUp;
  return modifiers & _rna ? Rounding::kNearestAway : Rounding::kNearestEven;
}

template <Float T, u64 M> inline Bits<T> flushed(Bits<T> bits) {
  constexpr u64 kExponent = kIs<T, f64> ? 0x7fful << 52 : kIs<T, f32> ? 0x7f800000 : kIs<T, f16> ? 0x7c00 : 0x7f80;
  if constexpr (M & _ftz) return bits & kExponent ? bits : bits & T::kSign;
  return bits;
}

template <Float T, u64 M = 0> inline Number<T> number(Bits<T> bits) {
  if constexpr (kIs<T, f32> || kIs<T, f64>) {
    return __builtin_bit_cast(Number<T>, flushed<T, M>(bits));
  } else {
    return T::value(flushed<T, M>(bits));
  }
}

template <Float T, u64 M = 0, class Value> inline Bits<T> result(Value value) {
  if constexpr (M & _sat) value = value > 0 ? value < 1 ? value : 1 : 0;
  if constexpr (M & _relu) value = value <= 0 ? 0 : value;
  if constexpr (kIs<T, f64>) {
    return flushed<T, M>(__builtin_bit_cast(u64, double(value)));
  } else if constexpr (kIs<T, f32> && (kIs<Value, float> || rounding(M) == Rounding::kNearestEven)) {
    return value != value ? T::kNan : flushed<T, M>(__builtin_bit_cast(u32, float(value)));
  } else {
    return flushed<T, M>(T::round(value, rounding(M), M & _satfinite));
  }
}

template <class Value> Value unseen(Value value) {
  asm volatile("" : "+m"(value) : : "memory");
  return value;
}

// Computes in the host's own rounding mode. `unseen` keeps the compiler from moving the work out of that mode.
template <u64 M, class Compute, class... Values> inline auto rounded(Compute compute, Values... values) {
  if constexpr (rounding(M) == Rounding::kNearestEven) {
    return compute(values...);
  } else {
    __builtin_set_flt_rounds(int(rounding(M)));
    const auto value = unseen(compute(unseen(values)...));
    __builtin_set_flt_rounds(int(Rounding::kNearestEven));
    return value;
  }
}

// a + b with an odd last bit if it is inexact. Rounding that to a narrower format is as if rounding once.
inline double sum_to_odd(double a, double b) {
  const double sum = a + b, from_b = sum - a, error = (a - (sum - from_b)) + (b - from_b);
  const u64 bits = __builtin_bit_cast(u64, sum);
  if (!(error < 0 || error > 0) || bits & 1) return sum;
  return __builtin_bit_cast(double, (error > 0) == (sum > 0) ? bits + 1 : bits - 1);
}

template <Integer T> inline T clamped(s128 value) {
  constexpr s128 kMost = (s128(1) << (kWidth<T> - kIsSigned<T>)) - 1, kLeast = kIsSigned<T> ? -kMost - 1 : 0;
  return value < kLeast ? kLeast : value > kMost ? kMost : value;
}

inline u32 pair(u16 low, u16 high) { return low | u32(high) << 16; }

}  // namespace kg::ptx
