"""Answers the calls of `torch.cuda` as one GPU of the arch would. A call that needs a real one ends the case."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from types import SimpleNamespace
from typing import Any, NoReturn

import torch
from torch.utils import checkpoint

from kernelgate.config.archs import Arch, Vendor
from kernelgate.executors.triton import current
from kernelgate.executors.triton.tensors import DEVICE, is_cuda

_MEMORY_BYTES = 16 << 30
# Of a common card of each arch. Hosts size their grids by it.
_MULTIPROCESSORS = {"sm_80": 108, "sm_86": 84, "sm_89": 128, "sm_90": 132, "sm_100": 148, "gfx90a": 104}
_MULTIPROCESSORS |= {"gfx942": 304, "gfx950": 256, "gfx1100": 48, "gfx1201": 32}
_DO_NOTHING = "empty_cache init ipc_collect reset_peak_memory_stats set_device set_stream synchronize"
_MEASURE_MEMORY = "max_memory_allocated max_memory_reserved memory_allocated memory_reserved memory_stats"


def _constant(value: Any) -> Callable[..., Any]:
    return lambda *arguments, **named: value


def _not_measured(reason: str) -> Callable[..., NoReturn]:
    return lambda *arguments, **named: current().give_up(reason)


class _Stream(torch.Stream):  # type: ignore[misc]
    """Every launch has ended when it returns, so there is nothing to wait for."""

    cuda_stream = 0
    synchronize = wait_stream = wait_event = _constant(None)
    query = _constant(True)

    def __new__(cls, *arguments: Any, **named: Any) -> Any:
        return super().__new__(cls, device="cpu")

    def record_event(self, event: Any = None) -> Any:
        return event or _Event()


class _Event(torch.Event):  # type: ignore[misc]
    record = synchronize = wait = _constant(None)
    query = _constant(True)
    elapsed_time = _not_measured("it times a kernel")

    def __new__(cls, *arguments: Any, **named: Any) -> Any:
        return super().__new__(cls, device="cpu")


def _card(arch: Arch) -> SimpleNamespace:
    is_amd = arch.vendor is Vendor.AMD
    major, minor = (arch.name[3:-2], arch.name[-2]) if is_amd else (arch.name[3:-1], arch.name[-1])
    return SimpleNamespace(
        name=f"Simulated {'AMD' if is_amd else 'NVIDIA'} {arch.name}",
        major=int(major),
        minor=int(minor),
        gcnArchName=arch.name,
        warp_size=arch.wave_size,
        total_memory=_MEMORY_BYTES,
        multi_processor_count=_MULTIPROCESSORS.get(arch.name, 64),
        max_threads_per_multi_processor=2048,
        regs_per_multiprocessor=65536,
        shared_memory_per_block_optin=arch.shared_bytes,
        shared_memory_per_multiprocessor=arch.shared_bytes,
    )


def install(arch: Arch) -> None:
    card, stream, is_amd = _card(arch), _Stream(), arch.vendor is Vendor.AMD
    answers = {
        **dict.fromkeys(_DO_NOTHING.split()),
        **dict.fromkeys(("current_device", "_exchange_device", "_maybe_exchange_device"), 0),
        **dict.fromkeys(("current_stream", "default_stream"), stream),
        "is_available": True,
        "device_count": 1,
        "get_device_properties": card,
        "get_device_name": card.name,
        "get_device_capability": (card.major, card.minor),
        "is_bf16_supported": is_amd or card.major >= 8,
        "is_current_stream_capturing": False,
        "mem_get_info": (_MEMORY_BYTES, _MEMORY_BYTES),
        "stream": nullcontext(),
    }
    replacements: dict[str, Any] = {
        **{name: _constant(answer) for name, answer in answers.items()},
        **dict.fromkeys(_MEASURE_MEMORY.split(), _not_measured("it measures the GPU's memory")),
        **dict.fromkeys(
            ("manual_seed", "manual_seed_all"), lambda seed: torch.default_generator.manual_seed(int(seed))
        ),
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
        "Stream": _Stream,
        "Event": _Event,
        "_lazy_init": _not_measured("it uses a part of PyTorch that needs a real GPU"),
    }
    vars(torch.cuda).update(replacements)
    torch.cuda.CUDAGraph.__new__ = _not_measured("it uses a CUDA graph")
    torch.cuda.nvtx.range_push = torch.cuda.nvtx.range_pop = torch.cuda.nvtx.mark = _constant(0)
    if hasattr(torch, "accelerator"):
        shared = ("is_available", "device_count", "current_stream", "synchronize", "empty_cache")
        vars(torch.accelerator).update({name: replacements[name] for name in shared})
        torch.accelerator.current_accelerator = _constant(torch.device(DEVICE.type))
        torch.accelerator.current_device_index = _constant(0)
    cuda, hip = torch.version.cuda or "12.8", torch.version.hip or "7.0.0"
    torch.version.cuda, torch.version.hip = (None, hip) if is_amd else (cuda, None)
    torch.compile = _compile
    torch.multiprocessing.spawn = _not_measured("it starts processes, which would have no GPU")
    _refuse_autocast()
    # It compares devices too, and reads one of them where our tensors do not say that they are on the GPU.
    checkpoint._allowed_determinism_checks_to_fns["default"] = lambda tensor: (tensor.shape, tensor.dtype)


def _compile(model: Any = None, *, disable: bool = False, **options: Any) -> Any:
    """On the CPU it would make other code than on the GPU."""
    refuse = _not_measured("it uses torch.compile")
    if model is None:
        return lambda later: _compile(later, disable=disable)
    if disable:
        return model
    return refuse() if isinstance(model, torch.nn.Module) else wraps(model)(refuse)


def _refuse_autocast() -> None:
    """It would leave our tensors in their own types."""
    enter = torch.autocast.__enter__

    def checked(autocast: Any) -> Any:
        if is_cuda(autocast.device) and autocast._enabled:
            current().give_up("it uses torch.autocast")
        return enter(autocast)

    torch.autocast.__enter__ = checked
