#include <hip/hip_runtime.h>

__global__ void saxpy(float* out, float a, const float* x, const float* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = a * x[i] + y[i];
}
