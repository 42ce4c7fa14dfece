// One thread an element. Every product is exact, so the host allows no error.
extern "C" __global__ void health(float* out, const float* in, float factor, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = factor * in[i];
}
