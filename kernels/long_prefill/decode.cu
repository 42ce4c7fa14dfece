// One query a request, for a whole batch. That is too few rows to fill a GPU, so the keys are cut into partitions.
//
// decode attends to one partition with one tile of rows, and merge weighs the partitions by their softmax totals.
// Their grids are partitions (for merge, query heads of the group), KV heads and requests.
#include "paged.h"

// Its twin is Decoding in engine.py.
struct Decoding {
  Request first;        // of the batch; `keys` is unused
  const int* seq_lens;  // [request]
  float* parts;         // [request][kv head][group][partition][head size]
  float* log2_totals;   // [request][kv head][group][partition]
  int table_stride, partition, partitions;

  KG_INLINE size_t row(int head) const { return (size_t(blockIdx.z) * first.kv_heads + blockIdx.y) * kGroup + head; }
};

namespace {

using Tiles = Tiling<kHead, kTile>;

struct Partition {
  const Decoding& batch;
  Request request;
  const void *k = request.k, *v = request.v;
  const int first_key = blockIdx.x * batch.partition;
  const int end_key = min(first_key + batch.partition, batch.seq_lens[blockIdx.z]);
  const float scale = request.scale;

  KG_INLINE size_t part(int row) const { return batch.row(row) * batch.partitions + blockIdx.x; }
  KG_INLINE int position(int) const { return end_key - 1; }
  KG_INLINE bool is_live(int row) const { return row < kGroup; }
  KG_INLINE const f16* query(int row) const { return request.q + batch.row(row) * kHead; }
  KG_INLINE float* output(int row) const { return batch.parts + part(row) * kHead; }
  KG_INLINE void note_total(int row, float log2_total) const { batch.log2_totals[part(row)] = log2_total; }
  KG_INLINE unsigned cache_row(int key) const { return request.cache_row(key, blockIdx.y); }
};

}  // namespace

template <class Format> __global__ void __launch_bounds__(Tiles::kThreads) decode(Decoding batch) {
  Request request = batch.first;
  request.pages += blockIdx.z * batch.table_stride;
  const Partition work{batch, request};
  if (work.first_key < work.end_key) flash::attend<Tiles, Format, Format>(work);
}

template __global__ void decode<fp16>(Decoding);
template __global__ void decode<fp8>(Decoding);

__global__ void __launch_bounds__(kHead) merge(Decoding batch) {
  const int used = (batch.seq_lens[blockIdx.z] + batch.partition - 1) / batch.partition;
  const size_t row = batch.row(blockIdx.x), first = row * batch.partitions;
  float peak = -kg::infinity(), total = 0, sum = 0;
  for (int part = 0; part < used; ++part) peak = fmaxf(peak, batch.log2_totals[first + part]);
  for (int part = 0; part < used; ++part) {
    const float weight = exp2f(batch.log2_totals[first + part] - peak);
    total += weight;
    sum += weight * batch.parts[(first + part) * kHead + threadIdx.x];
  }
  batch.first.out[row * kHead + threadIdx.x] = kg::to_f16(sum / total);
}
