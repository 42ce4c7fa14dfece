// Written by generate.py.
#include "../../native.h"

#if __CUDA_ARCH__ == 860 || __CUDA_ARCH__ == 890 || __CUDA_ARCH__ == 900
template __global__ void native<512, 8, 8, q4_0, q4_0, false>(Arguments);
#elif __CUDA_ARCH__ == 750
template __global__ void native<512, 4, 8, q4_0, q4_0, false>(Arguments);
#endif
