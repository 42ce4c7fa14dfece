// Written by generate.py.
#include "../../native.h"

#if __CUDA_ARCH__ == 860 || __CUDA_ARCH__ == 890 || __CUDA_ARCH__ == 900
template __global__ void native<256, 8, 8, q4_1, q4_1, false>(Arguments);
#elif __CUDA_ARCH__ == 750
template __global__ void native<256, 4, 8, q4_1, q4_1, false>(Arguments);
#endif
