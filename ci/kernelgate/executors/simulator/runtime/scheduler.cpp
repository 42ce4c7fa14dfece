// Runs a grid: each wave as far as it can go, then the next, until all stand at one barrier or have left.
#include "fiber.h"
#include "quick.h"

extern "C" {
dim3 threadIdx, blockIdx, blockDim, gridDim;
}

namespace kg::sim {

Launch* launch;
Thread* current;
Clock clock;
uint64_t run_count, turn, epoch;

namespace {

constexpr size_t kGuardBytes = 64 << 10;  // below each stack; a multiple of every page size

Thread threads[kMaxThreads];
int thread_count;
Thread* wave_end;  // of the wave whose turn it is
void *host_stack, *scheduler_stack;
bool must_start_again, is_memory_open, has_polling_thread;

// The scheduler has a stack of its own too, so that report() can leave from anywhere.
[[noreturn]] void return_to_host() {
  void* abandoned;
  switch_stacks(&abandoned, host_stack);
  __builtin_unreachable();
}

// Goes on to the first lane from `lane` on that can run, or else to the scheduler. Going from lane to lane directly halves
// the switches, and lets the processor predict their returns.
inline void pass_on(void** from, Thread* lane) {
  while (lane != wave_end && lane->state != Thread::kRunnable) ++lane;
  if (lane == wave_end) {
    if (from != &scheduler_stack) switch_stacks(from, scheduler_stack);
    return;
  }
  current = lane;
  threadIdx = lane->index;
  if (lane + 1 != threads + kMaxThreads) {
    for (int line = 0; line < 3; ++line) __builtin_prefetch(static_cast<char*>(lane[1].stack_pointer) + 64 * line);
  }
  switch_stacks(from, lane->stack_pointer);
}

void run_thread() {
  launch->entry(launch->arguments);
  wait_as(Thread::kDone, 0);
}

void* prepare_stack(Thread& thread) {
  if (!thread.stack) {
    char* guard = static_cast<char*>(reserve(kGuardBytes + kStackBytes));
    mprotect(guard, kGuardBytes, 0);
    thread.stack = reinterpret_cast<uintptr_t>(guard) + kGuardBytes;
  }
  // Staggered, or the tops of a wave's stacks would all compete for the same few cache lines.
  return fresh_stack(thread.stack + kStackBytes - thread.id % 64 * 576, run_thread);
}

// The first lane that `waiting` still waits for, or null. Lanes that have left the kernel are not awaited.
const Thread* awaited_lane(const Thread* wave, int lanes, const Thread& waiting) {
  for (int lane = 0; lane < lanes; ++lane) {
    const Thread& other = wave[lane];
    if (!(waiting.mask >> lane & 1) || other.state == Thread::kDone) continue;
    if (other.state != Thread::kAtWaveInstruction || other.combine != waiting.combine) return &other;
  }
  return nullptr;
}

void combine_lanes(Thread* wave, int lanes, Thread& leader) {
  void* slots[kWave] = {};
  for (int lane = 0; lane < lanes; ++lane) {
    if ((leader.mask >> lane & 1) && wave[lane].state == Thread::kAtWaveInstruction) {
      slots[lane] = wave[lane].slot;
      wave[lane].state = Thread::kRunnable;
    }
  }
  current = &leader;
  if (launch->is_ptx) clock.wave_meeting[leader.id / kWave] = ++clock.now;
  leader.combine(slots);
}

uint64_t lanes_at_same_site(const Thread* wave, int lanes, const Thread& leader) {
  uint64_t mask = 0;
  for (int lane = 0; lane < lanes; ++lane) {
    mask |= uint64_t(wave[lane].state == Thread::kAtWaveInstruction && wave[lane].site == leader.site) << lane;
  }
  return mask;
}

// Returns once every lane stands at a barrier, has left, or waits for a thread that polls.
void run_wave(Thread* wave, int lanes) {
  for (wave_end = wave + lanes;;) {
    ++turn;
    pass_on(&scheduler_stack, wave);
    bool is_polling = false;
    Thread *ready = nullptr, *stuck = nullptr, *unmasked = nullptr;
    for (Thread* lane = wave; lane != wave + lanes && !ready; ++lane) {
      is_polling |= lane->state == Thread::kPolling;
      if (lane->state != Thread::kAtWaveInstruction) continue;
      (lane->mask == kLanesHere ? unmasked : awaited_lane(wave, lanes, *lane) ? stuck : ready) = lane;
    }
    if (!ready && unmasked) (ready = unmasked)->mask = lanes_at_same_site(wave, lanes, *unmasked);
    if (ready) {
      combine_lanes(wave, lanes, *ready);
    } else if (stuck && !is_polling) {
      const Thread& awaited = *awaited_lane(wave, lanes, *stuck);
      report({Cause::kDivergentWave, {stuck->id, stuck->site}, {awaited.id, awaited.site}});
    } else {
      has_polling_thread |= is_polling;
      return;
    }
  }
}

bool resume_polling_threads() {
  if (!has_polling_thread) return false;
  for (Thread* thread = threads; thread != threads + thread_count; ++thread) {
    if (thread->state == Thread::kPolling) thread->state = Thread::kRunnable;
  }
  has_polling_thread = false;
  return true;
}

void run_workgroup() {
  begin_workgroup();
  forget_arrivals();
  forget_copies();
  forget_mbarriers();
  forget_products();
  for (int id = 0; id < thread_count; ++id) {
    Thread& thread = threads[id];
    thread.state = Thread::kRunnable;
    thread.stack_pointer = prepare_stack(thread);
  }
  for (bool can_go_on = true; can_go_on;) {
    epoch = ++turn;
    for (int first = 0; first < thread_count; first += kWave) {
      run_wave(threads + first, thread_count - first < kWave ? thread_count - first : kWave);
    }
    if (!has_polling_thread) require_whole_warpgroups(thread_count);  // a wave that polls may yet catch up
    can_go_on = release_barriers(threads, thread_count);
    can_go_on |= resume_polling_threads();
  }
  require_no_waiting_thread(threads, thread_count);
}

void run_grid() {
  if (is_memory_open) {
    undo_writes();
  } else {
    open_memory();
  }
  is_memory_open = true;
  must_start_again = has_polling_thread = false;
  ++run_count;
  begin_launch();
  for (blockIdx.z = 0; blockIdx.z < gridDim.z; ++blockIdx.z) {
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y) {
      for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) run_workgroup();
    }
  }
  return_to_host();
}

}  // namespace

void report(Finding finding) {
  finding.workgroup = blockIdx;
  launch->finding = finding;
  return_to_host();
}

void start_again() {
  must_start_again = true;
  return_to_host();
}

void wait_as(Thread::State state, uint32_t site) {
  if (has_contested_writes) settle_writes();
  current->state = state;
  current->site = site;
  pass_on(&current->stack_pointer, current + 1);
}

void report_missing_lane(int lane) {
  const int id = current->id / kWave * kWave + lane;
  report({Cause::kDivergentWave, {current->id, current->site}, {id, id < thread_count ? threads[id].site : 0}});
}

void wave_instruction(uint64_t mask, Combine combine, void* slot, uint32_t site) {
  current->mask = mask == kLanesHere ? mask : mask | 1ul << current->id % kWave;
  current->combine = combine;
  current->slot = slot;
  wait_as(Thread::kAtWaveInstruction, site);
}

void sync_wave(uint64_t mask, uint32_t site) {
  const Combine tick = [](void* const*) { clock.wave_sync[current->id / kWave] = ++clock.now; };
  wave_instruction(mask, tick, nullptr, site);
}

void run_launch() {
  alignas(16) static char grid_stack[kStackBytes];
  launch->finding = {};
  do {
    switch_stacks(&host_stack, fresh_stack(reinterpret_cast<uintptr_t>(grid_stack) + kStackBytes, run_grid));
  } while (must_start_again);
}

// Zeroed address space that costs memory only where it is touched.
void* reserve(size_t bytes) {
  constexpr int kReadWrite = 3, kPrivateAnonymousUnreserved = 0x4022, kHugePages = 14, kHugeBytes = 8 << 20;
  void* start = mmap(nullptr, bytes, kReadWrite, kPrivateAnonymousUnreserved, -1, 0);
  if (start == reinterpret_cast<void*>(-1)) report({Cause::kNoMemory});
  if (bytes >= kHugeBytes) madvise(start, bytes, kHugePages);  // page faults would take most of a large launch's time
  return start;
}

}  // namespace kg::sim

using namespace kg::sim;

void kg_sync_workgroup(int line) {
  current->barrier = line;
  wait_as(Thread::kAtBarrier, KG_CALLER);
}

void kg_sync_wave(uint64_t mask) { sync_wave(mask, KG_CALLER); }

KG_EXPORT void kg_launch(Launch* request) {
  launch = request;
  gridDim = launch->grid;
  blockDim = launch->block;
  thread_count = blockDim.x * blockDim.y * blockDim.z;
  for (int id = 0; id < thread_count; ++id) {
    threads[id].id = id;
    threads[id].index = {id % blockDim.x, id / blockDim.x % blockDim.y, id / blockDim.x / blockDim.y};
  }
  run_launch();
  judge_undefined_values();
  close_memory();
  is_memory_open = false;
}
