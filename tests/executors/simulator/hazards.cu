// Kernels that a GPU would run without complaint, most of the time. Tests find lines by their "// at" comments.
#include <kernelgate/ptx.h>

#define KERNEL extern "C" __global__ void

KERNEL copy(float* out, const float* in, int to, int from) {
  out[threadIdx.x + to] = in[int(threadIdx.x) + from];  // at copy
}

KERNEL reverse(float* out, const float* in, int barriers, int written) {
  __shared__ float stage[128];
  for (int round = 0; round < 2; ++round) {
    if (threadIdx.x < written) stage[threadIdx.x] = in[threadIdx.x] + round;  // at stage-write
    if (barriers & (1 << round)) __syncthreads();
    out[threadIdx.x] = stage[blockDim.x - 1 - threadIdx.x];  // at stage-read
    if (barriers & 4) __syncthreads();
  }
}

KERNEL neighbour(float* out, int synchronise) {
  __shared__ float stage[KG_WAVE_SIZE];
  stage[threadIdx.x] = threadIdx.x;
  if (synchronise) kg::sync_wave();
  out[threadIdx.x] = stage[max(int(threadIdx.x) - 1, 0)];
}

KERNEL through_global(float* out, float* scratch, int synchronise) {
  scratch[threadIdx.x] = threadIdx.x;
  if (synchronise) __syncthreads();
  out[threadIdx.x] = scratch[threadIdx.x % KG_WAVE_SIZE];
}

KERNEL flag(int* out, int spread) {
  __shared__ int raised;
  raised = 1 + threadIdx.x * spread;
  __syncthreads();
  out[threadIdx.x] = raised;
}

KERNEL left_by_the_last_workgroup(float* out) {
  __shared__ float kept;
  if (blockIdx.x == 0) kept = 1;
  __syncthreads();
  out[blockIdx.x] = kept;
}

KERNEL dynamic(float* out, int index) {
  extern __shared__ float pool[];
  __shared__ float fixed[8];
  float* base = index < 0 ? fixed - index : pool + index;
  *base = 3;
  __syncthreads();
  out[0] = *base;
}

KERNEL local_array(float* out, int index) {
  float own[4] = {1, 2, 3, 4};
  out[0] = own[index];
}

KERNEL barrier_for_some(int exit_early) {
  if (threadIdx.x >= 64) {
    if (exit_early) return;
    __syncthreads();  // at barrier-b
  } else {
    __syncthreads();  // at barrier-a
  }
}

KERNEL shuffle_for_some(float* out) {
  if (threadIdx.x < 5) out[threadIdx.x] = kg::shuffle_xor(1.0f, 16);  // at shuffle
}

KERNEL wide_load(float* out, const float* in, int offset) {
  const float4& four = *reinterpret_cast<const float4*>(in + offset);
  out[0] = four.x + four.w;
}

KERNEL divide(int* out, int by) { out[0] = 12 / by; }

KERNEL __launch_bounds__(64) histogram(int* bins) {
  __shared__ int counts[2];
  if (threadIdx.x < 2) counts[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&counts[threadIdx.x % 3 == 0], 1);
  __syncthreads();
  if (threadIdx.x < 2) atomicAdd(&bins[threadIdx.x], counts[threadIdx.x]);
}

#if __CUDA_ARCH__ >= 800
KERNEL two_copies(float* out, const float* in, int may_be_open) {
  __shared__ __align__(16) float stage[8];
  for (int half = 0; half < 8; half += 4) {
    kg::ptx::cp_async_16(stage + half, in + half, true);
    kg::ptx::cp_async_commit();
  }
  may_be_open ? kg::ptx::cp_async_wait<1>() : kg::ptx::cp_async_wait<0>();
  out[0] = stage[0];
  out[1] = stage[7];
}
#endif
