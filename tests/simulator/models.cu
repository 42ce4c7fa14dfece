// One kernel for each wave instruction that the simulator models.
#define KERNEL extern "C" __global__ void

#if defined(__HIP__)
#define SHUFFLE(kind, ...) __shfl##kind(__VA_ARGS__)
#define BALLOT(vote) __ballot(vote)
#else
#define SHUFFLE(kind, ...) __shfl##kind##_sync(~0u, __VA_ARGS__)
#define BALLOT(vote) __ballot_sync(~0u, vote)
#endif

KERNEL shuffles(double (*out)[5], const double* in, int width) {
  const double own = in[threadIdx.x];
  double* row = out[threadIdx.x];
  row[0] = SHUFFLE(, own, 3, width);
  row[1] = SHUFFLE(_xor, own, 5, width);
  row[2] = SHUFFLE(_down, own, 2, width);
  row[3] = SHUFFLE(_up, own, 2, width);
  row[4] = __popcll(BALLOT(own > 0));
}

template <int kDigit> __global__ void indices(int* out) {
  const int thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  const int workgroup = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  out[workgroup * blockDim.x * blockDim.y * blockDim.z + thread] = workgroup * kDigit + thread;
}
template __global__ void indices<100>(int*);

KERNEL round_to_bf16(kg::bf16* out, const float* in) { out[threadIdx.x] = kg::to_bf16(in[threadIdx.x]); }

#if defined(__GFX12__) || __CUDA_ARCH__ >= 800
#include <kernelgate/tile.h>

// out[0] = A · B and out[1] = A · Bᵀ
KERNEL tiles(float (*out)[16][16], const kg::bf16* in) {
  __shared__ __align__(16) kg::bf16 staged[2][16][24];
  for (int chunk = threadIdx.x; chunk < 64; chunk += 32) {
    kg::copy_16_bytes(&staged[chunk / 32][chunk / 2 % 16][chunk % 2 * 8], in + chunk * 8);
  }
  kg::commit_copies();
  kg::await_copies<0>();
  __syncthreads();
  kg::Sums sums[2];
  kg::mma(sums[0], kg::load_a(&staged[0][0][0], 24), kg::load_b(&staged[1][0][0], 24));
  kg::mma(sums[1], kg::load_a(&staged[0][0][0], 24), kg::load_b_transposed(&staged[1][0][0], 24));
  for (int i = 0; i < 16; ++i) out[i / 8][kg::Sums::row(i % 8)][kg::Sums::column(i % 8)] = sums[i / 8].value[i % 8];
}
#endif

#if defined(__GFX12__)
// The bare instruction on each lane's registers, so that the layout is checked apart from tile.h.
KERNEL bare_wmma(kg::Sums* d, const kg::Operand* a, const kg::Operand* b) {
  kg::mma(d[threadIdx.x], a[threadIdx.x], b[threadIdx.x]);
}
#endif
