// The variants that a tuning table chooses from. Small ones fill a GPU with a small shape, and large ones read less.
#include "resident.h"

template <int kWaves, int kTiles, int kQueries> __global__ void __launch_bounds__(kWaves * kg::kWaveSize) tuned(Arguments call) {
  keep_keys_resident<kWaves, kTiles, kQueries>(call);
}

template __global__ void tuned<4, 2, 8>(Arguments);
template __global__ void tuned<4, 2, 32>(Arguments);
template __global__ void tuned<4, 3, 64>(Arguments);
template __global__ void tuned<4, 4, 16>(Arguments);
template __global__ void tuned<4, 4, 64>(Arguments);
