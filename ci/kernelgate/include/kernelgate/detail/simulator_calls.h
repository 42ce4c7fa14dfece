// What a simulated kernel calls in the simulator's runtime.
#pragma once

#include "integers.h"

struct dim3 {
  unsigned x, y, z;
};

namespace kg::sim {

// Its twin is Access in simulator/abi.py.
enum class Access : int32_t {
  kRead,
  kCopy,       // a read that does not look at the values
  kAsyncRead,  // by wgmma, which sees a write only after the writer's proxy fence
  kPoll,       // a volatile or atomic load
  kWrite,
  kPromise,        // an asynchronous copy will write here
  kVolatileWrite,  // raises a flag if it follows a fence, and is a plain write if not
  kAtomic,
  kExchange,
  kCompareAndSwap,
};

}  // namespace kg::sim

// Two calls that were merged would lose the line that a finding is reported at.
#pragma clang attribute push(__attribute__((nomerge)), apply_to = function)
extern "C" {

void kg_sync_workgroup(int line);
void kg_sync_wave(uint64_t mask);
uint32_t kg_permute(uint64_t mask, uint32_t word, int source);
uint64_t kg_ballot(uint64_t mask, bool vote);

void kg_fence(bool reaches_device);
void kg_check_atomic(const void* address, size_t bytes, kg::sim::Access access);
// Returns `bits`, which an atomic read. The call is `pure`, so the optimiser drops it where the result is not used.
__attribute__((pure)) uint64_t kg_use_atomic_result(const void* address, uint64_t bits) noexcept;
void kg_announce(const void* address, kg::sim::Access access);  // what the next load or store of `address` really is
void kg_misaligned(uintptr_t address, size_t alignment);

// Each takes one lane's registers, and accumulates into `d`.
void kg_gfx12_wmma_bf16(const void* a, const void* b, void* d);
void kg_gfx9_mfma_f16(const void* a, const void* b, void* d);
void kg_gfx9_mfma_fp8(const void* a, const void* b, void* d, bool fnuz);
void kg_ptx_mma_m8n8k4_f16(const void* a, const void* b, void* d, bool b_by_rows);
void kg_ptx_mma_m16n8k8_f16(const void* a, const void* b, void* d);
void kg_ptx_mma_m16n8k16_f16(const void* a, const void* b, void* d);
void kg_ptx_mma_m16n8k16_bf16(const void* a, const void* b, void* d);

float kg_from_f16(uint16_t bits);
uint16_t kg_to_f16(float value);
uint32_t kg_fma_f16x2(uint32_t a, uint32_t b, uint32_t c);

void kg_ptx_ldmatrix_x4(void* registers, const void* row, bool transposed);
void kg_ptx_cp_async_16(void* to, const void* from, bool read);
void kg_ptx_cp_async_commit();
void kg_ptx_cp_async_wait(int pending);

// A is the lane's registers `held`, or else the descriptor `a`.
void kg_ptx_wgmma(void* sums, int columns, const void* held, uint64_t a, uint64_t b, bool b_by_rows, bool is_bf16, bool adds);
void kg_ptx_wgmma_e4m3(void* sums, int columns, const void* held, uint64_t b, bool adds);
void kg_ptx_wgmma_commit();
void kg_ptx_wgmma_wait(int pending);
void kg_ptx_fence_proxy_async();

void kg_ptx_mbarrier_init(void* mbarrier, int arrivals);
void kg_ptx_mbarrier_arrive(void* mbarrier, uint32_t expected_bytes);
void kg_ptx_mbarrier_wait(void* mbarrier, unsigned parity);
void kg_ptx_cp_async_bulk(void* to, const void* from, uint32_t bytes, void* mbarrier);
}
#pragma clang attribute pop
