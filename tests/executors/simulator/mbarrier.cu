// One wave passes tiles through a ring of two buffers, and two waves each add them up.
#include <kernelgate/copy.h>
#include <kernelgate/mbarrier.h>

enum Mistake { kNone, kNoClaim, kNoAwait, kEarlyRelease, kNoRelease, kMoreBytes, kNoBarrier };

struct Shared {
  alignas(16) int tiles[2][128];
  kg::Ring<2> ring;
};

__global__ void __launch_bounds__(96) add_tiles(int (*out)[32], const int (*in)[128], int tiles, int is_bulk, int mistake) {
  auto& [buffers, ring] = kg::shared_memory<Shared>();
  const int lane = kg::lane_id();
  if (threadIdx.x == 0) ring.init(is_bulk ? 1 : 32, 2);
  if (mistake != kNoBarrier) __syncthreads();

  if (kg::wave_id() == 0) {
    for (int tile = 0; tile < tiles && (lane == 0 || !is_bulk); ++tile) {
      kg::Mbarrier& full = mistake == kNoClaim ? ring.full[tile % 2] : ring.claim(tile);
      if (is_bulk) {
        full.arrive_and_expect(sizeof in[0] + (mistake == kMoreBytes ? 16 : 0));
        kg::copy_bulk(buffers[tile % 2], in[tile], sizeof in[0], full);
      } else {
        kg::copy_16_bytes(&buffers[tile % 2][4 * lane], &in[tile][4 * lane]);
        full.arrive_after_copies();
      }
    }
    kg::commit_copies(), kg::await_copies<0>();
    return;
  }
  int sum = 0;
  for (int tile = 0; tile < tiles; ++tile) {
    if (mistake != kNoAwait || kg::wave_id() == 1) ring.await(tile);
    if (mistake == kEarlyRelease) ring.release(tile);
    for (int at = lane; at < 128; at += 32) sum += buffers[tile % 2][at];
    if (mistake != kEarlyRelease && mistake != kNoRelease) ring.release(tile);
  }
  out[kg::wave_id() - 1][lane] = sum;
}
