"""A region's program for one setting of the precision flags."""

import functools
import json
import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any

import torch

import bmm_jit
from bmm_jit import _frameworks, _native
from bmm_jit._workers import Workers
from bmm_jit.torch._binding import Screen, is_plain
from bmm_jit.torch._examples import Example, list_neighbours, make_examples
from bmm_jit.torch._recipe import Recipe

Runner = Callable[[tuple[Any, ...]], Sequence[torch.Tensor]]

_workers = Workers()
_tuning = threading.Lock()


def _find_allocator(device: torch.device) -> Callable[..., torch.Tensor]:
    """It takes a shape, strides and a dtype."""
    if device.type == "cuda" and torch.cuda.device_count() > 1:
        return lambda shape, strides, dtype: torch.empty_strided(
            shape, strides, dtype=dtype, device=device
        )
    # Inductor's allocators pass the dispatcher by, but know only the current device.
    name = f"_empty_strided_{device.type}"
    allocate: Callable[..., torch.Tensor] = getattr(torch._C._dynamo.guards, name)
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
        self._examples = make_examples(inputs)
        self._layouts = self._lay_out(self._examples)
        self.compiled = _workers.submit(functools.partial(self._compile, load, tunes=tunes))
        # A CPU's classes share most of their kernels. Sizes that the region refuses are no error.
        self._ahead = [
            _workers.submit(functools.partial(self._compile_ahead, load, examples))
            for examples in (list_neighbours(inputs) if self._gpu is not None else [])
        ]

    def _lay_out(self, examples: Sequence[Any]) -> list[Any]:
        further = [((max(n, 0),), (0,), 0, 8, 0) for n in self._recipe.measure(examples)[0]]
        return [x.layout for x in examples if isinstance(x, Example)] + further

    def _compile_ahead(self, load: Callable[[], _native.Program], examples: Sequence[Any]) -> None:
        load().prepare_layouts(self._lay_out(examples), self._gpu)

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
        futures.wait(self._ahead)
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
