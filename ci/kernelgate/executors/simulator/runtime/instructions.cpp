// Models of the instructions that move data between lanes, or outlast their issue.
#include "runtime.h"

using namespace kg::sim;

namespace {

struct Permute {
  uint32_t sent, received;
  int source;
};

void permute(void* const* slots) {
  for (int lane = 0; lane < kWave; ++lane) {
    if (auto* own = static_cast<Permute*>(slots[lane])) own->received = slot_of<Permute>(slots, own->source).sent;
  }
}

// A slot holds the lane's vote, and receives everyone's.
void ballot(void* const* slots) {
  uint64_t votes = 0;
  for (int lane = 0; lane < kWave; ++lane) votes |= slots[lane] ? *static_cast<uint64_t*>(slots[lane]) << lane : 0;
  for (int lane = 0; lane < kWave; ++lane) {
    if (slots[lane]) *static_cast<uint64_t*>(slots[lane]) = votes;
  }
}

struct MatrixLoad {
  const uint16_t* row;
  uint16_t* received;
  int count;
};

// Lane 4r + p receives elements 2p and 2p + 1 of row r of each 8x8 matrix, or of column r if transposed.
template <bool kTransposed> void deal_matrices(void* const* slots) {
  for (int lane = 0; lane < 32; ++lane) {
    const MatrixLoad& own = slot_of<MatrixLoad>(slots, lane);
    for (int e = 0; e < 2 * own.count; ++e) {
      const int line = lane / 4, along = lane % 4 * 2 + e % 2;
      own.received[e] = slot_of<MatrixLoad>(slots, e / 2 * 8 + (kTransposed ? along : line)).row[kTransposed ? line : along];
    }
  }
}

// A copy lands as late as it may, when it is awaited. Until then its target counts as unwritten.
struct CopyQueue {
  static constexpr unsigned kCapacity = 256;
  struct {
    void* to;
    char bytes[16];
    int group;
    uint32_t site;
    size_t size;
    bool unwritten[16], has_unwritten;
  } copies[kCapacity];
  unsigned issued, landed;
  int groups;
} queues[kMaxThreads];
int copying_threads;  // only threads below this number have copied

}  // namespace

Memory& kg::sim::check_shared_chunk(const void* address, size_t bytes, Access access, uint32_t site) {
  check_alignment(address, bytes, site);
  Memory* memory = check(address, bytes, access, site);
  if (!memory || !memory->shared) report({Cause::kNotShared, {current->id, site}});
  return *memory;
}

void kg::sim::forget_copies() {
  for (; copying_threads; --copying_threads) queues[copying_threads - 1].landed = queues[copying_threads - 1].issued;
}

void kg::sim::land_copies() { kg_ptx_cp_async_wait(-1); }

// Only the first 8 lanes for each matrix give a row.
void kg::sim::load_matrices(void* registers, const void* row, int count, bool transposed, uint32_t site) {
  if (current->id % kWave < 8 * count) check_shared_chunk(row, 16, Access::kRead, site);
  MatrixLoad slot = {static_cast<const uint16_t*>(row), static_cast<uint16_t*>(registers), count};
  wave_instruction(kWholeWave, transposed ? deal_matrices<true> : deal_matrices<false>, &slot, site);
}

// The bytes beyond `bytes_read` become zeros.
void kg::sim::start_copy(void* to, const void* from, size_t bytes, size_t bytes_read, uint32_t site) {
  CopyQueue& queue = queues[current->id];
  if (current->id >= copying_threads) copying_threads = current->id + 1;
  if (queue.issued - queue.landed == CopyQueue::kCapacity) report({Cause::kTooManyOpen, {current->id, site}});
  check_shared_chunk(to, bytes, Access::kPromise, site);
  auto& copy = queue.copies[queue.issued++ % CopyQueue::kCapacity] = {to, {}, queue.groups, site, bytes};
  if (!bytes_read) return;
  check_alignment(from, bytes, site);
  const bool* marks = unwritten_bytes(check(from, bytes_read, Access::kCopy, site), from, bytes_read);
  if ((copy.has_unwritten = marks)) __builtin_memcpy(copy.unwritten, marks, bytes_read);
  __builtin_memcpy(copy.bytes, from, bytes_read);
}

uint32_t kg_permute(uint64_t mask, uint32_t word, int source) {
  Permute slot = {word, 0, source & (kWave - 1)};
  wave_instruction(mask, permute, &slot, KG_CALLER);
  return slot.received;
}

uint64_t kg_ballot(uint64_t mask, bool vote) {
  uint64_t slot = vote;
  wave_instruction(mask, ballot, &slot, KG_CALLER);
  return slot;
}

void kg_ptx_ldmatrix_x4(void* registers, const void* row, bool transposed) { load_matrices(registers, row, 4, transposed, KG_CALLER); }

void kg_ptx_cp_async_16(void* to, const void* from, bool read) { start_copy(to, from, 16, read ? 16 : 0, KG_CALLER); }

void kg_ptx_cp_async_commit() { ++queues[current->id].groups; }

void kg_ptx_cp_async_wait(int pending) {
  for (CopyQueue& queue = queues[current->id]; queue.landed != queue.issued; ++queue.landed) {
    const auto& copy = queue.copies[queue.landed % CopyQueue::kCapacity];
    if (copy.group >= queue.groups - pending) return;
    Memory& target = check_shared_chunk(copy.to, copy.size, Access::kWrite, copy.site);
    if (copy.has_unwritten) mark_unwritten(target, copy.to, copy.unwritten, copy.size);
    __builtin_memcpy(copy.to, copy.bytes, copy.size);
  }
}
