// kernelgate/device.h has brought what device code may use of it.
#pragma once
