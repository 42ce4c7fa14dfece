// A CUDA program that does what its argument names. A comment at the end of a line marks where a finding belongs.
#include <cuda_awbarrier_primitives.h>
#include <cuda_pipeline_primitives.h>

#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#define EXPECT(condition) ((condition) ? void() : (std::printf("line %d: %s\n", __LINE__, #condition), std::exit(1)))

constexpr int kCount = 64;
int* numbers;  // 0 to 63

int at(int index, const int* buffer = numbers) {
  int value = -1;
  EXPECT(cudaMemcpy(&value, buffer + index, sizeof value, cudaMemcpyDeviceToHost) == cudaSuccess);
  return value;
}

template <class T = int> T* fresh(int count = kCount) {
  T* buffer;
  EXPECT(cudaMalloc(&buffer, count * sizeof(T)) == cudaSuccess);
  return buffer;
}

// What is right.

struct Mixed {
  char small;
  double large;
  int table[4];
};
struct Shape {
  __device__ virtual int corners() const { return 0; }
};
struct Square : Shape {
  __device__ int corners() const override { return 4; }
};

__device__ int primes[4] = {2, 3, 5, 7};
__device__ int* second_prime = primes + 1;
__constant__ Mixed settings = {1, 2.5, {10, 20, 30, 40}};
__managed__ int managed = 9;
__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ int twice(int n) { return 2 * n; }
__device__ __noinline__ Mixed changed(Mixed mixed, int* local) { return mixed.large += local[mixed.small]++, mixed; }
__device__ __noinline__ int corners_of(const Shape* shape) { return shape->corners(); }
__device__ int (*functions[])(int) = {fibonacci, twice};

__global__ void language(int* x, Mixed given) {
  int local[8];
  for (int e = 0; e < 8; ++e) local[e] = x[e] * 10;
  const Shape shape;
  const Square square;
  x[10] = functions[x[0]](10) + functions[x[1]](100);
  x[11] = changed(given, local).large + local[x[2]] + given.table[x[3]];
  x[12] = *second_prime + settings.table[x[2]] + managed++;
  x[13] = corners_of(x[1] ? &square : &shape);
  printf("%d|%5.2f|%s|%lld|%c|%%\n", x[7], given.large, "text", 1ll << 40, 'c');
}

__global__ void last_workgroup_sums(int* x, int* partial, unsigned* ticket) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) {
    partial[blockIdx.x] = blockIdx.x;
    __threadfence();
    is_last = atomicAdd(ticket, 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last) atomicAdd(x, partial[threadIdx.x]);
}

// The first wave spins until the second has written.
__global__ void spins(int* x) {
  __shared__ int flag, value;
  if (threadIdx.x == 0) flag = 0;
  __syncthreads();
  if (threadIdx.x == 32) value = 77, __threadfence_block(), atomicExch(&flag, 1);
  if (threadIdx.x != 0) return;
  while (!atomicAdd(&flag, 0)) continue;
  x[0] = value;
}

__global__ void copies_behind_an_mbarrier(int* out, const int* x) {
  __shared__ int tile[kCount];
  __shared__ __mbarrier_t barrier;
  if (threadIdx.x == 0) __mbarrier_init(&barrier, kCount);
  __syncthreads();
  __pipeline_memcpy_async(tile + threadIdx.x, x + threadIdx.x, sizeof(int));
  __pipeline_arrive_on(&barrier);
  for (const auto token = __mbarrier_arrive(&barrier); !__mbarrier_test_wait(&barrier, token);) continue;
  out[threadIdx.x] = tile[kCount - 1 - threadIdx.x];
}

// All lanes read x[0], and one overwrites it with what the shuffles gave. It also drops an unwritten value.
__global__ void in_place(int* x, const volatile int* unwritten, int keep) {
  int sum = x[threadIdx.x] + x[0] + (unwritten[0] & keep);
  for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  if (threadIdx.x == 31) x[0] = sum;
}

__global__ void __launch_bounds__(128) add(int* out, const int* x, int amount) { out[threadIdx.x] = x[threadIdx.x] + amount; }  // add

__device__ int peek(const int* x, int index) { return x[index]; }  // pick

__global__ void pick(int* out, const int* x, int index) { out[0] = peek(x, index); }

void limits_and_errors() {
  cudaDeviceProp device;
  int most_shared = 0, workgroups = 0, *too_large;
  EXPECT(cudaGetDeviceProperties(&device, 0) == cudaSuccess && device.major == 8 && device.minor == 9 && device.warpSize == 32);
  EXPECT(device.sharedMemPerBlockOptin == 99 << 10 && device.sharedMemPerMultiprocessor == 100 << 10 && device.managedMemory);
  EXPECT(device.maxThreadsPerMultiProcessor == 1536 && device.maxBlocksPerMultiProcessor == 24 && device.multiProcessorCount == 4);
  EXPECT(cudaDeviceGetAttribute(&most_shared, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0) == cudaSuccess && most_shared == 99 << 10);
  EXPECT(cudaSetDevice(1) == cudaErrorInvalidDevice && cudaGetLastError() == cudaErrorInvalidDevice && !cudaGetLastError());
  const auto error_of = [](dim3 grid, int threads, int shared) {
    return add<<<grid, threads, shared>>>(numbers, numbers, 0), cudaGetLastError();
  };
  EXPECT(error_of(1, 1025, 0) == cudaErrorInvalidConfiguration && error_of({1, 65536}, 1, 0) == cudaErrorInvalidConfiguration);
  EXPECT(error_of(1, 129, 0) && error_of(1, 1, most_shared) == cudaErrorInvalidValue);
  EXPECT(cudaFuncSetAttribute(add, cudaFuncAttributeMaxDynamicSharedMemorySize, most_shared + 1) == cudaErrorInvalidValue);
  EXPECT(cudaFuncSetAttribute(add, cudaFuncAttributeMaxDynamicSharedMemorySize, most_shared) == cudaSuccess);
  EXPECT(cudaGetLastError() && !error_of(1, 1, most_shared));
  EXPECT(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&workgroups, add, 128, 40 << 10) == cudaSuccess && workgroups == 2);
  EXPECT(cudaMemset(numbers, 0, kCount * sizeof(int) + 1) == cudaErrorInvalidValue && cudaFree(numbers + 1) == cudaErrorInvalidValue);
  EXPECT(cudaMemcpyToSymbol(primes, &device, sizeof primes + 1) == cudaErrorInvalidValue);
  EXPECT(cudaMemcpyToSymbol(&device, &device, 1) == cudaErrorInvalidSymbol &&
         cudaMalloc(&too_large, 1ul << 40) == cudaErrorMemoryAllocation);
  cudaStream_t stream;
  cudaEvent_t start, stop;
  float milliseconds = -1;
  cudaStreamCreate(&stream), cudaEventCreate(&start), cudaEventCreate(&stop), cudaEventRecord(start, stream);
  EXPECT(cudaEventElapsedTime(&milliseconds, start, stop) == cudaErrorInvalidResourceHandle);
  EXPECT(!cudaEventRecord(stop, stream) && !cudaEventElapsedTime(&milliseconds, start, stop) && milliseconds >= 0);
  EXPECT(!cudaStreamDestroy(stream) && cudaStreamSynchronize(stream) == cudaErrorInvalidResourceHandle);
}

// Half of a workspace depends on unwritten memory. It is copied on, and only `used` numbers reach the result.
void padding(int used) {
  int *input = fresh(), *workspace = fresh(), *copy = fresh();
  cudaMemset(input, 0, kCount / 2 * sizeof(int));
  add<<<1, kCount>>>(workspace, input, 1);
  cudaMemcpy(copy, workspace, kCount * sizeof(int), cudaMemcpyDeviceToDevice);
  pick<<<1, 1>>>(numbers, copy, used - 1);
}

// A launch that is skipped as a repeat must run again once its input or its output has changed.
void repeats() {
  int *out = fresh(), *on_host;
  cudaMallocManaged(&on_host, sizeof(int));
  for (int round = 0; round < 3; ++round) {
    for (int again = 0; again < 3; ++again) add<<<1, 1>>>(out, numbers, 5);
    EXPECT(at(0, out) == 5 + round / 2);
    round ? add<<<1, 1>>>(numbers, numbers, 1) : void(cudaMemset(out, 0, sizeof(int)));
    *on_host = round;
    for (int again = 0; again < 3; ++again) add<<<1, 1>>>(out + 1, on_host, 0);
    EXPECT(at(1, out) == round);
  }
}

// The stand-in has these, so the program needs no cuBLAS to link.
extern "C" __attribute__((weak)) int cublasCreate_v2(void**);
extern "C" __attribute__((weak)) int cublasSgemm_v2(void*, int, int, int, int, int, float*, float*, int, float*, int, float*,
                                                    float*, int);
extern "C" __attribute__((weak)) int cublasStrsmBatched(void*, int, int, int, int, int, int, float*, float**, int, float**, int, int);

// Each triangular solve, undone by the product that it inverts.
void cublas(int leading) {
  void* handle;
  float *a, *x, *b, **table, one = 1, zero = 0;
  cublasCreate_v2(&handle);
  for (float** matrix : {&a, &x, &b}) cudaMallocManaged(matrix, 9 * sizeof(float));
  cudaMallocManaged(&table, 2 * sizeof(float*));
  table[0] = a, table[1] = x;
  for (int choice = 0; choice < 8; ++choice) {
    const int is_on_right = choice & 1, is_upper = choice >> 1 & 1, op = choice >> 2;
    for (int e = 0; e < 9; ++e) x[e] = e, a[e] = e % 3 == e / 3 ? 2 : (e % 3 < e / 3) == is_upper ? e : 0;
    EXPECT(!cublasStrsmBatched(handle, is_on_right, is_upper, op, 0, 3, 3, &one, table, 3, table + 1, 3, 1));
    float *left = is_on_right ? x : a, *right = is_on_right ? a : x;
    EXPECT(!cublasSgemm_v2(handle, op && !is_on_right, op && is_on_right, 3, 3, 3, &one, left, 3, right, 3, &zero, b, leading));
    for (int e = 0; e < 9; ++e) EXPECT(b[e] == e);
  }
}

// What is wrong.

__global__ void shared_overrun(int* x) {
  __shared__ int first[kCount], second[kCount];
  second[threadIdx.x] = first[threadIdx.x + x[1]] = 1;  // shared_overrun
  __syncthreads();
  x[threadIdx.x] = first[x[threadIdx.x]] + second[x[threadIdx.x]];
}

__global__ void local_overrun(int* x) {
  int local[4] = {x[0], x[1], x[2], x[3]};
  x[0] = local[x[40]];  // local_overrun
}

// Every thread reads the whole tile, so most reads are not recorded.
__global__ void missing_barrier(int* out, int* x, int writer) {
  __shared__ int tile[kCount];
  for (int e = threadIdx.x; e < kCount; e += blockDim.x) tile[e] = x[e];
  __syncthreads();
  int sum = 0;
  for (int e = 0; e < kCount; ++e) sum += tile[e];
  out[threadIdx.x] = sum;
  if (threadIdx.x == writer) static_cast<volatile int*>(tile)[x[5]] = sum;  // missing_barrier
}

__global__ void workgroup_race(int* x) { x[0] += 1; }  // workgroup_race
__global__ void misaligned(int* x) { x[0] = reinterpret_cast<long*>(x + x[1])[0] >> 8; }  // misaligned
__global__ void assertion(int* x) { assert(x[1] == 0); }  // assertion
__global__ void division(int* x) { x[1] = x[2] / x[0]; }  // division
__global__ void unknown(int* x) { if (x[1]) asm volatile("pmevent 7;"); }  // unknown
__global__ void endless(volatile int* x) { while (x[1]) continue; }

__global__ void absent_lane(int* x) {
  if (threadIdx.x < 16) x[threadIdx.x] = __shfl_down_sync(0xffff, threadIdx.x, 16);  // absent_lane
}

__global__ void divergent_barrier(int* x) {
  if (threadIdx.x < 16) asm volatile("bar.sync 1;");  // divergent_barrier
  __syncthreads();
}

int main(int count, char** words) {
  int host[kCount];
  for (int e = 0; e < kCount; ++e) host[e] = e;
  cudaMemcpy(numbers = fresh(), host, sizeof host, cudaMemcpyHostToDevice);
  const std::map<std::string, void (*)()> actions = {
      {"language", [] {
         language<<<1, 1>>>(numbers, {2, 0.5, {1, 2, 3, 4}});
         EXPECT(at(10) == 255 && at(11) == 45 && at(12) == 42 && at(13) == 4 && managed == 10);
       }},
      {"handover", [] {
         int* ticket = fresh();
         cudaMemset(ticket, 0, sizeof(int));
         last_workgroup_sums<<<8, 8>>>(numbers, fresh(), reinterpret_cast<unsigned*>(ticket));
         EXPECT(at(0) == 28);
       }},
      {"spins", [] { spins<<<1, 64>>>(numbers), EXPECT(at(0) == 77); }},
      {"mbarrier", [] { int* out = fresh(); copies_behind_an_mbarrier<<<1, kCount>>>(out, numbers), EXPECT(at(3, out) == 60); }},
      {"in_place", [] { in_place<<<1, 32>>>(numbers, fresh(), 0), EXPECT(at(0) == 496); }},
      {"limits_and_errors", limits_and_errors},
      {"padding", [] { padding(kCount / 2); }},
      {"padding_is_used", [] { padding(kCount); }},
      {"repeats", repeats},
      {"cublas", [] { cublas(3); }},
      {"cublas_overrun", [] { cublas(4); }},
      {"overrun", [] { pick<<<1, 1>>>(fresh(), numbers, kCount), EXPECT(cudaDeviceSynchronize() == cudaErrorIllegalAddress); }},
      {"use_after_free", [] { cudaFree(numbers), pick<<<1, 1>>>(fresh(), numbers, 0); }},
      {"unwritten", [] { pick<<<1, 1>>>(numbers, fresh(), 0); }},
      {"shared_overrun", [] { shared_overrun<<<1, kCount>>>(numbers); }},
      {"local_overrun", [] { local_overrun<<<1, 1>>>(numbers); }},
      {"missing_barrier", [] { missing_barrier<<<1, 32>>>(fresh(), numbers, 31); }},
      {"missing_barrier_of_waves", [] { missing_barrier<<<1, kCount>>>(fresh(), numbers, 63); }},
      {"workgroup_race", [] { workgroup_race<<<2, 1>>>(numbers); }},
      {"misaligned", [] { misaligned<<<1, 1>>>(numbers); }},
      {"assertion", [] { assertion<<<1, 1>>>(numbers); }},
      {"division", [] { division<<<1, 1>>>(numbers), std::exit(0); }},
      {"unknown", [] { unknown<<<1, 1>>>(numbers); }},
      {"unknown_not_reached", [] { cudaMemset(numbers, 0, 8), unknown<<<1, 1>>>(numbers), EXPECT(at(1) == 0); }},
      {"absent_lane", [] { absent_lane<<<1, 32>>>(numbers); }},
      {"divergent_barrier", [] { divergent_barrier<<<1, 32>>>(numbers); }},
      {"endless", [] { endless<<<1, 1>>>(numbers); }},
      {"graph", [] { cudaStreamBeginCapture(nullptr, cudaStreamCaptureModeGlobal); }},
      {"host_reads_device", [] { std::printf("%d\n", *numbers); }},
      {"nothing", [] {}},
  };
  for (int word = 1; word < count; ++word) actions.at(words[word])();
  cudaMemcpy(host, numbers, sizeof host, cudaMemcpyDeviceToHost);
}
