// The model of sm_90's mbarriers and bulk copies. A copy lands as late as it may, when its mbarrier is awaited.
//
// An mbarrier orders the accesses of the waves that arrive before those of the waves that await it, and no others. A lane
// counts for its whole wave. So the model may hide a race between lanes, but does not invent one.
#include "runtime.h"

using namespace kg::sim;

namespace {

struct Mbarrier {
  const void* address;
  int arrivals, missing_arrivals, missing_bytes;
  unsigned phase;
  WaveTimes arriving, ended;  // what this phase and the last one order

  void take_arrival() {
    const int wave = current->id / kWave;
    arriving.add(clock.awaited[wave]);
    arriving.of[wave] = ++clock.now;
  }

  void end_phase_if_due() {
    if (missing_arrivals || missing_bytes) return;
    ++phase, missing_arrivals = arrivals, ended = arriving;
  }
};

struct BulkCopy {
  void* to;
  const void* from;
  uint32_t bytes, site, time;
  Thread* issuer;
  const void* mbarrier;
};

List<Mbarrier> mbarriers;
List<BulkCopy> copies;

Mbarrier* find(const void* address) {
  for (Mbarrier& mbarrier : mbarriers) {
    if (mbarrier.address == address) return &mbarrier;
  }
  return nullptr;
}

Mbarrier& use(const void* address, uint32_t site) {
  check_shared_chunk(address, 8, Access::kRead, site);
  Mbarrier* mbarrier = find(address);
  if (!mbarrier) report({Cause::kUnwritten, {current->id, site}, {}, reinterpret_cast<uintptr_t>(address), 8});
  return *mbarrier;
}

// As an access of the thread that issued it, and at that time.
void land(const BulkCopy& copy) {
  Thread* const waiter = current;
  const uint32_t now = clock.now;
  current = copy.issuer, clock.now = copy.time;
  const bool* marks = unwritten_bytes(check(copy.from, copy.bytes, Access::kCopy, copy.site), copy.from, copy.bytes);
  Memory* target = check(copy.to, copy.bytes, Access::kWrite, copy.site);
  if (marks) mark_unwritten(*target, copy.to, marks, copy.bytes);
  __builtin_memcpy(copy.to, copy.from, copy.bytes);
  current = waiter, clock.now = now + 1;
}

void land_copies_of(Mbarrier& mbarrier) {
  for (size_t at = copies.size; at--;) {
    BulkCopy& copy = copies.items[at];
    if (copy.mbarrier != mbarrier.address) continue;
    land(copy);
    mbarrier.missing_bytes -= copy.bytes;
    mbarrier.end_phase_if_due();
    copy = copies.items[--copies.size];
  }
}

}  // namespace

void kg::sim::forget_mbarriers() { mbarriers.size = copies.size = 0; }

void kg_ptx_mbarrier_init(void* address, int arrivals) {
  check_shared_chunk(address, 8, Access::kWrite, KG_CALLER);
  const Mbarrier fresh = {address, arrivals, arrivals};
  if (Mbarrier* earlier = find(address)) {
    *earlier = fresh;
  } else {
    mbarriers.add(fresh);
  }
}

void kg_ptx_mbarrier_arrive(void* address, uint32_t expected_bytes) {
  Mbarrier& mbarrier = use(address, KG_CALLER);
  mbarrier.take_arrival();
  --mbarrier.missing_arrivals, mbarrier.missing_bytes += expected_bytes;
  mbarrier.end_phase_if_due();
}

// Every arrival, barrier and finished wait moves the clock. If it stands still while all other threads take a turn, none can go on.
void kg_ptx_mbarrier_wait(void* address, unsigned parity) {
  for (uint32_t last_try = 0;; last_try = clock.now, wait_as(Thread::kPolling, KG_CALLER)) {
    Mbarrier& mbarrier = use(address, KG_CALLER);
    if (mbarrier.phase % 2 == parity) land_copies_of(mbarrier);
    if (mbarrier.phase % 2 != parity) {
      clock.awaited[current->id / kWave].add(mbarrier.ended), ++clock.now;
      return;
    }
    if (clock.now == last_try) report({Cause::kDeadlock, {current->id, KG_CALLER}, {}, reinterpret_cast<uintptr_t>(address)});
  }
}

void kg_ptx_cp_async_bulk(void* to, const void* from, uint32_t bytes, void* mbarrier) {
  const uint32_t site = KG_CALLER;
  check_alignment(from, 16, site), check_alignment(static_cast<const char*>(from) + bytes, 16, site);
  check_shared_chunk(to, 16, Access::kPromise, site);
  check(to, bytes, Access::kPromise, site);
  copies.add({to, from, bytes, site, clock.now, current, mbarrier});
  use(mbarrier, site).take_arrival();
  clock.async_fence[current->id] = clock.now;
}
