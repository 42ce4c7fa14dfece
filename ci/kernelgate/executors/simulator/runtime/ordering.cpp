// How fences and atomics order the accesses of threads that share no barrier.
//
// An access is handed over in three steps: a fence follows it, an atomic follows the fence (the release), and the
// receiver later uses the result of an atomic on the same address (the acquire). Barriers may lie between the steps.
//
// Wherever this model is not exact, it orders more than a GPU does. So it may miss a race, but does not invent one.
#include "quick.h"

extern "C" dim3 blockIdx;

namespace kg::sim {

uint32_t last_acquire;

namespace {

constexpr int kWaves = kMaxThreads / kWave;

// A fence, or a release. It follows the accesses that its own barriers order before it.
struct Event {
  uint32_t time, workgroup_start, workgroup_sync, wave_sync;
  uint32_t thread;
  bool reaches_device;  // of a fence
  uintptr_t address;    // of a release; 0 for a fence

  bool follows(Stamp access) const {
    return access.time < workgroup_sync || access.thread == thread ||
           (access.thread / kWave == thread / kWave && access.time < wave_sync);
  }
};

// The latest acquire of each address. When the table is full, its oldest acquire counts for every address.
struct Acquired {
  struct Entry {
    uintptr_t address;
    uint32_t time;
  } entries[8];
  uint32_t any_address;

  void add(Entry added) {
    if (added.time <= any_address) return;
    Entry* oldest = entries;
    for (Entry& entry : entries) {
      if (entry.address == added.address) {
        if (added.time > entry.time) entry.time = added.time;
        return;
      }
      if (entry.time < oldest->time) oldest = &entry;
    }
    if (oldest->time > any_address) any_address = oldest->time;
    *oldest = added;
  }

  void add(const Acquired& other) {
    if (other.any_address > any_address) any_address = other.any_address;
    for (const Entry& entry : other.entries) add(entry);
  }

  bool has(uintptr_t address, uint32_t released) const {
    for (const Entry& entry : entries) {
      if (entry.address == address && released < entry.time) return true;
    }
    return released < any_address;
  }
};

struct Workgroup {
  uint32_t time;  // of its start
  dim3 index;
};

List<Workgroup> workgroups;
List<Event> events;
uint32_t last_fence[kMaxThreads], last_fence_of_any;

// For each wave, since lanes often pass an atomic's result on by a shuffle.
Acquired acquired[kWaves];

// A release passes on what its wave has acquired. Addresses that fall on one entry share it.
constexpr int kEntries = 1021;
Acquired passed_on[kEntries];

Acquired& own_acquired() { return acquired[current->id / kWave]; }

template <class T> const T* first_after(const List<T>& list, uint32_t time) {
  const T *low = list.begin(), *high = list.end();
  while (low != high) {
    const T* middle = low + (high - low) / 2;
    middle->time > time ? high = middle : low = middle + 1;
  }
  return low;
}

void add_event(bool reaches_device, uintptr_t address) {
  const uint32_t wave_sync = clock.wave_sync[current->id / kWave];
  events.add({++clock.now, clock.workgroup_start, clock.workgroup_sync, wave_sync, uint32_t(current->id), reaches_device, address});
}

// The fences that follow one access.
struct Fences {
  uint32_t first = 0, first_of_wave[kWaves] = {};
  uint64_t lanes[kWaves] = {};

  void add(const Event& fence) {
    const int wave = fence.thread / kWave;
    if (!first) first = fence.time;
    if (!first_of_wave[wave]) first_of_wave[wave] = fence.time;
    lanes[wave] |= 1ul << fence.thread % kWave;
  }

  bool come_before(const Event& release) const {
    const int wave = release.thread / kWave;
    return (first && first < release.workgroup_sync) || (first_of_wave[wave] && first_of_wave[wave] < release.wave_sync) ||
           (lanes[wave] >> release.thread % kWave & 1);
  }
};

bool find_handover(Stamp earlier) {
  const bool is_own_workgroup = earlier.time >= clock.workgroup_start;
  Fences fences;
  for (const Event* event = first_after(events, earlier.time); event != events.end(); ++event) {
    if (event->workgroup_start > earlier.time) break;
    if (!event->address) {
      if ((event->reaches_device || is_own_workgroup) && event->follows(earlier)) fences.add(*event);
    } else if (fences.come_before(*event) && own_acquired().has(event->address, event->time)) {
      return true;
    }
  }
  return false;
}

// Neighbouring accesses mostly ask the same question.
struct {
  uint32_t time, thread, asked_at;
  int asking_wave;
  bool answer;
} last_question;

}  // namespace

void begin_launch() {
  if (events.size) __builtin_memset(passed_on, 0, sizeof passed_on);
  if (events.size) __builtin_memset(last_fence, 0, sizeof last_fence);
  workgroups.size = events.size = last_fence_of_any = 0;
  last_question = {};
  clock = {};
}

void begin_workgroup() {
  if (last_acquire) __builtin_memset(acquired, 0, sizeof acquired);
  last_acquire = 0;
  clock.workgroup_start = ++clock.now;
  clock.workgroup_sync = ++clock.now;
  workgroups.add({clock.workgroup_start, blockIdx});
}

void pass_barrier() {
  if (last_acquire > clock.workgroup_sync) {
    for (int wave = 1; wave < kWaves; ++wave) acquired[0].add(acquired[wave]);
    for (int wave = 1; wave < kWaves; ++wave) acquired[wave] = acquired[0];
  }
  clock.workgroup_sync = ++clock.now;
}

bool has_fenced() { return last_fence[current->id] > clock.workgroup_start; }

void release(uintptr_t address) {
  if (last_fence_of_any < clock.workgroup_start) return;
  add_event(false, address);
  passed_on[address % kEntries].add(own_acquired());
}

void acquire(uintptr_t address) {
  own_acquired().add(Acquired::Entry{address, last_acquire = ++clock.now});
  if (events.size) own_acquired().add(passed_on[address % kEntries]);
}

bool is_handed_over(Stamp earlier) {
  if (!last_acquire || !events.size) return false;
  auto& [time, thread, asked_at, asking_wave, answer] = last_question;
  if (time != earlier.time || thread != earlier.thread || asked_at != clock.now || asking_wave != current->id / kWave) {
    last_question = {uint32_t(earlier.time), uint32_t(earlier.thread), clock.now, current->id / kWave, find_handover(earlier)};
  }
  return answer;
}

// The atomics on one address have an order even with no fence. So the holder of the last ticket may reset the counter.
bool has_seen_atomic(uintptr_t address, Stamp atomic) { return own_acquired().has(address, atomic.time); }

dim3 workgroup_of(Stamp stamp) { return first_after(workgroups, stamp.time)[-1].index; }

}  // namespace kg::sim

using namespace kg::sim;

void kg_fence(bool reaches_device) {
  add_event(reaches_device, 0);
  last_fence[current->id] = last_fence_of_any = clock.now;
}

// Under another name here: defined as `pure`, it would lose its side effect.
extern "C" uint64_t use_atomic_result(const void* address, uint64_t bits) asm("kg_use_atomic_result");
uint64_t use_atomic_result(const void* address, uint64_t bits) {
  acquire(reinterpret_cast<uintptr_t>(address));
  return bits;
}
