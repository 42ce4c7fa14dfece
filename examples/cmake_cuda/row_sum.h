#pragma once

#include <cuda_runtime.h>

// sums[row] = the sum of that row of a dense matrix. ROW_SUM_FAST=1 turns the fast route on.
void row_sum(const float* matrix, float* sums, int rows, int columns, cudaStream_t stream);
