"""What a call needs from the library whose tensors it gets: memory and a stream."""

import functools
import importlib
import sys
from typing import Any

from bmm_jit.errors import ArgumentError

# DLPack's type codes and device types.
_TYPE_NAMES = {0: "int", 2: "float", 4: "bfloat", 6: "bool"}
_CUDA_DEVICES = (2, 13)


def _type_name(code: int, bits: int) -> str:
    name = _TYPE_NAMES[code]
    return name if name == "bool" else f"{name}{bits}"


class Framework:
    """NumPy, which also gives the results for CPU tensors of libraries we do not know."""

    module_name = "numpy"

    def __init__(self) -> None:
        self.module = importlib.import_module(self.module_name)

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

    def export(self, tensor: Any) -> object:
        """A DLPack capsule, whose data are ready on the current stream."""
        request = {}
        if tensor.__dlpack_device__()[0] in _CUDA_DEVICES:
            request["stream"] = self.stream(tensor) or 1  # DLPack calls the default stream 1
        try:
            return tensor.__dlpack__(max_version=(1, 0), **request)
        except TypeError:  # a library from before DLPack 1.0
            return tensor.__dlpack__(**request)


class Torch(Framework):
    module_name = "torch"

    def __init__(self) -> None:
        super().__init__()
        self._new_empty = self.module.Tensor.new_empty

    def empty(self, like: Any, shape: list[int], code: int, bits: int) -> Any:
        return self._new_empty(like, shape, dtype=self.dtype(code, bits))

    def stream(self, like: Any) -> int:
        return int(self.module.cuda.current_stream(like.__dlpack_device__()[1]).cuda_stream)


class CuPy(Framework):
    module_name = "cupy"

    def empty(self, like: Any, shape: list[int], code: int, bits: int) -> Any:
        with self.module.cuda.Device(like.__dlpack_device__()[1]):
            return super().empty(like, shape, code, bits)

    def stream(self, like: Any) -> int:
        return int(self.module.cuda.get_current_stream(like.__dlpack_device__()[1]).ptr)


@functools.cache
def get(kind: type[Framework]) -> Framework:
    return kind()


def find(arguments: tuple[Any, ...]) -> Framework:
    """The framework of the first argument."""
    first = arguments[0] if arguments else None
    torch = sys.modules.get("torch")
    if torch:
        for index, x in enumerate(arguments):
            # DLPack has no such flag, and PyTorch would hand the data over without it.
            if isinstance(x, torch.Tensor) and x.is_neg():
                raise ArgumentError(f"argument {index} is negated lazily; call resolve_neg() on it")
    if torch and isinstance(first, torch.Tensor):
        return get(Torch)
    where = getattr(first, "__dlpack_device__", None)
    if not where or where()[0] not in _CUDA_DEVICES:
        return get(Framework)
    try:
        return get(CuPy)
    except ImportError as error:
        raise ArgumentError(
            f"results for a {type(first).__name__} on a GPU are CuPy arrays; install CuPy"
        ) from error
