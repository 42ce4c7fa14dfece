// The paged interface.
//
// A workgroup serves one request, one KV head and kRows rows. A row is one query head of one token, and the heads
// that share a KV head are adjacent, so each key is read once for all of them.
#pragma once

using kg::bf16;

// Its twin is Arguments in prefill.py.
struct Arguments {
  const bf16* q;               // [token][kv head][group][head size]
  const bf16* k_cache;         // [page][slot][kv head][head size]
  const bf16* v_cache;         // likewise
  const int* block_table;      // [request][table_stride]: the page of each run of slots
  const int* seq_lens;         // [request]: cached prefix plus queries
  const int* query_start_loc;  // [request + 1]: the first token of each request
  bf16* out;                   // like q
  int table_stride;
  int page_shift;  // log2 of the slots in a page
  int kv_heads;
  int group;   // query heads a KV head
  int window;  // a query sees this many keys, its own included
  float scale;
};

// The rows and keys of this workgroup. The grid is KV heads, tiles of rows, and requests.
template <int kHead, int kRows> struct Work {
  const Arguments& batch;
  int first_token, prefix, first_row, rows, first_key, end_key;

  KG_INLINE explicit Work(const Arguments& batch) : batch(batch) {
    first_token = batch.query_start_loc[blockIdx.z];
    const int queries = batch.query_start_loc[blockIdx.z + 1] - first_token;
    prefix = batch.seq_lens[blockIdx.z] - queries;
    first_row = (gridDim.y - 1 - blockIdx.y) * kRows;  // late rows see the most keys, so they start first
    rows = min(kRows, queries * batch.group - first_row);
    first_key = max(0, position(0) - batch.window + 1);
    end_key = position(kRows - 1) + 1;
  }

  // Rows past the end repeat the last one, and are never stored.
  KG_INLINE int row_in_request(int row) const { return first_row + min(row, rows - 1); }
  KG_INLINE int position(int row) const { return prefix + row_in_request(row) / batch.group; }

  KG_INLINE size_t row_offset(int row) const {
    const size_t token = first_token + row_in_request(row) / batch.group;
    return ((token * batch.kv_heads + blockIdx.x) * batch.group + row_in_request(row) % batch.group) * kHead;
  }

  KG_INLINE size_t cache_row(int key) const {
    const size_t page = batch.block_table[blockIdx.z * batch.table_stride + (key >> batch.page_shift)];
    const size_t slot = (page << batch.page_shift) + (key & ((1 << batch.page_shift) - 1));
    return slot * batch.kv_heads + blockIdx.x;
  }
};
