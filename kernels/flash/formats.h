// What a KV cache may hold beside FP16: E4M3, and ggml's blocks of 32 values.
//
// A format gives the bytes of a unit of 64 values, and pair(bytes, chunk, i): values chunk + i and the next as FP16,
// where chunk is a multiple of 8 and i is 0, 2, 4 or 6.
// It reads through bytes.at(offset), two bytes at a time, because a block starts on any even address.
#pragma once

#include <kernelgate/copy.h>
#include <kernelgate/narrow.h>

using kg::f16;
using kg::f16x2;

constexpr int kUnit = 64;
constexpr int kChunk = 8;  // FP16 values in 16 bytes

// Half of a register. Taking it out costs nothing, if it is moved anyway.
struct TwoBytes {
  uint32_t word;
  bool upper;

  KG_INLINE uint16_t value() const { return upper ? word >> 16 : word; }
  KG_INLINE f16x2 twice() const { return {__byte_perm(word, 0, upper ? 0x3232 : 0x1010)}; }
  // Each byte becomes the low byte of an FP16.
  KG_INLINE f16x2 each_under(uint8_t high_byte) const { return {__byte_perm(word, high_byte, upper ? 0x4342 : 0x4140)}; }
};

struct InRegisters {
  const uint32_t* words;
  KG_INLINE TwoBytes at(int offset) const { return {words[offset / 4], offset % 4 != 0}; }
};

struct InMemory {
  const uint16_t* halves;
  KG_INLINE TwoBytes at(int offset) const { return {halves[offset / 2], false}; }
};

// Or BF16: a cache of the queries' own type is copied as it is.
struct fp16 {
  static constexpr int kUnitBytes = 2 * kUnit;
};

struct fp8 {
  static constexpr int kUnitBytes = kUnit;
  template <class Bytes> static KG_INLINE f16x2 pair(Bytes bytes, int chunk, int i) {
    return kg::widen_e4m3x2(bytes.at(chunk + i).value());
  }
};

template <class Format> constexpr bool kIsFp16 = Format::kUnitBytes == fp16::kUnitBytes;

// A block is an FP16 scale, perhaps an FP16 minimum, perhaps 32 fifth bits, and the codes. Codes of under 8 bits keep
// values 0 to 15 in the low nibbles of 16 bytes, and the others in the high ones.
template <int kBits, bool kHasMinimum> struct Blocks {
  static constexpr int kFifthBitsAt = kHasMinimum ? 4 : 2, kCodesAt = kFifthBitsAt + (kBits == 5 ? 4 : 0);
  static constexpr int kBlockBytes = kCodesAt + (kBits == 8 ? 32 : 16), kUnitBytes = 2 * kBlockBytes;
  static constexpr int kZero = kHasMinimum ? 0 : 1 << (kBits - 1);

  // From 1024 on, an FP16's last bit counts ones, and from 64 on its fifth bit does. So a code needs no conversion, and a high
  // nibble no shift. Whole words are masked, so that adjacent pairs share the work.
  template <class Bytes> static KG_INLINE f16x2 steps_from_zero(Bytes bytes, int block, int chunk, int i) {
    const int shift = kBits == 8 ? 0 : chunk / 16 * 4, high_byte = shift ? 0x54 : 0x64;
    TwoBytes codes = bytes.at(block + kCodesAt + (kBits == 8 ? chunk : chunk % 16) + i);
    codes.word = kBits == 8 ? codes.word ^ 0x80808080u : codes.word & 0x0f0f0f0fu << shift;
    f16x2 biased = codes.each_under(high_byte);
    if constexpr (kBits == 5) {
      const uint32_t fifth = bytes.at(block + kFifthBitsAt + chunk / 16 * 2).value() >> (chunk % 16 + i);
      biased.bits |= ((fifth & 1) << 4 | (fifth & 2) << 19) << shift;
    }
    return biased - f16x2{(high_byte << 8 | kZero << shift) * 0x00010001u};
  }

  template <class Bytes> static KG_INLINE f16x2 pair(Bytes bytes, int chunk, int i) {
    const int block = chunk / 32 * kBlockBytes;
    const f16x2 steps = steps_from_zero(bytes, block, chunk % 32, i);
    if constexpr (kHasMinimum) return kg::multiply_add(steps, bytes.at(block).twice(), bytes.at(block + 2).twice());
    return steps * bytes.at(block).twice();
  }
};

struct q4_0 : Blocks<4, false> {};
struct q4_1 : Blocks<4, true> {};
struct q5_0 : Blocks<5, false> {};
struct q5_1 : Blocks<5, true> {};
struct q8_0 : Blocks<8, false> {};

// Eight values from `first` on.
template <class Format, class Bytes> KG_INLINE kg::Words<4> expand_chunk(Bytes bytes, int first) {
  kg::Words<4> chunk;
#pragma unroll
  for (int w = 0; w < 4; ++w) chunk.word[w] = Format::pair(bytes, first, 2 * w).bits;
  return chunk;
}
