// So that a kernel file with this usual line builds with no toolkit. kernelgate/device.h has brought the device side.
#pragma once
