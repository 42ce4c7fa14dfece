// A libamdhip64.so with one make-believe gfx1201, which runs tests/tiny's kernels on the host.
//
// Like the real one it refuses an image that is no AMD code object, a name that the image lacks, and a copy outside
// an allocation, and after a fault every call fails. Its clock advances only by what a kernel is said to take.
//   STAND_IN_FAST_MS      what scale_fast takes (default 1; scale_plain takes 2)
//   STAND_IN_FAST_ONCE    scale_fast works only in its first launch, as if it never reset a counter
//   STAND_IN_HOST_IS_LATE every event has happened by the time the host asks
//   STAND_IN_FAILS=CALL   that call fails
//   STAND_IN_GPUS         how many there are, before HIP_VISIBLE_DEVICES or else CUDA_VISIBLE_DEVICES chooses
//   STAND_IN_PARTITIONS   they are partitions of one card, and differ only in the PCI function
//   STAND_IN_VERSION      of the runtime
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kSuccess, kInvalidValue, kNoDevice = 100, kEcc = 214, kInvalidImage = 200, kNotFound = 500, kNotReady = 600, kIllegalAddress = 700, kUnknown = 999 };

static struct { char *start; size_t size; } allocations[256];
static int sticky;
static double clock_ms;

static int fails(const char *call) { return getenv("STAND_IN_FAILS") && !strcmp(getenv("STAND_IN_FAILS"), call); }
#define ENTER if (sticky) return sticky; if (fails(__func__)) return fails("hipMemcpyDtoH") ? kEcc : kUnknown

static int allocated(const void *at, size_t size) {
  for (int i = 0; i < 256; ++i) {
    const size_t offset = (const char *)at - allocations[i].start;
    if (allocations[i].start && offset <= allocations[i].size && size <= allocations[i].size - offset) return 1;
  }
  return 0;
}

// The number of the GPU that HIP calls `index`, or -1. A list ends at its first entry that names no GPU.
static int physical(int index) {
  const int count = atoi(getenv("STAND_IN_GPUS") ?: "1");
  char *list = getenv("HIP_VISIBLE_DEVICES") ?: getenv("CUDA_VISIBLE_DEVICES"), *end;
  if (!list) return index < count ? index : -1;
  for (;; list = end + (*end == ',')) {
    const int number = strtol(list, &end, 10);
    if (end == list || number < 0 || number >= count) return -1;
    if (!index--) return number;
  }
}

static int domain(void) { return atoi(getenv("STAND_IN_PCI_DOMAIN")); }  // so that tests do not share one lock
static int bus(int index) { return getenv("STAND_IN_PARTITIONS") ? 0 : physical(index); }

int hipGetDeviceCount(int *count) {
  ENTER;
  for (*count = 0; physical(*count) >= 0;) ++*count;
  return *count ? kSuccess : kNoDevice;
}

int hipDeviceGetPCIBusId(char *text, int size, int index) {
  return snprintf(text, size, "%04x:%02x:00.%x", domain(), bus(index), physical(index) - bus(index)), kSuccess;
}

int hipRuntimeGetVersion(int *version) { *version = atoi(getenv("STAND_IN_VERSION") ?: "60342134"); return kSuccess; }
int hipSetDevice(int index) { ENTER; return physical(index) < 0 ? kInvalidValue : kSuccess; }
int hipDeviceSynchronize(void) { ENTER; return kSuccess; }

int hipGetDevicePropertiesR0600(char *properties, int index) {
  memset(properties, 0, 1472);
  strcpy(properties, "Stand-in Radeon");
  strcpy(properties + 1160, "gfx1201:xnack-");
  *(int *)(properties + 592) = domain();
  *(int *)(properties + 584) = bus(index);
  return kSuccess;
}

int hipMalloc(void **address, size_t size) {
  ENTER;
  int i = 0;
  while (allocations[i].start) ++i;
  *address = allocations[i].start = malloc(allocations[i].size = size);
  return kSuccess;
}

int hipFree(void *address) {
  ENTER;
  for (int i = 0; i < 256; ++i) {
    if (allocations[i].start == address) return free(address), allocations[i].start = 0, kSuccess;
  }
  return kInvalidValue;
}

int hipMemcpyHtoD(void *to, void *from, size_t size) { ENTER; return allocated(to, size) ? memcpy(to, from, size), kSuccess : kInvalidValue; }
int hipMemcpyDtoH(void *to, void *from, size_t size) { ENTER; return allocated(from, size) ? memcpy(to, from, size), kSuccess : kInvalidValue; }

int hipMemsetD8Async(void *to, unsigned char byte, size_t size, void *stream) {
  ENTER;
  if (!allocated(to, size)) return kInvalidValue;
  if (size < 1 << 24) memset(to, byte, size);  // a larger one flushes a cache that we do not have
  return kSuccess;
}

int hipEventCreate(double **event) { ENTER; *event = malloc(sizeof **event); return kSuccess; }
int hipEventRecord(double *event, void *stream) { ENTER; *event = clock_ms; return kSuccess; }
int hipEventQuery(double *event) { ENTER; return getenv("STAND_IN_HOST_IS_LATE") ? kSuccess : kNotReady; }
int hipEventSynchronize(double *event) { ENTER; return kSuccess; }
int hipEventElapsedTime(float *ms, double *start, double *stop) { ENTER; *ms = *stop - *start; return kSuccess; }
int hipEventDestroy(double *event) { free(event); return kSuccess; }

int hipModuleLoadData(const char **module, const char *image) {
  ENTER;
  const int is_amdgpu = !memcmp(image, "\177ELF", 4) && *(const short *)(image + 18) == 224;
  return is_amdgpu ? *module = image, kSuccess : kInvalidImage;
}

int hipModuleGetFunction(char **function, const char *module, const char *name) {
  ENTER;
  const size_t section_headers = *(const size_t *)(module + 40);
  return memmem(module, section_headers, name, strlen(name) + 1) ? *function = strdup(name), kSuccess : kNotFound;
}

int hipModuleLaunchKernel(const char *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                          unsigned block_y, unsigned block_z, unsigned shared, void *stream, void **arguments, void **extra) {
  ENTER;
  if (!arguments || extra || grid_y * grid_z * block_y * block_z != 1) return kInvalidValue;
  float *out = *(float **)arguments[0], *in = *(float **)arguments[1], factor = *(float *)arguments[2];
  const int is_fast = !strcmp(function, "scale_fast");
  static int fast_launches;
  const int count = is_fast && fast_launches++ && getenv("STAND_IN_FAST_ONCE") ? 0 : *(int *)arguments[3];
  for (int i = 0; i < count && (is_fast || i < grid_x * block_x); ++i) {
    if (!allocated(out + i, 4)) return sticky = kIllegalAddress, kSuccess;  // a launch does not wait, so it cannot know
    out[i] = allocated(in + i, 4) ? factor * in[i] : 0;
  }
  clock_ms += !is_fast ? 2 : getenv("STAND_IN_FAST_MS") ? atof(getenv("STAND_IN_FAST_MS")) : 1;
  return kSuccess;
}
