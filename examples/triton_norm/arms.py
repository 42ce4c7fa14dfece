from kernelgate.testing import Arm

OFF = Arm("off", route="eager", env={"FUSED_NORM": "0"})
ON = Arm("on", route="fused", env={"FUSED_NORM": "1"})
