// Special registers, barriers, and the instructions in which lanes exchange values.
#include "spaces.h"

extern "C" dim3 blockIdx;

namespace kg::ptx {

using namespace sim;

namespace {

struct Exchange {
  u32 sent, received;
  int source;
  bool has_source;
};

void exchange(void* const* slots) {
  for (int lane = 0; lane < kWave; ++lane) {
    auto* own = static_cast<Exchange*>(slots[lane]);
    if (own && (own->has_source = slots[own->source])) own->received = static_cast<Exchange*>(slots[own->source])->sent;
  }
}

template <bool kIsVote> void count(void* const* slots) {
  Tally all = {};
  for (int lane = 0; lane < kWave; ++lane) {
    if (slots[lane]) all.votes |= static_cast<Tally*>(slots[lane])->votes << lane, all.voters |= 1u << lane;
  }
  for (int lane = 0; lane < kWave; ++lane) {
    if (slots[lane]) *static_cast<Tally*>(slots[lane]) = all;
  }
}

struct Gathering {
  u64 word, *words;
  u32 lanes;
};

void hand_out(void* const* slots) {
  for (int to = 0; to < kWave; ++to) {
    auto* own = static_cast<Gathering*>(slots[to]);
    for (int from = 0; own && from < kWave; ++from) {
      if (slots[from]) own->words[from] = static_cast<Gathering*>(slots[from])->word, own->lanes |= 1u << from;
    }
  }
}

u64 undefined_word(const Finding& use) { return u8(undefined_byte(use)) * 0x0101010101010101; }

u32 along(const dim3& size, int axis) { return axis == 0 ? size.x : axis == 1 ? size.y : size.z; }

}  // namespace

u64 special(Special which, int axis) {
  static u64 ticks, run_of_ticks;
  switch (which) {
    case Special::kThread: return along(current->index, axis);
    case Special::kBlock: return along(launch->block, axis);
    case Special::kWorkgroup: return along(blockIdx, axis);
    case Special::kGrid: return along(launch->grid, axis);
    case Special::kLane: return current->id % kWave;
    case Special::kWave: return current->id / kWave;
    case Special::kDynamicShared: return launch->regions[0].bytes;
    case Special::kClock:  // it counts its own reads, so that a loop that waits for it ends soon
      if (run_of_ticks != run_count) run_of_ticks = run_count, ticks = 0;
      return ticks += 1000;
  }
}

Tally barrier(u32 number, u32 threads, bool is_aligned, bool vote, u32 site) {
  const BarrierSlot& slot = current->barrier_slot = {threads, is_aligned, vote};
  current->barrier = number % 16;
  wait_as(Thread::kAtBarrier, site);
  return {slot.votes, slot.voters};
}

void arrive(u32 number, u32 site) {
  wave_instruction(kWholeWave, [](void* const*) { arrive_at_barrier(*static_cast<u32*>(current->slot) % 16); }, &number, site);
}

void sync_wave(u32 mask, u32 site) { sim::sync_wave(mask, site); }

u32 active_mask(u32 site) {
  Tally slot = {};
  wave_instruction(kLanesHere, count<false>, &slot, site);
  return slot.voters;
}

u64 shuffle(Shuffle mode, u32 word, u32 operand, u32 bounds, u32 mask, u32 site) {
  const int lane = current->id % kWave, step = operand % 32, segment = bounds >> 8 & 31;
  const int first = lane & segment, bound = first | (bounds & 31 & ~segment);
  const int sources[] = {lane - step, lane + step, lane ^ step, first | (step & ~segment)}, source = sources[int(mode)];
  const bool is_in_range = mode == Shuffle::up ? source >= bound : source <= bound;
  Exchange slot = {word, 0, is_in_range ? source : lane};
  wave_instruction(mask | 1ul << lane, exchange, &slot, site);
  if (!slot.has_source) slot.received = undefined_word({Cause::kAbsentLane, {current->id, site}, {current->id - lane + source}});
  return u64(is_in_range) << 32 | slot.received;
}

Tally vote(bool vote, u32 mask, u32 site) {
  Tally slot = {vote};
  wave_instruction(mask | 1ul << current->id % kWave, count<true>, &slot, site);
  return slot;
}

u32 gather(u64* words, u64 word, u32 mask, u32 site) {
  Gathering slot = {word, words};
  wave_instruction(mask | 1ul << current->id % kWave, hand_out, &slot, site);
  return slot.lanes;
}

u64 quotient_by_zero(u32 site) { return undefined_word({Cause::kDivisionByZero, {current->id, site}}); }
void yield(u32 site) { wait_as(Thread::kPolling, site); }
void stop(Stop why, u32 site) { report({why == Stop::kTrap ? Cause::kTrap : Cause::kUnknownInstruction, {current->id, site}}); }

void leave() {
  wait_as(Thread::kDone, 0);
  __builtin_unreachable();
}

}  // namespace kg::ptx
