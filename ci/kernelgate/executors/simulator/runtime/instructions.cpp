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
};

// Lane 4r + p receives elements 2p and 2p + 1 of row r of each 8x8 matrix, or of column r if transposed.
template <bool kTransposed> void load_matrices(void* const* slots) {
  for (int lane = 0; lane < 32; ++lane) {
    for (int e = 0; e < 8; ++e) {
      const int line = lane / 4, along = lane % 4 * 2 + e % 2;
      const MatrixLoad& source = slot_of<MatrixLoad>(slots, e / 2 * 8 + (kTransposed ? along : line));
      slot_of<MatrixLoad>(slots, lane).received[e] = source.row[kTransposed ? line : along];
    }
  }
}

Memory& check_shared_chunk(const void* address, Access access, uint32_t site) {
  check_alignment(address, 16, site);
  Memory* memory = check(address, 16, access, site);
  if (!memory || !memory->shared) report({Cause::kNotShared, {current->id, site}});
  return *memory;
}

// A copy lands as late as it may, when it is awaited. Until then its target counts as unwritten.
struct CopyQueue {
  static constexpr unsigned kCapacity = 256;
  struct {
    void* to;
    char bytes[16];
    int group;
    uint32_t site;
    const bool* unwritten;
  } copies[kCapacity];
  unsigned issued, landed;
  int groups;
} queues[kMaxThreads];

}  // namespace

void kg::sim::forget_copies(int thread) { queues[thread].landed = queues[thread].issued; }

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

void kg_ptx_ldmatrix_x4(void* registers, const void* row, bool transposed) {
  check_shared_chunk(row, Access::kRead, KG_CALLER);
  MatrixLoad slot = {static_cast<const uint16_t*>(row), static_cast<uint16_t*>(registers)};
  wave_instruction(kWholeWave, transposed ? load_matrices<true> : load_matrices<false>, &slot, KG_CALLER);
}

void kg_ptx_cp_async_16(void* to, const void* from, bool read) {
  CopyQueue& queue = queues[current->id];
  if (queue.issued - queue.landed == CopyQueue::kCapacity) report({Cause::kTooManyOpen, {current->id, KG_CALLER}});
  check_shared_chunk(to, Access::kPromise, KG_CALLER);
  auto& copy = queue.copies[queue.issued++ % CopyQueue::kCapacity] = {to, {}, queue.groups, KG_CALLER};
  if (!read) return;
  check_alignment(from, 16, KG_CALLER);
  copy.unwritten = unwritten_bytes(check(from, 16, Access::kCopy, KG_CALLER), from, 16);
  __builtin_memcpy(copy.bytes, from, 16);
}

void kg_ptx_cp_async_commit() { ++queues[current->id].groups; }

void kg_ptx_cp_async_wait(int pending) {
  for (CopyQueue& queue = queues[current->id]; queue.landed != queue.issued; ++queue.landed) {
    const auto& copy = queue.copies[queue.landed % CopyQueue::kCapacity];
    if (copy.group >= queue.groups - pending) return;
    Memory& target = check_shared_chunk(copy.to, Access::kWrite, copy.site);
    if (copy.unwritten) mark_unwritten(target, copy.to, copy.unwritten, 16);
    __builtin_memcpy(copy.to, copy.bytes, 16);
  }
}
