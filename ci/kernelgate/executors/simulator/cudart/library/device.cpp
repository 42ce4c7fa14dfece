// The device, its errors, its streams and its events.
#include "cudart.h"

struct Time {
  long seconds, nanoseconds;
};

extern "C" {
int pthread_mutex_lock(void*);
int pthread_mutex_unlock(void*);
int clock_gettime(int, Time*);
}

namespace kg::cudart {

namespace {

constexpr int kAttributes = 256, kMonotonic = 1, kWithoutTiming = 2, kDefaultStreams = 3;

u64 mutex[8];
thread_local int lock_depth;
thread_local Error last_error;
Error kernels_error;

struct Handle {
  u64 number;
  bool is_event;
  unsigned flags;
  int priority;
  double recorded_at;  // in milliseconds. 0: never
};
Array<Handle> handles;

// The attributes, the size of its memory, and the properties as CUDA 12 and 13 lay them out.
const Field* facts() {
  static const Field* answer;
  const Locked locked;
  return answer ?: answer = Request("device").send();
}

Handle* find(void* handle, bool is_event) {
  for (Handle& known : handles) {
    if (known.number == reinterpret_cast<u64>(handle) && known.is_event == is_event) return &known;
  }
  return nullptr;
}

Error create(void** handle, bool is_event, unsigned flags, int priority = 0) {
  static u64 count;
  return on_stream(nullptr, [&] {
    if (!handle) return kInvalidValue;
    *handle = reinterpret_cast<void*>(handles.add({++count << 8, is_event, flags, priority}).number);
    return kSuccess;
  });
}

template <class Use> Error with_handle(void* handle, bool is_event, Use use, void* stream = nullptr) {
  return on_stream(stream, [&] { return find(handle, is_event) ? (use(*find(handle, is_event)), kSuccess) : kInvalidHandle; });
}

Error wait_for(void* stream) { return on_stream(stream, [] { return kSuccess; }); }
Error only_device(int device) { return noted(device == 0 ? kSuccess : kInvalidDevice); }
template <class T> Error give(T* to, T value) { return to ? (*to = value, kSuccess) : noted(kInvalidValue); }

Error give_properties(void* to, int device, const Field& properties) {
  KG_TRY(to ? only_device(device) : noted(kInvalidValue));
  return __builtin_memcpy(to, properties.bytes, properties.size), kSuccess;
}

const struct {
  Error error;
  const char *name, *text;
} kErrors[] = {
    {kSuccess, "cudaSuccess", "no error"},
    {kInvalidValue, "cudaErrorInvalidValue", "invalid argument"},
    {kNoMemory, "cudaErrorMemoryAllocation", "out of memory"},
    {kInvalidConfiguration, "cudaErrorInvalidConfiguration", "invalid configuration argument"},
    {kInvalidPitch, "cudaErrorInvalidPitchValue", "invalid pitch argument"},
    {kInvalidSymbol, "cudaErrorInvalidSymbol", "invalid device symbol"},
    {kInvalidDirection, "cudaErrorInvalidMemcpyDirection", "invalid copy direction for memcpy"},
    {kInvalidFunction, "cudaErrorInvalidDeviceFunction", "invalid device function"},
    {kInvalidDevice, "cudaErrorInvalidDevice", "invalid device ordinal"},
    {kInvalidHandle, "cudaErrorInvalidResourceHandle", "invalid resource handle"},
    {kIllegalAddress, "cudaErrorIllegalAddress", "an illegal memory access was encountered"},
    {kAssertion, "cudaErrorAssert", "device-side assert triggered"},
    {kAlreadyRegistered, "cudaErrorHostMemoryAlreadyRegistered", "the host memory is already registered"},
    {kNotRegistered, "cudaErrorHostMemoryNotRegistered", "the host memory is not registered"},
    {kMisaligned, "cudaErrorMisalignedAddress", "misaligned address"},
    {kLaunchFailure, "cudaErrorLaunchFailure", "unspecified launch failure"},
};

const char* describe(Error error, bool by_name) {
  for (const auto& known : kErrors) {
    if (known.error == error) return by_name ? known.name : known.text;
  }
  return "unrecognized error code";
}

unsigned device_flags;
size_t limits[] = {1024, 1 << 20, 8 << 20, 2, 2048, 64, 0};

}  // namespace

Locked::Locked() {
  if (lock_depth++ == 0) pthread_mutex_lock(mutex);
}

Locked::~Locked() {
  if (--lock_depth == 0) pthread_mutex_unlock(mutex);
}

int attribute(int which) { return facts()[0].as<int>()[which]; }
u64 total_bytes() { return *facts()[1].as<u64>(); }
Error noted(Error error) { return error ? last_error = error : error; }
void spoil(Error error) { kernels_error = error; }
Error usable(void* stream) {
  return kernels_error ?: reinterpret_cast<u64>(stream) < kDefaultStreams || find(stream, false) ? kSuccess : kInvalidHandle;
}

}  // namespace kg::cudart

KG_CALL cudaPeekAtLastError() { return kernels_error ?: last_error; }
KG_CALL cudaGetLastError() {
  const Error error = cudaPeekAtLastError();
  return last_error = kSuccess, error;
}
KG_EXPORT const char* cudaGetErrorName(Error error) { return describe(error, true); }
KG_EXPORT const char* cudaGetErrorString(Error error) { return describe(error, false); }

KG_CALL cudaDriverGetVersion(int* version) { return give(version, 13000); }
KG_CALL cudaRuntimeGetVersion(int* version) { return give(version, 13000); }
KG_CALL cudaGetDeviceCount(int* count) { return give(count, 1); }
KG_CALL cudaGetDevice(int* device) { return give(device, 0); }
KG_CALL cudaSetDevice(int device) { return only_device(device); }
KG_CALL cudaInitDevice(int device) { return only_device(device); }
KG_CALL cudaSetDeviceFlags(unsigned flags) { return give(&device_flags, flags); }
KG_CALL cudaGetDeviceFlags(unsigned* flags) { return give(flags, device_flags); }
KG_CALL cudaGetDeviceProperties_v2(void* properties, int device) { return give_properties(properties, device, facts()[2]); }
KG_CALL cudaGetDeviceProperties(void* properties, int device) { return give_properties(properties, device, facts()[3]); }
KG_CALL cudaDeviceGetAttribute(int* value, unsigned which, int device) {
  return only_device(device) ?: which && which < kAttributes ? give(value, attribute(which)) : noted(kInvalidValue);
}
KG_CALL cudaDeviceGetPCIBusId(char* text, int size, int device) { return snprintf(text, size, "0000:00:00.0"), only_device(device); }
KG_CALL cudaDeviceCanAccessPeer(int* can, int device, int peer) { return only_device(device | peer) ?: give(can, 0); }
KG_CALL cudaDeviceGetLimit(size_t* value, unsigned which) {
  return which < sizeof limits / 8 ? give(value, limits[which]) : noted(kInvalidValue);
}
KG_CALL cudaDeviceSetLimit(unsigned which, size_t value) { return give(which < sizeof limits / 8 ? limits + which : nullptr, value); }
KG_CALL cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  if (least) *least = 0;
  if (greatest) *greatest = -5;
  return kSuccess;
}
KG_CALL cudaDeviceSynchronize() { return wait_for(nullptr); }
KG_CALL cudaDeviceReset() {
  const Locked locked;
  free_all(), reset_variables(), handles.clear();
  return kernels_error = last_error = kSuccess;
}

// Hints, which change no result.
KG_CALL cudaDeviceSetCacheConfig() { return kSuccess; }
KG_CALL cudaDeviceSetSharedMemConfig() { return kSuccess; }
KG_CALL cudaFuncSetCacheConfig() { return kSuccess; }
KG_CALL cudaCtxResetPersistingL2Cache() { return kSuccess; }
KG_CALL cudaMemAdvise() { return kSuccess; }
KG_CALL cudaMemPrefetchAsync() { return kSuccess; }
KG_CALL cudaProfilerStart() { return kSuccess; }
KG_CALL cudaProfilerStop() { return kSuccess; }
KG_CALL cudaStreamAttachMemAsync(void* stream) { return wait_for(stream); }
KG_CALL cudaStreamSetAttribute(void* stream) { return wait_for(stream); }

// Of the driver's API, only what a program asks before it chooses whether to use the rest.
KG_CALL cuDeviceGet(int* handle, int device) { return only_device(device) ?: give(handle, 0); }
KG_CALL cuDeviceGetAttribute(int* value, unsigned which, int device) { return cudaDeviceGetAttribute(value, which, device); }

KG_CALL cudaStreamCreate(void** stream) { return create(stream, false, 0); }
KG_CALL cudaStreamCreateWithFlags(void** stream, unsigned flags) { return create(stream, false, flags); }
KG_CALL cudaStreamCreateWithPriority(void** stream, unsigned flags, int priority) { return create(stream, false, flags, priority); }
KG_CALL cudaStreamDestroy(void* stream) { return with_handle(stream, false, [](Handle& own) { handles.remove(&own); }); }
KG_CALL cudaStreamSynchronize(void* stream) { return wait_for(stream); }
KG_CALL cudaStreamQuery(void* stream) { return wait_for(stream); }
KG_CALL cudaStreamWaitEvent(void* stream, void* event) { return with_handle(event, true, [](Handle&) {}, stream); }
KG_CALL cudaStreamIsCapturing(void* stream, int* status) { return wait_for(stream) ?: give(status, 0); }
KG_CALL cudaStreamGetDevice(void* stream, int* device) { return wait_for(stream) ?: give(device, 0); }
KG_CALL cudaStreamGetFlags(void* stream, unsigned* flags) {
  return on_stream(stream, [&] { return give(flags, find(stream, false) ? find(stream, false)->flags : 0); });
}
KG_CALL cudaStreamGetPriority(void* stream, int* priority) {
  return on_stream(stream, [&] { return give(priority, find(stream, false) ? find(stream, false)->priority : 0); });
}
KG_CALL cudaLaunchHostFunc(void* stream, void (*function)(void*), void* data) { return wait_for(stream) ?: (function(data), kSuccess); }
KG_CALL cudaStreamAddCallback(void* stream, void (*function)(void*, Error, void*), void* data) {
  return function(stream, wait_for(stream), data), kSuccess;
}

KG_CALL cudaEventCreate(void** event) { return create(event, true, 0); }
KG_CALL cudaEventCreateWithFlags(void** event, unsigned flags) { return create(event, true, flags); }
KG_CALL cudaEventDestroy(void* event) { return with_handle(event, true, [](Handle& own) { handles.remove(&own); }); }
KG_CALL cudaEventSynchronize(void* event) { return with_handle(event, true, [](Handle&) {}); }
KG_CALL cudaEventQuery(void* event) { return cudaEventSynchronize(event); }
KG_CALL cudaEventRecord(void* event, void* stream) {
  Time now;
  clock_gettime(kMonotonic, &now);
  return with_handle(event, true, [&](Handle& own) { own.recorded_at = now.seconds * 1e3 + now.nanoseconds / 1e6; }, stream);
}
KG_CALL cudaEventRecordWithFlags(void* event, void* stream) { return cudaEventRecord(event, stream); }

// The time is the simulator's own. Programs divide by it, so it must be a number.
KG_CALL cudaEventElapsedTime(float* milliseconds, void* start, void* stop) {
  return on_stream(nullptr, [&] {
    const Handle *first = find(start, true), *last = find(stop, true);
    if (!first || !last || !first->recorded_at || !last->recorded_at || (first->flags | last->flags) & kWithoutTiming)
      return kInvalidHandle;
    return give(milliseconds, float(last->recorded_at - first->recorded_at));
  });
}
