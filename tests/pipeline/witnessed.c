// As a library, the part of CUPTI that the witness uses. With -DPROGRAM, a driver that makes the calls in its arguments.
#include <dlfcn.h>
#include <stdlib.h>

struct Call {
  int site;
  const char* name;
  const void* parameters;
  const int* result;
};

#ifdef PROGRAM
int main(int count, char** names) {
  ((int (*)(void))dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), "InitializeInjection"))();
  void (*call)(const char*) = dlsym(dlopen(getenv("KERNELGATE_CUPTI"), RTLD_NOW), "call");
  for (int at = 1; at < count; ++at) call(names[at]);
}
#else
static void (*callback)(void*, int, unsigned, const struct Call*);

int cuptiSubscribe(void** subscriber, void* function, void* unused) {
  *subscriber = callback = function;
  return getenv("REFUSE") != NULL;
}
int cuptiEnableDomain(unsigned is_on, void* subscriber, int domain) { return 0; }
int cuptiUnsubscribe(void* subscriber) { return callback = NULL, 0; }

void call(const char* name) {
  const int success = 0;
  if (callback && !getenv("REFUSE")) callback(NULL, 1, 0, &(struct Call){1, name, NULL, &success});
}
#endif
