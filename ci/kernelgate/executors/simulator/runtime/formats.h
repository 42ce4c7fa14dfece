// The floating-point formats: the value of some bits, and the bits nearest to a value.
#pragma once

#include <kernelgate/detail/integers.h>

namespace kg::sim {

// The first four are numbered as FLT_ROUNDS numbers them.
enum class Rounding { kTowardZero, kNearestEven, kUp, kDown, kNearestAway };

// A format that is narrower than a double. Without an infinity, only the bits after `kLargest` are NaN.
template <class Storage, int kExponentBits, int kMantissaBits, bool kHasInfinity = true> struct Format {
  using Bits = Storage;
  static constexpr int kBias = (1 << (kExponentBits - 1)) - 1;
  static constexpr uint32_t kSign = 1u << (kExponentBits + kMantissaBits), kNan = kSign - 1;
  static constexpr uint32_t kLargest = kHasInfinity ? kNan - (1 << kMantissaBits) : kNan - 1;

  static float value(Bits bits) {
    if constexpr (kExponentBits == 8) return __builtin_bit_cast(float, uint32_t(bits) << (23 - kMantissaBits));
    const uint32_t size = bits & kNan, sign = uint32_t((bits & kSign) != 0) << 31;
    constexpr float kSmallest = __builtin_bit_cast(float, uint32_t(kExponentBits == 8 ? 0 : 128 - kBias - kMantissaBits) << 23);
    const uint32_t subnormal = __builtin_bit_cast(uint32_t, kSmallest * int(size));
    const uint32_t normal = (size << (23 - kMantissaBits)) + ((127 - kBias) << 23);
    const uint32_t special = size << (23 - kMantissaBits) | 0x7f800000u;
    return __builtin_bit_cast(float, sign | (size >> kMantissaBits == 0 ? subnormal : size <= kLargest ? normal : special));
  }

  static Bits round(double value, Rounding rounding = Rounding::kNearestEven, bool saturates = false) {
    constexpr double kSmallestNormal = __builtin_bit_cast(double, uint64_t(1024 - kBias) << 52);
    const double size = __builtin_fabs(value);
    const uint32_t sign = __builtin_signbit(value) ? kSign : 0;
    if (!(size <= 0x1p200)) {
      if (size != size) return kNan;
      if (size == __builtin_inf()) return sign | (kLargest + !saturates);
      return round(__builtin_copysign(0x1p200, value), rounding, saturates);
    }
    const uint64_t binade = __builtin_bit_cast(uint64_t, size < kSmallestNormal ? kSmallestNormal : size) >> 52;
    const double rounder = __builtin_bit_cast(double, (binade + 52 - kMantissaBits) << 52);  // its last place is ours
    uint64_t bits = ((binade - 1024 + kBias) << kMantissaBits) + uint32_t(__builtin_bit_cast(uint64_t, size + rounder));
    const double nearest = size + rounder - rounder;
    const bool is_inward = rounding == Rounding::kTowardZero || rounding == (sign ? Rounding::kUp : Rounding::kDown);
    if (rounding == Rounding::kNearestAway) {
      bits += size - nearest == rounder * 0x1p-53;
    } else if (rounding != Rounding::kNearestEven) {
      bits += is_inward ? -int(nearest > size) : int(nearest < size);
    }
    return sign | (bits <= kLargest ? bits : kLargest + !(saturates || is_inward));
  }
};

using F32 = Format<uint32_t, 8, 23>;
using Tf32 = Format<uint32_t, 8, 10>;  // in a register, these bits are the upper 19
using Bf16 = Format<uint16_t, 8, 7>;
using F16 = Format<uint16_t, 5, 10>;
using E5m2 = Format<uint8_t, 5, 2>;
using E4m3 = Format<uint8_t, 4, 3, false>;

}  // namespace kg::sim
