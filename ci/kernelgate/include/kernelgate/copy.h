// Copies from global to shared memory.
//
// copy_16_bytes(to, from, read) writes zeros unless `read`. Where kAsyncCopies holds it does not wait: commit_copies()
// closes a group, and await_copies<N>() returns once at most N of this thread's groups are open. Other threads need a
// barrier after that.
#pragma once

#include "device.h"
#include "ptx.h"

namespace kg {

// kCount registers that are loaded or stored at once, whatever type the memory has.
template <int kCount> struct __attribute__((may_alias, aligned(4 * kCount))) Words {
  uint32_t word[kCount];

  static KG_INLINE Words load(const void* from) { return *static_cast<const Words*>(from); }
  KG_INLINE void store(void* to) const { *static_cast<Words*>(to) = *this; }
};

#if __CUDA_ARCH__ >= 800

constexpr bool kAsyncCopies = true;

KG_INLINE void copy_16_bytes(void* to, const void* from, bool read = true) { ptx::cp_async_16(to, from, read); }
KG_INLINE void commit_copies() { ptx::cp_async_commit(); }
template <int kOpen> KG_INLINE void await_copies() { ptx::cp_async_wait<kOpen>(); }

#else

constexpr bool kAsyncCopies = false;

KG_INLINE void copy_16_bytes(void* to, const void* from, bool read = true) {
#if defined(KG_SIMULATED)  // which follows unwritten bytes through a direct copy, but not through registers
  if (read) return static_cast<const Words<4>*>(from)->store(to);
#endif
  Words<4> chunk = {};
  if (read) chunk = Words<4>::load(from);
  chunk.store(to);
}

KG_INLINE void commit_copies() {}
template <int kOpen> KG_INLINE void await_copies() {}

#endif

}  // namespace kg
