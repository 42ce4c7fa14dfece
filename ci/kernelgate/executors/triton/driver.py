"""Takes the place of Triton's GPU driver. Triton then specializes and compiles for the arch, and we get each launch."""

import math
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime import _allocation
from triton.runtime.autotuner import Autotuner

from kernelgate.config.archs import Arch, Vendor
from kernelgate.executors.triton import builder, current, tensors, torch_cuda
from kernelgate.executors.triton.evaluator import Kernel

_MOST_THREADS, _MOST_IN_Y_AND_Z = 1024, 65535


def install(arch: Arch) -> None:
    """For the rest of this process. It must come before the project's modules ask which GPU there is."""
    triton.knobs.runtime.interpret = False  # the stock interpreter, which compiles and checks nothing
    triton.runtime.driver.set_active(_Driver(arch))
    builder.install()
    torch_cuda.install(arch)
    tensors.install()
    _take_over_autotuning()


class _Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self._kernel, self._metadata = Kernel(source, metadata), metadata

    def __call__(self, x: int, y: int, z: int, stream: int, *rest: Any) -> None:
        if current().only_compiles:
            return
        arguments = rest[5:]  # after the function, two kinds of metadata and two hooks
        if scratch_bytes := getattr(self._metadata, "global_scratch_size", 0):  # fails if no allocator was set
            _allocation._allocator.get()(scratch_bytes, self._metadata.global_scratch_align, stream)
        if self._metadata.target.backend == "cuda" and max(y, z) > _MOST_IN_Y_AND_Z:
            current().fail("launch", f"the grid is {x, y, z}, and CUDA allows {_MOST_IN_Y_AND_Z:,} in y and z.")
        tracer = sys.gettrace()
        sys.settrace(None)  # it would double the time, and sees nothing of a kernel
        try:
            with torch._C.DisableTorchFunction():
                tensors.require_on_device(arguments)
                self._kernel.launch((int(x), int(y), int(z)), arguments)
        finally:
            sys.settrace(tracer)


class _Driver:
    launcher_cls = _Launcher

    def __init__(self, arch: Arch) -> None:
        self._arch, self.utils = arch, self

    def get_current_target(self) -> Any:
        if self._arch.vendor is Vendor.AMD:
            return GPUTarget("hip", self._arch.name, self._arch.wave_size)
        return GPUTarget("cuda", int(self._arch.name.removeprefix("sm_")), self._arch.wave_size)

    def get_current_device(self) -> int:
        return 0

    def get_current_stream(self, device: int = 0) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        return tensors.DEVICE

    def get_device_interface(self) -> Any:
        return torch.cuda

    def get_device_capability(self, device: int = 0) -> Any:
        return torch.cuda.get_device_capability()

    def get_benchmarker(self) -> Callable[..., Any]:
        return _launch_once

    def get_empty_cache_for_benchmark(self) -> NoReturn:
        current().give_up("it times a kernel")

    def get_device_properties(self, device: int) -> dict[str, Any]:
        arch, card = self._arch, torch.cuda.get_device_properties()
        return {
            "arch": arch.name,
            "max_shared_mem": arch.shared_bytes if arch.is_known else 1 << 20,  # the report says that it is not known
            "max_num_regs": card.regs_per_multiprocessor,
            "multiprocessor_count": card.multi_processor_count,
            "max_threads_per_sm": card.max_threads_per_multi_processor,
            "warpSize": arch.wave_size,
        }

    def load_binary(self, name: str, binary: bytes, shared_bytes: int, device: int) -> tuple[Any, ...]:
        """A module, a function, and its registers, spills and threads. Hosts divide by the registers, for a grid."""
        return object(), name, 32, 0, _MOST_THREADS

    def unload_module(self, module: object) -> None:
        pass


def _launch_once(launch: Callable[[], object], **options: Any) -> list[float]:
    """On a GPU, tuning launches the kernel too. That shows if it adds to its output and nothing resets that.

    Once is enough for that. A further configuration is only compiled, to see whether it fits.
    """
    run = current()
    run.only_compiles = run.configuration > 0
    try:
        launch()
    finally:
        run.only_compiles = False
    return [0.0, 0.0, 0.0]


def _take_over_autotuning() -> None:
    """Each run of a case uses the configuration that it names, or else the next one that fits the arch."""
    prune, bench, run_tuner = Autotuner.prune_configs, Autotuner._bench, Autotuner.run

    def rotated(tuner: Any, arguments: Any) -> list[Any]:
        configurations, run = list(prune(tuner, arguments)), current()
        run.configurations = max(run.configurations, len(configurations))
        tuner.do_bench, tuner.cache_results, tuner.has_chosen = _launch_once, False, False
        first = run.configuration % len(configurations)
        return configurations[first:] + configurations[:first]

    def first_that_fits(tuner: Any, *arguments: Any, config: Any, **named: Any) -> list[float]:
        if tuner.has_chosen:
            return [math.inf]
        times: list[float] = bench(tuner, *arguments, config=config, **named)
        tuner.has_chosen = math.isfinite(times[0])
        if not tuner.has_chosen:
            what = f"{tuner.base_fn.__name__} with {config.all_kwargs()}"
            current().notes.append(f"{what}, which does not fit or compile. The autotuner passes over it on a GPU too")
        return times

    def with_own_choices(tuner: Any, *arguments: Any, **named: Any) -> Any:
        tuner.cache = current().tuned.setdefault(id(tuner), {})
        return run_tuner(tuner, *arguments, **named)

    Autotuner.prune_configs, Autotuner._bench, Autotuner.run = rotated, first_that_fits, with_own_choices
