// Allocations with exact bounds, and copies. No address is given out twice, so that a use after free is found.
#include "cudart.h"

namespace kg::cudart {

Array<Buffer> buffers, freed_buffers;
u64 change_count;

namespace {

constexpr u64 kGapBytes = 1 << 20;  // at least this much lies between two buffers
constexpr u64 kMostMarkedBytes = 256 << 20;  // a larger buffer counts as written, since its marks would take as much again
constexpr size_t kRememberedFrees = 64;
constexpr int kReadWrite = 3, kPrivateAnonymousUnreserved = 0x4022, kFixed = 0x10;
enum Direction { kHostToHost, kHostToDevice, kDeviceToHost, kDeviceToDevice, kByPointers };

u64 next_offset = kGapBytes, used_bytes;
const Request* first_origin;  // of an undefined value
bool has_read_back;

// With no result to go by, any undefined value that a kernel wrote is a finding.
__attribute__((destructor)) void report_if_nothing_was_read() {
  if (first_origin && !has_read_back && !usable()) first_origin->copy().send();
}

void* map(u64 at, size_t bytes, int protection) {
  void* start = mmap(reinterpret_cast<void*>(at), bytes, protection, kPrivateAnonymousUnreserved | (at ? kFixed : 0), -1, 0);
  return start == reinterpret_cast<void*>(-1) ? nullptr : start;
}

u64 number(const void* pointer) { return reinterpret_cast<u64>(pointer); }
bool is_on_device(const void* pointer) { return backing(number(pointer)) != number(pointer); }

void drop_marks(Buffer& buffer) {
  if (buffer.unwritten) munmap(buffer.unwritten, buffer.size);
  if (buffer.undefined) munmap(buffer.undefined, buffer.size);
  buffer.unwritten = buffer.undefined = nullptr;
}

bool is_undefined(const Buffer& buffer, size_t offset) {
  return buffer.undefined && buffer.undefined[offset] && buffer.unwritten[offset];
}

void release(Buffer& buffer) {
  if (buffer.kind != Kind::kRegistered) {
    map(backing(buffer.address), buffer.size, 0);
    used_bytes -= buffer.size;
    if (freed_buffers.size == kRememberedFrees) freed_buffers.remove(freed_buffers.items + change_count % kRememberedFrees);
    freed_buffers.add({buffer.address, buffer.size, Kind::kFreed});
  }
  drop_marks(buffer);
  buffers.remove(&buffer);
}

Error release(void* pointer, Kind kind, Kind other_kind, void* stream = nullptr) {
  return on_stream(stream, [&] {
    Buffer* buffer = buffer_at(pointer);
    if (!pointer) return kSuccess;
    if (!buffer || buffer->address != number(pointer) || (buffer->kind != kind && buffer->kind != other_kind)) {
      return kind == Kind::kRegistered ? kNotRegistered : kInvalidValue;
    }
    return release(*buffer), kSuccess;
  });
}

Error fill(void* to, int byte, size_t bytes) {
  if (void* target = for_writing(to, bytes)) return __builtin_memset(target, byte, bytes), kSuccess;
  return bytes ? kInvalidValue : kSuccess;
}

template <class Row> Error by_rows(void* stream, size_t width, size_t pitch, size_t height, Row row) {
  return on_stream(stream, [&] {
    if (width > pitch) return kInvalidPitch;
    for (size_t at = 0; at < height; ++at) KG_TRY(row(at));
    return kSuccess;
  });
}

}  // namespace

Error allocate(void** pointer, size_t size, Kind kind) {
  if (!pointer) return kInvalidValue;
  *pointer = nullptr;
  if (!size) return kSuccess;
  if (!device_start && !(device_start = number(map(0, 2 * kDeviceBytes + kGapBytes, 0)))) Request("no_address_space").send();
  device_start = (device_start + kGapBytes - 1) & -kGapBytes;
  if (size > total_bytes() - used_bytes || next_offset + size > kDeviceBytes) return kNoMemory;
  Buffer buffer = {device_start + kDeviceBytes + next_offset, size, kind, nullptr, ++change_count};
  if (!map(buffer.address, size, kReadWrite)) return kNoMemory;
  if (!buffer.is_hosts()) buffer.address -= kDeviceBytes;
  if (kind == Kind::kDevice && size <= kMostMarkedBytes && (buffer.unwritten = static_cast<bool*>(map(0, size, kReadWrite)))) {
    __builtin_memset(buffer.unwritten, true, size);
  }
  next_offset += (size / kGapBytes + 2) * kGapBytes;
  used_bytes += size;
  *pointer = reinterpret_cast<void*>(buffers.add(buffer).address);
  return kSuccess;
}

void free_all() {
  for (size_t at = buffers.size; at--;) {
    if (!buffers.items[at].is_variable()) release(buffers.items[at]);
  }
}

Buffer* buffer_at(const void* pointer, size_t bytes) {
  for (Buffer& buffer : buffers) {
    const u64 offset = number(pointer) - buffer.address;
    if (offset < buffer.size) return bytes <= buffer.size - offset ? &buffer : nullptr;
  }
  return nullptr;
}

void* for_reading(const void* pointer, size_t bytes) {
  return buffer_at(pointer, bytes) ? located(Space::kGlobal, number(pointer)) : nullptr;
}

void* for_writing(const void* pointer, size_t bytes) {
  Buffer* buffer = buffer_at(pointer, bytes);
  if (!buffer) return nullptr;
  if (bytes == buffer->size) drop_marks(*buffer);
  if (buffer->unwritten) __builtin_memset(buffer->unwritten + (number(pointer) - buffer->address), false, bytes);
  buffer->changed_at = ++change_count;
  return located(Space::kGlobal, number(pointer));
}

void note_change(Buffer& buffer) {
  buffer.changed_at = ++change_count;
  if (buffer.unwritten && !__builtin_memchr(buffer.unwritten, true, buffer.size)) drop_marks(buffer);
}

void mark_undefined(Buffer& buffer, size_t offset, const bool* marks, size_t bytes, const Request* origin) {
  if (!buffer.unwritten) buffer.unwritten = static_cast<bool*>(map(0, buffer.size, kReadWrite));
  if (!buffer.undefined) buffer.undefined = static_cast<bool*>(map(0, buffer.size, kReadWrite));
  if (!buffer.unwritten || !buffer.undefined) Request("no_address_space").send();
  for (size_t at = 0; at < bytes; ++at) {
    if (marks[at]) buffer.unwritten[offset + at] = buffer.undefined[offset + at] = true;
  }
  if (!first_origin) first_origin = origin;
  buffer.origin = origin, buffer.changed_at = ++change_count;
}

Error require_defined(const void* pointer, size_t bytes) {
  const Buffer* buffer = buffer_at(pointer, bytes);
  for (size_t at = 0; buffer && buffer->undefined && at < bytes; ++at) {
    if (!is_undefined(*buffer, number(pointer) - buffer->address + at)) continue;
    return buffer->origin->copy().send(), spoil(kLaunchFailure), kLaunchFailure;
  }
  return kSuccess;
}

// A copy on the device takes unwritten bytes along, so only their use is a finding.
Error copy(void* to, const void* from, size_t bytes, int direction) {
  if (direction < kHostToHost || direction > kByPointers) return kInvalidDirection;
  if (!bytes) return kSuccess;
  Buffer *target = buffer_at(to, bytes), *source = buffer_at(from, bytes);
  const bool is_to_device = is_on_device(to) || direction == kHostToDevice || direction == kDeviceToDevice;
  const bool is_from_device = is_on_device(from) || direction == kDeviceToHost || direction == kDeviceToDevice;
  if (!to || !from || (is_to_device && !target) || (is_from_device && !source)) return kInvalidValue;
  if (source && (!target || target->is_hosts())) {
    has_read_back = true;
    KG_TRY(require_defined(from, bytes));
  }
  if (target && !target->is_hosts() && source && source->unwritten && (target->unwritten || source->undefined)) {
    const size_t offset = number(to) - target->address, source_offset = number(from) - source->address;
    if (source->undefined) mark_undefined(*target, offset, source->undefined + source_offset, bytes, source->origin);
    __builtin_memmove(target->unwritten + offset, source->unwritten + source_offset, bytes);
    target->changed_at = ++change_count;
  } else {
    for_writing(to, bytes);
  }
  __builtin_memmove(located(Space::kGlobal, number(to)), located(Space::kGlobal, number(from)), bytes);
  return kSuccess;
}

}  // namespace kg::cudart

KG_CALL cudaMallocAsync(void** pointer, size_t size, void* stream) {
  return on_stream(stream, [&] { return allocate(pointer, size, Kind::kDevice); });
}
KG_CALL cudaMalloc(void** pointer, size_t size) { return cudaMallocAsync(pointer, size, nullptr); }
KG_CALL cudaMallocManaged(void** pointer, size_t size) {
  return on_stream(nullptr, [&] { return allocate(pointer, size, Kind::kManaged); });
}
KG_CALL cudaMallocHost(void** pointer, size_t size) {
  return on_stream(nullptr, [&] { return allocate(pointer, size, Kind::kPinned); });
}
KG_CALL cudaHostAlloc(void** pointer, size_t size) { return cudaMallocHost(pointer, size); }
KG_CALL cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  return cudaMalloc(pointer, (*pitch = (width + 511) & -512) * height);
}
KG_CALL cudaFreeAsync(void* pointer, void* stream) { return release(pointer, Kind::kDevice, Kind::kManaged, stream); }
KG_CALL cudaFree(void* pointer) { return cudaFreeAsync(pointer, nullptr); }
KG_CALL cudaFreeHost(void* pointer) { return release(pointer, Kind::kPinned, Kind::kPinned); }
KG_CALL cudaHostUnregister(void* pointer) { return release(pointer, Kind::kRegistered, Kind::kRegistered); }

KG_CALL cudaHostRegister(void* pointer, size_t size) {
  return on_stream(nullptr, [&] {
    if (!pointer || !size || is_on_device(pointer)) return kInvalidValue;
    for (const Buffer& buffer : buffers) {
      if (number(pointer) < buffer.address + buffer.size && buffer.address < number(pointer) + size) return kAlreadyRegistered;
    }
    return buffers.add({number(pointer), size, Kind::kRegistered}), kSuccess;
  });
}

KG_CALL cudaHostGetDevicePointer(void** on_device, void* pointer) {
  return on_stream(nullptr,
                   [&] { return buffer_at(pointer) && !is_on_device(pointer) ? (*on_device = pointer, kSuccess) : kInvalidValue; });
}

KG_CALL cudaMemGetInfo(size_t* free, size_t* total) {
  return on_stream(nullptr, [&] { return *free = (*total = total_bytes()) - used_bytes, kSuccess; });
}

struct PointerAttributes {
  enum { kUnregistered, kHost, kDevice, kManaged } type;
  int device;
  const void *on_device, *on_host;
};

KG_CALL cudaPointerGetAttributes(PointerAttributes* attributes, const void* pointer) {
  return on_stream(nullptr, [&] {
    const Buffer* buffer = buffer_at(pointer);
    if (!buffer) return *attributes = {attributes->kUnregistered, -2, nullptr, pointer}, kSuccess;
    if (!buffer->is_hosts()) return *attributes = {attributes->kDevice, 0, pointer, nullptr}, kSuccess;
    return *attributes = {buffer->kind <= Kind::kManaged ? attributes->kManaged : attributes->kHost, 0, pointer, pointer}, kSuccess;
  });
}

KG_CALL cudaMemcpyAsync(void* to, const void* from, size_t bytes, int direction, void* stream) {
  return on_stream(stream, [&] { return copy(to, from, bytes, direction); });
}
KG_CALL cudaMemcpy(void* to, const void* from, size_t bytes, int direction) {
  return cudaMemcpyAsync(to, from, bytes, direction, nullptr);
}

KG_CALL cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device, size_t bytes, void* stream) {
  return to_device || from_device ? noted(kInvalidDevice) : cudaMemcpyAsync(to, from, bytes, kDeviceToDevice, stream);
}

KG_CALL cudaMemcpy2DAsync(char* to, size_t to_pitch, const char* from, size_t from_pitch, size_t width, size_t height,
                          int direction, void* stream) {
  const auto row = [&](size_t at) { return copy(to + at * to_pitch, from + at * from_pitch, width, direction); };
  return by_rows(stream, width, to_pitch < from_pitch ? to_pitch : from_pitch, height, row);
}
KG_CALL cudaMemcpy2D(char* to, size_t to_pitch, const char* from, size_t from_pitch, size_t width, size_t height, int direction) {
  return cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, width, height, direction, nullptr);
}

KG_CALL cudaMemsetAsync(void* to, int byte, size_t bytes, void* stream) {
  return on_stream(stream, [&] { return fill(to, byte, bytes); });
}
KG_CALL cudaMemset(void* to, int byte, size_t bytes) { return cudaMemsetAsync(to, byte, bytes, nullptr); }

KG_CALL cudaMemset2DAsync(char* to, size_t pitch, int byte, size_t width, size_t height, void* stream) {
  return by_rows(stream, width, pitch, height, [&](size_t at) { return fill(to + at * pitch, byte, width); });
}
KG_CALL cudaMemset2D(char* to, size_t pitch, int byte, size_t width, size_t height) {
  return cudaMemset2DAsync(to, pitch, byte, width, height, nullptr);
}
