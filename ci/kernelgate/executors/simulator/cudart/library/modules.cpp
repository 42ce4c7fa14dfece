// The fat binaries, kernels and variables that a program registers as it starts. Each is loaded at its first use.
#include "cudart.h"

extern "C" {
void* dlopen(const char*, int);
void* dlsym(void*, const char*);
char* dlerror();
}

namespace kg::cudart {

struct FatBinary {
  u32 magic;
  u16 version, header_bytes;
  u64 content_bytes;
};

struct Wrapper {
  int magic, version;
  const FatBinary* binary;
  const FatBinary* const* relocatable;  // in version 2: what was linked into `binary`, up to a null
};

struct Module {
  const Wrapper* wrapper;
  const Field* answer;  // its name at the service, the sizes of its variables, which are managed, and the name of each
  Array<u64> addresses;
};

namespace {

struct Symbol {
  Module* module;
  const void* on_host;
  const char* name;
  void** managed;  // where the host's code expects the address of a managed variable
};

constexpr int kBindNow = 2;
Array<Module*> modules;
Array<Kernel*> kernels;
Array<Symbol> symbols;

void initialize_variables(const Module& module) {
  if (!module.addresses.size) return;
  const Field* contents = Request("contents").add(module.answer[0].bytes).add(module.addresses.items, module.addresses.size * 8).send();
  for (size_t at = 0; at < module.addresses.size; ++at) {
    const size_t size = module.answer[1].as<u64>()[at];
    void* bytes = for_writing(reinterpret_cast<void*>(module.addresses.items[at]), size);
    if (!bytes) continue;
    __builtin_memset(bytes, 0, size);
    __builtin_memcpy(bytes, contents[at].bytes, contents[at].size < size ? contents[at].size : size);
  }
}

u64 address_of(const Module& module, const char* name) {
  for (size_t at = 0; at < module.addresses.size; ++at) {
    if (__builtin_strcmp(module.answer[3 + at].bytes, name) == 0) return module.addresses.items[at];
  }
  return 0;
}

Module& loaded(Module& module) {
  if (module.answer) return module;
  Request request("module");
  const FatBinary* const whole[] = {module.wrapper->binary, nullptr};
  for (const auto* part = module.wrapper->version == 2 ? module.wrapper->relocatable : whole; *part; ++part) {
    request.add(*part, (*part)->header_bytes + (*part)->content_bytes);
  }
  module.answer = request.send();
  for (size_t at = 0; at < module.answer[2].size; ++at) {
    void* address;
    if (allocate(&address, module.answer[1].as<u64>()[at], module.answer[2].bytes[at] ? Kind::kManagedVariable : Kind::kVariable)) {
      Request("no_address_space").send();
    }
    module.addresses.add(reinterpret_cast<u64>(address));
  }
  initialize_variables(module);
  for (const Symbol& symbol : symbols) {
    if (symbol.module == &module && symbol.managed) *symbol.managed = reinterpret_cast<void*>(address_of(module, symbol.name));
  }
  return module;
}

template <class Use> Error with_symbol(const void* on_host, size_t offset, size_t bytes, void* stream, Use use) {
  return on_stream(stream, [&] {
    for (const Symbol& symbol : symbols) {
      if (symbol.on_host != on_host && !(symbol.managed && *symbol.managed == on_host)) continue;
      char* start = reinterpret_cast<char*>(address_of(loaded(*symbol.module), symbol.name));
      if (!start) break;
      return offset + bytes <= buffer_at(start)->size ? use(start + offset) : kInvalidValue;
    }
    return kInvalidSymbol;
  });
}

template <class Use> Error with_kernel(const void* function, Use use) {
  return on_stream(nullptr, [&] { return described(function) ? use(*described(function)) : kInvalidFunction; });
}

}  // namespace

Request about(const Kernel& kernel, const char* verb) { return Request(verb).add(kernel.module->answer[0].bytes).add(kernel.symbol); }

Kernel* described(const void* function) {
  static Kernel* recent[256];
  Kernel*& kernel = recent[reinterpret_cast<u64>(function) / 16 % 256];
  for (size_t at = 0; !kernel || !kernel->module || kernel->stub != function; ++at) {
    if (at == kernels.size) return nullptr;
    kernel = kernels.items[at];
  }
  if (!kernel->answer) {
    loaded(*kernel->module);
    kernel->answer = about(*kernel, "kernel").send();
    kernel->most_dynamic_shared = attribute(kMostDefaultShared) - kernel->facts().shared_bytes;
  }
  return kernel;
}

void prepare(Kernel& kernel) {
  if (!kernel.entry) {
    const Field* answer = about(kernel, "code").send();  // the library, its entry, and its table of variables
    void* library = dlopen(answer[0].bytes, kBindNow);
    if (!library) Request("not_loaded").add(dlerror()).send();
    kernel.entry = reinterpret_cast<void (*)(void**)>(dlsym(library, answer[1].bytes));
    kernel.variables = static_cast<u64*>(dlsym(library, answer[2].bytes));
  }
  __builtin_memcpy(kernel.variables, kernel.module->addresses.items, kernel.module->addresses.size * 8);
}

const Array<u64>& variable_addresses(const Kernel& kernel) { return kernel.module->addresses; }

void reset_variables() {
  for (const Module* module : modules) initialize_variables(*module);
}

}  // namespace kg::cudart

KG_EXPORT Module* __cudaRegisterFatBinary(const Wrapper* wrapper) {
  const Locked locked;
  return modules.add(kept(Module{wrapper}));
}

KG_EXPORT void __cudaRegisterFatBinaryEnd() {}
KG_EXPORT void __cudaRegisterHostVar() {}

// Its library is about to go, and another may come to the same addresses.
KG_EXPORT void __cudaUnregisterFatBinary(Module* module) {
  const Locked locked;
  for (size_t at = kernels.size; at--;) {
    if (kernels.items[at]->module == module) kernels.items[at]->module = nullptr, kernels.remove(kernels.items + at);
  }
  for (size_t at = symbols.size; at--;) {
    if (symbols.items[at].module == module) symbols.remove(symbols.items + at);
  }
}

KG_EXPORT void __cudaRegisterFunction(Module* module, const void* stub, const char*, const char* symbol) {
  const Locked locked;
  kernels.add(kept(Kernel{module, stub, symbol}));
}

KG_EXPORT void __cudaRegisterVar(Module* module, const void* on_host, const char*, const char* name) {
  const Locked locked;
  symbols.add({module, on_host, name});
}

KG_EXPORT void __cudaRegisterManagedVar(Module* module, void** address, const char*, const char* name) {
  const Locked locked;
  symbols.add({module, address, name, address});
}

KG_EXPORT char __cudaInitModule(Module* module) {
  const Locked locked;
  return loaded(*module), true;
}

// A kernel's handle is its stub.
KG_CALL cudaGetKernel(const void** kernel, const void* stub) { return *kernel = stub, kSuccess; }
KG_CALL __cudaGetKernel(const void** kernel, const void* stub) { return cudaGetKernel(kernel, stub); }

KG_CALL cudaGetSymbolAddress(void** address, const void* symbol) {
  return with_symbol(symbol, 0, 0, nullptr, [&](char* start) { return *address = start, kSuccess; });
}
KG_CALL cudaGetSymbolSize(size_t* size, const void* symbol) {
  return with_symbol(symbol, 0, 0, nullptr, [&](char* start) { return *size = buffer_at(start)->size, kSuccess; });
}
KG_CALL cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes, size_t offset, int direction, void* stream) {
  return with_symbol(symbol, offset, bytes, stream, [&](char* to) { return copy(to, from, bytes, direction); });
}
KG_CALL cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t bytes, size_t offset, int direction, void* stream) {
  return with_symbol(symbol, offset, bytes, stream, [&](char* from) { return copy(to, from, bytes, direction); });
}
KG_CALL cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset, int direction) {
  return cudaMemcpyToSymbolAsync(symbol, from, bytes, offset, direction, nullptr);
}
KG_CALL cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset, int direction) {
  return cudaMemcpyFromSymbolAsync(to, symbol, bytes, offset, direction, nullptr);
}

struct FunctionAttributes {
  size_t shared_bytes, constant_bytes, local_bytes;
  int max_threads, registers, ptx_version, binary_version, caches_loads, most_dynamic_shared, carveout, later[22];
};

// PTX does not say how many registers a kernel takes. It is given 32, with which they never limit its occupancy.
KG_CALL cudaFuncGetAttributes(FunctionAttributes* attributes, const void* function) {
  return with_kernel(function, [&](const Kernel& kernel) {
    const KernelFacts& facts = kernel.facts();
    const int threads = facts.max_threads, version = facts.ptx_version, arch = 10 * attribute(kMajor) + attribute(kMinor);
    *attributes = {facts.shared_bytes, 0, facts.local_bytes, threads, 32, version, arch, 0, kernel.most_dynamic_shared, -1};
    return kSuccess;
  });
}

KG_CALL cudaFuncSetAttribute(const void* function, int which, int value) {
  constexpr int kMostDynamicShared = 8, kCarveout = 9;
  if (which != kMostDynamicShared && which != kCarveout) refuse("cudaFuncSetAttribute for clusters");
  return with_kernel(function, [&](Kernel& kernel) {
    if (which == kCarveout) return value >= -1 && value <= 100 ? kSuccess : kInvalidValue;
    if (value < 0 || value + kernel.facts().shared_bytes > attribute(kMostShared)) return kInvalidValue;
    return kernel.most_dynamic_shared = value, kSuccess;
  });
}

KG_CALL cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function, int threads, size_t dynamic_shared) {
  return with_kernel(function, [&](const Kernel& kernel) {
    if (threads <= 0) return kInvalidValue;
    const size_t shared = (kernel.facts().shared_bytes + dynamic_shared + attribute(kReservedShared) + 127) & -128;
    const int by_threads = attribute(kThreadsOfSm) / ((threads + 31) & -32), by_shared = attribute(kSharedOfSm) / (shared ?: 1);
    *blocks = __builtin_elementwise_min(attribute(kBlocksOfSm), __builtin_elementwise_min(by_threads, by_shared));
    if (threads > kernel.facts().max_threads || dynamic_shared > kernel.most_dynamic_shared) *blocks = 0;
    return kSuccess;
  });
}

KG_CALL cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* function, int threads, size_t dynamic_shared) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, dynamic_shared);
}
