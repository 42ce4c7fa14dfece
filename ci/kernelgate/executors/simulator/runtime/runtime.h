// The simulator's state: one launch, one workgroup at a time, one fiber a thread.
//
// No C++ library is used, and no C header: the few libc functions come from the process that loads us.
#pragma once

#include <kernelgate/detail/simulator_calls.h>

extern "C" {
void* mmap(void*, size_t, int, int, int, long);
int munmap(void*, size_t);
int madvise(void*, size_t, int);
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
  kUnwrittenGlobal,
  kUnknownInstruction,
  kTrap,
  kAssertion,
  kOutOfStack,
  kAbsentLane,
  kOutOfLocal,
  kDeadlock,
};

struct Region {
  uintptr_t start;
  size_t bytes;
  bool shared;
  bool* unwritten;  // for each byte, whether it holds an output's poison. Null if none does.
  bool was_used, was_changed;  // by the launch, which sets these two
  bool* undefined;  // see Launch. The caller unmaps it
};

struct Party {
  int32_t thread = -1;
  uint32_t site = 0;  // 0: the thread has left the kernel
  Access access = Access::kRead;
};

struct Finding {
  Cause cause;
  Party first, second;
  uintptr_t address;
  size_t bytes;
  dim3 workgroup, second_workgroup;
};

struct Launch {
  void (*entry)(void**);
  void** arguments;
  dim3 grid, block;
  Region* regions;
  int32_t region_count;
  Finding finding;
  bool is_ptx;  // PTX has its own rules for barriers and for undefined values
  // With this, a finding that is only the use of an undefined value leaves the launch whole, and sets `is_deferred`. Each
  // region's `undefined` then marks the bytes that depend on that value.
  bool may_defer, is_deferred;
};

// Runs once all the lanes of a wave instruction have arrived. A lane that takes no part has a null slot.
using Combine = void (*)(void* const* slots);

// A thread's part in a PTX barrier.
struct BarrierSlot {
  uint32_t threads;  // that it waits for. 0: all that have not left the kernel
  bool is_aligned;   // the lanes of a wave must all be at this very instruction
  bool vote;
  uint32_t votes, voters;
};

struct Thread {
  enum State { kRunnable, kAtWaveInstruction, kAtBarrier, kPolling, kDone };
  void* stack_pointer;
  uintptr_t stack;
  dim3 index;
  int id;
  State state;
  uint32_t site;
  int barrier;  // its line in the source, or its number in PTX
  uint64_t mask;
  Combine combine;
  void* slot;
  BarrierSlot barrier_slot;
};

// For each wave, the time before which its accesses are ordered.
struct WaveTimes {
  uint32_t of[kMaxThreads / kWave];

  void add(const WaveTimes& other) {
    for (int wave = 0; wave < kMaxThreads / kWave; ++wave) of[wave] = other.of[wave] > of[wave] ? other.of[wave] : of[wave];
  }
};

// The clock ticks at each barrier. An access happened before another thread's if a barrier between them ticked later.
struct Clock {
  uint32_t now, workgroup_start, workgroup_sync, wave_sync[kMaxThreads / kWave], async_fence[kMaxThreads];
  uint32_t wave_meeting[kMaxThreads / kWave];  // in PTX, a shuffle or a vote. The loads before it have their values
  WaveTimes awaited[kMaxThreads / kWave];    // what mbarriers have ordered before each wave
  WaveTimes published[kMaxThreads / kWave];  // the same, at the wave's last proxy fence
};

// Who made an access, and when. Time 0 stands for no access.
struct Stamp {
  uint64_t time : 31, thread : 10, site : 22;
  uint64_t is_polling : 1;  // a volatile load or a compare-and-swap: it is meant to meet values that change
  bool operator==(Stamp other) const { return __builtin_bit_cast(uint64_t, *this) == __builtin_bit_cast(uint64_t, other); }
};

// The history of one cell of memory.
struct Shadow {
  Stamp write, reads[2];
  bool operator==(const Shadow&) const = default;
};
struct RareShadow;

// A region, and what this launch has done to it. Each array is reserved when it is first needed.
struct Memory : Region {
  Shadow* shadow;
  RareShadow* rare;
  char *backup, *first_result;
  bool is_tracked, has_untracked_reads;
  int cell_shift;  // a cell has 2^cell_shift bytes: as many as every access so far allows
  size_t first_used, last_used;  // offsets, between which the cells have a history
};

#pragma GCC visibility push(hidden)
extern Launch* launch;
extern Thread* current;
extern Clock clock;
extern uint64_t run_count;  // a launch may take several runs
// Numbers that never recur. A turn is one pass over the lanes of a wave, and an epoch lasts until the next barrier.
extern uint64_t turn, epoch;
#pragma GCC visibility pop

// scheduler.cpp
[[noreturn]] void report(Finding finding);
[[noreturn]] void report_missing_lane(int lane);  // from a Combine
void wave_instruction(uint64_t mask, Combine combine, void* slot, uint32_t site);
void* reserve(size_t bytes);
[[noreturn]] void start_again();
void wait_as(Thread::State state, uint32_t site);
void sync_wave(uint64_t mask, uint32_t site);
void run_launch();  // from its start, after undoing any earlier run
constexpr uint64_t kLanesHere = 0;  // as the mask of a wave instruction: the lanes that come to the same site

// barriers.cpp
bool release_barriers(Thread* threads, int count);  // false if no thread could go on
void require_no_waiting_thread(const Thread* threads, int count);
void arrive_at_barrier(int barrier);  // a wave, which does not wait
void forget_arrivals();

// undefined.cpp
char undefined_byte(const Finding& use);
void judge_undefined_values();

// An array that grows, and keeps its memory from one launch to the next.
template <class T> struct List {
  T* items;
  size_t size, capacity;

  T* begin() const { return items; }
  T* end() const { return items + size; }
  void add(const T& item) {
    if (size == capacity) {
      T* larger = static_cast<T*>(reserve((capacity = 2 * size + 256) * sizeof(T)));
      if (size) __builtin_memcpy(larger, items, size * sizeof(T)), munmap(items, size * sizeof(T));
      items = larger;
    }
    items[size++] = item;
  }
};

template <class Slot> Slot& slot_of(void* const* slots, int lane) {
  if (!slots[lane]) report_missing_lane(lane);
  return *static_cast<Slot*>(slots[lane]);
}

// memory.cpp
Memory* check(const void* address, size_t bytes, Access access, uint32_t site);
void check_alignment(const void* address, size_t bytes, uint32_t site);
const bool* unwritten_bytes(const Memory* memory, const void* address, size_t bytes);  // null if all are written
void mark_unwritten(Memory& memory, const void* address, const bool* marks, size_t bytes);
void check_volatile(const void* address, size_t bytes, Access access, uint32_t site);
uint64_t digest_of_writes();
void keep_result();
void mark_differences();  // from the result that was kept
void open_memory();
void undo_writes();
void close_memory();

// races.cpp
void track(Memory& memory, const Finding& access);
void settle_writes();
void forget_accesses(Memory& memory);

// ordering.cpp
void begin_launch();
void begin_workgroup();
void pass_barrier();
bool has_fenced();
void release(uintptr_t address);
void acquire(uintptr_t address);
bool is_handed_over(Stamp earlier);
bool has_seen_atomic(uintptr_t address, Stamp atomic);
dim3 workgroup_of(Stamp stamp);

// instructions.cpp
Memory& check_shared_chunk(const void* address, size_t bytes, Access access, uint32_t site);
void forget_copies();
void land_copies();  // all of this thread's, committed or not
void load_matrices(void* registers, const void* row, int count, bool transposed, uint32_t site);
void start_copy(void* to, const void* from, size_t bytes, size_t bytes_read, uint32_t site);

// mbarriers.cpp
void forget_mbarriers();

// warpgroup.cpp
void forget_products();
void require_whole_warpgroups(int threads);

}  // namespace kg::sim

KG_EXPORT void kg_launch(kg::sim::Launch* request);
