// A stand-in for libcudart, with one device that is the simulator. All work is done before its call returns.
//
// It declares the little of CUDA and of the C library that it uses, so that it builds with no toolkit and serves CUDA 12
// and 13. What needs PTX or words it asks of service.py.
#pragma once

#include "../../ptx/runtime/spaces.h"

extern "C" {
void* calloc(size_t, size_t);
void* realloc(void*, size_t);
void free(void*);
char* getenv(const char*);
int getpid();
int open(const char*, int, ...);
int close(int);
int snprintf(char*, size_t, const char*, ...);
int dprintf(int, const char*, ...);
}

#define KG_CALL KG_EXPORT Error
#define KG_TRY(call) if (const Error error = (call)) return error

namespace kg::cudart {

using namespace ptx;

using Error = int;
constexpr Error kSuccess = 0;
constexpr Error kInvalidValue = 1;
constexpr Error kNoMemory = 2;
constexpr Error kInvalidConfiguration = 9;
constexpr Error kInvalidPitch = 12;
constexpr Error kInvalidSymbol = 13;
constexpr Error kInvalidDirection = 21;
constexpr Error kInvalidFunction = 98;
constexpr Error kInvalidDevice = 101;
constexpr Error kInvalidHandle = 400;
constexpr Error kIllegalAddress = 700;
constexpr Error kAssertion = 710;
constexpr Error kAlreadyRegistered = 712;
constexpr Error kNotRegistered = 713;
constexpr Error kMisaligned = 716;
constexpr Error kLaunchFailure = 719;

// An array of plain values that grows. It is never freed, unless by `clear`.
template <class T> struct Array {
  T* items;
  size_t size, capacity;

  T* begin() const { return items; }
  T* end() const { return items + size; }
  T* add(const T* added, size_t count) {
    if (size + count > capacity) items = static_cast<T*>(realloc(items, (capacity = 2 * (size + count)) * sizeof(T)));
    return static_cast<T*>(__builtin_memcpy(items + (size += count) - count, added, count * sizeof(T)));
  }
  T& add(const T& item) { return *add(&item, 1); }
  void remove(T* item) { *item = items[--size]; }
  void clear() { free(items), *this = {}; }
};

template <class T> T* kept(const T& value) { return &(*static_cast<T*>(calloc(1, sizeof(T))) = value); }

// connection.cpp
struct Field {
  const char* bytes;
  size_t size;
  template <class T> const T* as() const { return reinterpret_cast<const T*>(bytes); }
};
struct Request {
  Array<char> bytes = {};
  explicit Request(const char* verb) { add(verb); }
  Request& add(const void* field, size_t size);
  Request& add(const char* text) { return add(text, __builtin_strlen(text)); }
  Request copy() const;
  const Field* send();  // the fields of the answer, which stay. If the service refuses, the process ends
};
[[noreturn]] void refuse(const char* what);  // something that is not implemented

// device.cpp
enum Attribute {
  kMostDefaultShared = 8,
  kThreadsOfSm = 39,
  kMajor = 75,
  kMinor = 76,
  kSharedOfSm = 81,
  kMostShared = 97,
  kBlocksOfSm = 106,
  kReservedShared = 111,
};
int attribute(int which);
u64 total_bytes();
struct Locked {
  Locked();
  ~Locked();
};
Error noted(Error error);  // as this thread's last error
Error usable(void* stream = nullptr);  // the error that a kernel left, or that of a stream that does not exist
void spoil(Error error);

// Every call that uses the device goes through this.
template <class Work> Error on_stream(void* stream, Work work) {
  const Locked locked;
  return noted(usable(stream) ?: work());
}

// memory.cpp
enum class Kind : u64 { kDevice, kVariable, kManagedVariable, kManaged, kPinned, kRegistered, kFreed };
struct Buffer {  // service.py reads these too
  u64 address, size;
  Kind kind;
  bool* unwritten;
  u64 changed_at;
  // Kernels write padding that nothing uses. So a byte that depends on an undefined value is marked here and as unwritten,
  // and is a finding only when the host gets it. This is that finding.
  bool* undefined;
  const Request* origin;
  bool is_hosts() const { return kind >= Kind::kManagedVariable; }
  bool is_variable() const { return kind == Kind::kVariable || kind == Kind::kManagedVariable; }
};
extern Array<Buffer> buffers, freed_buffers;
extern u64 change_count;
Error allocate(void** pointer, size_t size, Kind kind);
void free_all();
Buffer* buffer_at(const void* pointer, size_t bytes = 1);
void* for_reading(const void* pointer, size_t bytes);  // null unless all of it is in one buffer
void* for_writing(const void* pointer, size_t bytes);
void note_change(Buffer& buffer);
void mark_undefined(Buffer& buffer, size_t offset, const bool* marks, size_t bytes, const Request* origin);
Error require_defined(const void* pointer, size_t bytes);
Error copy(void* to, const void* from, size_t bytes, int direction);

// modules.cpp
struct Module;
struct KernelFacts {  // from service.py
  u32 max_threads, required_block[3], shared_bytes, local_bytes, ptx_version;
};
struct Kernel {
  Module* module;
  const void* stub;  // the host's function of that name
  const char* symbol;
  const Field* answer;  // its facts, the sizes of its parameters, and the offset and size of each shared array
  int most_dynamic_shared;
  void (*entry)(void**);
  u64* variables;  // the table in its translation, which the same kernel of another module shares
  const KernelFacts& facts() const { return *answer[0].as<KernelFacts>(); }
};
Kernel* described(const void* function);  // null if it is no kernel
void prepare(Kernel& kernel);  // for a launch
Request about(const Kernel& kernel, const char* verb);
const Array<u64>& variable_addresses(const Kernel& kernel);
void reset_variables();

}  // namespace kg::cudart

using namespace kg::cudart;
