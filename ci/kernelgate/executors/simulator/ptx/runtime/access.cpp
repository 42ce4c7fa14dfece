// Loads, stores, atomics and asynchronous copies, in each state space. The checks are those of the source simulator.
#include "../../runtime/quick.h"
#include "spaces.h"

namespace kg::ptx {

using namespace sim;

u64 device_start;

namespace {

constexpr u64 kSharedBytes = 1ul << 32;  // every 32-bit address falls into the window
constexpr u64 kLocalBytes = 512 << 10, kLocalStride = 2 * kLocalBytes + 576, kSpareStackBytes = 64 << 10;
constexpr u32 kPollsInATurn = 64, kTaggedBytes = 1 << 26;

u64 shared_start, local_start, *tags;
struct {
  u32 local_top, polls;
} threads[kMaxThreads];

u64 own_local() { return (local_start + current->id * kLocalStride) & ~63ul; }
bool is_own_local(u64 address, u32 bytes) {
  const u64 offset = address - own_local(), top = threads[current->id].local_top;
  return offset < top && bytes <= top - offset;
}

__attribute__((noinline)) void* check_fully(Space space, u64 address, u32 bytes, Access access, u32 site) {
  void* pointer = reinterpret_cast<void*>(address);
  const Party party = {current->id, site, access};
  check_alignment(pointer, bytes, site);
  if (space == Space::kLocal || is_in(Space::kLocal, address)) report({Cause::kOutOfLocal, party, {}, address - own_local(), bytes});
  if (!check(pointer, bytes, access, site)) report({Cause::kOutOfBounds, party, {}, address, bytes});
  return pointer;
}

// A tile is read by many threads, and a cell remembers only two. Once it has two of different waves, further reads add
// nothing for the rest of the epoch. Two of this wave serve for the rest of its turn. Its tag is then that epoch or turn.
template <int kBytes> u64& tag(u32 address) { return tags[kTaggedBytes / kBytes + address / kBytes]; }

template <int kBytes> void tag_if_full(const Memory& memory, u64 address) {
  if (address - shared_start >= kTaggedBytes) return;
  u64 until = epoch;
  const Shadow* cell = memory.shadow + ((address - memory.start) >> memory.cell_shift);
  for (const Shadow* end = cell + (kBytes >> memory.cell_shift); cell != end; ++cell) {
    const auto [first, second] = cell->reads;
    if (first.time < clock.workgroup_sync || second.time < clock.workgroup_sync || first.thread == second.thread) return;
    if (!same_wave(first, second)) continue;
    if (first.time != clock.now || second.time != clock.now) return;
    until = turn;
  }
  tag<kBytes>(address - shared_start) = until;
}

template <Space kSpace, int kBytes, bool kWrites> __attribute__((noinline)) void* check_plain(u64 address, u32 site) {
  void* pointer = reinterpret_cast<void*>(address);
  constexpr Access kAccess = kWrites ? Access::kWrite : Access::kRead;
  if (address % kBytes == 0) {
    if ((kSpace == Space::kLocal || kSpace == Space::kGeneric) && is_own_local(address, kBytes)) return pointer;
    if (kSpace != Space::kLocal && check_quickly(address, kBytes, kAccess, site)) {
      if (kSpace == Space::kShared && !kWrites) tag_if_full<kBytes>(*last_memory(site, kAccess), address);
      return pointer;
    }
  }
  return check_fully(kSpace, address, kBytes, kAccess, site);
}

// An mbarrier's 64 bits are opaque. The state that an arrival returns is these bits from before it.
struct Mbarrier {
  u64 pending : 21, expected : 21, unused : 21, phase : 1;
};

}  // namespace

void* located(Space space, u64 address) {
  return reinterpret_cast<void*>(space == Space::kShared  ? shared_start + u32(address)
                                 : space == Space::kLocal ? address
                                                          : backing(address));
}

template <Space kSpace, int kBytes, bool kWrites> void* plain(u64 base, u32 site, s32 offset) {
  const u64 address = reinterpret_cast<u64>(located(kSpace, base + offset));
  if constexpr (kSpace == Space::kShared && !kWrites) {
    const u32 at = base + offset;
    if (!(at & ~(kTaggedBytes - kBytes)) && (tag<kBytes>(at) == turn || tag<kBytes>(at) == epoch))
      return reinterpret_cast<void*>(address);
  } else if constexpr (kSpace != Space::kLocal && !kWrites) {
    const Memory* memory = last_memory(site, Access::kRead);
    const bool is_input = memory && !memory->is_tracked && memory->has_untracked_reads && !memory->unwritten;
    if (is_input && address % kBytes == 0 && address >= memory->start && address - memory->start + kBytes <= memory->bytes) {
      return reinterpret_cast<void*>(address);
    }
  }
  return check_plain<kSpace, kBytes, kWrites>(address, site);
}

#define KG_SIZE(space, bytes)                               \
  template void* plain<space, bytes, false>(u64, u32, s32); \
  template void* plain<space, bytes, true>(u64, u32, s32);
#define KG_SPACE(space) KG_SIZE(space, 1) KG_SIZE(space, 2) KG_SIZE(space, 4) KG_SIZE(space, 8) KG_SIZE(space, 16)
KG_SPACE(Space::kGlobal)
KG_SPACE(Space::kShared)
KG_SPACE(Space::kLocal)
KG_SPACE(Space::kGeneric)

void* ordered(Space space, u64 address, u32 bytes, Use use, u32 site) {
  void* pointer = located(space, address);
  address = reinterpret_cast<u64>(pointer);
  check_alignment(pointer, bytes, site);
  if (is_own_local(address, bytes)) return pointer;
  if (++threads[current->id].polls % kPollsInATurn == 0) yield(site);  // it may be spinning until another thread acts
  if (use == Use::kPoll) {
    check_volatile(pointer, bytes, Access::kPoll, site);
  } else if (use == Use::kVolatileStore) {
    // In shared memory it is mostly a sign of code that counts on lanes in lockstep, which sm_70 gave up.
    check_volatile(pointer, bytes, is_in(Space::kShared, address) ? Access::kVolatileWrite : Access::kExchange, site);
  } else {
    check_fully(space, address, bytes,
                use == Use::kAtomic     ? Access::kAtomic
                : use == Use::kExchange ? Access::kExchange
                                        : Access::kCompareAndSwap,
                site);
    release(address);
  }
  return pointer;
}

void use_atomic_result(const void* bytes) { acquire(reinterpret_cast<u64>(bytes)); }
void fence(bool reaches_device) { kg_fence(reaches_device); }
u64 shared_window() { return shared_start; }

bool is_in(Space space, u64 address) {
  const bool is_shared = address - shared_start < kSharedBytes, is_local = address - local_start < kMaxThreads * kLocalStride;
  return space == Space::kShared ? is_shared : space == Space::kLocal ? is_local : address && !is_shared && !is_local;
}

void begin_thread() { threads[current->id] = {}; }
void pop_local(u32 top) { threads[current->id].local_top = top; }
u32 local_top() { return threads[current->id].local_top; }

u64 push_local(u32 bytes, u32 alignment, const void* content, u32 site) {
  const u64 start = (own_local() + local_top() + alignment - 1) & -u64(alignment), top = start + bytes - own_local();
  const u64 stack_left = reinterpret_cast<u64>(__builtin_frame_address(0)) - current->stack;
  if (top > kLocalBytes || stack_left < kSpareStackBytes) report({Cause::kOutOfStack, {current->id, site}});
  threads[current->id].local_top = top;
  if (content) __builtin_memcpy(reinterpret_cast<void*>(start), content, bytes);
  return start;
}

void start_copy(u64 to, u64 from, u32 bytes, u32 bytes_read, u32 site) {
  if (bytes_read > bytes) report({Cause::kOutOfBounds, {current->id, site, Access::kWrite}, {}, shared_start + u32(to), bytes_read});
  sim::start_copy(located(Space::kShared, to), located(Space::kGlobal, from), bytes, bytes_read, site);
}

void commit_copies() { kg_ptx_cp_async_commit(); }
void await_copies(int pending) { kg_ptx_cp_async_wait(pending); }

void init_mbarrier(Space space, u64 address, u32 count, u32 site) {
  void* bytes = check_fully(space, reinterpret_cast<u64>(located(space, address)), sizeof(Mbarrier), Access::kWrite, site);
  *static_cast<Mbarrier*>(bytes) = {count, count};
}

u64 arrive_at_mbarrier(Space space, u64 address, u32 count, bool drops, u32 site) {
  fence(false);
  Mbarrier& barrier = *static_cast<Mbarrier*>(ordered(space, address, sizeof(Mbarrier), Use::kAtomic, site));
  const Mbarrier before = barrier;
  barrier.expected -= drops ? count : 0;
  barrier.pending -= count;
  if (barrier.pending == 0) barrier.pending = barrier.expected, barrier.phase ^= 1;
  return __builtin_bit_cast(u64, before);
}

// The copies land now. No other thread may see them before it has seen the phase end.
void arrive_after_copies(Space space, u64 address, bool counts, u32 site) {
  land_copies();
  arrive_at_mbarrier(space, address, counts, false, site);
}

bool has_mbarrier_passed(Space space, u64 address, bool parity, u32 site) {
  const auto* barrier = static_cast<Mbarrier*>(located(space, address));
  check_fully(space, reinterpret_cast<u64>(barrier), sizeof(Mbarrier), Access::kPoll, site);
  if (barrier->phase == parity) yield(site);
  if (barrier->phase != parity) use_atomic_result(barrier);
  return barrier->phase != parity;
}

}  // namespace kg::ptx

using namespace kg::ptx;

// These are reserved outside a launch, and so without reserve(), which reports a failure to the launch.
uintptr_t kg_shared_window() {
  if (shared_start) return shared_start;
  constexpr int kReadWrite = 3, kPrivateAnonymousUnreserved = 0x4022;
  constexpr u64 kTagsBytes = 2ul * kTaggedBytes * sizeof *tags;
  void* start =
      mmap(nullptr, 2 * kSharedBytes + kMaxThreads * kLocalStride + kTagsBytes, kReadWrite, kPrivateAnonymousUnreserved, -1, 0);
  if (start == reinterpret_cast<void*>(-1)) return 0;
  shared_start = (reinterpret_cast<u64>(start) + kSharedBytes - 1) & -kSharedBytes;  // some code takes the low half
  local_start = shared_start + kSharedBytes;
  tags = reinterpret_cast<u64*>(local_start + kMaxThreads * kLocalStride);
  return shared_start;
}

void kg_launch_ptx(Launch* request) {
  request->is_ptx = true;
  has_printed = false;
  kg_launch(request);
  flush_printed();
}
