// Checks every load and store of a kernel.
//
// The kernel is compiled with clang's address and undefined-behaviour instrumentation, which calls the hooks at the
// end of this file. None of the sanitizers' own runtime is linked.
//
// Each byte remembers its last write and two reads. Two accesses race when one writes and no barrier lies between
// them, so a missing barrier is found whatever order the waves happened to run in.
#include "runtime.h"

namespace kg::sim {

struct Stamp {
  uint64_t time : 32, thread : 10, site : 22;
  bool operator==(Stamp other) const { return __builtin_bit_cast(uint64_t, *this) == __builtin_bit_cast(uint64_t, other); }
};

struct Shadow {
  Stamp write, reads[2];
  bool operator==(const Shadow&) const = default;
};

namespace {

// Threads may store the same value in the same place, as to a flag. Whether they did shows only after the store.
struct {
  Finding finding;
  char before[16];
} unsettled;

Region* find_region(uintptr_t address) {
  for (Region* region = launch->regions; region != launch->regions + launch->region_count; ++region) {
    if (address - region->start < region->bytes) return region;
  }
  return nullptr;
}

bool same_wave(Stamp a, Stamp b) { return a.thread / kWave == b.thread / kWave; }

bool happened_before(Stamp earlier, Stamp now) {
  return earlier.time < clock.workgroup_sync || earlier.thread == now.thread ||
         (same_wave(earlier, now) && earlier.time < clock.wave_sync[now.thread / kWave]);
}

Finding race(Finding finding, Stamp other, bool other_writes) {
  finding.cause = Cause::kRace;
  finding.second = {int32_t(other.thread), uint32_t(other.site), other_writes};
  return finding;
}

void require_written(const Shadow& byte, const Region& region, Finding finding) {
  finding.cause = Cause::kUnwritten;
  if (region.shared && byte.write.time < clock.workgroup_start) report(finding);
}

void require_published(const Shadow& byte, const Finding& finding) {
  if (byte.write.time < clock.async_fence[byte.write.thread]) return;
  Finding unpublished = race(finding, byte.write, true);
  unpublished.cause = Cause::kUnpublished;
  report(unpublished);
}

void note_read(Shadow& byte, Stamp now, const Finding& finding) {
  if (!happened_before(byte.write, now)) report(race(finding, byte.write, true));
  // Keep readers of two different waves where there are such: then any later writer differs from one of them.
  auto& [first, second] = byte.reads;
  if (happened_before(first, now)) {
    first = now;
  } else if (second.time < clock.workgroup_sync || same_wave(second, first)) {
    second = now;
  }
}

void note_write(Shadow& byte, Stamp now, const Finding& finding) {
  for (const Stamp read : byte.reads) {
    if (!happened_before(read, now)) report(race(finding, read, false));
  }
  if (!happened_before(byte.write, now)) {
    if (finding.bytes > sizeof unsettled.before) report(race(finding, byte.write, true));
    unsettled.finding = race(finding, byte.write, true);
    __builtin_memcpy(unsettled.before, reinterpret_cast<const void*>(finding.address), finding.bytes);
  }
  byte.write = now;
}

void track(Region& region, Access access, const Finding& finding) {
  const Stamp now = {clock.now, uint64_t(current->id), finding.first.site};
  Shadow* byte = region.shadow + (finding.address - region.start);
  for (Shadow* const end = byte + finding.bytes; byte != end;) {
    const Shadow before = *byte;
    if (access != Access::kWrite && access != Access::kPromise) {
      require_written(*byte, region, finding);
      note_read(*byte, now, finding);  // atomics do not race with each other, and in that they are like reads
      if (access == Access::kAsyncRead) require_published(*byte, finding);
    } else {
      note_write(*byte, now, finding);
      if (access == Access::kPromise) byte->write = {};
    }
    const Shadow after = *byte;
    for (++byte; byte != end && *byte == before; ++byte) *byte = after;  // neighbours mostly share one history
  }
}

bool is_private(const void* address) { return reinterpret_cast<uintptr_t>(address) - current->stack < kStackBytes; }

}  // namespace

const Region* check(const void* pointer, size_t bytes, Access access, uint32_t site) {
  if (is_private(pointer) || bytes == 0) return nullptr;
  if (pointer >= __ehdr_start && pointer < _end) return nullptr;  // constants and __device__ variables
  settle_writes();
  const uintptr_t address = reinterpret_cast<uintptr_t>(pointer);
  const bool writes = access != Access::kRead && access != Access::kAsyncRead;
  const Finding finding = {Cause::kOutOfBounds, {current->id, site, writes}, {}, address, bytes};
  Region* region = find_region(address);
  if (!region || bytes > region->start + region->bytes - address) report(finding);
  // A buffer that the launch only reads can hold no race, so it needs no shadow.
  if (!region->shadow && (region->shared || writes)) {
    region->shadow = static_cast<Shadow*>(reserve(region->bytes * sizeof(Shadow)));
  }
  if (region->shadow) track(*region, access, finding);
  return region;
}

void check_alignment(const void* pointer, size_t bytes, uint32_t site) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(pointer);
  if (address % bytes) report({Cause::kMisaligned, {current->id, site}, {}, address, bytes});
}

void settle_writes() {
  const Finding& finding = unsettled.finding;
  if (finding.cause == Cause::kNone) return;
  if (__builtin_memcmp(unsettled.before, reinterpret_cast<const void*>(finding.address), finding.bytes)) report(finding);
  unsettled.finding = {};
}

void forget_accesses() {
  unsettled.finding = {};
  for (Region* region = launch->regions; region != launch->regions + launch->region_count; ++region) {
    if (region->shadow) munmap(region->shadow, region->bytes * sizeof(Shadow));
  }
}

}  // namespace kg::sim

using namespace kg::sim;

void kg_check_atomic(const void* address, size_t bytes) { check(address, bytes, Access::kAtomic, KG_CALLER); }

extern "C" {

#define KG_HOOKS(bytes)                                                                                       \
  void __asan_load##bytes(void* at) { if (!is_private(at)) check(at, bytes, Access::kRead, KG_CALLER); }      \
  void __asan_store##bytes(void* at) { if (!is_private(at)) check(at, bytes, Access::kWrite, KG_CALLER); }
KG_HOOKS(1)
KG_HOOKS(2)
KG_HOOKS(4)
KG_HOOKS(8)
KG_HOOKS(16)

void __asan_loadN(void* at, size_t bytes) { check(at, bytes, Access::kRead, KG_CALLER); }
void __asan_storeN(void* at, size_t bytes) { check(at, bytes, Access::kWrite, KG_CALLER); }

void* __asan_memmove(void* to, const void* from, size_t bytes) {
  check(from, bytes, Access::kRead, KG_CALLER);
  check(to, bytes, Access::kWrite, KG_CALLER);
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

// Every `extern __shared__` array is linked as another name for this one. Static arrays are found relative to it.
extern "C" {
alignas(1 << 18) thread_local char kg_dynamic_shared[1 << 18];
}

KG_EXPORT void* kg_dynamic_shared_address() { return kg_dynamic_shared; }
