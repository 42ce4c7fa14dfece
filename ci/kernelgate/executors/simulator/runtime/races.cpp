// Finds races. Each byte remembers its last write, two reads and two atomics.
//
// Two accesses race when one of them changes the byte, they are not both atomic, and nothing orders them. Barriers order
// accesses, and so do fences with atomics (ordering.cpp). So a race is found whatever order the threads happened to run in.
#include "runtime.h"

namespace kg::sim {

struct Shadow {
  Stamp write, reads[2];
  bool operator==(const Shadow&) const = default;
};

// Kept apart, because most regions never need it.
struct RareShadow {
  Stamp atomics[2];
  Stamp same_write;  // another thread's write of the value that the byte holds
  bool operator==(const RareShadow&) const = default;
};

namespace {

// Threads may store the same value in the same place, as to a flag. Whether they did shows only after the store.
struct Contested {
  const char* byte;
  char before;
  bool other_writes;
  Stamp other;
};
List<Contested> contested;
Finding contesting;

bool same_wave(Stamp a, Stamp b) { return a.thread / kWave == b.thread / kWave; }

[[noreturn]] void report_race(Finding finding, Stamp other, Access others_access, Cause cause = Cause::kRace) {
  finding.cause = cause;
  finding.second = {int32_t(other.thread), uint32_t(other.site), others_access};
  finding.second_workgroup = workgroup_of(other);
  report(finding);
}

// One access, to a run of its bytes that share one history.
struct Visit {
  Memory& memory;
  const Finding& finding;
  Stamp now;
  size_t offset, bytes;

  bool follows_by_barrier(Stamp earlier) const {
    if (earlier.time < clock.workgroup_start) return memory.shared || earlier.time == 0;
    return earlier.time < clock.workgroup_sync || earlier.thread == now.thread ||
           (same_wave(earlier, now) && earlier.time < clock.wave_sync[now.thread / kWave]);
  }

  bool follows(Stamp earlier) const { return follows_by_barrier(earlier) || is_handed_over(earlier); }

  // Keeps accesses of two different waves where there are such: then any later thread differs from one of them.
  void remember(Stamp (&kept)[2], bool follows_first) const {
    auto& [first, second] = kept;
    if (follows_first) {
      first = now;
    } else if (second.time < clock.workgroup_sync || same_wave(second, first)) {
      second = now;
    }
  }

  RareShadow& rare() const {
    if (!memory.rare) memory.rare = static_cast<RareShadow*>(reserve(memory.bytes * sizeof(RareShadow)));
    return memory.rare[offset];
  }

  bool is_unwritten_shared(const Shadow& byte) const { return memory.shared && byte.write.time < clock.workgroup_start; }

  void require_last_write(const Shadow& byte) const {
    if (is_unwritten_shared(byte)) report({Cause::kUnwritten, finding.first, {}, finding.address, finding.bytes});
    if (!follows(byte.write)) report_race(finding, byte.write, Access::kWrite);
  }

  void require_atomics(bool writes) const {
    for (const Stamp atomic : rare().atomics) {
      const bool is_meant = writes ? has_seen_atomic(finding.address, atomic) : atomic.is_polling || now.is_polling;
      if (!is_meant && !follows(atomic)) report_race(finding, atomic, Access::kAtomic);
    }
  }

  void contest(Stamp other, bool other_writes) const {
    contesting = finding;
    const char* start = reinterpret_cast<const char*>(memory.start + offset);
    for (const char* byte = start; byte != start + bytes; ++byte) contested.add({byte, *byte, other_writes, other});
  }

  void read(Shadow& byte) const {
    require_last_write(byte);
    if (memory.rare) require_atomics(false);
    if (finding.first.access == Access::kAsyncRead && byte.write.time >= clock.async_fence[byte.write.thread]) {
      report_race(finding, byte.write, Access::kWrite, Cause::kUnpublished);
    }
    remember(byte.reads, follows(byte.reads[0]));
  }

  void write(Shadow& byte) const {
    for (const Stamp read : byte.reads) {
      if (follows(read)) continue;
      // Each workgroup may store the same table and then read it.
      if (read.time >= clock.workgroup_start || byte.write.time == 0) report_race(finding, read, Access::kRead);
      contest(read, false);
    }
    if (memory.rare) {
      require_atomics(true);
      if (!follows(rare().same_write)) contest(rare().same_write, true);
    }
    if (!follows(byte.write)) {
      contest(byte.write, true);
      if (follows(rare().same_write)) rare().same_write = byte.write;
    }
    byte.write = finding.first.access == Access::kPromise ? Stamp{} : now;
  }

  void update_atomically(Shadow& byte) const {
    // An exchange may be the first write. This stamp comes before every access of the workgroup.
    if (finding.first.access == Access::kExchange && is_unwritten_shared(byte)) byte.write = {clock.workgroup_start};
    require_last_write(byte);
    if (!follows(rare().same_write)) report_race(finding, rare().same_write, Access::kWrite);
    for (const Stamp read : byte.reads) {
      if (!read.is_polling && !now.is_polling && !follows(read)) report_race(finding, read, Access::kRead);
    }
    remember(rare().atomics, follows_by_barrier(rare().atomics[0]));  // to look for a handover would be slow
  }
};

size_t same_history(const Memory& memory, size_t offset, size_t end) {
  size_t next = offset + 1;
  while (next != end && memory.shadow[next] == memory.shadow[offset]) ++next;
  for (size_t at = offset + 1; memory.rare && at != next; ++at) {
    if (memory.rare[at] != memory.rare[offset]) return at - offset;
  }
  return next - offset;
}

}  // namespace

void track(Memory& memory, const Finding& finding) {
  if (!memory.shadow) memory.shadow = static_cast<Shadow*>(reserve(memory.bytes * sizeof(Shadow)));
  const Access access = finding.first.access;
  const bool is_polling = access == Access::kPoll || access == Access::kCompareAndSwap;
  Visit visit = {memory, finding, {clock.now, uint64_t(current->id), finding.first.site, is_polling}, finding.address - memory.start};
  for (const size_t end = visit.offset + finding.bytes; visit.offset != end; visit.offset += visit.bytes) {
    visit.bytes = same_history(memory, visit.offset, end);
    Shadow byte = memory.shadow[visit.offset];
    if (access < Access::kWrite) {
      visit.read(byte);
    } else if (access < Access::kAtomic) {
      visit.write(byte);
    } else {
      visit.update_atomically(byte);
    }
    Shadow* const run = memory.shadow + visit.offset;
    for (size_t at = 0; at != visit.bytes; ++at) run[at] = byte;
    for (size_t at = 1; memory.rare && at != visit.bytes; ++at) memory.rare[visit.offset + at] = memory.rare[visit.offset];
  }
}

void settle_writes() {
  for (const Contested& store : contested) {
    if (*store.byte != store.before) report_race(contesting, store.other, store.other_writes ? Access::kWrite : Access::kRead);
  }
  contested.size = 0;
}

void forget_accesses(Memory& memory) {
  contested.size = 0;
  if (memory.shadow) munmap(memory.shadow, memory.bytes * sizeof(Shadow));
  if (memory.rare) munmap(memory.rare, memory.bytes * sizeof(RareShadow));
  memory.shadow = nullptr, memory.rare = nullptr;
}

}  // namespace kg::sim
