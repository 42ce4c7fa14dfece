// As much of CUPTI as the tracer calls, and a program that loads the tracer as the driver would.
//
// The program launches each kernel that it is given, 1,000 times. At "wait", it says so and waits to be killed.
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
  uint32_t kind, before[9], device, after[15];
  const char* name;
  char rest[96];
} Record;

#ifdef PROGRAM

int main(int count, char** words) {
  if (getenv("CUDA_INJECTION64_PATH")) {
    ((int (*)(void))dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), "InitializeInjection"))();
  }
  void* cupti = dlopen(getenv("KERNELGATE_CUPTI"), RTLD_NOW);
  for (int at = 1; cupti && at < count; ++at) {
    if (!strcmp(words[at], "wait")) puts("waiting"), fflush(stdout), pause();
    for (int time = 0; time < 1000; ++time) ((void (*)(const char*, int))dlsym(cupti, "launch"))(words[at], time % 2);
  }
}

#else

static void (*request)(uint8_t**, size_t*, size_t*), (*complete)(void*, uint32_t, uint8_t*, size_t, size_t);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t* buffer;
static size_t size, filled, most;

int cuptiActivityRegisterCallbacks(void* lend, void* read) { return request = lend, complete = read, 0; }
int cuptiActivityEnable(uint32_t kind) { return getenv("STAND_IN_REFUSES") ? 39 : kind != 10; }
int cuptiActivityGetNumDroppedRecords(void* context, uint32_t stream, size_t* dropped) { return *dropped = 0; }

int cuptiActivityGetNextRecord(uint8_t* start, size_t length, Record** record) {
  *record = *record ? *record + 1 : (Record*)start;
  return (uint8_t*)*record >= start + length;
}

int cuptiActivityFlushAll(uint32_t flags) {
  pthread_mutex_lock(&lock);
  if (buffer) complete(NULL, 0, buffer, size, filled);
  buffer = NULL, filled = 0;
  return pthread_mutex_unlock(&lock);
}

void launch(const char* name, int device) {
  pthread_mutex_lock(&lock);
  if (!buffer) request(&buffer, &size, &most);
  *(Record*)(buffer + filled) = (Record){.kind = 10, .device = device, .name = name};
  filled += sizeof(Record);
  pthread_mutex_unlock(&lock);
}

#endif
