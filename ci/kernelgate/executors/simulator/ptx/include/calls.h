// What a translated kernel calls in the runtime. A site is the number of an instruction, which findings are named by.
#pragma once

#include "values.h"

#pragma GCC visibility push(default)
namespace kg::ptx {

enum class Space { kGlobal, kShared, kLocal, kGeneric };
enum class Use { kLoad, kStore, kPoll, kVolatileStore, kExchange, kAtomic, kCompareAndSwap };
enum class Stop { kUnknownInstruction, kTrap };

// access.cpp. The first two check an access, and return where its bytes are.
// The offset comes apart from its base, or the compiler would keep every sum of the two on the stack.
template <Space, int kBytes, bool kWrites> void* plain(u64 base, u32 site, s32 offset = 0);
void* ordered(Space space, u64 address, u32 bytes, Use use, u32 site);
void use_atomic_result(const void* bytes);
void fence(bool reaches_device);
u64 shared_window();  // the generic address of shared address 0
bool is_in(Space space, u64 address);
u64 push_local(u32 bytes, u32 alignment, const void* content, u32 site);
u32 local_top();
void pop_local(u32 top);
void begin_thread();
void start_copy(u64 to, u64 from, u32 bytes, u32 bytes_read, u32 site);
void commit_copies();
void await_copies(int pending);
void init_mbarrier(Space space, u64 address, u32 count, u32 site);
u64 arrive_at_mbarrier(Space space, u64 address, u32 count, bool drops, u32 site);
void arrive_after_copies(Space space, u64 address, bool counts, u32 site);
bool has_mbarrier_passed(Space space, u64 address, bool parity, u32 site);

// threads.cpp
enum class Special { kThread, kBlock, kWorkgroup, kGrid, kLane, kWave, kClock, kDynamicShared };
enum class Shuffle { up, down, bfly, idx };
struct Tally {
  u32 votes, voters;  // masks of lanes, or at a barrier counts of threads
};
u64 special(Special which, int axis = 0);
Tally barrier(u32 number, u32 threads, bool is_aligned, bool vote, u32 site);
void arrive(u32 number, u32 site);
void sync_wave(u32 mask, u32 site);
u32 active_mask(u32 site);
u64 shuffle(Shuffle mode, u32 word, u32 lane, u32 bounds, u32 mask, u32 site);  // bit 32: the lane was in range
Tally vote(bool vote, u32 mask, u32 site);
u32 gather(u64* words, u64 word, u32 mask, u32 site);  // each lane's word. Returns the lanes that took part
u64 quotient_by_zero(u32 site);
void yield(u32 site);
[[noreturn]] void stop(Stop why, u32 site);
[[noreturn]] void leave();

// matrices.cpp
enum class Element : u8 { b1, u4, s4, u8, s8, e4m3, e5m2, f16, bf16, tf32, f32, s32, f64 };
enum class Operand : u8 { a, b, c };
struct MatrixProduct {
  int m, n, k;
  Element a, b, c, d;
  bool saturates, is_xor, a_by_rows, b_by_rows;
};
struct Fragment {
  Operand operand;
  Element element;
  int rows, columns, registers;
  bool is_by_rows;
};
void multiply(const MatrixProduct& product, void* d, const void* a, const void* b, const void* c, u32 site);
void move_fragment(const Fragment& fragment, void* registers, bool stores, Space space, u64 address, u32 stride, u32 site);
void load_matrices(void* registers, Space space, u64 row, int count, bool transposed, u32 site);
u32 transpose(u32 word, u32 site);

// printing.cpp. They are called as a PTX function is: with the places of its result and its arguments.
void vprintf(char** places, u32 site);
void __assertfail(char** places, u32 site);

}  // namespace kg::ptx
#pragma GCC visibility pop
