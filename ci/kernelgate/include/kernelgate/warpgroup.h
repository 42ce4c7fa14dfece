// Products of 64 rows on sm_90, which a warpgroup of four waves starts and later awaits. Each wave gets 16 of the rows, as
// 2, 4, 5, 8 or 16 of tile.h's Sums side by side.
//
//   Matrix<T, rows, columns>   FP16 or BF16 in dynamic shared memory, laid out as the instruction reads it
//   publish()                  each thread that wrote to a Matrix calls it, and then comes a barrier. Or the reader
//                              calls it, after it has awaited the writers at an Mbarrier.
//   start<steps>(sums, a, b)   begins sums = A · B, 16 deep a step. A is a Matrix's as_a(), or one Operand a step.
//   start<steps, kAdd>(...)    begins sums += A · B
//   await(sums)                until then the sums, and what was read from a Matrix, must be left alone
//
// Where warpgroups have roles of their own:
//
//   meet()                     a __syncthreads() that each may reach at another place in the code
//   lower_registers<n>()       leaves each of its threads n, so that another can raise_registers<n>().
//                              The kernel needs __launch_bounds__(threads, 1).
#pragma once

#if __CUDA_ARCH__ != 900
#error "kernelgate/warpgroup.h is for sm_90"
#endif

#include "tile.h"
#include "detail/wgmma.h"

namespace kg::warpgroup {

constexpr int kWaves = 4, kThreads = kWaves * kWaveSize, kRows = kWaves * kTile;
constexpr int kStripColumns = 64, kStripRowBytes = 128;

// From one lane, so that the compiler knows all to agree and keeps descriptors in uniform registers.
KG_INLINE int id() { return shuffle(int(threadIdx.x) / kThreads, 0); }

// Where an operand starts. The depth runs along the Matrix's rows, or down them if kByRows.
template <class T, int kStripBytes, bool kByRows> struct View {
  uint32_t sixteenths;  // of its address

  // The same operand, some steps deeper. Along the rows, that must be a multiple of 4.
  KG_INLINE View after(int steps) const {
    return {sixteenths + (kByRows ? steps * kTile * kStripRowBytes : steps / 4 * kStripBytes + steps % 4 * kTile * 2) / 16};
  }

  KG_INLINE uint64_t operator[](int step) const {
    constexpr uint64_t kSwizzle128 = 1ull << 62, kEightRows = uint64_t(8 * kStripRowBytes / 16) << 32;
    return kSwizzle128 | kEightRows | (after(step).sixteenths + (kStripBytes / 16 << 16));
  }
};

// Strips of 64 columns. In each row of a strip, the 16-byte chunks are permuted by the row's number.
template <class T, int kRowCount, int kColumns> struct alignas(1024) Matrix {
  static_assert(sizeof(T) == 2 && kRowCount % 8 == 0 && kColumns % kStripColumns == 0);
  T strips[kColumns / kStripColumns][kRowCount][kStripColumns];

  // In bytes. Within a strip, moving from column 0 to column c flips the bits of 2c.
  static KG_INLINE unsigned offset(unsigned row, unsigned column) {
    return ((column / kStripColumns * kRowCount + row) * kStripRowBytes + row % 8 * 16) ^ column % kStripColumns * 2;
  }

  // Elements are adjacent up to the next multiple of 8 columns.
  KG_INLINE T* at(unsigned row, unsigned column) { return at(offset(row, column)); }
  KG_INLINE T* at(unsigned offset) { return reinterpret_cast<T*>(reinterpret_cast<char*>(strips) + offset); }

  // Each starts at a row that is a multiple of 8, and a column that is a multiple of 64.
  KG_INLINE auto as_a(int row, int column) const { return view<false>(row, column); }             // [m][k]
  KG_INLINE auto as_b(int row, int column) const { return view<true>(row, column); }              // [k][n]
  KG_INLINE auto as_b_transposed(int row, int column) const { return view<false>(row, column); }  // [n][k]

 private:
  template <bool kByRows> KG_INLINE View<T, sizeof strips[0], kByRows> view(unsigned row, unsigned column) const {
    return {ptx::shared_address(strips[column / kStripColumns][row]) % (1 << 18) / 16};
  }
};

KG_INLINE void publish() { ptx::fence_proxy_async(); }
KG_INLINE void meet() { ptx::barrier_sync(); }
template <int kCount> KG_INLINE void raise_registers() { ptx::setmaxnreg_inc<kCount>(); }
template <int kCount> KG_INLINE void lower_registers() { ptx::setmaxnreg_dec<kCount>(); }

enum Into { kReplace, kAdd };

template <int kSteps, Into kInto = kReplace, int kTiles, class A, class T, int kStripBytes, bool kByRows>
KG_INLINE void start(Sums (&sums)[kTiles], A&& a, View<T, kStripBytes, kByRows> b) {
  if constexpr (requires { a[0].word; }) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) ptx::pin(a[step]);
  }
  ptx::pin(sums);
  ptx::wgmma_fence();
  ptx::wgmma<T, kByRows, kInto == kAdd>(sums, a[0], b[0]);
#pragma unroll
  for (int step = 1; step < kSteps; ++step) ptx::wgmma<T, kByRows, true>(sums, a[step], b[step]);
  ptx::wgmma_commit();
}

// Products end in the order of their starts, and the last kOpen may go on. It takes the sums of those that end.
template <int kOpen = 0, class... All> KG_INLINE void await(All&... sums) {
  ptx::wgmma_wait<kOpen>();
  (ptx::pin(sums), ...);
}

}  // namespace kg::warpgroup
