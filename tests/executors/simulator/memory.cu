// Races, misaligned vectors and unwritten outputs. Each kernel has a legal form and faulty ones.
#include <kernelgate/copy.h>

#define KERNEL extern "C" __global__ void

KERNEL overlap(int* out, int stride, int spread) {
  out[blockIdx.x * stride + threadIdx.x] = 1 + blockIdx.x * spread;  // at overlap
}

KERNEL shift(int* values, int by) {
  const int next = values[(blockIdx.x + by + gridDim.x) % gridDim.x];
  if (blockIdx.x == 1 || by == 0) values[blockIdx.x] = next + 1;
}

KERNEL clear_all_then_set(int* out, int set) {
  for (int i = 0; i < gridDim.x; ++i) out[i] = 0;
  if (set && blockIdx.x == gridDim.x - 1) out[blockIdx.x] = 1;
}

KERNEL same_table(int* out, int* table) {
  table[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[blockIdx.x * blockDim.x + threadIdx.x] = table[blockDim.x - 1 - threadIdx.x];
}

__device__ int launches;

KERNEL advance(int* totals, int* length, int synchronise) {
  totals[threadIdx.x] += *length;  // at advance-read
  if (threadIdx.x == 0) totals[blockDim.x] = ++launches;
  if (synchronise) __syncthreads();
  if (threadIdx.x == blockDim.x - 1) *length += 1;  // at advance-write
}

KERNEL count(int* out, int* global, int in_shared, int barriers) {
  __shared__ int shared;
  int* counter = in_shared ? &shared : global;
  if (threadIdx.x == 0) *counter = 0;
  if (barriers & 1) __syncthreads();
  out[1 + atomicAdd(counter, 1)] = 1;
  if (barriers & 2) __syncthreads();
  if (threadIdx.x == blockDim.x - 1) *out = *counter;
}

KERNEL every_atomic(unsigned* cells, float* peak) {
  const unsigned id = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(cells, 2), atomicSub(cells + 1, 1), atomicMax(cells + 2, id), atomicMin(cells + 3, id + 3);
  atomicOr(cells + 4, 1 << id % 8), atomicAnd(cells + 5, ~(1 << id % 2)), atomicXor(cells + 6, id == 1);
  atomicInc(cells + 7, 9), atomicDec(cells + 8, 9), atomicExch(cells + 9, 4);
#if defined(__clang__)
  __atomic_fetch_add(cells + 10, 1, __ATOMIC_RELAXED);
#else
  atomicAdd(cells + 10, 1);
#endif
  int* bits = reinterpret_cast<int*>(peak);
  for (int old = *bits; __int_as_float(old) < id;) old = atomicCAS(bits, old, __float_as_int(id));
}

enum Form { kEachFences, kOneFences, kNoFence, kBlockFence, kFenceTooEarly, kNoBarrier, kNoTicket };
__device__ unsigned tickets;

KERNEL last_one_sums(int* out, volatile int* parts, Form form) {
  __shared__ bool is_last;
  if (form == kFenceTooEarly) __threadfence();
  const_cast<int*>(parts)[blockIdx.x * blockDim.x + threadIdx.x] = blockIdx.x;
  if (form == kEachFences || form == kNoTicket) __threadfence();
  if (form == kBlockFence) __threadfence_block();
  if (form != kNoBarrier) __syncthreads();
  if (threadIdx.x == 0) {
    if (form == kOneFences || form == kNoBarrier) __threadfence();
    if (form == kNoTicket) {
      atomicAdd(&tickets, 0), is_last = blockIdx.x == gridDim.x - 1;
    } else {
      is_last = atomicAdd(&tickets, 1) == gridDim.x - 1;
      if (is_last) tickets = 0;
    }
  }
  __syncthreads();
  if (!is_last) return;
  int sum = 0;
  for (int part = 0; part < gridDim.x; ++part) sum += parts[part * blockDim.x + threadIdx.x];
  out[threadIdx.x] = sum;
}

KERNEL locked(int* total, int* lock, int fence) {
  if (kg::lane_id()) return;
  while (atomicCAS(lock, 0, 1)) {}
  *total += 1;
  if (fence) __threadfence();
  atomicExch(lock, 0);
}

KERNEL chain(int* sums, volatile int* flags, int fence) {
  while (blockIdx.x && !flags[blockIdx.x - 1]) {}
  int sum = 1;
  for (int earlier = 0; earlier < blockIdx.x; ++earlier) sum += sums[earlier];
  sums[blockIdx.x] = sum;
  if (fence) __threadfence();
  flags[blockIdx.x] = 1;
}

template <class T, int kCount> struct alignas(sizeof(T) * kCount) Pack {
  T values[kCount];
};
struct Triple {
  float x, y, z;
};
#pragma pack(push, 1)
struct Packed {
  char tag;
  int value;
};
#pragma pack(pop)

KERNEL vectors(float* out, const float* in, int form, int at) {
  __shared__ __align__(16) float tile[2][16];
  for (int i = 0; i < 16; ++i) tile[0][i] = tile[1][i] = in[i];
  union {
    float4 vector;
    float values[4];
  } held = {};
  if (form == 0) *reinterpret_cast<float4*>(out) = *reinterpret_cast<const float4*>(in + at);  // at vector-copy
  if (form == 1) *(int2*)&out[at] = make_int2(1, 2);
  if (form == 2) *(float4*)&tile[0][0] = *(float4*)&tile[1][at];
  if (form == 3) reinterpret_cast<Pack<short, 8>&>(tile[0][at]) = {};
  if (form == 4) held.vector = *(float4*)&tile[1][at];
  if (form == 5) *(uint64_t*)&tile[0][at] = 1;
  if (form == 6) kg::Words<4>::load(in + at).store(out);
  if (form == 7) {  // all legal at any offset
    *(Triple*)&tile[0][at] = *(const Triple*)(in + at);
#if defined(__clang__)
    __builtin_memcpy(&held.vector, &tile[1][at], sizeof(float4));
#endif
    ((Packed*)&tile[0][at])->value = 1;
  }
  out[15] = held.values[at % 4] + tile[0][at];
}

KERNEL fill(float* workspace) { workspace[threadIdx.x] = threadIdx.x; }

KG_INLINE void peak_of(float* out, const float* values, int count) {
  float most = 0;
  for (int i = 0; i < count; ++i) most = fmaxf(most, values[i]);  // at peak
  *out = most;
}

KERNEL peak(float* out, const float* workspace, int count) { peak_of(out, workspace, count); }

KERNEL staged_peak(float* out, const float* workspace, int count) {
  __shared__ __align__(16) float stage[4];
  kg::copy_16_bytes(stage, workspace);
  kg::commit_copies();
  kg::await_copies<0>();
  peak_of(out, stage, count);
}

KERNEL first_of_four(float* out, const float4* workspace) {
  const float4 four = *workspace;
  *out = four.x;
}

KERNEL accumulate(int* out) { atomicMax(out, 1); }
