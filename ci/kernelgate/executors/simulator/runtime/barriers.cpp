// When the threads that wait at a barrier may go on.
//
// In a source, all threads must come to the same __syncthreads(). PTX has 16 numbered barriers. They do not wait for
// threads that have left, and each wave may come to one from another instruction. A barrier for some of the waves is
// taken to order the accesses of all, so it may hide a race, but does not invent one.
#include "runtime.h"

namespace kg::sim {

namespace {

constexpr int kBarriers = 16;
uint32_t arrivals[kBarriers];  // threads that have arrived and do not wait

[[noreturn]] void report_divergence(const Thread& waiting, const Thread& other) {
  report({Cause::kDivergentBarrier, {waiting.id, waiting.site}, {other.id, other.site}});
}

const Thread* first_waiting(const Thread* threads, int count) {
  for (int id = 0; id < count; ++id) {
    if (threads[id].state == Thread::kAtBarrier) return &threads[id];
  }
  return nullptr;
}

bool release_source_barrier(Thread* threads, int count) {
  const Thread* waiting = first_waiting(threads, count);
  if (!waiting) return false;
  for (Thread* thread = threads; thread != threads + count; ++thread) {
    if (thread->state == Thread::kDone || thread->barrier != waiting->barrier) report_divergence(*waiting, *thread);
    thread->state = Thread::kRunnable;
  }
  return true;
}

// Whether all lanes of the wave that have not left wait at one barrier.
bool waits_as_a_whole(const Thread* wave, int lanes, const Thread& waiting) {
  for (const Thread* lane = wave; lane != wave + lanes; ++lane) {
    if (lane->state == Thread::kDone) continue;
    if (lane->state != Thread::kAtBarrier) return false;
    if (lane->barrier != waiting.barrier || (lane->site != waiting.site && waiting.barrier_slot.is_aligned))
      report_divergence(waiting, *lane);
  }
  return true;
}

bool release_ptx_barriers(Thread* threads, int count) {
  struct {
    uint64_t waves;
    uint32_t expected, votes, voters;
  } barriers[kBarriers] = {};
  uint64_t live_waves = 0, released_waves = 0;
  for (int id = 0; id < count; ++id) {
    if (threads[id].state != Thread::kDone) live_waves |= 1ul << id / kWave, id |= kWave - 1;
  }
  for (int first = 0; first < count; first += kWave) {
    const int lanes = count - first < kWave ? count - first : kWave;
    const Thread* waiting = first_waiting(threads + first, lanes);
    if (!waiting || !waits_as_a_whole(threads + first, lanes, *waiting)) continue;
    auto& barrier = barriers[waiting->barrier];
    barrier.waves |= 1ul << first / kWave;
    barrier.expected = waiting->barrier_slot.threads;
    for (const Thread* lane = waiting; lane != threads + first + lanes; ++lane) {
      if (lane->state == Thread::kAtBarrier) barrier.votes += lane->barrier_slot.vote, ++barrier.voters;
    }
  }
  for (int number = 0; number < kBarriers; ++number) {
    const auto& barrier = barriers[number];
    const uint32_t present = __builtin_popcountl(barrier.waves) * kWave + arrivals[number];
    if (!barrier.waves || (barrier.expected ? present < barrier.expected : barrier.waves != live_waves)) continue;
    released_waves |= barrier.waves;
    arrivals[number] = 0;
  }
  for (Thread* thread = threads; thread != threads + count; ++thread) {
    if (thread->state != Thread::kAtBarrier || !(released_waves >> thread->id / kWave & 1)) continue;
    thread->barrier_slot.votes = barriers[thread->barrier].votes;
    thread->barrier_slot.voters = barriers[thread->barrier].voters;
    thread->state = Thread::kRunnable;
  }
  return released_waves;
}

}  // namespace

bool release_barriers(Thread* threads, int count) {
  if (!(launch->is_ptx ? release_ptx_barriers : release_source_barrier)(threads, count)) return false;
  pass_barrier();
  return true;
}

void require_no_waiting_thread(const Thread* threads, int count) {
  const Thread* waiting = first_waiting(threads, count);
  if (!waiting) return;
  for (const Thread* other = threads; other != threads + count; ++other) {
    if (other->state != Thread::kAtBarrier || other->barrier != waiting->barrier) report_divergence(*waiting, *other);
  }
  report({Cause::kDivergentBarrier, {waiting->id, waiting->site}, {count}});  // it waits for more threads than there are
}

void arrive_at_barrier(int barrier) { arrivals[barrier] += kWave; }
void forget_arrivals() { __builtin_memset(arrivals, 0, sizeof arrivals); }

}  // namespace kg::sim
