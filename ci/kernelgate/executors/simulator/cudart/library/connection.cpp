// Asks service.py. A message is a sequence of fields, each with its size before it and padding to 16 bytes after it.
#include "cudart.h"

struct SocketAddress {
  unsigned short family;
  char path[108];
};

extern "C" {
int socket(int, int, int);
int connect(int, const SocketAddress*, unsigned);
int shutdown(int, int);
long send(int, const void*, size_t, int);
long read(int, void*, size_t);
int* __errno_location();
int fflush(void*);
[[noreturn]] void _exit(int);
}

namespace kg::cudart {

namespace {

constexpr int kUnix = 1, kStreamClosedOnExec = 0x80001, kNoMoreWrites = 1, kNoSignal = 0x4000, kInterrupted = 4;
constexpr size_t kAlignment = 16;

[[noreturn]] void end_process(const char* why) {
  fflush(nullptr);
  if (*why) dprintf(2, "\nkernelgate: %s\n", why);
  _exit(1);
}

template <class Call> long surely(Call call) {
  long result;
  while ((result = call()) < 0) {
    if (*__errno_location() != kInterrupted)
      end_process("the simulator cannot be reached. Has kernelgate ended, or is this a container?");
  }
  return result;
}

}  // namespace

Request& Request::add(const void* field, size_t size) {
  const u64 header[2] = {size};
  bytes.add(reinterpret_cast<const char*>(header), kAlignment);
  bytes.add(static_cast<const char*>(field), size);
  do bytes.add('\0'); while (bytes.size % kAlignment);
  return *this;
}

Request Request::copy() const {
  Request other = *this;
  (other.bytes = {}).add(bytes.items, bytes.size);
  return other;
}

// The first field of an answer says whether to go on, and the second is for the user.
const Field* Request::send() {
  SocketAddress address = {kUnix};
  snprintf(address.path, sizeof address.path, "%s", getenv("KERNELGATE_SIMULATOR") ?: "");
  const int peer = surely([] { return socket(kUnix, kStreamClosedOnExec, 0); });
  surely([&] { return connect(peer, &address, sizeof address); });
  for (size_t sent = 0; sent < bytes.size;)
    sent += surely([&] { return ::send(peer, bytes.items + sent, bytes.size - sent, kNoSignal); });
  shutdown(peer, kNoMoreWrites);
  bytes.clear();
  char chunk[4096];
  while (const long count = surely([&] { return read(peer, chunk, sizeof chunk); })) bytes.add(chunk, count);
  close(peer);

  Array<Field> fields = {};
  for (const char* at = bytes.begin(); at < bytes.end();) {
    const u64 size = *reinterpret_cast<const u64*>(at);
    fields.add({at + kAlignment, size});
    at += (size / kAlignment + 2) * kAlignment;
  }
  if (fields.size < 2) end_process("the simulator gave no answer.");
  if (!fields.items[0].size) end_process(fields.items[1].bytes);
  if (fields.items[1].size) fflush(nullptr), dprintf(2, "\nkernelgate: %s\n", fields.items[1].bytes);
  return fields.items + 2;
}

void refuse(const char* what) {
  Request("unimplemented").add(what).send();
  __builtin_trap();
}

}  // namespace kg::cudart
