// One request of a batch, and where its keys lie in the paged cache.
#pragma once

#include "../flash/flash.h"

constexpr int kHead = 256, kGroup = 6;  // query heads a KV head
constexpr int kKeyBlock = 32;

// Its twin is Request in engine.py.
struct Request {
  const f16* q;       // [token][kv head][group][head size]
  f16* out;           // likewise
  const void *k, *v;  // [page][slot][kv head][head size]
  const int* pages;   // the request's row of the block table
  int queries, keys;  // the queries are the last of the keys
  int page_shift;     // log2 of the slots in a page
  int kv_heads;
  float scale;

  // Rows count the query heads of one KV head, token by token.
  KG_INLINE size_t row_offset(int row, int kv_head) const {
    return ((size_t(row / kGroup) * kv_heads + kv_head) * kGroup + row % kGroup) * kHead;
  }

  KG_INLINE unsigned cache_row(int key, int kv_head) const {
    return ((pages[key >> page_shift] << page_shift) + (key & ((1 << page_shift) - 1))) * kv_heads + kv_head;
  }
};
