// The integer, bit and video instructions.
#pragma once

#include "values.h"

#define KG_INTEGER template <Integer T, u64 M> inline

namespace kg::ptx {

template <class T> using Unsigned = Either<sizeof(T) == 8, u64, u32>;  // in which overflow is defined
template <class T> using Product = Either<kIsSigned<T>, Either<sizeof(T) == 8, s128, s64>, Either<sizeof(T) == 8, u128, u64>>;

KG_INTEGER T add_(T a, T b) { return M & _sat ? clamped<T>(s128(a) + b) : Unsigned<T>(a) + b; }
KG_INTEGER T sub_(T a, T b) { return M & _sat ? clamped<T>(s128(a) - b) : Unsigned<T>(a) - b; }
KG_INTEGER T neg_(T a) { return -Unsigned<T>(a); }
KG_INTEGER T abs_(T a) { return a < 0 ? neg_<T, M>(a) : a; }
KG_INTEGER T min_(T a, T b) { return a < b ? a : b; }
KG_INTEGER T max_(T a, T b) { return a > b ? a : b; }
KG_INTEGER T sad_(T a, T b, T c) { return c + (a < b ? Unsigned<T>(b) - a : Unsigned<T>(a) - b); }

KG_INTEGER auto mul_(T a, T b) {
  if constexpr (M & _wide) {
    return Product<T>(a) * b;
  } else {
    return T(M & _hi ? Product<T>(a) * b >> kWidth<T> : Unsigned<T>(a) * b);
  }
}

KG_INTEGER u64 mad_(T a, T b, u64 c) { return M & _sat ? add_<T, M>(mul_<T, M>(a, b), c) : mul_<T, M>(a, b) + c; }
KG_INTEGER T mul24_(T a, T b) { return s64(T(u32(a) << 8) >> 8) * (T(u32(b) << 8) >> 8) >> (M & _hi ? 16 : 0); }
KG_INTEGER T mad24_(T a, T b, T c) { return add_<T, M>(mul24_<T, M>(a, b), c); }

// The caller has ruled out a divisor of 0.
KG_INTEGER T div_(T a, T b) { return kIsSigned<T> && b == T(-1) ? neg_<T, M>(a) : a / b; }
KG_INTEGER T rem_(T a, T b) { return kIsSigned<T> && b == T(-1) ? 0 : a % b; }

template <class T> inline T add_with_carry(Unsigned<T> a, Unsigned<T> b, bool in, bool& out) {
  const u128 sum = u128(a) + b + in;
  return out = sum >> kWidth<T>, sum;
}

template <class T> inline T sub_with_carry(Unsigned<T> a, Unsigned<T> b, bool in, bool& out) {
  const u128 difference = u128(a) - b - in;
  return out = difference >> kWidth<T>, difference;
}

KG_INTEGER T and_(T a, T b) { return a & b; }
KG_INTEGER T or_(T a, T b) { return a | b; }
KG_INTEGER T xor_(T a, T b) { return a ^ b; }
KG_INTEGER T not_(T a) { return a ^ T(-1); }
KG_INTEGER T cnot_(T a) { return !a; }
KG_INTEGER T shl_(T a, u32 by) { return by < kWidth<T> ? Unsigned<T>(a) << by : 0; }
KG_INTEGER T shr_(T a, u32 by) { return by < kWidth<T> ? a >> by : a < 0 ? -1 : 0; }
KG_INTEGER u32 popc_(T a) { return __builtin_popcountg(a); }
KG_INTEGER u32 clz_(T a) { return __builtin_clzg(a, kWidth<T>); }
KG_INTEGER T brev_(T a) { return __builtin_bitreverse64(a) >> (64 - kWidth<T>); }

KG_INTEGER u32 shf_(u32 low, u32 high, u32 by) {
  const u64 both = u64(high) << 32 | low, count = M & _clamp ? by < 32 ? by : 32 : by % 32;
  return M & _l ? both << count >> 32 : both >> count;
}

KG_INTEGER u32 bfind_(T a) {
  const int zeros = __builtin_clzg(Unsigned<T>(a < 0 ? ~a : a), -1);
  return zeros < 0 || M & _shiftamt ? zeros : kWidth<T> - 1 - zeros;
}

inline u64 low_bits(u32 count) { return count < 64 ? (1ul << count) - 1 : ~0ul; }

KG_INTEGER T bfe_(T a, u8 first, u8 count) {
  const u64 field = shr_<T, M>(a, first) & low_bits(count);
  return kIsSigned<T> && count && shr_<T, M>(a, first + count - 1) & 1 ? field | ~low_bits(count) : field;
}

KG_INTEGER T bfi_(T field, T into, u8 first, u8 count) {
  const T mask = shl_<T, M>(low_bits(count), first);
  return (into & ~mask) | (shl_<T, M>(field, first) & mask);
}

KG_INTEGER u32 bmsk_(u32 first, u32 count) {
  return M & _clamp ? shl_<u32, M>(low_bits(count), first) : low_bits(count % 32) << first % 32;
}

KG_INTEGER T szext_(T a, u32 count) { return M & _clamp && count >= 32 ? a : bfe_<T, M>(a, 0, count % 32); }

KG_INTEGER u32 fns_(u32 mask, u32 base, s32 offset) {
  if (offset == 0) return base < 32 && mask >> base & 1 ? base : -1;
  const int step = offset > 0 ? 1 : -1;
  for (u32 at = base; at < 32; at += step) {
    if (mask >> at & 1 && (offset -= step) == 0) return at;
  }
  return -1;
}

KG_INTEGER u32 lop3_(u32 a, u32 b, u32 c, u8 table) {
  u32 bits = 0;
#pragma unroll
  for (int row = 0; row < 8; ++row) bits |= table >> row & 1 ? (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c) : 0;
  return bits;
}

template <Integer T, u64 M> KG_COSTLY u32 prmt_(u32 low, u32 high, u32 selectors) {
  u32 bits = 0;
  for (u32 at = 0, mode = selectors % 4; at < 4; ++at) {
    u32 selector = selectors >> 4 * at & 15;
    if (M & _f4e) selector = mode + at;
    if (M & _b4e) selector = (mode - at) % 8;
    if (M & _rc8) selector = mode;
    if (M & _ecl) selector = at > mode ? at : mode;
    if (M & _ecr) selector = at < mode ? at : mode;
    if (M & _rc16) selector = mode % 2 * 2 + at % 2;
    const s8 byte = (u64(high) << 32 | low) >> selector % 8 * 8;
    bits |= u32(u8(selector & 8 ? byte >> 7 : byte)) << 8 * at;
  }
  return bits;
}

// One of `kParts` equal parts of a word, with the sign of T.
template <class T, int kParts> inline s64 part(u32 word, int at) {
  return T(word << (32 - 32 / kParts * (at + 1))) >> (32 - 32 / kParts);
}

template <int kParts, class A, class B, u64 M> KG_COSTLY u32 dot(u32 a, u32 b, u32 sum) {
#pragma unroll
  for (int at = 0; at < kParts; ++at) sum += part<A, kParts>(a, at) * part<B, 4>(b, M & _hi ? at + 2 : at);
  return sum;
}

template <class A, class B, u64 M> inline u32 dp4a_(u32 a, u32 b, u32 sum) { return dot<4, A, B, M>(a, b, sum); }
template <class A, class B, u64 M> inline u32 dp2a_(u32 a, u32 b, u32 sum) { return dot<2, A, B, M>(a, b, sum); }

// vadd4 and its like: each part's result goes into its place, or with .add onto `sum`.
template <int kParts, class D, class A, class B, u64 M, class Compute> inline u32 video(u32 a, u32 b, u32 sum, Compute compute) {
  using Part = Either<kParts == 4, Either<kIsSigned<D>, s8, u8>, Either<kParts == 2, Either<kIsSigned<D>, s16, u16>, D>>;
  u32 bits = M & _add ? sum : 0;
  for (int at = 0; at < kParts; ++at) {
    s64 value = compute(part<A, kParts>(a, at), part<B, kParts>(b, at));
    if (M & _sat) value = clamped<Part>(value);
    bits += M & _add ? value : (value & low_bits(kWidth<Part>)) << kWidth<Part> * at;
  }
  return bits;
}

}  // namespace kg::ptx
