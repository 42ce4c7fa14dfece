// All that a translated kernel includes.
#pragma once

#include "calls.h"
#include "floats.h"
#include "integers.h"

#define KG_EXPORT extern "C" __attribute__((visibility("default")))

namespace kg::ptx {

template <class T> inline T read(const void* bytes, int at = 0) {
  T value;
  __builtin_memcpy(&value, static_cast<const char*>(bytes) + at * sizeof(T), sizeof(T));
  return value;
}

template <class T> inline void write(void* bytes, int at, T value) {
  __builtin_memcpy(static_cast<char*>(bytes) + at * sizeof(T), &value, sizeof(T));
}

inline u64 choose(bool is_first, u64 first, u64 second) { return is_first ? first : second; }

// cp.async's last operand is a size, or a predicate that says to read nothing.
template <class T> inline u32 bytes_to_read(T operand, u32 bytes) { return kIs<T, pred> ? operand ? 0 : bytes : operand; }

constexpr u64 kPendingBits = (1 << 21) - 1;  // of an mbarrier's state

// A function's local memory, which is free again when it returns.
struct Frame {
  const u32 top = local_top();
  ~Frame() { pop_local(top); }
};

KG_INTEGER T exch_(T, T b) { return b; }
KG_INTEGER T cas_(T old, T expected, T desired) { return old == expected ? desired : old; }
KG_INTEGER T inc_(T old, T most) { return old >= most ? 0 : old + 1; }
KG_INTEGER T dec_(T old, T most) { return old == 0 || old > most ? most : old - 1; }

// Returns the lanes whose word is this lane's, and all that took part.
inline Tally match(u64 word, u32 mask, u32 site) {
  u64 words[32];
  Tally tally = {0, gather(words, word, mask, site)};
  for (int lane = 0; lane < 32; ++lane) tally.votes |= u32(tally.voters >> lane & 1 && words[lane] == word) << lane;
  return tally;
}

template <class T> inline T reduce(T (*combine)(T, T), T word, u32 mask, u32 site) {
  u64 words[32];
  u32 lanes = gather(words, word, mask, site);
  T total = words[__builtin_ctz(lanes)];
  while (lanes &= lanes - 1) total = combine(total, words[__builtin_ctz(lanes)]);
  return total;
}

}  // namespace kg::ptx

using namespace kg::ptx;
