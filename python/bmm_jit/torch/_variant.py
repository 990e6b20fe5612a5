"""A region's program for one setting of the precision flags."""

import functools
import json
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

import bmm_jit
from bmm_jit import _frameworks, _native
from bmm_jit._workers import Workers
from bmm_jit.torch._binding import Screen, is_plain
from bmm_jit.torch._recipe import Recipe
from bmm_jit.torch._values import guess

Runner = Callable[[tuple[Any, ...]], Sequence[torch.Tensor]]

_DLPACK_CODES = {torch.bool: 6, torch.bfloat16: 4, torch.float8_e4m3fn: 10, torch.float8_e5m2: 12}


_workers = Workers()
_tuning = threading.Lock()


class _Example:
    """A tensor with no data, and the sizes that a fake one was traced with."""

    def __init__(self, x: torch.Tensor) -> None:
        shape, strides = tuple(map(guess, x.shape)), tuple(map(guess, x.stride()))
        self.size, self.stride = shape.__getitem__, strides.__getitem__
        number = 2 if x.dtype.is_floating_point else 0 if x.dtype.is_signed else 1
        code = _DLPACK_CODES.get(x.dtype, number)
        self.layout = shape, strides, code, x.itemsize * 8, guess(x.storage_offset()) * x.itemsize


def _find_allocator(device: torch.device) -> Callable[..., torch.Tensor]:
    """It takes a shape, strides and a dtype."""
    if device.type == "cuda" and torch.cuda.device_count() > 1:
        return lambda shape, strides, dtype: torch.empty_strided(
            shape, strides, dtype=dtype, device=device
        )
    # Inductor's allocators pass the dispatcher by, but know only the current device.
    allocate: Callable[..., torch.Tensor]
    allocate = getattr(torch._C._dynamo.guards, f"_empty_strided_{device.type}")
    return allocate


class Variant:
    """A worker compiles it for the sizes of `inputs`, which may be fake. A call may have others."""

    def __init__(
        self,
        recipe: Recipe,
        load: Callable[[], _native.Program],
        inputs: Sequence[Any],
        *,
        tunes: bool,
    ) -> None:
        self.seconds, self._recipe = 0.0, recipe
        self._gpu = recipe.device.index if recipe.device.type == "cuda" else None
        self._examples = [_Example(x) if isinstance(x, torch.Tensor) else guess(x) for x in inputs]
        self._layouts = [x.layout for x in self._examples if isinstance(x, _Example)]
        self._layouts += [((max(n, 0),), (0,), 0, 8, 0) for n in recipe.measure(self._examples)[0]]
        self.compiled = _workers.submit(functools.partial(self._compile, load, tunes=tunes))

    def _compile(self, load: Callable[[], _native.Program], *, tunes: bool) -> None:
        start = time.perf_counter()
        self._native = load()
        with _tuning if tunes else threading.Lock():  # Two tuners would time each other.
            self._native.prepare_layouts(self._layouts, self._gpu)
        self.seconds = time.perf_counter() - start

    def describe(self) -> list[dict[str, Any]]:
        return list(json.loads(self._native.describe_layouts(self._layouts, self._gpu)))

    def _bind(self, inputs: Sequence[Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """The further arguments of a call, and what allocates each of its results."""
        lengths, layouts = self._recipe.measure(inputs)
        if any(length < 0 for length in lengths):
            raise bmm_jit.ArgumentError("a number is negative")
        allocate = _find_allocator(self._recipe.device)
        return (
            tuple([allocate((length,), (0,), torch.int8) for length in lengths]),
            tuple(
                [
                    x and functools.partial(allocate, *x, dtype)
                    for x, dtype in zip(layouts, self._recipe.results, strict=True)
                ]
            ),
        )

    def get_runner(self, fallback: Runner, *, fixed: bool) -> Runner:
        """Waits for the compiler, and raises its error. `fallback` gets what cannot be bound."""
        self.compiled.result()
        run, framework, screen = self._native.run, _frameworks.get(_frameworks.Torch), Screen()
        positions = [position for position, dtype in enumerate(self._recipe.inputs) if dtype]
        takes_numbers = len(positions) != len(self._recipe.inputs)
        known = self._bind(self._examples) if fixed else None

        def runner(inputs: tuple[Any, ...]) -> Sequence[torch.Tensor]:
            tensors = tuple([inputs[i] for i in positions]) if takes_numbers else inputs
            for guard in screen.guards:
                if guard(*tensors):
                    break
            else:
                if not screen.admit(tensors):
                    return fallback(inputs)
            try:
                further, allocators = known or self._bind(inputs)
                return run(tensors + further, framework, allocators)
            except bmm_jit.IndexRangeError:
                self._recipe.build_module(writes=False)(*inputs)  # It raises eager's own error.
                raise
            except bmm_jit.ArgumentError:
                if any(map(_frameworks.lacks_memory, filter(is_plain, tensors))):
                    raise  # ATen would read it all the same.
            return fallback(inputs)

        return runner
