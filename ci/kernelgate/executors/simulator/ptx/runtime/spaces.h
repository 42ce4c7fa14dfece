// Where PTX's state spaces lie in the host's memory.
#pragma once

#include "../../runtime/runtime.h"
#include "../include/calls.h"

namespace kg::ptx {

// A program's pointers to device memory lie in a range that is never mapped, so that the host cannot use them, as on
// a GPU. The bytes are this far above them.
constexpr u64 kDeviceBytes = 1ul << 42;
extern u64 device_start;  // 0 where there is no such range

inline u64 backing(u64 address) { return device_start && address - device_start < kDeviceBytes ? address + kDeviceBytes : address; }
void* located(Space space, u64 address);

extern bool has_printed;  // in the last launch
void flush_printed();

}  // namespace kg::ptx

KG_EXPORT uintptr_t kg_shared_window();
KG_EXPORT void kg_launch_ptx(kg::sim::Launch* request);
