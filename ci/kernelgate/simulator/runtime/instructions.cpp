// Models of the instructions that span a wave or outlast their issue. Each keeps the hardware's lane layout.
#include "runtime.h"

using namespace kg::sim;

namespace {

constexpr uint64_t kWholeWave = ~0ul;

template <class Slot> Slot& slot_of(void* const* slots, int lane) {
  if (!slots[lane]) report_missing_lane(lane);
  return *static_cast<Slot*>(slots[lane]);
}

float from_bf16(uint16_t bits) { return __builtin_bit_cast(float, uint32_t(bits) << 16); }

struct Place {
  int row, column;
};

// A layout gives the place in its matrix of element `e` of lane `l`.
struct Gfx12Wmma {
  static constexpr int kM = 16, kN = 16, kK = 16;
  static Place a(int l, int e) { return {l % 16, e / 4 * 8 + l / 16 * 4 + e % 4}; }
  static Place b(int l, int e) { return {e / 4 * 8 + l / 16 * 4 + e % 4, l % 16}; }
  static Place d(int l, int e) { return {l / 16 * 8 + e, l % 16}; }
};

struct PtxM16N8K16 {
  static constexpr int kM = 16, kN = 8, kK = 16;
  static Place a(int l, int e) { return {l / 4 + e / 2 % 2 * 8, e / 4 * 8 + l % 4 * 2 + e % 2}; }
  static Place b(int l, int e) { return {e / 2 * 8 + l % 4 * 2 + e % 2, l / 4}; }
  static Place d(int l, int e) { return {l / 4 + e / 2 * 8, l % 4 * 2 + e % 2}; }
};

struct Fragments {
  const void *a, *b;
  void* d;
};

template <class Layout> void multiply(void* const* slots) {
  constexpr int kM = Layout::kM, kN = Layout::kN, kK = Layout::kK;
  float a[kM][kK], b[kK][kN], product[kM][kN] = {};
  for (int lane = 0; lane < kWave; ++lane) {
    const Fragments& held = slot_of<Fragments>(slots, lane);
    for (int e = 0; e < kM * kK / kWave; ++e) {
      a[Layout::a(lane, e).row][Layout::a(lane, e).column] = from_bf16(static_cast<const uint16_t*>(held.a)[e]);
    }
    for (int e = 0; e < kK * kN / kWave; ++e) {
      b[Layout::b(lane, e).row][Layout::b(lane, e).column] = from_bf16(static_cast<const uint16_t*>(held.b)[e]);
    }
  }
  for (int m = 0; m < kM; ++m) {
    for (int k = 0; k < kK; ++k) {
      for (int n = 0; n < kN; ++n) product[m][n] += a[m][k] * b[k][n];
    }
  }
  for (int lane = 0; lane < kWave; ++lane) {
    float* d = static_cast<float*>(slot_of<Fragments>(slots, lane).d);
    for (int e = 0; e < kM * kN / kWave; ++e) d[e] += product[Layout::d(lane, e).row][Layout::d(lane, e).column];
  }
}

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

void check_shared_chunk(const void* address, Access access, uint32_t site) {
  check_alignment(address, 16, site);
  const Region* region = check(address, 16, access, site);
  if (!region || !region->shared) report({Cause::kNotShared, {current->id, site}});
}

// A copy lands as late as it may, when it is awaited. Until then its target counts as unwritten.
struct CopyQueue {
  static constexpr unsigned kCapacity = 256;
  struct {
    void* to;
    char bytes[16];
    int group;
    uint32_t site;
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

void kg_gfx12_wmma_bf16(const void* a, const void* b, void* d) {
  Fragments slot = {a, b, d};
  wave_instruction(kWholeWave, multiply<Gfx12Wmma>, &slot, KG_CALLER);
}

void kg_ptx_mma_m16n8k16_bf16(const void* a, const void* b, void* d) {
  Fragments slot = {a, b, d};
  wave_instruction(kWholeWave, multiply<PtxM16N8K16>, &slot, KG_CALLER);
}

void kg_ptx_ldmatrix_x4(void* registers, const void* row, bool transposed) {
  check_shared_chunk(row, Access::kRead, KG_CALLER);
  MatrixLoad slot = {static_cast<const uint16_t*>(row), static_cast<uint16_t*>(registers)};
  wave_instruction(kWholeWave, transposed ? load_matrices<true> : load_matrices<false>, &slot, KG_CALLER);
}

void kg_ptx_cp_async_16(void* to, const void* from, bool read) {
  CopyQueue& queue = queues[current->id];
  if (queue.issued - queue.landed == CopyQueue::kCapacity) report({Cause::kTooManyCopies, {current->id, KG_CALLER}});
  check_shared_chunk(to, Access::kPromise, KG_CALLER);
  auto& copy = queue.copies[queue.issued++ % CopyQueue::kCapacity] = {to, {}, queue.groups, KG_CALLER};
  if (!read) return;
  check_alignment(from, 16, KG_CALLER);
  check(from, 16, Access::kRead, KG_CALLER);
  __builtin_memcpy(copy.bytes, from, 16);
}

void kg_ptx_cp_async_commit() { ++queues[current->id].groups; }

void kg_ptx_cp_async_wait(int pending) {
  for (CopyQueue& queue = queues[current->id]; queue.landed != queue.issued; ++queue.landed) {
    const auto& copy = queue.copies[queue.landed % CopyQueue::kCapacity];
    if (copy.group >= queue.groups - pending) return;
    check(copy.to, 16, Access::kWrite, copy.site);
    __builtin_memcpy(copy.to, copy.bytes, 16);
  }
}
