// gfx942's one variant.
#include "resident.h"

__global__ void __launch_bounds__(4 * kg::kWaveSize) fixed(Arguments call) { keep_keys_resident<4, 4, 32>(call); }
