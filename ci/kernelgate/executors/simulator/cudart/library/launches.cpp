// Checks a launch against the arch's limits, runs it on the simulator, and reports what that found.
#include "cudart.h"

extern "C" {
int pthread_create(unsigned long*, const void*, void* (*)(void*), void*);
int usleep(unsigned);
}

namespace kg::cudart {

using sim::Cause;
using sim::Region;

struct Configuration {
  dim3 grid, block;
  size_t shared_bytes;
  void* stream;
};

namespace {

constexpr int kTickMicroseconds = 100'000, kAppendClosedOnExec = 02002101;
constexpr size_t kRememberedLaunches = 16;

thread_local Configuration pushed[8];  // the arguments of one launch may make another
thread_local unsigned pushed_count;
const Kernel* volatile running;

// Programs repeat a launch thousands of times to time it. One that changed nothing will change nothing again, until a
// buffer that it used changes.
struct IdleLaunch {
  Array<char> call;
  Array<u64> buffers;
  u64 time;
} idle_launches[kRememberedLaunches];
size_t idle_count;

bool is_idle(const Array<char>& call) {
  for (const IdleLaunch& earlier : idle_launches) {
    bool is_same = earlier.call.size == call.size && __builtin_memcmp(earlier.call.items, call.items, call.size) == 0;
    for (size_t at = 0; is_same && at < earlier.buffers.size; ++at) {
      const Buffer* buffer = buffer_at(reinterpret_cast<void*>(earlier.buffers.items[at]));
      is_same = buffer && buffer->changed_at <= earlier.time;
    }
    if (is_same) return true;
  }
  return false;
}

void note_effects(const Array<char>& call, const Region* regions) {
  bool is_idle = !has_printed;
  for (size_t at = 0; at < buffers.size; ++at) {
    if (regions[at].was_changed) note_change(buffers.items[at]);
    is_idle &= !regions[at].was_changed && !(regions[at].was_used && buffers.items[at].is_hosts());
  }
  if (!is_idle) return;
  IdleLaunch& idle = idle_launches[idle_count++ % kRememberedLaunches];
  idle.call.size = idle.buffers.size = 0, idle.time = change_count;
  idle.call.add(call.items, call.size);
  for (size_t at = 0; at < buffers.size; ++at) {
    if (regions[at].was_used) idle.buffers.add(buffers.items[at].address);
  }
}

// Ends the process once its kernels have run for longer than the service allows.
void* watch_time(void* allowed_seconds) {
  for (double spent = 0; true; usleep(kTickMicroseconds)) {
    const Kernel* kernel = running;
    if (kernel && (spent += kTickMicroseconds * 1e-6) > *static_cast<double*>(allowed_seconds)) about(*kernel, "too_slow").send();
  }
}

// Tells the service of this process's first launch, and writes each launch for route proof, as the tracer does on a GPU.
void count_launch(const Kernel& kernel) {
  static int process, trace;
  if (process != getpid()) {
    process = getpid();
    char path[4096];
    snprintf(path, sizeof path, "%s/%d.jsonl", getenv("KERNELGATE_TRACE") ?: "", process);
    trace = getenv("KERNELGATE_TRACE") ? open(path, kAppendClosedOnExec, 0666) : -1;
    const Field& seconds = *Request("first_launch").send();
    unsigned long thread;
    if (seconds.size) pthread_create(&thread, nullptr, watch_time, const_cast<char*>(seconds.bytes));
  }
  if (trace < 0) return;
  Array<char> name = {};
  for (const char* at = getenv("KERNELGATE_CASE"); at && *at; ++at) {
    char escaped[8];
    name.add(escaped, snprintf(escaped, sizeof escaped, *at == '"' || *at == '\\' || u8(*at) < ' ' ? "\\u%04x" : "%c", *at));
  }
  const char* rank = getenv("RANK") ?: getenv("OMPI_COMM_WORLD_RANK") ?: "0";
  dprintf(trace, "{\"rank\": %s, \"kernel\": \"%s\"%s%.*s%s}\n", rank, kernel.symbol, name.size ? ", \"case\": \"" : "",
          int(name.size), name.items ?: "", name.size ? "\"" : "");
  name.clear();
}

Error check_limits(const Kernel& kernel, const Configuration& sizes) {
  const dim3 grid = sizes.grid, block = sizes.block;
  const u64 threads = u64(block.x) * block.y * block.z;
  const u32* required = kernel.facts().required_block;
  if (!threads || block.x > 1024 || block.y > 1024 || block.z > 64 || threads > 1024) return kInvalidConfiguration;
  if (!grid.x || !grid.y || !grid.z || grid.x >> 31 || grid.y > 65535 || grid.z > 65535) return kInvalidConfiguration;
  if (threads > kernel.facts().max_threads || sizes.shared_bytes > kernel.most_dynamic_shared) return kInvalidValue;
  return required[0] && __builtin_memcmp(required, &block, sizeof block) ? kInvalidValue : kSuccess;
}

Request describe(const Kernel& kernel, const sim::Finding& finding, size_t shared_bytes, void** arguments) {
  const u64 places[] = {kg_shared_window(), shared_bytes, device_start, kDeviceBytes};
  const bool is_assertion = finding.cause == Cause::kAssertion;
  Request request = about(kernel, "finding");
  request.add(&finding, sizeof finding)
      .add(reinterpret_cast<void*>(finding.address), is_assertion ? finding.bytes : 0)
      .add(places, sizeof places);
  request.add(buffers.items, buffers.size * sizeof(Buffer)).add(freed_buffers.items, freed_buffers.size * sizeof(Buffer));
  request.add(variable_addresses(kernel).items, variable_addresses(kernel).size * 8);
  for (size_t at = 0; at < kernel.answer[1].size / 4; ++at) request.add(arguments[at], kernel.answer[1].as<u32>()[at]);
  return request;
}

Error error_of(Cause cause) {
  if (cause == Cause::kOutOfBounds || cause == Cause::kOutOfLocal) return kIllegalAddress;
  return cause == Cause::kAssertion ? kAssertion : cause == Cause::kMisaligned ? kMisaligned : kLaunchFailure;
}

// Marks what the launch left undefined. False if the host can see some of it already.
bool defer(const sim::Finding& use, const Request& request, const Region* regions) {
  const Request* origin = nullptr;
  bool is_hidden = true;
  for (const Buffer& buffer : buffers) {
    const u64 offset = use.address - backing(buffer.address);
    if (offset < buffer.size && buffer.undefined && buffer.undefined[offset]) origin = buffer.origin;  // an earlier launch's
  }
  if (!origin) origin = kept(request);
  for (size_t at = 0; at < buffers.size; ++at) {
    if (!regions[at].undefined) continue;
    Buffer& buffer = buffers.items[at];
    is_hidden &= !buffer.is_hosts();
    mark_undefined(buffer, 0, regions[at].undefined, buffer.size, origin);
    munmap(regions[at].undefined, buffer.size);
  }
  return is_hidden;
}

// A finding is the error of every later call, as on a GPU.
void run(Kernel& kernel, const Configuration& sizes, void** arguments) {
  static Array<char> call;
  static Array<Region> regions;
  call.size = regions.size = 0;
  const Kernel* identity = &kernel;
  call.add(reinterpret_cast<const char*>(&identity), sizeof identity);
  call.add(reinterpret_cast<const char*>(&sizes), __builtin_offsetof(Configuration, stream));
  for (size_t at = 0; at < kernel.answer[1].size / 4; ++at) call.add(static_cast<char*>(arguments[at]), kernel.answer[1].as<u32>()[at]);
  if (is_idle(call)) return;

  const u64 window = kg_shared_window(), *arrays = kernel.answer[2].as<u64>();  // the first is the dynamic one
  if (!window) Request("no_address_space").send();
  const size_t array_count = kernel.answer[2].size / 16;
  for (size_t at = 0; at < array_count; ++at)
    regions.add({window + arrays[2 * at], at ? arrays[2 * at + 1] : sizes.shared_bytes, true});
  for (const Buffer& buffer : buffers) regions.add({backing(buffer.address), buffer.size, false, buffer.unwritten});
  sim::Launch launch = {kernel.entry, arguments, sizes.grid, sizes.block, regions.items, int(regions.size)};
  launch.may_defer = true;
  running = &kernel;
  kg_launch_ptx(&launch);
  running = nullptr;
  if (launch.finding.cause != Cause::kNone) {
    Request request = describe(kernel, launch.finding, sizes.shared_bytes, arguments);
    if (!launch.is_deferred || !defer(launch.finding, request, regions.items + array_count)) {
      return request.send(), spoil(error_of(launch.finding.cause));
    }
  }
  note_effects(call, regions.items + array_count);
}

Error launch(const void* function, const Configuration& sizes, void** arguments) {
  return on_stream(sizes.stream, [&] {
    Kernel* kernel = described(function);
    KG_TRY(kernel ? check_limits(*kernel, sizes) : kInvalidFunction);
    prepare(*kernel);
    count_launch(*kernel);
    return run(*kernel, sizes, arguments), kSuccess;
  });
}

}  // namespace

}  // namespace kg::cudart

KG_EXPORT unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, void* stream) {
  return pushed[pushed_count++ % 8] = {grid, block, shared_bytes, stream}, 0;
}

KG_CALL __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, void** stream) {
  const Configuration& last = pushed[--pushed_count % 8];
  return *grid = last.grid, *block = last.block, *shared_bytes = last.shared_bytes, *stream = last.stream, kSuccess;
}

KG_CALL cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments, size_t shared_bytes, void* stream) {
  return launch(function, {grid, block, shared_bytes, stream}, arguments);
}

KG_CALL __cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments, size_t shared_bytes, void* stream) {
  return launch(function, {grid, block, shared_bytes, stream}, arguments);
}

struct ExtendedConfiguration : Configuration {
  const struct {
    int which, padding, value[16];
  }* attributes;
  unsigned attribute_count;
};

KG_CALL cudaLaunchKernelExC(const ExtendedConfiguration* sizes, const void* function, void** arguments) {
  constexpr int kCooperative = 2, kClusterSize = 4;  // the other attributes only change when the launch runs
  for (unsigned at = 0; at < sizes->attribute_count; ++at) {
    const auto& [which, padding, value] = sizes->attributes[at];
    if (which == kCooperative && value[0]) refuse("a cooperative launch");
    if (which == kClusterSize && value[0] * value[1] * value[2] > 1) refuse("a launch in clusters");
  }
  return launch(function, *sizes, arguments);
}
