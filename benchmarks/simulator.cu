// Kernels of four kinds for simulator.py. Each takes two inputs and an output, all of n * n floats.

// 32 x 32 tiles in shared memory, one thread an element.
extern "C" __global__ void tiled_gemm(float* c, const float* a, const float* b, int n) {
  __shared__ float left[32][32], right[32][32];
  const int x = threadIdx.x % 32, y = threadIdx.x / 32, row = blockIdx.x / (n / 32) * 32 + y, column = blockIdx.x % (n / 32) * 32 + x;
  float sum = 0;
  for (int k = 0; k < n; k += 32) {
    left[y][x] = a[row * n + k + x], right[y][x] = b[(k + y) * n + column];
    __syncthreads();
#pragma unroll
    for (int e = 0; e < 32; ++e) sum += left[y][e] * right[e][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

// One wave a tile of 16 x 8. It takes the inputs' bits as FP16.
extern "C" __global__ void mma_gemm(float* c, const unsigned* a, const unsigned* b, int n) {
  const int line = threadIdx.x / 4, at = threadIdx.x % 4, row = blockIdx.x / (n / 8) * 16 + line, column = blockIdx.x % (n / 8) * 8;
  float d[4] = {};
  for (int k = at; k < n / 2; k += 8) {
    const unsigned *upper = a + row * n + k, *lower = upper + 8 * n, *right = b + (column + line) * n + k;
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(upper[0]), "r"(lower[0]), "r"(upper[4]), "r"(lower[4]), "r"(right[0]), "r"(right[4]));
  }
  for (int e = 0; e < 4; ++e) c[(row + e / 2 * 8) * n + column + 2 * at + e % 2] = d[e];
}

// One wave a row.
extern "C" __global__ void softmax(float* out, const float* x, const float*, int n) {
  const float* row = x + blockIdx.x * n;
  float sum = 0;
  for (int at = threadIdx.x; at < n; at += 32) sum += expf(row[at]);
  for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  for (int at = threadIdx.x; at < n; at += 32) out[blockIdx.x * n + at] = expf(row[at]) / sum;
}

extern "C" __global__ void add(float* c, const float* a, const float* b, int) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  c[at] = a[at] + b[at];
}
