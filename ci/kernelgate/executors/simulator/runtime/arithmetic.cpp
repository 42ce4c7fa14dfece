// Models of the matrix instructions, each with the hardware's lane layout.
#include "formats.h"
#include "runtime.h"

using namespace kg::sim;

namespace {

// AMD's older FP8. Its bias is 8, its largest exponent is finite throughout, and the bits of -0 are its NaN.
struct E4m3Fnuz {
  using Bits = uint8_t;
  static float value(Bits bits) {
    if ((bits & 0x7f) == 0x7f) return bits & 0x80 ? -240 : 240;
    return bits == 0x80 ? __builtin_nanf("") : E4m3::value(bits) / 2;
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
  issue(fnuz ? multiply<Gfx9Mfma<32>, E4m3Fnuz> : multiply<Gfx9Mfma<32>, E4m3>, {a, b, d}, KG_CALLER);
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
