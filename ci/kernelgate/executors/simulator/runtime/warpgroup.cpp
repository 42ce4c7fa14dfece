// The model of wgmma. A product is made as late as it may be, when it is awaited, and reads shared memory at both ends.
//
// Each wave makes its own 16 rows. Only the 128-byte swizzle is modelled.
#include "formats.h"
#include "runtime.h"

extern "C" __attribute__((weak)) thread_local char kg_dynamic_shared[];  // PTX has none, and no wgmma

using namespace kg::sim;

namespace {

constexpr int kDepth = 16, kRows = 16, kMostColumns = 256, kGroupWaves = 4;

// A matrix descriptor. A line is a row of A or a column of B.
struct View {
  uint64_t descriptor;
  bool by_rows;  // adjacent elements belong to adjacent lines, and not to adjacent depths

  uint32_t field(int bit) const { return (descriptor >> bit & 0x3fff) * 16; }

  const uint16_t* chunk(int line, int k) const {
    const uint32_t leading = field(16), stride = field(32);
    const uint32_t at = field(0) + (by_rows ? line / 64 * leading + line % 64 * 2 + k / 8 * stride + k % 8 * 128
                                            : line / 8 * stride + line % 8 * 128 + k * 2);
    return reinterpret_cast<const uint16_t*>(kg_dynamic_shared + (at ^ (at >> 7 & 7) << 4));
  }

  // Gives `take` every element of these lines.
  template <class Take> void read(int first, int lines, uint32_t site, Take take) const {
    for (int line = 0; line < lines; line += by_rows ? 8 : 1) {
      for (int k = 0; k < kDepth; k += by_rows ? 1 : 8) {
        const uint16_t* eight = chunk(first + line, k);
        const Region* region = check(eight, 16, Access::kAsyncRead, site);
        if (!region || !region->shared) report({Cause::kNotShared, {current->id, site}});
        for (int e = 0; e < 8; ++e) take(line + e * by_rows, k + e * !by_rows, eight[e]);
      }
    }
  }
};

// An E4M3 element is a pair, which keeps the layouts of the 16-bit types. Each half is a product of its own.
enum class Element { kF16, kBf16, kLowE4m3, kHighE4m3 };

struct Product {
  float* sums;
  int columns, group;
  View a, b;  // A has no descriptor if it is in registers
  uint16_t held[8];
  Element element;
  bool adds;
  uint32_t site;

  float value(uint16_t bits) const {
    if (element == Element::kF16) return kg_from_f16(bits);
    if (element == Element::kBf16) return Bf16::value(bits);
    return E4m3::value(element == Element::kHighE4m3 ? bits >> 8 : bits);
  }

  template <class TakeA, class TakeB> void read(TakeA take_a, TakeB take_b) const {
    if (a.descriptor) a.read(current->id / kWave % kGroupWaves * kRows, kRows, site, take_a);
    b.read(0, columns, site, take_b);
  }
};

struct Queue {
  static constexpr unsigned kCapacity = 64;
  Product products[kCapacity];
  unsigned started, made;
  int groups, pending, waits;
  uint32_t wait_site;

  Product& oldest() { return products[made % kCapacity]; }
  bool is_due() { return made != started && oldest().group < groups - pending; }
} queues[kMaxThreads];
bool is_used;  // by this workgroup

void make_oldest(void* const* slots) {
  const Product& first = slot_of<Queue>(slots, 0).oldest();
  float a[kRows][kDepth], b[kDepth][kMostColumns], product[kRows][kMostColumns];
  for (int lane = 0; lane < kWave; ++lane) {
    Queue& queue = slot_of<Queue>(slots, lane);
    if (!queue.is_due() || queue.oldest().site != first.site) report_missing_lane(lane);
    for (int e = 0; e < 8; ++e) {
      a[lane / 4 + e / 2 % 2 * 8][e / 4 * 8 + lane % 4 * 2 + e % 2] = first.value(queue.oldest().held[e]);
    }
  }
  first.read([&](int m, int k, uint16_t bits) { a[m][k] = first.value(bits); },
             [&](int n, int k, uint16_t bits) { b[k][n] = first.value(bits); });
  const int columns = first.columns;
  for (int m = 0; m < kRows; ++m) {
    for (int n = 0; n < columns; ++n) product[m][n] = 0;
    for (int k = 0; k < kDepth; ++k) {
      for (int n = 0; n < columns; ++n) product[m][n] += a[m][k] * b[k][n];
    }
  }
  for (int lane = 0; lane < kWave; ++lane) {
    Queue& queue = slot_of<Queue>(slots, lane);
    float* sums = queue.oldest().sums;
    for (int e = 0; e < columns / 2; ++e) {
      sums[e] = (first.adds ? sums[e] : 0) + product[lane / 4 + e / 2 % 2 * 8][e / 4 * 8 + lane % 4 * 2 + e % 2];
    }
    ++queue.made;
  }
}

void make_due(void* const* slots) {
  while (slot_of<Queue>(slots, 0).is_due()) make_oldest(slots);
}

void start(Product product, const void* held) {
  Queue& queue = queues[current->id];
  is_used = true;
  if (queue.started - queue.made == Queue::kCapacity) report({Cause::kTooManyOpen, {current->id, product.site}});
  product.group = queue.groups;
  if (held) __builtin_memcpy(product.held, held, sizeof product.held);
  queue.products[queue.started++ % Queue::kCapacity] = product;
  const auto ignore = [](int, int, uint16_t) {};
  if (current->id % kWave == 0) product.read(ignore, ignore);
}

}  // namespace

void kg::sim::forget_products() {
  for (int id = 0; is_used && id < kMaxThreads; ++id) queues[id].made = queues[id].started, queues[id].waits = 0;
  is_used = false;
}

// An H200 lets one wave wait alone, but compute-sanitizer's synccheck ends such a kernel.
void kg::sim::require_whole_warpgroups(int threads) {
  const auto require_no_more = [](int one, int other) {
    if (queues[one].waits > queues[other].waits) report({Cause::kDivergentWarpgroup, {one, queues[one].wait_site}, {other}});
  };
  for (int id = 0; is_used && id < threads; id += kWave) {
    const int first = id - id % (kGroupWaves * kWave);
    require_no_more(id, first), require_no_more(first, id);
  }
}

void kg_ptx_wgmma(void* sums, int columns, const void* held, uint64_t a, uint64_t b, bool b_by_rows, bool is_bf16, bool adds) {
  const Element element = is_bf16 ? Element::kBf16 : Element::kF16;
  start({static_cast<float*>(sums), columns, 0, {a, false}, {b, b_by_rows}, {}, element, adds, KG_CALLER}, held);
}

void kg_ptx_wgmma_e4m3(void* sums, int columns, const void* held, uint64_t b, bool adds) {
  start({static_cast<float*>(sums), columns, 0, {}, {b, false}, {}, Element::kLowE4m3, adds, KG_CALLER}, held);
  start({static_cast<float*>(sums), columns, 0, {}, {b, false}, {}, Element::kHighE4m3, true, KG_CALLER}, held);
}

void kg_ptx_wgmma_commit() { ++queues[current->id].groups; }

void kg_ptx_wgmma_wait(int pending) {
  Queue& queue = queues[current->id];
  is_used = true;
  queue.pending = pending, queue.wait_site = KG_CALLER, ++queue.waits;
  wave_instruction(kWholeWave, make_due, &queue, KG_CALLER);
}

void kg_ptx_fence_proxy_async() {
  clock.async_fence[current->id] = ++clock.now;
  clock.published[current->id / kWave] = clock.awaited[current->id / kWave];
}
