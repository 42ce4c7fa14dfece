// The simulator's state: one launch, one workgroup at a time, one fiber a thread.
//
// No C++ library is used, and no C header: the few libc functions come from the process that loads us.
#pragma once

#include <kernelgate/detail/simulator_calls.h>

extern "C" {
void* mmap(void*, size_t, int, int, int, long);
int munmap(void*, size_t);
int mprotect(void*, size_t, int);
extern const char __ehdr_start[], _end[];  // this library's own image
}

// Where in the kernel the current call comes from, as an offset into the image.
#define KG_CALLER uint32_t(static_cast<const char*>(__builtin_return_address(0)) - __ehdr_start)
#define KG_EXPORT extern "C" __attribute__((visibility("default")))

namespace kg::sim {

constexpr int kWave = KG_WAVE_SIZE;
constexpr uint64_t kWholeWave = ~0ul;
constexpr int kMaxThreads = 1024;
constexpr size_t kStackBytes = 256 << 10;

// Region, Finding and Launch have twins in simulator/abi.py.
enum class Cause : int32_t {
  kNone,
  kOutOfBounds,
  kUnwritten,
  kRace,
  kDivergentBarrier,
  kDivergentWave,
  kMisaligned,
  kBadIndex,
  kDivisionByZero,
  kNotShared,
  kTooManyOpen,
  kNoMemory,
  kUnpublished,
  kDivergentWarpgroup,
};

struct Shadow;

struct Region {
  uintptr_t start;
  size_t bytes;
  bool shared;
  Shadow* shadow;
};

struct Party {
  int32_t thread = -1;
  uint32_t site = 0;  // 0: the thread has left the kernel
  bool writes = false;
};

struct Finding {
  Cause cause;
  Party first, second;
  uintptr_t address;
  size_t bytes;
  dim3 workgroup;
};

struct Launch {
  void (*entry)(void**);
  void** arguments;
  dim3 grid, block;
  Region* regions;
  int32_t region_count;
  Finding finding;
};

// Runs once all the lanes of a wave instruction have arrived. A lane that takes no part has a null slot.
using Combine = void (*)(void* const* slots);

struct Thread {
  enum State { kRunnable, kAtWaveInstruction, kAtBarrier, kDone };
  void* stack_pointer;
  uintptr_t stack;
  dim3 index;
  int id;
  State state;
  uint32_t site;
  int barrier_line;
  uint64_t mask;
  Combine combine;
  void* slot;
};

// The clock ticks at each barrier. An access happened before another thread's if a barrier between them ticked later.
struct Clock {
  uint32_t now, workgroup_start, workgroup_sync, wave_sync[kMaxThreads / kWave], async_fence[kMaxThreads];
};

extern Launch* launch;
extern Thread* current;
extern Clock clock;

// scheduler.cpp
[[noreturn]] void report(Finding finding);
[[noreturn]] void report_missing_lane(int lane);  // from a Combine
void wave_instruction(uint64_t mask, Combine combine, void* slot, uint32_t site);
void* reserve(size_t bytes);

template <class Slot> Slot& slot_of(void* const* slots, int lane) {
  if (!slots[lane]) report_missing_lane(lane);
  return *static_cast<Slot*>(slots[lane]);
}

// memory.cpp
enum class Access {
  kRead,
  kAsyncRead,  // by wgmma, which sees a write only after the writer's proxy fence
  kWrite,
  kAtomic,
  kPromise,  // an asynchronous copy will write here
};
const Region* check(const void* address, size_t bytes, Access access, uint32_t site);
void check_alignment(const void* address, size_t bytes, uint32_t site);
void settle_writes();
void forget_accesses();

// instructions.cpp
void forget_copies(int thread);

// warpgroup.cpp
void forget_products(int thread);
void require_whole_warpgroups(int threads);

}  // namespace kg::sim
