// Checks every load and store of a kernel.
//
// The kernel is compiled with clang's address and undefined-behaviour instrumentation, which calls the hooks at the
// end of this file. None of the sanitizers' own runtime is linked.
//
// A buffer that a launch only reads can hold no race, and tracking its reads would take up to 24 times its size. So a buffer
// is tracked from its first write. If it was read before that, the launch is undone, and starts again with that buffer
// tracked from the beginning.
#include "quick.h"

namespace kg::sim {

Memory* last_memories[kRememberedSites][2];

namespace {

List<Memory> memories;
uintptr_t variables_start, variables_end;  // the __device__ variables, which lie in this library's image

struct {
  const void* address;
  Access access;
} announced;

Memory* find_memory(uintptr_t address) {
  for (Memory& memory : memories) {
    if (address - memory.start < memory.bytes) return &memory;
  }
  return nullptr;
}

bool is_in_image(uintptr_t address) { return address - uintptr_t(__ehdr_start) < size_t(_end - __ehdr_start); }

// A buffer's backup holds its bytes, then their `unwritten` marks, then for each page whether that page was saved.
size_t page_count(const Memory& memory) { return (memory.bytes + kPageBytes - 1) / kPageBytes; }
size_t backup_bytes(const Memory& memory) { return 2 * memory.bytes + page_count(memory); }

template <class Copy> void copy_page(const Memory& memory, size_t page, Copy copy) {
  const size_t at = page * kPageBytes, bytes = memory.bytes - at < kPageBytes ? memory.bytes - at : kPageBytes;
  copy(reinterpret_cast<char*>(memory.start + at), memory.backup + at, bytes);
  if (memory.unwritten) copy(memory.unwritten + at, memory.backup + memory.bytes + at, bytes);
}

template <class Visit> void each_saved_byte(const Memory& memory, Visit visit) {
  for (size_t page = 0; memory.backup && page < page_count(memory); ++page) {
    if (!is_saved(memory, page)) continue;
    for (size_t at = page * kPageBytes; at < (page + 1) * kPageBytes && at < memory.bytes; ++at) {
      visit(at, reinterpret_cast<const char*>(memory.start)[at]);
    }
  }
}

void prepare_global_write(Memory& memory, size_t offset, size_t bytes) {
  if (!memory.is_tracked) {
    memory.is_tracked = true;
    if (memory.has_untracked_reads) start_again();
  }
  if (!memory.backup) memory.backup = static_cast<char*>(reserve(backup_bytes(memory)));
  for (size_t page = offset / kPageBytes; page * kPageBytes < offset + bytes; ++page) {
    if (is_saved(memory, page)) continue;
    copy_page(memory, page, [](void* live, void* saved, size_t bytes) { __builtin_memcpy(saved, live, bytes); });
    is_saved(memory, page) = true;
  }
}

Finding unwritten_read(const void* address, const bool* marks, size_t bytes, Party reader) {
  size_t first = 0, count = 0;
  while (!marks[first]) ++first;
  while (first + count < bytes && marks[first + count]) ++count;
  return {Cause::kUnwrittenGlobal, reader, {}, reinterpret_cast<uintptr_t>(address) + first, count};
}

void check_poison(Memory& memory, const Finding& finding) {
  char* address = reinterpret_cast<char*>(finding.address);
  const Access access = finding.first.access;
  const bool uses_value =
      access != Access::kCopy && access != Access::kWrite && access != Access::kPromise && access != Access::kExchange;
  if (const bool* marks = uses_value ? unwritten_bytes(&memory, address, finding.bytes) : nullptr) {
    const char value = undefined_byte(unwritten_read(address, marks, finding.bytes, finding.first));
    for (size_t at = 0; at < finding.bytes; ++at) address[at] = marks[at] ? value : address[at];
  }
  if (access >= Access::kWrite) __builtin_memset(memory.unwritten + (finding.address - memory.start), false, finding.bytes);
}

bool has_changed(const Memory& memory) {
  bool differs = false;
  for (size_t page = 0; memory.backup && page < page_count(memory) && !differs; ++page) {
    if (!is_saved(memory, page)) continue;
    copy_page(memory, page, [&](void* live, void* saved, size_t bytes) { differs |= __builtin_memcmp(live, saved, bytes) != 0; });
  }
  return differs;
}

__attribute__((always_inline)) inline void check_load_or_store(const void* pointer, size_t bytes, Access access, uint32_t site) {
  if (is_private(pointer)) return;
  if (pointer == announced.address && pointer) {
    announced.address = nullptr;
    check_volatile(pointer, bytes, announced.access, site);
  } else if (!check_quickly(reinterpret_cast<uintptr_t>(pointer), bytes, access, site)) {
    check(pointer, bytes, access, site);
  }
}

}  // namespace

Memory* check(const void* pointer, size_t bytes, Access access, uint32_t site) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(pointer);
  if (is_private(pointer) || bytes == 0) return nullptr;
  if (check_quickly(address, bytes, access, site)) return last_memory(site, access);
  if (is_in_image(address) && (address < variables_start || address >= variables_end)) return nullptr;  // constants
  settle_writes();
  const Finding finding = {Cause::kOutOfBounds, {current->id, site, access}, {}, address, bytes};
  Memory* memory = find_memory(address);
  if (!memory && is_in_image(address)) return nullptr;
  if (!memory || bytes > memory->start + memory->bytes - address) report(finding);
  memory->was_used = true;
  last_memory(site, access) = memory;
  if (!memory->shared && access >= Access::kWrite) prepare_global_write(*memory, address - memory->start, bytes);
  if (memory->is_tracked) {
    track(*memory, finding);
  } else {
    memory->has_untracked_reads = true;
  }
  if (memory->unwritten) check_poison(*memory, finding);
  return memory;
}

void check_volatile(const void* pointer, size_t bytes, Access access, uint32_t site) {
  if (access == Access::kVolatileWrite) access = has_fenced() ? Access::kExchange : Access::kWrite;
  const Memory* memory = check(pointer, bytes, access, site);
  if (!memory || access == Access::kWrite) return;
  if (access != Access::kPoll) release(reinterpret_cast<uintptr_t>(pointer));
  if (access != Access::kExchange && memory->rare) acquire(reinterpret_cast<uintptr_t>(pointer));
}

void check_alignment(const void* pointer, size_t bytes, uint32_t site) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(pointer);
  if (address % bytes && !is_private(pointer)) report({Cause::kMisaligned, {current->id, site}, {}, address, bytes});
}

const bool* unwritten_bytes(const Memory* memory, const void* address, size_t bytes) {
  if (!memory || !memory->unwritten) return nullptr;
  const bool* marks = memory->unwritten + (reinterpret_cast<uintptr_t>(address) - memory->start);
  bool any = false;
  for (size_t at = 0; at < bytes; ++at) any |= marks[at];
  return any ? marks : nullptr;
}

void mark_unwritten(Memory& memory, const void* address, const bool* marks, size_t bytes) {
  if (!memory.unwritten) memory.unwritten = static_cast<bool*>(reserve(memory.bytes));
  __builtin_memmove(memory.unwritten + (reinterpret_cast<uintptr_t>(address) - memory.start), marks, bytes);
}

// Covers each byte of a buffer that the launch changed or was the first to write.
uint64_t digest_of_writes() {
  uint64_t digest = 0;
  for (const Memory& memory : memories) {
    each_saved_byte(memory, [&](size_t at, char byte) {
      const bool is_unwritten = memory.unwritten && memory.unwritten[at], was_unwritten = memory.backup[memory.bytes + at];
      if (is_unwritten || (!was_unwritten && byte == memory.backup[at])) return;
      digest = (__builtin_rotateleft64(digest, 29) ^ ((memory.start + at) << 8 | uint8_t(byte))) * 0x9e3779b97f4a7c15;
    });
  }
  return digest;
}

void keep_result() {
  for (Memory& memory : memories) {
    if (!memory.backup) continue;
    memory.first_result = static_cast<char*>(reserve(memory.bytes));
    each_saved_byte(memory, [&](size_t at, char byte) { memory.first_result[at] = byte; });
  }
}

void mark_differences() {
  for (Memory& memory : memories) {
    each_saved_byte(memory, [&](size_t at, char byte) {
      if (byte == memory.first_result[at] || (memory.unwritten && memory.unwritten[at])) return;
      if (!memory.undefined) memory.undefined = static_cast<bool*>(reserve(memory.bytes));
      memory.undefined[at] = true;
    });
  }
}

void open_memory() {
  __builtin_memset(last_memories, 0, sizeof last_memories);
  variables_start = ~0ul, variables_end = 0;
  for (const Region* region = launch->regions; region != launch->regions + launch->region_count; ++region) {
    memories.add({*region, nullptr, nullptr, nullptr, nullptr, region->shared, false});
    if (!is_in_image(region->start)) continue;
    if (region->start < variables_start) variables_start = region->start;
    if (region->start + region->bytes > variables_end) variables_end = region->start + region->bytes;
  }
}

void undo_writes() {
  for (Memory& memory : memories) {
    forget_accesses(memory);
    for (size_t page = 0; memory.backup && page < page_count(memory); ++page) {
      if (!is_saved(memory, page)) continue;
      copy_page(memory, page, [](void* live, void* saved, size_t bytes) { __builtin_memcpy(live, saved, bytes); });
    }
  }
}

void close_memory() {
  for (Memory& memory : memories) {
    Region& region = launch->regions[&memory - memories.begin()];
    region.was_used = memory.was_used, region.was_changed = has_changed(memory), region.undefined = memory.undefined;
    forget_accesses(memory);
    if (memory.first_result) munmap(memory.first_result, memory.bytes);
    if (memory.backup) munmap(memory.backup, backup_bytes(memory));
    if (memory.shared && memory.unwritten) munmap(memory.unwritten, memory.bytes);
  }
  memories.size = 0;
  announced = {};
}

}  // namespace kg::sim

using namespace kg::sim;

void kg_check_atomic(const void* address, size_t bytes, Access access) {
  check_alignment(address, bytes, KG_CALLER);
  check(address, bytes, access, KG_CALLER);
  release(reinterpret_cast<uintptr_t>(address));
}

void kg_announce(const void* address, Access access) { announced = {address, access}; }

void kg_misaligned(uintptr_t address, size_t alignment) {
  check_alignment(reinterpret_cast<const void*>(address), alignment, KG_CALLER);
}

extern "C" {

#define KG_HOOKS(bytes)                                                                           \
  void __asan_load##bytes(void* at) { check_load_or_store(at, bytes, Access::kRead, KG_CALLER); } \
  void __asan_store##bytes(void* at) { check_load_or_store(at, bytes, Access::kWrite, KG_CALLER); }
KG_HOOKS(1)
KG_HOOKS(2)
KG_HOOKS(4)
KG_HOOKS(8)
KG_HOOKS(16)

void __asan_loadN(void* at, size_t bytes) { check_load_or_store(at, bytes, Access::kRead, KG_CALLER); }
void __asan_storeN(void* at, size_t bytes) { check_load_or_store(at, bytes, Access::kWrite, KG_CALLER); }

// A copy to shared memory or to an output takes its unwritten bytes along, so only their later use is a finding.
void* __asan_memmove(void* to, const void* from, size_t bytes) {
  const bool* marks = unwritten_bytes(check(from, bytes, Access::kCopy, KG_CALLER), from, bytes);
  Memory* target = check(to, bytes, Access::kWrite, KG_CALLER);
  if (marks && target && (target->shared || target->unwritten)) {
    mark_unwritten(*target, to, marks, bytes);
  } else if (marks) {
    report(unwritten_read(from, marks, bytes, {current->id, KG_CALLER}));
  }
  return __builtin_memmove(to, from, bytes);
}
void* __asan_memcpy(void*, const void*, size_t) __attribute__((alias("__asan_memmove")));

void* __asan_memset(void* to, int value, size_t bytes) {
  check(to, bytes, Access::kWrite, KG_CALLER);
  return __builtin_memset(to, value, bytes);
}

void __asan_handle_no_return() {}

// How clang describes the place and type of a misaligned access.
struct TypeMismatch {
  const char* file;
  uint32_t line, column;
  const void* type;
  uint8_t log_alignment;
};

void __ubsan_handle_type_mismatch_v1_abort(const TypeMismatch* type, uintptr_t address) {
  report({Cause::kMisaligned, {current->id, KG_CALLER}, {}, address, size_t(1) << type->log_alignment});
}

void __ubsan_handle_out_of_bounds_abort(const void*, uintptr_t index) {
  report({Cause::kBadIndex, {current->id, KG_CALLER}, {}, index});
}

void __ubsan_handle_divrem_overflow_abort() { report({Cause::kDivisionByZero, {current->id, KG_CALLER}}); }
}
