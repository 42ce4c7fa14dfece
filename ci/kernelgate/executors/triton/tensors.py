"""Keeps "cuda" tensors in host memory, and has them say that they are on the GPU.

Each storage is marked with its place, so that a host tensor in a kernel or in a sum with a GPU tensor fails as it
would on a GPU. What autograd makes has no mark, and counts as on the GPU.
"""

import math
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _device as default_device

from kernelgate.executors.triton import current, memory

DEVICE, _HOST_DEVICE = torch.device("cuda", 0), torch.device("cpu")


class _Place(Enum):
    HOST = auto()
    PINNED = auto()
    GPU = auto()


_MARK = "kernelgate_place"
_CONSTRUCTORS = default_device._device_constructors()
_TAKE_A_SIZE = {"empty", "full", "ones", "rand", "randint", "randn", "zeros", "new_empty", "new_ones", "new_zeros"}
_LEAVE_UNWRITTEN = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_NEED_ONE_PLACE = {
    *("add", "sub", "mul", "div", "truediv", "rsub", "maximum", "minimum", "where", "cat", "stack", "gather"),
    *("eq", "ne", "lt", "le", "gt", "ge", "equal", "allclose", "isclose", "matmul", "mm", "bmm", "linear", "embedding"),
}
# A GPU sums these in FP32, forward and backward. PyTorch's CPU kernels do not always, and are slow where they do.
_SUM_IN_FP32 = {"layer_norm", "group_norm", "embedding", "linear", "matmul", "mm", "bmm", "addmm", "conv1d", "conv2d"}
_HALVES = (torch.float16, torch.bfloat16)


def install() -> None:
    mode = _Placing()
    mode.__enter__()
    run_backward, generator = torch.autograd._engine_run_backward, torch.Generator

    def backward_in_mode(*arguments: Any, **named: Any) -> Any:
        """PyTorch turns a mode off while the mode handles `backward`, but a custom backward launches kernels."""
        with mode:
            return run_backward(*arguments, **named)

    class HostGenerator(type):
        def __call__(cls, device: Any = None) -> Any:
            return generator()

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, generator)

    torch.autograd._engine_run_backward = backward_in_mode
    torch.Generator = HostGenerator("Generator", (), {})


def is_cuda(device: Any) -> bool:
    return type(device) is int or (isinstance(device, str | torch.device) and str(device).startswith("cuda"))


def require_on_device(arguments: Any) -> None:
    for tensor in _tensors_in([getattr(argument, "base", argument) for argument in arguments]):
        if _place(tensor) is _Place.HOST and tensor.numel():
            raise ValueError("Pointer argument cannot be accessed from Triton (cpu tensor?)")


def _tensors_in(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield from [value] if value.is_cpu and value.layout is torch.strided and torch._C._has_storage(value) else []
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors_in(item)


def _place(tensor: Any) -> _Place | None:
    storage = tensor.untyped_storage()
    is_numpys = not storage.resizable()  # from_numpy does not come through the mode
    return getattr(storage, _MARK, _Place.HOST if is_numpys else None)


def _is_on_gpu(tensor: Any) -> bool:
    return any(_place(own) in (_Place.GPU, None) for own in _tensors_in(tensor))


def _marked(result: Any, place: _Place | None) -> Any:
    for tensor in _tensors_in(result) if place else ():
        vars(tensor.untyped_storage()).setdefault(_MARK, place)
    return result


def _moved(tensor: Any, place: _Place, **conversion: Any) -> Any:
    is_crossing = _is_on_gpu(tensor) != (place is _Place.GPU) or place is _Place.PINNED
    conversion["copy"] = is_crossing or conversion.get("copy", False)
    return _marked(tensor.to(_HOST_DEVICE, **conversion), place)


def _to(tensor: Any, *arguments: Any, copy: bool = False, **named: Any) -> Any:
    if arguments and isinstance(arguments[0], torch.Tensor):
        arguments = DEVICE if _is_on_gpu(arguments[0]) else arguments[0].device, arguments[0].dtype
    elif arguments and type(arguments[0]) is int:
        arguments = DEVICE, *arguments[1:]
    device, dtype, _, layout = torch._C._nn._parse_to(*arguments, **named)
    if device is None or device.type not in ("cpu", "cuda"):
        return _marked(tensor.to(*arguments, copy=copy, **named), _place(tensor))
    place = _Place.GPU if is_cuda(device) else _Place.HOST
    return _moved(tensor, place, dtype=dtype, copy=copy, memory_format=layout or torch.preserve_format)


def _grad(tensor: Any) -> Any:
    """A gradient is where its tensor is, although no copy may have brought it there."""
    for gradient in _tensors_in(tensor.grad):
        setattr(gradient.untyped_storage(), _MARK, _place(tensor))
    return tensor.grad


def _data_ptr(tensor: Any) -> Any:
    if _is_on_gpu(tensor):
        memory.exposed[id(tensor.untyped_storage())] = tensor.untyped_storage()
    return tensor.data_ptr()


# The methods and properties of a tensor in host memory that depend on its place.
_OWN: dict[str, Callable[..., Any]] = {
    "to": _to,
    "type_as": _to,
    "cuda": lambda tensor, *_, **__: _moved(tensor, _Place.GPU),
    "cpu": lambda tensor, *_, **__: _moved(tensor, _Place.HOST),
    "pin_memory": lambda tensor, *_: _moved(tensor, _Place.PINNED),
    "is_pinned": lambda tensor, *_: _place(tensor) is _Place.PINNED,
    "device": lambda tensor: DEVICE if _is_on_gpu(tensor) else _HOST_DEVICE,
    "is_cuda": _is_on_gpu,
    "is_cpu": lambda tensor: not _is_on_gpu(tensor),
    "get_device": lambda tensor: 0 if _is_on_gpu(tensor) else -1,
    "record_stream": lambda tensor, stream: None,
    "grad": _grad,
    "data_ptr": _data_ptr,
}


class _Placing(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), named: Any = None) -> Any:
        named, name = dict(named or {}), getattr(function, "__name__", "")
        name = getattr(function.__self__, "__name__", name) if name == "__get__" else name
        inputs = list(_tensors_in([arguments, list(named.values())]))
        if inputs and arguments and inputs[0] is arguments[0]:
            if name in _OWN:
                return _OWN[name](*arguments, **named)
            if name in ("numpy", "__array__") and _is_on_gpu(inputs[0]) and not named.get("force"):
                raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() to copy it first.")
        if name == "device" or name == "_parse_to":
            return function(*arguments, **named)
        place = _place_of_result(function, name, inputs, named)
        if name in _TAKE_A_SIZE:
            _require_small(_size_asked_for(arguments, named))
        result = _call(function, name, inputs, arguments, named)
        for tensor in _tensors_in(result):
            _require_small(tensor.untyped_storage().nbytes() // tensor.element_size() if name != "view" else 0)
            if name in _LEAVE_UNWRITTEN and place is _Place.GPU:
                tensor.untyped_storage().fill_(0xFF)  # NaN, or -1: a GPU's memory is not zeroed either
        if name in ("as_tensor", "asarray") and any(
            _is_on_gpu(t) != (place is _Place.GPU) for t in _tensors_in(result)
        ):
            return _moved(result, place or _Place.GPU)
        return _marked(result, place)


def _place_of_result(function: Any, name: str, inputs: list[Any], named: dict[str, Any]) -> _Place | None:
    """Also turns a request for the GPU in `named` into one for the host."""
    if named.get("device") is None and function in _CONSTRUCTORS and default_device.CURRENT_DEVICE is not None:
        named["device"] = default_device.CURRENT_DEVICE
    if is_cuda(named.get("device")):
        named["device"] = _HOST_DEVICE
        return _Place.GPU
    if named.pop("pin_memory", False):
        return _Place.PINNED
    if named.get("device") is not None or not inputs:
        return _Place.HOST
    places = {_place(tensor) for tensor in inputs if tensor.dim() or _is_on_gpu(tensor)}
    if _Place.GPU in places and places - {_Place.GPU, None} and name.strip("_") in _NEED_ONE_PLACE:
        raise RuntimeError("Expected all tensors to be on the same device, but found cuda:0 and cpu!")
    return _Place.GPU if _Place.GPU in places else None if None in places else _Place.HOST


def _call(function: Any, name: str, inputs: list[Any], arguments: Any, named: dict[str, Any]) -> Any:
    kinds = {tensor.dtype for tensor in inputs if tensor.is_floating_point()} if name.strip("_") in _SUM_IN_FP32 else ()
    try:
        if len(kinds) == 1 and (kind := next(iter(kinds))) in _HALVES and not {"out", "out_dtype"} & named.keys():
            return function(*map(_widened, arguments), **{key: _widened(v) for key, v in named.items()}).to(kind)
        return function(*arguments, **named)
    except (NotImplementedError, RuntimeError) as error:
        is_cpus_lack = "not implemented for '" in str(error) or "from the 'CPU' backend" in str(error)
        if is_cpus_lack and any(map(_is_on_gpu, inputs)):
            current().give_up(f"PyTorch cannot run {name} on the CPU: {str(error).partition('. ')[0]}")
        raise


def _widened(value: Any) -> Any:
    return value.float() if isinstance(value, torch.Tensor) and value.dtype in _HALVES else value


def _size_asked_for(arguments: Any, named: dict[str, Any]) -> int:
    """Known before PyTorch spends seconds on filling the tensor."""
    if str(named.get("device")) == "meta":
        return 0
    sizes = [named.get("size"), *arguments, [value for value in arguments if isinstance(value, int)]]
    return int(math.prod(next(size for size in sizes if isinstance(size, list | tuple))))


def _require_small(elements: int) -> None:
    if (limits := current().limits) and elements > limits.elements:
        current().give_up(f"too large: it makes a tensor of over {limits.elements:,} elements")
