// FP16 and FP8 E4M3 on every arch, with no vendor header. Conversions round to nearest, ties to even.
#pragma once

#include "device.h"

namespace kg {

struct f16 {
  uint16_t bits;
};

// Two in one register. The low half comes first in memory.
struct f16x2 {
  uint32_t bits;
};

#if defined(KG_SIMULATED)

KG_INLINE float to_float(f16 value) { return kg_from_f16(value.bits); }
KG_INLINE f16 to_f16(float value) { return {kg_to_f16(value)}; }
KG_INLINE f16x2 multiply_add(f16x2 a, f16x2 b, f16x2 c) { return {kg_fma_f16x2(a.bits, b.bits, c.bits)}; }

#elif defined(__HIP__)

KG_INLINE float to_float(f16 value) { return __builtin_bit_cast(_Float16, value); }
KG_INLINE f16 to_f16(float value) { return __builtin_bit_cast(f16, _Float16(value)); }

KG_INLINE f16x2 multiply_add(f16x2 a, f16x2 b, f16x2 c) {
#pragma clang fp contract(on)
  using Pair = _Float16 __attribute__((ext_vector_type(2)));
  return __builtin_bit_cast(f16x2, __builtin_bit_cast(Pair, a) * __builtin_bit_cast(Pair, b) + __builtin_bit_cast(Pair, c));
}

#else

KG_INLINE float to_float(f16 value) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
}

KG_INLINE f16 to_f16(float value) {
  f16 rounded;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(rounded.bits) : "f"(value));
  return rounded;
}

KG_INLINE f16x2 multiply_add(f16x2 a, f16x2 b, f16x2 c) {
  asm("fma.rn.f16x2 %0, %1, %2, %0;" : "+r"(c.bits) : "r"(a.bits), "r"(b.bits));
  return c;
}

#endif

KG_INLINE f16x2 to_f16x2(float low, float high) {
#if __CUDA_ARCH__ >= 800 && !defined(KG_SIMULATED)
  f16x2 rounded;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(rounded.bits) : "f"(high), "f"(low));
  return rounded;
#else
  return {to_f16(low).bits | uint32_t(to_f16(high).bits) << 16};
#endif
}

// Two floats as the 16-bit type T, in one register.
template <class T> KG_INLINE uint32_t pack(float low, float high);
template <> KG_INLINE uint32_t pack<f16>(float low, float high) { return to_f16x2(low, high).bits; }
template <> KG_INLINE uint32_t pack<bf16>(float low, float high) {
#if __CUDA_ARCH__ >= 800 && !defined(KG_SIMULATED)
  uint32_t rounded;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(rounded) : "f"(high), "f"(low));
  return rounded;
#else
  return to_bf16(low).bits | uint32_t(to_bf16(high).bits) << 16;
#endif
}

// Adding -0 keeps the sign of a zero.
KG_INLINE f16x2 operator*(f16x2 a, f16x2 b) { return multiply_add(a, b, {0x80008000u}); }
KG_INLINE f16x2 operator-(f16x2 a, f16x2 b) { return multiply_add(b, {0xbc00bc00u}, a); }

// The arch's own kind: FNUZ on gfx942 (bias 8, up to 240), and OCP elsewhere (bias 7, up to 448).
struct e4m3 {
  uint8_t bits;
};

// Two of them, exactly. What becomes of a NaN depends on the arch.
KG_INLINE f16x2 widen_e4m3x2(uint16_t both) {
#if __CUDA_ARCH__ >= 890 && !defined(KG_SIMULATED)
  f16x2 wide;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(wide.bits) : "h"(both));
  return wide;
#else
#if defined(__gfx942__)
  constexpr f16x2 kBiasGap = {0x58005800u};  // 2^(15 - 8)
#else
  constexpr f16x2 kBiasGap = {0x5c005c00u};  // 2^(15 - 7)
#endif
  const uint32_t high_bytes = __byte_perm(both, 0, 0x1404);
  return f16x2{(high_bytes & 0x80008000u) | (high_bytes >> 1 & 0x3f803f80u)} * kBiasGap;
#endif
}

// The lower or the upper two of four. On NVIDIA, a shift would cost an instruction of its own.
KG_INLINE f16x2 widen_e4m3x2(uint32_t four, bool upper) {
#if __CUDA_ARCH__ >= 890 && !defined(KG_SIMULATED)
  uint16_t halves[2];
  asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(four));
  return widen_e4m3x2(upper ? halves[1] : halves[0]);
#else
  return widen_e4m3x2(four >> upper * 16);
#endif
}

KG_INLINE float to_float(e4m3 value) { return to_float(f16{uint16_t(widen_e4m3x2(value.bits).bits)}); }

}  // namespace kg
