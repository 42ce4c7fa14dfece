// Switching stacks. ucontext would cost a system call a switch.
#pragma once

#include "runtime.h"

namespace kg::sim {

// Saves the callee-saved registers on this stack and its top in *from, then resumes the stack at `to`.
__attribute__((naked, noinline)) static void switch_stacks(void** from, void* to) {
#if defined(__x86_64__)
  asm("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
      "mov %rsp, (%rdi); mov %rsi, %rsp\n"
      "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
#elif defined(__aarch64__)
  asm("sub sp, sp, #160\n"
      "stp x19, x20, [sp, #0]\n stp x21, x22, [sp, #16]\n stp x23, x24, [sp, #32]\n stp x25, x26, [sp, #48]\n"
      "stp x27, x28, [sp, #64]\n stp x29, x30, [sp, #80]\n"
      "stp d8, d9, [sp, #96]\n stp d10, d11, [sp, #112]\n stp d12, d13, [sp, #128]\n stp d14, d15, [sp, #144]\n"
      "mov x2, sp\n str x2, [x0]\n mov sp, x1\n"
      "ldp x19, x20, [sp, #0]\n ldp x21, x22, [sp, #16]\n ldp x23, x24, [sp, #32]\n ldp x25, x26, [sp, #48]\n"
      "ldp x27, x28, [sp, #64]\n ldp x29, x30, [sp, #80]\n"
      "ldp d8, d9, [sp, #96]\n ldp d10, d11, [sp, #112]\n ldp d12, d13, [sp, #128]\n ldp d14, d15, [sp, #144]\n"
      "add sp, sp, #160\n ret");
#else
#error "the simulator runs on x86-64 and aarch64"
#endif
}

// A stack that enters `start` when it is first resumed. `start` must not return.
static void* fresh_stack(uintptr_t top, void (*start)()) {
#if defined(__x86_64__)
  constexpr int kWords = 8, kReturnSlot = 6;  // one word stays above it, as after a call
#else
  constexpr int kWords = 20, kReturnSlot = 11;
#endif
  void** frame = reinterpret_cast<void**>(top) - kWords;
  frame[kReturnSlot] = reinterpret_cast<void*>(start);
  return frame;
}

}  // namespace kg::sim
