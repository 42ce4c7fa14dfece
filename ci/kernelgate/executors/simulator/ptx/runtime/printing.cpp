// printf and assert. What a launch prints is kept until it ends, since a launch may take several runs.
#include "spaces.h"

extern "C" {
int snprintf(char*, size_t, const char*, ...);
int printf(const char*, ...);
size_t strspn(const char*, const char*);
}

namespace kg::ptx {

using namespace sim;

bool has_printed;

namespace {

List<char> printed;
u64 run_of_printed;

template <class T> T take(u64& arguments, u32 site) {
  arguments = (arguments + sizeof(T) - 1) & -sizeof(T);
  return *static_cast<T*>(plain<Space::kGeneric, sizeof(T), false>((arguments += sizeof(T)) - sizeof(T), site));
}

const char* checked_string(u64 address, u32 site) {
  for (u64 at = address; take<char>(at, site);) continue;
  return static_cast<const char*>(located(Space::kGeneric, address));
}

template <class T> void print(const char* conversion, T value) {
  const size_t start = printed.size, length = snprintf(nullptr, 0, conversion, value);
  for (size_t at = 0; at <= length; ++at) printed.add(0);
  snprintf(printed.items + start, length + 1, conversion, value);
  --printed.size;
}

}  // namespace

void vprintf(char** places, u32 site) {
  if (run_of_printed != run_count) run_of_printed = run_count, printed.size = 0;
  has_printed = true;
  u64 arguments = *reinterpret_cast<u64*>(places[2]);
  int count = 0;
  for (const char* at = checked_string(*reinterpret_cast<u64*>(places[1]), site); *at; ++at) {
    const size_t flags = *at == '%' ? strspn(at + 1, "-+ #0123456789.*hlzjt") : 0;
    if (*at != '%' || flags > 16 || !strspn(at + 1 + flags, "cdiouxXpeEfFgGaAs")) {
      printed.add(*at);
      at += at[0] == '%' && at[1] == '%';
      continue;
    }
    char conversion[256] = {};
    bool is_long = false;
    for (size_t length = 0, left = flags + 2; left; --left, ++at) {
      is_long |= strspn(at, "lzjtp") != 0;
      length += *at == '*' ? snprintf(conversion + length, 12, "%d", take<int>(arguments, site)) : (conversion[length] = *at, 1);
    }
    if (strspn(--at, "eEfFgGaA")) {
      print(conversion, take<double>(arguments, site));
    } else if (*at == 's') {
      const u64 text = take<u64>(arguments, site);
      print(conversion, text ? checked_string(text, site) : "(null)");
    } else {
      is_long ? print(conversion, take<u64>(arguments, site)) : print(conversion, take<u32>(arguments, site));
    }
    ++count;
  }
  if (places[0]) *reinterpret_cast<int*>(places[0]) = count;
}

// The finding's bytes are the text of the condition.
void __assertfail(char** places, u32 site) {
  const char* condition = checked_string(*reinterpret_cast<u64*>(places[1]), site);
  report({Cause::kAssertion, {current->id, site}, {}, reinterpret_cast<u64>(condition), __builtin_strlen(condition)});
}

void flush_printed() {
  if (printed.size && run_of_printed == run_count) printf("%.*s", int(printed.size), printed.items);
  printed.size = 0;
}

}  // namespace kg::ptx
