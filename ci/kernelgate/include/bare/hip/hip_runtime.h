// So that a kernel file with this usual line builds with no ROCm. kernelgate/device.h has brought the device side.
#pragma once
