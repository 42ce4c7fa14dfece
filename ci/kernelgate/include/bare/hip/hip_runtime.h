// So that an ordinary HIP file builds with no ROCm. kernelgate/device.h has brought the device side, and this lets a
// plain launcher compile beside its kernel. Host code is never run: the tests launch the kernels themselves.
#pragma once

using hipStream_t = struct ihipStream_t*;
enum hipError_t { hipSuccess };

inline hipError_t hipGetLastError() { return hipSuccess; }
inline hipError_t hipDeviceSynchronize() { return hipSuccess; }
inline hipError_t hipStreamSynchronize(hipStream_t) { return hipSuccess; }

#define HIP_KERNEL_NAME(...) __VA_ARGS__

#if defined(KG_SIMULATED)  // whose build also takes the <<<...>>> out of the source

#define hipLaunchKernelGGL(kernel, grid, block, shared, stream, ...) (kernel)(__VA_ARGS__)

#else

#define hipLaunchKernelGGL(kernel, grid, block, shared, stream, ...) (kernel)<<<grid, block, shared, stream>>>(__VA_ARGS__)

namespace kg::detail {
struct Extent {
  Extent(unsigned);
  Extent(dim3);
};
}  // namespace kg::detail

// What clang makes of <<<...>>>.
extern "C" hipError_t __hipPushCallConfiguration(kg::detail::Extent, kg::detail::Extent, size_t = 0, hipStream_t = 0);

#endif
