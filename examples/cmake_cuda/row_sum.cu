#include "row_sum.h"

#include <cstdlib>

constexpr int kThreads = 128, kWarp = 32;

// One thread a row.
__global__ void row_sum_plain(const float* matrix, float* sums, int rows, int columns) {
  const int row = blockIdx.x * kThreads + threadIdx.x;
  if (row >= rows) return;
  float sum = 0;
  for (int column = 0; column < columns; ++column) sum += matrix[size_t(row) * columns + column];
  sums[row] = sum;
}

// One warp a row, four columns a load.
__global__ void row_sum_fast(const float4* matrix, float* sums, int rows, int quads) {
  const int row = (blockIdx.x * kThreads + threadIdx.x) / kWarp, lane = threadIdx.x % kWarp;
  if (row >= rows) return;
  float sum = 0;
  for (int quad = lane; quad < quads; quad += kWarp) {
    const float4 four = matrix[size_t(row) * quads + quad];
    sum += (four.x + four.y) + (four.z + four.w);
  }
  for (int mask = kWarp / 2; mask; mask /= 2) sum += __shfl_xor_sync(~0u, sum, mask);
  if (lane == 0) sums[row] = sum;
}

void row_sum(const float* matrix, float* sums, int rows, int columns, cudaStream_t stream) {
  static const char* flag = std::getenv("ROW_SUM_FAST");
  if (flag && *flag == '1' && columns % 4 == 0) {
    const int blocks = (rows * kWarp + kThreads - 1) / kThreads;
    row_sum_fast<<<blocks, kThreads, 0, stream>>>(reinterpret_cast<const float4*>(matrix), sums, rows, columns / 4);
  } else {
    row_sum_plain<<<(rows + kThreads - 1) / kThreads, kThreads, 0, stream>>>(matrix, sums, rows, columns);
  }
}
