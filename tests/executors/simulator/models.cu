// One kernel for each wave instruction that the simulator models.
#include <kernelgate/tile_fp8.h>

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

KERNEL halves(kg::f16* rounded, float* widened, kg::f16x2* fused, const float* in, const kg::f16x2 (*operands)[3]) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  rounded[i] = {uint16_t(i % 2 ? kg::to_f16(in[i]).bits : kg::to_f16x2(0, in[i]).bits >> 16)};
  widened[i] = kg::to_float(kg::f16{uint16_t(operands[i][0].bits)});
  fused[i] = kg::multiply_add(operands[i][0], operands[i][1], operands[i][2]);
}

KERNEL widen_e4m3(float* out, const kg::e4m3* in) { out[threadIdx.x] = kg::to_float(in[threadIdx.x]); }

KG_INLINE void store(float (&out)[16][16], const kg::Sums& sums) {
  for (int i = 0; i < kg::kSumsPerLane; ++i) out[kg::Sums::row(i)][kg::Sums::column(i)] = sums.value[i];
}

// A · B, A · Bᵀ, the first one's row sums in each column, and with FP16 (A · B) · B.
template <class T> __global__ void tiles(float (*out)[16][16], const T* in) {
  __shared__ __align__(16) T staged[2][16][24];
  for (int chunk = threadIdx.x; chunk < 64; chunk += blockDim.x) {
    kg::copy_16_bytes(&staged[chunk / 32][chunk / 2 % 16][chunk % 2 * 8], in + chunk * 8);
  }
  kg::commit_copies();
  kg::await_copies<0>();
  __syncthreads();
  kg::Sums sums[4];
  kg::mma(sums[0], kg::load_a(&staged[0][0][0], 24), kg::load_b(&staged[1][0][0], 24));
  kg::mma(sums[1], kg::load_a(&staged[0][0][0], 24), kg::load_b_transposed(&staged[1][0][0], 24));
  float own[kg::Sums::kRows] = {};
  for (int i = 0; i < kg::kSumsPerLane; ++i) own[kg::Sums::slot(i)] += sums[0].value[i];
  for (int i = 0; i < kg::kSumsPerLane; ++i) {
    sums[2].value[i] = kg::across_row(own[kg::Sums::slot(i)], [](float a, float b) { return a + b; });
  }
#if !defined(__GFX12__)
  if constexpr (requires { kg::f16(*in); }) kg::mma(sums[3], kg::to_operand(sums[0]), kg::load_b(&staged[1][0][0], 24));
#endif
  for (int which = 0; which < 4; ++which) store(out[which], sums[which]);
}

#if defined(__GFX12__) || __CUDA_ARCH__ >= 800
template __global__ void tiles<kg::bf16>(float (*)[16][16], const kg::bf16*);
#endif
#if !defined(__GFX12__)
template __global__ void tiles<kg::f16>(float (*)[16][16], const kg::f16*);
#endif

KERNEL fp8_tile(float (*out)[16][16], const kg::e4m3* a, const kg::e4m3* b, int b_rows) {
  kg::Sums sums;
  kg::mma(sums, kg::load_rows(a, 64), kg::load_rows(b, 64, b_rows));
  store(*out, sums);
}

// Each bare instruction on each lane's registers, so that its layout is checked apart from the tiles.
#define BARE(name, D, A, B, ...)                        \
  KERNEL name(D* all_d, const A* all_a, const B* all_b) { \
    auto d = all_d[threadIdx.x];                        \
    const auto a = all_a[threadIdx.x];                  \
    const auto b = all_b[threadIdx.x];                  \
    __VA_ARGS__;                                        \
    all_d[threadIdx.x] = d;                             \
  }

#if defined(__GFX12__)
BARE(wmma, kg::Sums, kg::Operand<kg::bf16>, kg::Operand<kg::bf16>, kg::mma(d, a, b))
#elif defined(__GFX9__)
using Halves = _Float16 __attribute__((ext_vector_type(4)));
BARE(mfma_f16, kg::Sums, Halves, Halves, d.value = __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, d.value, 0, 0, 0))
BARE(mfma_fp8, kg::Sums, long, long, d.value = __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8(a, b, d.value, 0, 0, 0))
#elif __CUDA_ARCH__ >= 800
struct Four {
  float value[4];
};
using kg::Words;
BARE(m8n8k4_by_columns, kg::Sums, Words<2>, Words<2>, kg::ptx::mma_m8n8k4_f16<false>(d.value, a.word, b.word))
BARE(m8n8k4_by_rows, kg::Sums, Words<2>, Words<2>, kg::ptx::mma_m8n8k4_f16<true>(d.value, a.word, b.word))
BARE(m16n8k8, Four, Words<2>, Words<1>, kg::ptx::mma_m16n8k8_f16(d.value, a.word, b.word))
BARE(m16n8k16_f16, Four, Words<4>, Words<2>, kg::ptx::mma_m16n8k16_f16(d.value, a.word, b.word))
BARE(m16n8k16_bf16, Four, Words<4>, Words<2>, kg::ptx::mma_m16n8k16_bf16(d.value, a.word, b.word))
#endif
