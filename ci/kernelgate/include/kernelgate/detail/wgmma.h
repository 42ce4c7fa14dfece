// sm_90a's wgmma, m64nNk16 with float sums, and the other instructions of warpgroups.
#pragma once

namespace kg::ptx {

template <class T> constexpr bool kIsBf16 = false;
template <> constexpr bool kIsBf16<bf16> = true;

#if defined(KG_SIMULATED)

template <class T, bool kBByRows, bool kAdds, int kTiles>
KG_INLINE void wgmma(Sums (&d)[kTiles], uint64_t a, uint64_t b) {
  kg_ptx_wgmma(d, kTiles * kTile, nullptr, a, b, kBByRows, kIsBf16<T>, kAdds);
}
template <class T, bool kBByRows, bool kAdds, int kTiles>
KG_INLINE void wgmma(Sums (&d)[kTiles], const Operand<T>& a, uint64_t b) {
  kg_ptx_wgmma(d, kTiles * kTile, a.word, 0, b, kBByRows, kIsBf16<T>, kAdds);
}
KG_INLINE void wgmma_fence() {}
KG_INLINE void wgmma_commit() { kg_ptx_wgmma_commit(); }
template <int kPending> KG_INLINE void wgmma_wait() { kg_ptx_wgmma_wait(kPending); }
KG_INLINE void fence_proxy_async() { kg_ptx_fence_proxy_async(); }
KG_INLINE uint32_t shared_address(const void* pointer) { return uint32_t(reinterpret_cast<uintptr_t>(pointer)); }
template <class Registers> KG_INLINE void pin(Registers&) {}
template <int kCount> KG_INLINE void setmaxnreg_inc() {}
template <int kCount> KG_INLINE void setmaxnreg_dec() {}
KG_INLINE void barrier_sync() { kg_sync_workgroup(0); }

#else

// Inline assembly has no arrays, so every sum is an operand with a number of its own.
#define KG_TEN(n) "%" #n "0,%" #n "1,%" #n "2,%" #n "3,%" #n "4,%" #n "5,%" #n "6,%" #n "7,%" #n "8,%" #n "9,"
#define KG_THIRTY(a, b, c) KG_TEN(a) KG_TEN(b) KG_TEN(c)
#define KG_NAMES_32 KG_TEN() "%10,%11,%12,%13,%14,%15"
#define KG_NAMES_64 KG_THIRTY(, 1, 2) "%30,%31"
#define KG_NAMES_80 KG_THIRTY(, 1, 2) "%30,%31,%32,%33,%34,%35,%36,%37,%38,%39"
#define KG_NAMES_128 KG_THIRTY(, 1, 2) KG_THIRTY(3, 4, 5) "%60,%61,%62,%63"
#define KG_NAMES_256 \
  KG_THIRTY(, 1, 2) KG_THIRTY(3, 4, 5) KG_THIRTY(6, 7, 8) KG_THIRTY(9, 10, 11) "%120,%121,%122,%123,%124,%125,%126,%127"

#define KG_FOUR(t, i) "+f"(d[t].value[i]), "+f"(d[t].value[i + 1]), "+f"(d[t].value[i + 2]), "+f"(d[t].value[i + 3])
#define KG_SUMS_16(t) KG_FOUR(t, 0), KG_FOUR(t, 4)
#define KG_SUMS_32(t) KG_SUMS_16(t), KG_SUMS_16(t + 1)
#define KG_SUMS_64(t) KG_SUMS_32(t), KG_SUMS_32(t + 2)
#define KG_SUMS_80(t) KG_SUMS_64(t), KG_SUMS_16(t + 4)
#define KG_SUMS_128(t) KG_SUMS_64(t), KG_SUMS_64(t + 4)
#define KG_SUMS_256(t) KG_SUMS_128(t), KG_SUMS_128(t + 8)

#define KG_OF_TYPE(n, type, rest, ...)                                                                          \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type " {" KG_NAMES_##n "}, " rest ";" \
               : KG_SUMS_##n(0) : "l"(b), "n"(int(kAdds)), "n"(int(kBByRows)), __VA_ARGS__)
#define KG_EITHER_TYPE(n, rest, ...)                                  \
  if constexpr (kIsBf16<T>) KG_OF_TYPE(n, "bf16", rest, __VA_ARGS__); \
  else KG_OF_TYPE(n, "f16", rest, __VA_ARGS__)

// After N come the numbers of the inputs.
#define KG_WGMMA(n, b_at, adds_at, order_at, a_at, more_of_a)                                 \
  template <class T, bool kBByRows, bool kAdds>                                               \
  KG_INLINE void wgmma(Sums (&d)[n / kTile], uint64_t a, uint64_t b) {                        \
    KG_EITHER_TYPE(n, a_at "," b_at "," adds_at ",1,1,0," order_at, "l"(a));                  \
  }                                                                                           \
  template <class T, bool kBByRows, bool kAdds>                                               \
  KG_INLINE void wgmma(Sums (&d)[n / kTile], const Operand<T>& a, uint64_t b) {               \
    KG_EITHER_TYPE(n, "{" a_at "," more_of_a "}," b_at "," adds_at ",1,1," order_at,          \
                   "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]));           \
  }

KG_WGMMA(32, "%16", "%17", "%18", "%19", "%20,%21,%22")
KG_WGMMA(64, "%32", "%33", "%34", "%35", "%36,%37,%38")
KG_WGMMA(80, "%40", "%41", "%42", "%43", "%44,%45,%46")
KG_WGMMA(128, "%64", "%65", "%66", "%67", "%68,%69,%70")
KG_WGMMA(256, "%128", "%129", "%130", "%131", "%132,%133,%134")

KG_INLINE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
KG_INLINE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int kPending> KG_INLINE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}
KG_INLINE void fence_proxy_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
template <int kCount> KG_INLINE void setmaxnreg_inc() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount)); }
template <int kCount> KG_INLINE void setmaxnreg_dec() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount)); }
KG_INLINE void barrier_sync() { asm volatile("barrier.sync 1, %0;" ::"r"(blockDim.x) : "memory"); }

// The compiler does not know that a wgmma outlasts its statement. No use of these registers is moved across a pin.
template <int kTiles> KG_INLINE void pin(Sums (&d)[kTiles]) {
#pragma unroll
  for (int t = 0; t < kTiles; ++t) asm volatile("" : KG_SUMS_16(t));
}
template <class T> KG_INLINE void pin(Operand<T>& a) {
  asm volatile("" : "+r"(a.word[0]), "+r"(a.word[1]), "+r"(a.word[2]), "+r"(a.word[3]));
}

#endif

}  // namespace kg::ptx
