// Counts the kernels that a process runs, those inside CUDA graphs too, and appends them to a file as counter lines.
//
// The driver loads it into any process that has CUDA_INJECTION64_PATH set. It declares the little of CUPTI that it
// uses, so that it builds with no toolkit and serves CUDA 11 to 13.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { kConcurrentKernel = 10, kForced = 1, kBufferBytes = 4 << 20, kNames = 1024, kFlushMicroseconds = 50000 };

// Every version of CUpti_ActivityKernel since the fourth begins like this.
struct Record {
  uint32_t kind;
  uint8_t unused[36];
  uint32_t device;
  uint8_t also_unused[60];
  const char* name;  // one string for all the records of a kernel
};

static int (*flush_all)(uint32_t);
static int (*next_record)(uint8_t*, size_t, struct Record**);
static int (*dropped_records)(void*, uint32_t, size_t*);
static pthread_mutex_t flushing = PTHREAD_MUTEX_INITIALIZER;
static pid_t traced;
static FILE *lines, *beats;

static FILE* own_file(const char* suffix) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%d.%s", getenv("KERNELGATE_TRACE"), (int)getpid(), suffix);
  return fopen(path, "ae");
}

static int give_up(const char* why, int status) {
  FILE* file = own_file("fault");
  if (file) fprintf(file, "%s (%d)\n", why, status), fclose(file);
  return 1;  // the program goes on, and whoever reads the trace refuses it
}

static void write_string(const char* text) {
  fputc('"', lines);
  for (; *text; ++text) fprintf(lines, *text == '"' || *text == '\\' || (unsigned char)*text < ' ' ? "\\u%04x" : "%c", *text);
  fputc('"', lines);
}

static void write_count(const struct Record* record, unsigned long count) {
  const char *rank = getenv("RANK") ?: getenv("OMPI_COMM_WORLD_RANK"), *name = getenv("KERNELGATE_CASE");
  fprintf(lines, "{\"count\": %lu, \"rank\": %d, \"kernel\": ", count, rank ? atoi(rank) : (int)record->device);
  write_string(record->name ?: "unnamed");
  if (name) fputs(", \"case\": ", lines), write_string(name);
  fputs("}\n", lines);
}

static void lend_buffer(uint8_t** buffer, size_t* size, size_t* most_records) {
  *buffer = malloc(*size = kBufferBytes);
  *most_records = 0;
}

// A small table without chains: where two kernels meet, the older one is written out.
static void read_buffer(void* context, uint32_t stream, uint8_t* buffer, size_t size, size_t filled) {
  struct { const struct Record* first; unsigned long count; } seen[kNames] = {0};
  flockfile(lines);
  for (struct Record* record = NULL; next_record(buffer, filled, &record) == 0;) {
    if (record->kind != kConcurrentKernel) continue;
    __auto_type slot = &seen[((uintptr_t)record->name / 16 + record->device) % kNames];
    if (slot->count && (slot->first->name != record->name || slot->first->device != record->device)) {
      write_count(slot->first, slot->count);
      slot->count = 0;
    }
    slot->first = record;
    ++slot->count;
  }
  for (int at = 0; at < kNames; ++at) {
    if (seen[at].count) write_count(seen[at].first, seen[at].count);
  }
  fflush(lines);
  funlockfile(lines);
  free(buffer);
  size_t dropped = 0;
  if (dropped_records(context, stream, &dropped) == 0 && dropped) give_up("CUPTI dropped records", (int)dropped);
}

// A server never exits between two cases, and a killed worker never exits at all. Each flush adds a byte to `beats`.
static void* keep_flushing(void* unused) {
  for (;; usleep(kFlushMicroseconds)) {
    pthread_mutex_lock(&flushing);
    flush_all(0);
    fputc('.', beats), fflush(beats);
    pthread_mutex_unlock(&flushing);
  }
}

static void finish(void) {
  if (getpid() != traced) return;  // a forked child
  pthread_mutex_lock(&flushing);   // for good: the driver is about to go
  flush_all(kForced);
}

__attribute__((visibility("default"))) int InitializeInjection(void) {
  if (traced == getpid() || !getenv("KERNELGATE_TRACE")) return 1;
  traced = getpid();
  void* cupti = dlopen(getenv("KERNELGATE_CUPTI"), RTLD_NOW);
  if (!cupti) return give_up(dlerror(), 0);
  int (*set_callbacks)(void*, void*) = dlsym(cupti, "cuptiActivityRegisterCallbacks");
  int (*enable)(uint32_t) = dlsym(cupti, "cuptiActivityEnable");
  flush_all = dlsym(cupti, "cuptiActivityFlushAll");
  next_record = dlsym(cupti, "cuptiActivityGetNextRecord");
  dropped_records = dlsym(cupti, "cuptiActivityGetNumDroppedRecords");
  if (!set_callbacks || !enable || !flush_all || !next_record || !dropped_records) return give_up("it is not CUPTI", 0);
  if (!(lines = own_file("jsonl")) || !(beats = own_file("beats"))) return give_up("the trace cannot be written", 0);

  const int status = set_callbacks(lend_buffer, read_buffer) ?: enable(kConcurrentKernel);
  if (status) return give_up("CUPTI refused to trace", status);
  pthread_t thread;
  if (pthread_create(&thread, NULL, keep_flushing, NULL)) return give_up("no thread could be started", 0);
  atexit(finish);
  return 1;
}
