// The baseline route: cast K and V to FP16, then attend to those. It has the same tiles and loop as the new route.
#include "attention.h"

namespace {

constexpr int kCastThreads = 256;
template <int kHead> using Tiles = Tiling<kHead, (kg::kAsyncCopies ? 64 : 32)>;

}  // namespace

// A thread writes 16 bytes.
template <class Format> __global__ void __launch_bounds__(kCastThreads) cast(f16* out, const uint16_t* blocks, size_t values) {
  const size_t first = (size_t(blockIdx.x) * kCastThreads + threadIdx.x) * kChunk;
  const InMemory unit = {blocks + first / kUnit * (Format::kUnitBytes / 2)};
  if (first < values) expand_chunk<Format>(unit, first % kUnit).store(out + first);
}

template <int kHead> __global__ void __launch_bounds__(Tiles<kHead>::kThreads) flash_f16(Arguments call, int tile_heads) {
  flash::attend<Tiles<kHead>, fp16, fp16>(Work<Tiles<kHead>, true>{call, tile_heads});
}

template __global__ void cast<q4_0>(f16*, const uint16_t*, size_t);
template __global__ void cast<q4_1>(f16*, const uint16_t*, size_t);
template __global__ void cast<q5_0>(f16*, const uint16_t*, size_t);
template __global__ void cast<q5_1>(f16*, const uint16_t*, size_t);
template __global__ void cast<q8_0>(f16*, const uint16_t*, size_t);

template __global__ void flash_f16<64>(Arguments, int);
template __global__ void flash_f16<128>(Arguments, int);
template __global__ void flash_f16<256>(Arguments, int);
template __global__ void flash_f16<512>(Arguments, int);
