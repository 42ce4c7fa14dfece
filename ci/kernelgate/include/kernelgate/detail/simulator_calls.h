// What a simulated kernel calls in the simulator's runtime.
#pragma once

#include "integers.h"

struct dim3 {
  unsigned x, y, z;
};

// Two calls that were merged would lose the line that a finding is reported at.
#pragma clang attribute push(__attribute__((nomerge)), apply_to = function)
extern "C" {

void kg_sync_workgroup(int line);
void kg_sync_wave(uint64_t mask);
uint32_t kg_permute(uint64_t mask, uint32_t word, int source);
uint64_t kg_ballot(uint64_t mask, bool vote);
void kg_check_atomic(const void* address, size_t bytes);

// Each takes one lane's registers, and accumulates into `d`.
void kg_gfx12_wmma_bf16(const void* a, const void* b, void* d);
void kg_ptx_mma_m16n8k16_bf16(const void* a, const void* b, void* d);

void kg_ptx_ldmatrix_x4(void* registers, const void* row, bool transposed);
void kg_ptx_cp_async_16(void* to, const void* from, bool read);
void kg_ptx_cp_async_commit();
void kg_ptx_cp_async_wait(int pending);
}
#pragma clang attribute pop
