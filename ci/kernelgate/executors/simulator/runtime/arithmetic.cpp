// Models of the matrix instructions, each with the hardware's lane layout, and of the narrow formats that they read.
#include "runtime.h"

using namespace kg::sim;

namespace {

struct Bf16 {
  using Bits = uint16_t;
  static float value(Bits bits) { return __builtin_bit_cast(float, uint32_t(bits) << 16); }
};

// A sign, an exponent and a mantissa, where the exponent means a finite number.
template <int kExponentBits, int kMantissaBits, int kBias> float finite_value(uint32_t bits) {
  const uint32_t sign = bits >> (kExponentBits + kMantissaBits) << 31;
  const uint32_t exponent = bits >> kMantissaBits & ((1 << kExponentBits) - 1), mantissa = bits & ((1 << kMantissaBits) - 1);
  const float step = __builtin_bit_cast(float, sign | ((exponent ? exponent : 1) + 127 - kBias - kMantissaBits) << 23);
  return step * int((exponent ? 1 << kMantissaBits : 0) + mantissa);
}

struct F16 {
  using Bits = uint16_t;
  static float value(Bits bits) {
    const bool is_finite = (bits & 0x7c00) != 0x7c00;
    return is_finite ? finite_value<5, 10, 15>(bits) : __builtin_bit_cast(float, uint32_t(int16_t(bits)) << 13 | 0x7f800000u);
  }

  // To nearest, ties to even. From a double, so that a fused multiply-add is rounded once.
  static Bits round(double value) {
    const double size = __builtin_fabs(value);
    const Bits sign = __builtin_bit_cast(uint64_t, value) >> 48 & 0x8000;
    if (!(size < 65520)) return size == size ? sign | 0x7c00 : 0x7fff;
    const uint64_t binade = __builtin_bit_cast(uint64_t, size < 0x1p-14 ? 0x1p-14 : size) >> 52;
    const double rounder = __builtin_bit_cast(double, (binade + 42) << 52);  // its last place is FP16's
    return sign | (((binade - 1009) << 10) + uint32_t(__builtin_bit_cast(uint64_t, size + rounder)));
  }
};

template <bool kFnuz> struct E4m3 {
  using Bits = uint8_t;
  static float value(Bits bits) {
    return (kFnuz ? bits == 0x80 : (bits & 0x7f) == 0x7f) ? __builtin_nanf("") : finite_value<4, 3, kFnuz ? 8 : 7>(bits);
  }
};

struct Place {
  int row, column;
};

// A layout gives the place in its matrix of element `e` of lane `l`.
struct Gfx12Wmma {
  static constexpr int kM = 16, kN = 16, kK = 16, kSums = 8;
  static Place a(int l, int e) { return {l % 16, e / 4 * 8 + l / 16 * 4 + e % 4}; }
  static Place b(int l, int e) { return {e / 4 * 8 + l / 16 * 4 + e % 4, l % 16}; }
  static Place d(int l, int e) { return {l / 16 * 8 + e, l % 16}; }
};

template <int kDepth> struct Gfx9Mfma {
  static constexpr int kM = 16, kN = 16, kK = kDepth, kSums = 4;
  static Place a(int l, int e) { return {l % 16, l / 16 * kK / 4 + e}; }
  static Place b(int l, int e) { return {l / 16 * kK / 4 + e, l % 16}; }
  static Place d(int l, int e) { return {l / 16 * 4 + e, l % 16}; }
};

template <int kDepth> struct PtxM16N8 {
  static constexpr int kM = 16, kN = 8, kK = kDepth, kSums = 4;
  static Place a(int l, int e) { return {l / 4 + e / 2 % 2 * 8, e / 4 * 8 + l % 4 * 2 + e % 2}; }
  static Place b(int l, int e) { return {e / 2 * 8 + l % 4 * 2 + e % 2, l / 4}; }
  static Place d(int l, int e) { return {l / 4 + e / 2 * 8, l % 4 * 2 + e % 2}; }
};

// Four separate 8x8 products, each on two quads of lanes: here the diagonal blocks of one large product.
template <bool kBByRows> struct PtxM8N8K4 {
  static constexpr int kM = 32, kN = 32, kK = 4, kSums = 8;
  static int block(int l) { return l / 4 % 4 * 8; }
  static int half(int l) { return block(l) + l / 16 * 4; }
  static Place a(int l, int e) { return {half(l) + l % 4, e}; }
  static Place b(int l, int e) { return kBByRows ? Place{l % 4, half(l) + e} : Place{e, half(l) + l % 4}; }
  static Place d(int l, int e) { return {half(l) + (l & 1) + (e & 2), block(l) + (e & 5) + (l & 2)}; }
};

struct Fragments {
  const void *a, *b;
  void* d;
};

template <class Layout, class Element> void multiply(void* const* slots) {
  constexpr int kM = Layout::kM, kN = Layout::kN, kK = Layout::kK;
  using Bits = const typename Element::Bits*;
  float a[kM][kK], b[kK][kN], product[kM][kN] = {};
  for (int lane = 0; lane < kWave; ++lane) {
    const Fragments& held = slot_of<Fragments>(slots, lane);
    for (int e = 0; e < kM * kK / kWave; ++e) {
      a[Layout::a(lane, e).row][Layout::a(lane, e).column] = Element::value(static_cast<Bits>(held.a)[e]);
    }
    for (int e = 0; e < kK * kN / kWave; ++e) {
      b[Layout::b(lane, e).row][Layout::b(lane, e).column] = Element::value(static_cast<Bits>(held.b)[e]);
    }
  }
  for (int m = 0; m < kM; ++m) {
    for (int k = 0; k < kK; ++k) {
      for (int n = 0; n < kN; ++n) product[m][n] += a[m][k] * b[k][n];
    }
  }
  for (int lane = 0; lane < kWave; ++lane) {
    float* d = static_cast<float*>(slot_of<Fragments>(slots, lane).d);
    for (int e = 0; e < Layout::kSums; ++e) d[e] += product[Layout::d(lane, e).row][Layout::d(lane, e).column];
  }
}

void issue(Combine product, Fragments slot, uint32_t site) { wave_instruction(kWholeWave, product, &slot, site); }

}  // namespace

#if KG_WAVE_SIZE == 64

void kg_gfx9_mfma_f16(const void* a, const void* b, void* d) {
  issue(multiply<Gfx9Mfma<16>, F16>, {a, b, d}, KG_CALLER);
}

void kg_gfx9_mfma_fp8(const void* a, const void* b, void* d, bool fnuz) {
  issue(fnuz ? multiply<Gfx9Mfma<32>, E4m3<true>> : multiply<Gfx9Mfma<32>, E4m3<false>>, {a, b, d}, KG_CALLER);
}

#else

void kg_gfx12_wmma_bf16(const void* a, const void* b, void* d) {
  issue(multiply<Gfx12Wmma, Bf16>, {a, b, d}, KG_CALLER);
}

void kg_ptx_mma_m16n8k8_f16(const void* a, const void* b, void* d) {
  issue(multiply<PtxM16N8<8>, F16>, {a, b, d}, KG_CALLER);
}

void kg_ptx_mma_m16n8k16_f16(const void* a, const void* b, void* d) {
  issue(multiply<PtxM16N8<16>, F16>, {a, b, d}, KG_CALLER);
}

void kg_ptx_mma_m16n8k16_bf16(const void* a, const void* b, void* d) {
  issue(multiply<PtxM16N8<16>, Bf16>, {a, b, d}, KG_CALLER);
}

void kg_ptx_mma_m8n8k4_f16(const void* a, const void* b, void* d, bool b_by_rows) {
  issue(b_by_rows ? multiply<PtxM8N8K4<true>, F16> : multiply<PtxM8N8K4<false>, F16>, {a, b, d}, KG_CALLER);
}

#endif

float kg_from_f16(uint16_t bits) { return F16::value(bits); }
uint16_t kg_to_f16(float value) { return F16::round(value); }

uint32_t kg_fma_f16x2(uint32_t a, uint32_t b, uint32_t c) {
  const auto half = [=](int shift) {
    return F16::round(double(F16::value(a >> shift)) * F16::value(b >> shift) + F16::value(c >> shift));
  };
  return half(0) | uint32_t(half(16)) << 16;
}
