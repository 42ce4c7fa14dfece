// mma, wmma, ldmatrix and movmatrix.
//
// A fragment is a sequence of tiles. In each, lane 4r + p holds the p-th quarter of line r: a row of A or C, or a column
// of B. That is the documented layout of mma, except m8n8k4 for FP16. wmma's is not documented, and gets the same.
#include "spaces.h"

namespace kg::ptx {

using namespace sim;

namespace {

constexpr int kMostElements = 16 * 256;

constexpr int width(Element element) {
  constexpr int kBits[] = {1, 4, 4, 8, 8, 8, 8, 16, 16, 32, 32, 32, 64};
  return kBits[int(element)];
}

struct Layout {
  Operand operand;
  int lines, length, run;  // a run is the neighbouring elements that a lane holds of one tile

  Layout(Operand operand, Element element, int lines, int length)
      : operand(operand),
        lines(lines),
        length(length),
        run(operand == Operand::c ? 2
            : width(element) < 32 ? 32 / width(element)
                                  : 1) {}

  int tiles() const { return lines * length / (kWave * run); }

  // Where a lane's run in a tile starts, if the lines lie one after the other. wmma repeats its tiles to fill a fragment.
  int start(int lane, int tile) const {
    const int down = lines / 8, along = length / (4 * run), own = tile % tiles();
    const int line = operand == Operand::b ? own / along : own % down, step = operand == Operand::b ? own % along : own / down;
    return (line * 8 + lane / 4) * length + (step * 4 + lane % 4) * run;
  }
};

u64 bits_at(const void* bytes, int width, size_t at) {
  if (width < 8) return static_cast<const u8*>(bytes)[at * width / 8] >> at * width % 8 & ((1 << width) - 1);
  if (width <= 16) return width == 8 ? static_cast<const u8*>(bytes)[at] : static_cast<const u16*>(bytes)[at];
  return width == 32 ? static_cast<const u32*>(bytes)[at] : static_cast<const u64*>(bytes)[at];
}

template <class Sum> void decode(Sum* values, const void* registers, Element element, int count) {
  const auto each = [&](int width, auto value) {
    for (int at = 0; at < count; ++at) values[at] = value(bits_at(registers, width, at));
  };
  switch (element) {
    case Element::s4: return each(4, [](u8 bits) { return s8(bits << 4) >> 4; });
    case Element::s8: return each(8, [](s8 bits) { return bits; });
    case Element::s32: return each(32, [](s32 bits) { return bits; });
    case Element::e4m3: return each(8, [](u8 bits) { return e4m3::value(bits); });
    case Element::e5m2: return each(8, [](u8 bits) { return e5m2::value(bits); });
    case Element::f16: return each(16, [](u16 bits) { return f16::value(bits); });
    case Element::bf16: return each(16, [](u16 bits) { return bf16::value(bits); });
    case Element::tf32: return each(32, [](u32 bits) { return tf32::value(bits >> 13); });
    case Element::f32: return each(32, [](u32 bits) { return f32::value(bits); });
    case Element::f64: return each(64, [](u64 bits) { return number<f64>(bits); });
    default: return each(width(element), [](u8 bits) { return bits; });
  }
}

template <class Sum> void encode(void* registers, const MatrixProduct& product, int at, Sum sum) {
  if (product.d == Element::f16) static_cast<u16*>(registers)[at] = result<f16>(double(sum));
  if (product.d == Element::f32) static_cast<u32*>(registers)[at] = result<f32>(float(sum));
  if (product.d == Element::f64) static_cast<u64*>(registers)[at] = result<f64>(double(sum));
  if (product.d == Element::s32) static_cast<s32*>(registers)[at] = product.saturates ? clamped<s32>(s64(sum)) : s32(s64(sum));
}

struct Operands {
  const MatrixProduct* product;
  void* d;
  const void* sources[3];
};

// Fills `matrix` by rows, also for B.
template <class Value> void collect(Value* matrix, void* const* slots, const Layout& layout, Element element) {
  const int count = layout.tiles() * layout.run, bytes = count * width(element) / 8;
  alignas(16) char registers[kMostElements];
  Value values[kMostElements];
  for (int lane = 0; lane < kWave; ++lane) {
    const u32* own = static_cast<const u32*>(slot_of<Operands>(slots, lane).sources[int(layout.operand)]);
#pragma clang loop vectorize(disable) unroll(disable)
    for (int at = 0; at < bytes / 4; ++at) reinterpret_cast<volatile u32*>(registers + lane * bytes)[at] = own[at];
  }
  decode(values, registers, element, kWave * count);
  const bool is_b = layout.operand == Operand::b;
  const int line_step = is_b ? 1 : layout.length, step = is_b ? layout.lines : 1;
  for (int tile = 0; tile < layout.tiles(); ++tile) {
    const int start = layout.start(0, tile);
    Value* corner = matrix + start / layout.length * line_step + start % layout.length * step;
    for (int e = 0; e < layout.run; ++e) {
      for (int lane = 0; lane < kWave; ++lane) {
        corner[lane / 4 * line_step + (lane % 4 * layout.run + e) * step] = values[lane * count + tile * layout.run + e];
      }
    }
  }
}

// `Value` holds the products and their sum. For integers a float does so exactly, and is the faster.
template <class Value, class Sum> void multiply_tiles(void* const* slots) {
  const MatrixProduct& product = *slot_of<Operands>(slots, 0).product;
  const int m = product.m, n = product.n, k = product.k;
  const Layout of_c = {Operand::c, product.c, m, n};
  Value a[kMostElements], b[kMostElements];
  Sum c[16 * 16];
  collect(a, slots, {Operand::a, product.a, m, k}, product.a);
  collect(b, slots, {Operand::b, product.b, n, k}, product.b);
  collect(c, slots, of_c, product.c);
  for (int row = 0; row < m; ++row) {
    for (int column = 0; column < n; column += 8) {
      Value sums[8] = {};
      Sum* total = c + row * n + column;
      for (int at = 0; at < k; ++at) {
        const Value x = a[row * k + at], *y = b + at * n + column;
        if constexpr (kIs<Value, double>) {
          for (int e = 0; e < 8; ++e) total[e] = __builtin_fma(x, y[e], total[e]);
        } else if (product.is_xor) {
          for (int e = 0; e < 8; ++e) sums[e] += x != y[e];
        } else {
          for (int e = 0; e < 8; ++e) sums[e] += x * y[e];
        }
      }
      for (int e = 0; e < 8 && !kIs<Value, double>; ++e) total[e] += sums[e];
    }
  }
  for (int tile = 0; tile < of_c.tiles(); ++tile) {
    const Sum* corner = c + of_c.start(0, tile);
    for (int lane = 0; lane < kWave; ++lane) {
      for (int e = 0; e < 2; ++e)
        encode(slot_of<Operands>(slots, lane).d, product, 2 * tile + e, corner[lane / 4 * n + lane % 4 * 2 + e]);
    }
  }
}

// Four separate products of 8 x 8 x 4, each on a quad of lanes and the quad 16 above it.
void multiply_by_quads(void* const* slots) {
  const MatrixProduct& product = *slot_of<Operands>(slots, 0).product;
  const auto place = [](Element element, int lane, int e) {
    const int upper = lane / 16 * 4;
    return element == Element::f16 ? (upper + lane % 4) * 8 + e : (upper + (lane & 1) + (e & 2)) * 8 + (e & 5) + (lane & 2);
  };
  float a[4][8][4], b[4][8][4], c[4][64];
  for (int lane = 0; lane < kWave; ++lane) {
    const auto& sources = slot_of<Operands>(slots, lane).sources;
    const int quad = lane / 4 % 4, upper = lane / 16 * 4, own = lane % 4;
    float values[8];
    decode(values, sources[0], product.a, 4);
    decode(values + 4, sources[1], product.b, 4);
    for (int e = 0; e < 4; ++e) {
      (product.a_by_rows ? a[quad][upper + own][e] : a[quad][upper + e][own]) = values[e];
      (product.b_by_rows ? b[quad][upper + e][own] : b[quad][upper + own][e]) = values[4 + e];
    }
    decode(values, sources[2], product.c, 8);
    for (int e = 0; e < 8; ++e) c[quad][place(product.c, lane, e)] = values[e];
  }
  for (int lane = 0; lane < kWave; ++lane) {
    for (int e = 0, quad = lane / 4 % 4; e < 8; ++e) {
      const int at = place(product.d, lane, e);
      float sum = 0;
      for (int k = 0; k < 4; ++k) sum += a[quad][at / 8][k] * b[quad][at % 8][k];
      encode(slot_of<Operands>(slots, lane).d, product, e, c[quad][at] + sum);
    }
  }
}

void* checked(Space space, u64 address, int bytes, bool writes, u32 site) {
  address = reinterpret_cast<u64>(located(space, address));
  if (bytes == 1) return (writes ? plain<Space::kGeneric, 1, true> : plain<Space::kGeneric, 1, false>)(address, site, 0);
  if (bytes == 2) return (writes ? plain<Space::kGeneric, 2, true> : plain<Space::kGeneric, 2, false>)(address, site, 0);
  if (bytes == 4) return (writes ? plain<Space::kGeneric, 4, true> : plain<Space::kGeneric, 4, false>)(address, site, 0);
  return (writes ? plain<Space::kGeneric, 8, true> : plain<Space::kGeneric, 8, false>)(address, site, 0);
}

}  // namespace

void multiply(const MatrixProduct& product, void* d, const void* a, const void* b, const void* c, u32 site) {
  Combine combine = product.d == Element::s32 ? multiply_tiles<float, double> : multiply_tiles<float, float>;
  if (product.d == Element::f64) combine = multiply_tiles<double, double>;
  if (product.a == Element::f16 && product.k == 4) combine = multiply_by_quads;
  Operands slot = {&product, d, {a, b, c}};
  wave_instruction(kWholeWave, combine, &slot, site);
}

// The wave acts as one here, so its lanes are in order before and after.
void move_fragment(const Fragment& fragment, void* registers, bool stores, Space space, u64 address, u32 stride, u32 site) {
  const bool is_b = fragment.operand == Operand::b, is_along_memory = fragment.is_by_rows != is_b;
  const Layout layout = {fragment.operand, fragment.element, is_b ? fragment.columns : fragment.rows,
                         is_b ? fragment.rows : fragment.columns};
  const int bits = width(fragment.element), count = fragment.registers * (bits == 64 ? 64 : 32) / bits;
  const int together = is_along_memory && bits < 32 ? 32 / bits : 1, bytes = together * bits / 8;
  sim::sync_wave(kWholeWave, site);
  for (int e = 0; e < count; e += together) {
    const u64 at = layout.start(current->id % kWave, e / layout.run) + e % layout.run;
    const u64 line = at / layout.length, along = at % layout.length;
    void* memory =
        checked(space, address + (is_along_memory ? line * stride + along : along * stride + line) * bits / 8, bytes, stores, site);
    char* own = static_cast<char*>(registers) + e * bits / 8;
    stores ? __builtin_memcpy(memory, own, bytes) : __builtin_memcpy(own, memory, bytes);
  }
  sim::sync_wave(kWholeWave, site);
}

void load_matrices(void* registers, Space space, u64 row, int count, bool transposed, u32 site) {
  sim::sync_wave(kWholeWave, site);
  sim::load_matrices(registers, located(space, row), count, transposed, site);
}

u32 transpose(u32 word, u32 site) {
  const Combine swap = [](void* const* slots) {
    u16 matrix[64];
    for (int lane = 0; lane < kWave; ++lane) reinterpret_cast<u32*>(matrix)[lane] = slot_of<u32>(slots, lane);
    for (int lane = 0; lane < kWave; ++lane)
      slot_of<u32>(slots, lane) = pair(matrix[lane % 4 * 16 + lane / 4], matrix[lane % 4 * 16 + 8 + lane / 4]);
  };
  wave_instruction(kWholeWave, swap, &word, site);
  return word;
}

}  // namespace kg::ptx
