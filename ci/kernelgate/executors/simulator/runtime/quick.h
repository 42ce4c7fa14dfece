// The check of a load, a store or a copy that is plainly right, which nearly all are. Any other goes on in check().
#pragma once

#include "runtime.h"

namespace kg::sim {

constexpr size_t kPageBytes = 4096, kRememberedSites = 1024;

#pragma GCC visibility push(hidden)
extern Memory* last_memories[kRememberedSites][2];
extern bool has_contested_writes;
extern uint32_t last_acquire;  // when a thread of this workgroup last used the result of an atomic
#pragma GCC visibility pop

// The region that a site read or wrote last.
inline Memory*& last_memory(uint32_t site, Access access) { return last_memories[site % kRememberedSites][access >= Access::kWrite]; }

inline bool is_private(const void* address) { return reinterpret_cast<uintptr_t>(address) - current->stack < kStackBytes; }
inline char& is_saved(const Memory& memory, size_t page) { return memory.backup[2 * memory.bytes + page]; }
inline bool same_wave(Stamp a, Stamp b) { return a.thread / kWave == b.thread / kWave; }

inline bool follows_by_barrier(const Memory& memory, Stamp now, Stamp earlier) {
  if (earlier.time < clock.workgroup_start) return memory.shared || earlier.time == 0;
  return earlier.time < clock.workgroup_sync || earlier.thread == now.thread ||
         (same_wave(earlier, now) && earlier.time < clock.wave_sync[now.thread / kWave]) ||
         earlier.time < clock.awaited[now.thread / kWave].of[earlier.thread / kWave];
}

// A read is also over once its wave has met, since a lane takes part in a shuffle only with the values that it has loaded.
inline bool is_read_over(const Memory& memory, Stamp now, Stamp read) {
  return follows_by_barrier(memory, now, read) ||
         (read.time >= clock.workgroup_start && same_wave(read, now) && read.time < clock.wave_meeting[now.thread / kWave]);
}

// The proxy fence is the writer's, or the reader's after it has awaited the writer.
inline bool is_published(Stamp now, Stamp write) {
  return write.time < clock.async_fence[write.thread] || write.time < clock.published[now.thread / kWave].of[write.thread / kWave];
}

// Keeps accesses of two different waves where there are such: then any later thread differs from one of them.
inline void remember(Stamp (&kept)[2], Stamp now, bool follows_first) {
  auto& [first, second] = kept;
  if (follows_first) {
    first = now;
  } else if (second.time < clock.workgroup_sync || same_wave(second, first)) {
    second = now;
  }
}

inline void note_use(Memory& memory, size_t offset, size_t bytes) {
  if (offset < memory.first_used) memory.first_used = offset;
  if (offset + bytes - 1 > memory.last_used) memory.last_used = offset + bytes - 1;
}

__attribute__((always_inline)) inline bool track_quickly(Memory& memory, size_t offset, size_t bytes, Access access, uint32_t site) {
  const int shift = memory.cell_shift;
  const bool writes = access >= Access::kWrite;
  if (!memory.shadow || memory.rare || last_acquire || ((offset | bytes) & ((1 << shift) - 1))) return false;
  const Stamp now = {clock.now, uint64_t(current->id), site};
  if (writes || !memory.shared) note_use(memory, offset, bytes);
  Shadow* cell = memory.shadow + (offset >> shift);
  for (const Shadow* end = cell + (bytes >> shift); cell != end; ++cell) {
    if (!follows_by_barrier(memory, now, cell->write)) return false;
    if (writes) {
      if (!is_read_over(memory, now, cell->reads[0]) || !is_read_over(memory, now, cell->reads[1])) return false;
    } else {
      if (memory.shared && cell->write.time < clock.workgroup_start) return false;
      if (access == Access::kAsyncRead && !is_published(now, cell->write)) return false;
      remember(cell->reads, now, is_read_over(memory, now, cell->reads[0]));
    }
  }
  for (size_t count = bytes >> shift; writes && count; --count) (--cell)->write = access == Access::kPromise ? Stamp{} : now;
  return true;
}

// True if the access is right, and has been recorded.
__attribute__((always_inline)) inline bool check_quickly(uintptr_t address, size_t bytes, Access access, uint32_t site) {
  if (access == Access::kPoll || access > Access::kPromise) return false;
  const bool writes = access >= Access::kWrite;
  Memory* memory = last_memory(site, access);
  if (!memory || has_contested_writes) return false;
  const size_t offset = address - memory->start;
  if (offset >= memory->bytes || bytes > memory->bytes - offset || !bytes) return false;
  if (writes && !memory->shared) {
    const size_t page = offset / kPageBytes;
    if (!memory->backup || !is_saved(*memory, page) || page != (offset + bytes - 1) / kPageBytes) return false;
  }
  if (!writes && memory->unwritten) {
    bool any = false;
    for (size_t at = 0; at < bytes; ++at) any |= memory->unwritten[offset + at];
    if (any) return false;
  }
  if (!memory->is_tracked) return !writes && memory->has_untracked_reads;
  if (!track_quickly(*memory, offset, bytes, access, site)) return false;
  if (writes && memory->unwritten) __builtin_memset(memory->unwritten + offset, false, bytes);
  return true;
}

}  // namespace kg::sim
