// Barriers in shared memory on sm_90, for waves that hand tiles to each other and for the copies that fill those tiles.
//
// An Mbarrier goes through phases 0, 1, 2 and so on. A phase ends once all its arrivals and all its expected bytes have come.
// No phase may end while a thread has yet to await the one before.
//
//   init(arrivals)                 one thread calls it, and then comes a __syncthreads()
//   arrive()                       counts once for each thread that calls it
//   arrive_as_wave()               counts once for a whole wave
//   arrive_after_copies()          like arrive(), but later: when this thread's copy_16_bytes() so far have landed
//   arrive_and_expect(bytes)       like arrive(), and the phase also lasts until copy_bulk() has brought that many bytes
//   await(phase)                   returns once that phase has ended. Phase -1 has ended from the start.
//   copy_bulk(to, from, bytes, b)  from global to shared memory, in multiples of 16 bytes. A product needs no publish() for it.
//
// A Ring<stages> passes tiles 0, 1, 2 and so on from producers to consumers, through `stages` buffers that the caller keeps.
//
//   init(producers, consumers)     the arrivals that fill a buffer, and the waves that read it
//   claim(tile)                    waits until the tile's buffer is free, and gives the Mbarrier to arrive at once it is full
//   await(tile), release(tile)     a consumer's whole wave calls them, before and after it reads the tile
#pragma once

#if __CUDA_ARCH__ != 900
#error "kernelgate/mbarrier.h is for sm_90"
#endif

#include "ptx.h"

namespace kg {

struct Mbarrier {
  uint64_t state;

#if defined(KG_SIMULATED)
  KG_INLINE void init(int arrivals) { kg_ptx_mbarrier_init(this, arrivals); }
  KG_INLINE void arrive() { kg_ptx_mbarrier_arrive(this, 0); }
  KG_INLINE void arrive_after_copies() { kg_ptx_cp_async_wait(-1), arrive(); }
  KG_INLINE void arrive_and_expect(unsigned bytes) { kg_ptx_mbarrier_arrive(this, bytes); }
  KG_INLINE void await(unsigned phase) { kg_ptx_mbarrier_wait(this, phase % 2); }
#else
  KG_INLINE uint32_t address() const { return ptx::shared_address(this); }

  KG_INLINE void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals) : "memory");
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  KG_INLINE void arrive() { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory"); }
  KG_INLINE void arrive_after_copies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address()) : "memory");
  }
  KG_INLINE void arrive_and_expect(unsigned bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()), "r"(bytes) : "memory");
  }
  // The loop is in the assembly, or the compiler would take the lanes to have diverged after it.
  KG_INLINE void await(unsigned phase) {
    asm volatile(
        "{ .reg .pred ended; again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1; @!ended bra again; }" ::"r"(address()),
        "r"(phase % 2)
        : "memory");
  }
#endif

  KG_INLINE void arrive_as_wave() {
    sync_wave();
    if (lane_id() == 0) arrive();
  }
};

KG_INLINE void copy_bulk(void* to, const void* from, unsigned bytes, Mbarrier& landed) {
#if defined(KG_SIMULATED)
  kg_ptx_cp_async_bulk(to, from, bytes, &landed);
#else
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               :
               : "r"(ptx::shared_address(to)), "l"(from), "r"(bytes), "r"(landed.address())
               : "memory");
#endif
}

template <int kStages> struct Ring {
  Mbarrier full[kStages], free[kStages];

  static KG_INLINE unsigned stage(unsigned tile) { return tile % kStages; }

  KG_INLINE void init(int producers, int consumers) {
#pragma unroll
    for (int stage = 0; stage < kStages; ++stage) full[stage].init(producers), free[stage].init(consumers);
  }

  KG_INLINE Mbarrier& claim(unsigned tile) {
    free[stage(tile)].await(tile / kStages - 1);
    return full[stage(tile)];
  }

  KG_INLINE void await(unsigned tile) { full[stage(tile)].await(tile / kStages); }
  KG_INLINE void release(unsigned tile) { free[stage(tile)].arrive_as_wave(); }
};

}  // namespace kg
