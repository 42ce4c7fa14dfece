// The smallest suite with two routes. tests/executors/hip_stand_in.c has a twin of each kernel.
extern "C" __global__ void scale_plain(float* out, const float* in, float factor, int count) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = factor * in[i];
}

extern "C" __global__ void scale_fast(float* out, const float* in, float factor, int count) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) out[i] = in[i] * factor;
}
