"""The environment variables that choose among a machine's GPUs, read as each vendor's runtime reads them."""

import os
from collections.abc import Sequence

from kernelgate.config.archs import Vendor
from kernelgate.evidence.manifest import Gpu

# The first that is set decides, even if it is empty.
CHOOSERS = {Vendor.NVIDIA: ("CUDA_VISIBLE_DEVICES",), Vendor.AMD: ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")}
_BELOW_HIP = "ROCR_VISIBLE_DEVICES"  # HIP's numbers count only the GPUs that this leaves
VARIABLES = (*CHOOSERS[Vendor.AMD], _BELOW_HIP)


def _choice(vendor: Vendor) -> str | None:
    return next((os.environ[name] for name in CHOOSERS[vendor] if name in os.environ), None)


def _limits(vendor: Vendor) -> list[str]:
    values = [_choice(vendor), os.environ.get(_BELOW_HIP) if vendor is Vendor.AMD else None]
    return [value.strip() for value in values if value is not None]


def is_limited(vendor: Vendor) -> bool:
    return bool(_limits(vendor))


def hides_all(vendor: Vendor) -> bool:
    return any(value in ("", "-1") for value in _limits(vendor))


def advice(vendor: Vendor) -> str:
    return f"Mend that, or set {CHOOSERS[vendor][0]}=-1 to simulate."


def showing_only(vendor: Vendor, gpus: Sequence[Gpu]) -> dict[str, str]:
    """The variables with which a child process sees only `gpus`. vLLM requires HIP's two to be equal."""
    visible = list(dict.fromkeys(name.strip() for name in (_choice(vendor) or "").split(",") if name))
    names = [visible[gpu.index] if visible else str(gpu.index) for gpu in gpus]
    return dict.fromkeys(CHOOSERS[vendor], ",".join(names))
