"""Compiled functions."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bmm_jit import _frameworks, _native
from bmm_jit._model import Model
from bmm_jit.errors import CompileError


class Program:
    """A function on DLPack tensors, made by `compile` or `load`. It is thread-safe."""

    def __init__(self, native: _native.Program) -> None:
        self._native = native
        self._written = [index for index in native.tied_arguments if index >= 0]

    def __call__(self, *arguments: Any, out: Any = None) -> Any:
        """Runs on the device of `arguments`, on its current stream, and does not wait.

        Returns one tensor, or a tuple of them, from the first argument's library.
        `out` is a tensor for the result to be written over, or a tuple with one for each.
        """
        outs = () if out is None else tuple(out) if isinstance(out, tuple | list) else (out,)
        tensors = arguments + outs
        framework = _frameworks.find(tensors)
        for x in (*outs, *(arguments[index] for index in self._written if index < len(arguments))):
            _frameworks.claim(x)
        results = self._native.run(tensors, framework, (), len(outs))
        return results[0] if len(results) == 1 else tuple(results)

    def prepare(self, *arguments: Any) -> None:
        """Compiles and loads what a call on such tensors needs. No data is read."""
        self._native.prepare(arguments, _frameworks.find(arguments, reads_data=False))

    def describe(self, *arguments: Any) -> list[dict[str, Any]]:
        """Each fused op of such a call: its sizes, schedule and ranked candidates."""
        text = self._native.describe(arguments, _frameworks.find(arguments, reads_data=False))
        return list(json.loads(text))


def format_options(options: Mapping[str, object]) -> dict[str, str]:
    """Options as the C API takes them. One that is None is left out."""
    return {
        option: str(value).lower() if isinstance(value, bool) else str(value)
        for option, value in options.items()
        if value is not None
    }


def compile(mlir_text: str | bytes, *, name: str = "<source>", **options: object) -> Program:
    """Checks a function in the bmm or linalg dialect, and returns it as a callable.

    Kernels are compiled, or found in the cache, by the first call with each combination
    of sizes, strides, alignment and device. `name` is the file name that errors show.

    Options:
        autotune: on a GPU, time the best few schedules, and keep the fastest.
        bucket_rows: schedule for M rounded up, so that many sizes share few kernels.
        entry: the function to compile; by default the only public one, or `main`.
        exact_rounding: round after every 16-bit op, as eager PyTorch does.
        interpret: run a GPU `target`'s kernels on the CPU, slowly, and fail at any race.
        matmul: `auto`, `generated` or `cublas`: who runs products on a GPU.
        schedule: a `#bmm.schedule<...>` to use for every product.
        size_classes: plan once for all calls whose `?` sizes are of like magnitude.
        split_k: False keeps each sum of a product within one block.
        split_precision: allow f32 factors to be rounded to the sum of two bf16 values.
        target: `cpu`, `sm_90a` or `sm_NN`; by default that of the arguments' device.
    """
    if not isinstance(mlir_text, str | bytes):
        raise TypeError(f"mlir_text must be the IR itself, not a {type(mlir_text).__name__}")
    source = mlir_text.encode() if isinstance(mlir_text, str) else mlir_text
    return Program(_native.Program.compile(source, name, format_options(options)))


def load(path: str | os.PathLike[str]) -> Any:
    """Opens a `Model` that `export` wrote, or a `Program` of `bmm-run`. Nothing is compiled."""
    try:
        native = _native.Program.load(Path(path).read_bytes())
    except CompileError as error:
        raise CompileError(f"{os.fspath(path)}: {error}") from None
    description = json.loads(native.describe_model())
    return Model(native, description) if description else Program(native)
