"""What a call needs from the library whose tensors it gets: memory and a stream."""

import functools
import importlib
import sys
from typing import Any

from bmm_jit.errors import ArgumentError

# DLPack's type codes and device types.
_TYPE_NAMES = {0: "int", 2: "float", 4: "bfloat"}
_WHOLE_NAMES = {6: "bool", 10: "float8_e4m3fn", 12: "float8_e5m2"}
_CUDA, _MANAGED = _CUDA_DEVICES = (2, 13)


def _type_name(code: int, bits: int) -> str:
    return _WHOLE_NAMES.get(code) or f"{_TYPE_NAMES[code]}{bits}"


class Framework:
    """NumPy, which also gives the results for CPU tensors of libraries we do not know."""

    module_name, type_name = "numpy", "ndarray"

    def __init__(self) -> None:
        self.module = importlib.import_module(self.module_name)
        self.tensor_type: type = getattr(self.module, self.type_name)

    @functools.cache  # noqa: B019 - there is one of each framework, and it stays
    def dtype(self, code: int, bits: int) -> Any:
        name = _type_name(code, bits)
        dtype = getattr(self.module, name, None) or getattr(self.module, f"{name}_", None)
        if dtype is None:
            raise ArgumentError(f"{self.module_name} has no {name}, which a result needs")
        return dtype

    def empty(self, like: Any, shape: list[int], code: int, bits: int) -> Any:
        """A dense tensor on the device of `like`."""
        return self.module.empty(shape, self.dtype(code, bits))

    def stream(self, like: Any) -> int:
        """The current CUstream on the device of `like`."""
        return 0

    def export(self, tensor: Any, like: Any) -> object:
        """A DLPack capsule, whose data are ready on the current stream for `like`."""
        request = {}
        if tensor.__dlpack_device__()[0] in _CUDA_DEVICES:
            request["stream"] = self.stream(like) or 1  # DLPack calls the default stream 1
        try:
            return tensor.__dlpack__(max_version=(1, 0), **request)
        except TypeError:  # a library from before DLPack 1.0
            return tensor.__dlpack__(**request)


class Torch(Framework):
    module_name, type_name = "torch", "Tensor"

    def __init__(self) -> None:
        super().__init__()
        self._new_empty = self.module.Tensor.new_empty

    def empty(self, like: Any, shape: list[int], code: int, bits: int) -> Any:
        return self._new_empty(like, shape, dtype=self.dtype(code, bits))

    def stream(self, like: Any) -> int:
        return int(self.module.cuda.current_stream(like.device).cuda_stream) if like.is_cuda else 0


class CuPy(Framework):
    """On one GPU, since an array in managed memory does not name any."""

    module_name = "cupy"

    def __init__(self, gpu: int) -> None:
        super().__init__()
        self._gpu = gpu

    def empty(self, like: Any, shape: list[int], code: int, bits: int) -> Any:
        # Selecting even the current device would make the thread leave a green context.
        if self.module.cuda.runtime.getDevice() == self._gpu:
            return super().empty(like, shape, code, bits)
        with self.module.cuda.Device(self._gpu):
            return super().empty(like, shape, code, bits)

    def stream(self, like: Any) -> int:
        return int(self.module.cuda.get_current_stream(self._gpu).ptr)


@functools.cache
def get(kind: type[Framework], *settings: int) -> Framework:
    return kind(*settings)


def get_owners_stream(tensor: Any, gpu: int) -> int | None:
    """The stream on which the library of `tensor` would next write to it, if we know that."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(tensor, torch.Tensor):
        return get(Torch).stream(tensor)
    if cupy and isinstance(tensor, cupy.ndarray):
        return get(CuPy, gpu).stream(tensor)
    return None


def _find_gpu(arguments: tuple[Any, ...]) -> int:
    """That of the first argument that names one, or else the current one, as in the C API."""
    for x in arguments:
        kind, gpu = x.__dlpack_device__() if hasattr(x, "__dlpack_device__") else (None, 0)
        if kind == _CUDA or (kind == _MANAGED and gpu):
            return int(gpu)
    return int(importlib.import_module("cupy").cuda.runtime.getDevice())


def lacks_memory(x: Any) -> bool:
    """Whether a PyTorch tensor has elements outside its storage, which DLPack does not show."""
    try:
        start = x.storage_offset() * x.itemsize
        room = x.untyped_storage().nbytes() - start if x.data_ptr() != start else 0
        if x.is_contiguous():
            return bool(max(room, 0) < x.nbytes)
        last = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    except RuntimeError:  # It is not strided, and DLPack refuses it.
        return False
    return bool(room <= last * x.itemsize)


def claim(x: Any) -> None:
    """Checks that a call may write to `x`, and lets autograd know that it does."""
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if torch and isinstance(x, torch.Tensor):
        if x.requires_grad and torch.is_grad_enabled():
            raise ArgumentError("a tensor that is written must not require gradients")
        torch.autograd.graph.increment_version(x)
    elif (jax and isinstance(x, jax.Array)) or not getattr(
        getattr(x, "flags", None), "writeable", True
    ):
        raise ArgumentError(f"a {type(x).__name__} that is read-only cannot take a result")


def find(arguments: tuple[Any, ...], *, reads_data: bool = True) -> Framework:
    """The framework of the first argument."""
    first = arguments[0] if arguments else None
    torch = sys.modules.get("torch")
    if torch:
        for index, x in enumerate(arguments):
            if not isinstance(x, torch.Tensor):
                continue
            # DLPack has no such flag, and PyTorch would hand the data over without it.
            if x.is_neg():
                raise ArgumentError(f"argument {index} is negated lazily; call resolve_neg() on it")
            if reads_data and lacks_memory(x):
                raise ArgumentError(f"argument {index} has no data for some or all of its elements")
    if torch and isinstance(first, torch.Tensor):
        return get(Torch)
    where = getattr(first, "__dlpack_device__", None)
    kind, gpu = where() if where else (None, 0)
    if kind not in _CUDA_DEVICES:
        return get(Framework)
    try:
        return get(CuPy, gpu if kind == _CUDA else _find_gpu(arguments))
    except ImportError as error:
        raise ArgumentError(
            f"results for a {type(first).__name__} on a GPU are CuPy arrays; install CuPy"
        ) from error
