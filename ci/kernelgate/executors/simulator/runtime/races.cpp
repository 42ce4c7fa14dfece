// Finds races. Each cell of memory remembers its last write, two reads and two atomics. A cell is as wide as the narrowest
// access to its region, so the result is the same as with one history for each byte.
//
// Two accesses race when one of them changes the byte, they are not both atomic, and nothing orders them. Barriers order
// accesses, and so do fences with atomics (ordering.cpp). So a race is found whatever order the threads happened to run in.
#include "quick.h"

namespace kg::sim {

// Kept apart, because most regions never need it.
struct RareShadow {
  Stamp atomics[2];
  Stamp same_write;  // another thread's write of the value that the byte holds
  bool operator==(const RareShadow&) const = default;
};

bool has_contested_writes;

namespace {

constexpr int kWidestCellShift = 4;

// Threads may store the same value in the same place, as to a flag. Whether they did shows only after the store.
struct Contested {
  const char* byte;
  char before;
  bool other_writes;
  Stamp other;
};
List<Contested> contested;
Finding contesting;

[[noreturn]] void report_race(Finding finding, Stamp other, Access others_access, Cause cause = Cause::kRace) {
  finding.cause = cause;
  finding.second = {int32_t(other.thread), uint32_t(other.site), others_access};
  finding.second_workgroup = workgroup_of(other);
  report(finding);
}

size_t cell_count(const Memory& memory) { return (memory.bytes >> memory.cell_shift) + 1; }

// One access, to a run of its bytes that share one history.
struct Visit {
  Memory& memory;
  const Finding& finding;
  Stamp now;
  size_t offset, bytes;

  bool follows(Stamp earlier) const { return follows_by_barrier(memory, now, earlier) || is_handed_over(earlier); }
  bool follows_read(Stamp read) const { return is_read_over(memory, now, read) || is_handed_over(read); }

  RareShadow& rare() const {
    if (!memory.rare) memory.rare = static_cast<RareShadow*>(reserve(cell_count(memory) * sizeof(RareShadow)));
    return memory.rare[offset >> memory.cell_shift];
  }

  bool is_unwritten_shared(const Shadow& byte) const { return memory.shared && byte.write.time < clock.workgroup_start; }

  void require_last_write(const Shadow& byte) const {
    if (is_unwritten_shared(byte)) {
      const char value = undefined_byte({Cause::kUnwritten, finding.first, {}, finding.address, finding.bytes});
      __builtin_memset(reinterpret_cast<char*>(memory.start + offset), value, bytes);
    }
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
    has_contested_writes = true;
    const char* start = reinterpret_cast<const char*>(memory.start + offset);
    for (const char* byte = start; byte != start + bytes; ++byte) contested.add({byte, *byte, other_writes, other});
  }

  void read(Shadow& byte) const {
    require_last_write(byte);
    if (memory.rare) require_atomics(false);
    if (finding.first.access == Access::kAsyncRead && !is_published(now, byte.write)) {
      report_race(finding, byte.write, Access::kWrite, Cause::kUnpublished);
    }
    remember(byte.reads, now, follows_read(byte.reads[0]));
  }

  void write(Shadow& byte) const {
    for (const Stamp read : byte.reads) {
      if (follows_read(read)) continue;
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
    if (is_unwritten_shared(byte)) byte.write = {clock.workgroup_start};
    if (!follows(rare().same_write)) report_race(finding, rare().same_write, Access::kWrite);
    for (const Stamp read : byte.reads) {
      if (!read.is_polling && !now.is_polling && !follows_read(read)) report_race(finding, read, Access::kRead);
    }
    remember(rare().atomics, now, follows_by_barrier(memory, now, rare().atomics[0]));  // to look for a handover would be slow
  }
};

size_t cells_with_same_history(const Memory& memory, size_t cell, size_t end) {
  size_t next = cell + 1;
  while (next != end && memory.shadow[next] == memory.shadow[cell]) ++next;
  for (size_t at = cell + 1; memory.rare && at != next; ++at) {
    if (memory.rare[at] != memory.rare[cell]) return at - cell;
  }
  return next - cell;
}

// Gives each part of a cell the history of the whole.
template <class History> void split_cells(const Memory& memory, History*& cells, int shift) {
  if (!cells) return;
  History* parts = static_cast<History*>(reserve(((memory.bytes >> shift) + 1) * sizeof(History)));
  for (size_t part = memory.first_used >> shift; part <= memory.last_used >> shift; ++part) {
    const History& whole = cells[part >> (memory.cell_shift - shift)];
    if (whole != History{}) parts[part] = whole;
  }
  munmap(cells, cell_count(memory) * sizeof(History));
  cells = parts;
}

void fit_cells(Memory& memory, size_t offset, size_t bytes) {
  const int shift = __builtin_ctzl(offset | bytes | 1 << kWidestCellShift);
  if (!memory.shadow) {
    memory.cell_shift = shift, memory.first_used = memory.last_used = offset;
    memory.shadow = static_cast<Shadow*>(reserve(cell_count(memory) * sizeof(Shadow)));
  } else if (shift < memory.cell_shift) {
    split_cells(memory, memory.shadow, shift);
    split_cells(memory, memory.rare, shift);
    memory.cell_shift = shift;
  }
  note_use(memory, offset, bytes);
}

}  // namespace

void track(Memory& memory, const Finding& finding) {
  const Access access = finding.first.access;
  const bool is_polling = access == Access::kPoll || access == Access::kCompareAndSwap;
  Visit visit = {memory, finding, {clock.now, uint64_t(current->id), finding.first.site, is_polling}, finding.address - memory.start};
  fit_cells(memory, visit.offset, finding.bytes);
  const int shift = memory.cell_shift;
  for (const size_t end = visit.offset + finding.bytes; visit.offset != end; visit.offset += visit.bytes) {
    const size_t first = visit.offset >> shift, count = cells_with_same_history(memory, first, end >> shift);
    visit.bytes = count << shift;
    Shadow history = memory.shadow[first];
    if (access < Access::kWrite) {
      visit.read(history);
    } else if (access < Access::kAtomic) {
      visit.write(history);
    } else {
      visit.update_atomically(history);
    }
    for (size_t at = 0; at != count; ++at) memory.shadow[first + at] = history;
    for (size_t at = 1; memory.rare && at != count; ++at) memory.rare[first + at] = memory.rare[first];
  }
}

void settle_writes() {
  for (const Contested& store : contested) {
    if (*store.byte != store.before) report_race(contesting, store.other, store.other_writes ? Access::kWrite : Access::kRead);
  }
  contested.size = has_contested_writes = false;
}

void forget_accesses(Memory& memory) {
  contested.size = has_contested_writes = false;
  if (memory.shadow) munmap(memory.shadow, cell_count(memory) * sizeof(Shadow));
  if (memory.rare) munmap(memory.rare, cell_count(memory) * sizeof(RareShadow));
  memory.shadow = nullptr, memory.rare = nullptr;
}

}  // namespace kg::sim
