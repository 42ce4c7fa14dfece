// Notes whether a process launches any kernel, and then leaves it alone.
//
// The driver loads it into any process that has CUDA_INJECTION64_PATH set. It appends letters to the file
// $KERNELGATE_WITNESS: "w" once it watches, "k" at the first launch, and "b" if it cannot watch. It declares the little
// of CUPTI that it uses, so that it builds with no toolkit.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kDriverApi = 1, kRuntimeApi = 2, kOnReturn = 1 };

struct Call {
  int site;
  const char* name;
  const void* parameters;
  const int* result;
};

static void* subscriber;
static int (*unsubscribe)(void*);

static int note(char letter) {
  FILE* file = fopen(getenv("KERNELGATE_WITNESS"), "ae");
  if (file) fputc(letter, file), fclose(file);
  return 1;
}

// CUPTI has room for one subscriber, which the program's own profiler may need.
__attribute__((visibility("default"))) void kernelgate_stop_watching(void) {
  void* own = __atomic_exchange_n(&subscriber, NULL, __ATOMIC_SEQ_CST);
  if (own) unsubscribe(own);
}

static void on_call(void* unused, int domain, uint32_t id, const struct Call* call) {
  if (call->site != kOnReturn || *call->result || !strstr(call->name, "Launch") || strstr(call->name, "HostFunc")) return;
  note('k');
  kernelgate_stop_watching();
}

__attribute__((visibility("default"))) int InitializeInjection(void) {
  if (unsubscribe || !getenv("KERNELGATE_WITNESS")) return 1;
  void* cupti = dlopen(getenv("KERNELGATE_CUPTI"), RTLD_NOW);
  if (!cupti) return note('b');
  int (*subscribe)(void**, void*, void*) = dlsym(cupti, "cuptiSubscribe");
  int (*enable)(uint32_t, void*, int) = dlsym(cupti, "cuptiEnableDomain");
  unsubscribe = dlsym(cupti, "cuptiUnsubscribe");
  if (!subscribe || !enable || !unsubscribe || subscribe(&subscriber, on_call, NULL)) return note('b');
  return note(enable(1, subscriber, kDriverApi) || enable(1, subscriber, kRuntimeApi) ? 'b' : 'w');
}
