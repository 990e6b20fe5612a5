"""A region's program for one set of sizes and precision flags."""

import functools
import json
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import _disable_current_modes

import bmm_jit
from bmm_jit import _frameworks
from bmm_jit._workers import Workers
from bmm_jit.torch._binding import Screen, is_plain
from bmm_jit.torch._ops import (
    ELEMENTS,
    Translator,
    get_order,
    get_results,
    is_rearrangement,
    value_of,
)
from bmm_jit.torch._recipe import Recipe

Runner = Callable[[tuple[Any, ...]], Sequence[torch.Tensor]]

_DLPACK_CODES = {torch.bool: 6, torch.bfloat16: 4, torch.float8_e4m3fn: 10, torch.float8_e5m2: 12}


class Layout(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int


_workers = Workers()
_tuning = threading.Lock()


def _trace(recipe: Recipe, signature: Sequence[Any]) -> fx.Graph:
    """The recipe's graph, with the sizes and strides that eager would give each value."""
    graph = recipe.build_graph()
    with (
        _disable_current_modes(),
        torch.inference_mode(False),
        torch.no_grad(),
        torch._C._DisableAutocast(),
        enable_python_dispatcher(),
        FakeTensorMode() as mode,
    ):
        mode.cache_enabled = False  # PyTorch would keep each op at each size for ever.
        for node, x, dtype in zip(graph.nodes, signature, recipe.inputs, strict=False):
            if dtype:
                x = torch.empty_strided(x.shape, x.strides, dtype=dtype, device=recipe.device)
            node.meta["val"] = x
        for node in graph.nodes:
            if node.op == "call_function":
                given: Any = fx.node.map_arg((node.args, node.kwargs), value_of)
                node.meta["val"] = node.target(*given[0], **given[1])
    return graph


def _make_allocator(like: torch.Tensor) -> Callable[[], torch.Tensor]:
    shape, strides, device = tuple(like.shape), like.stride(), like.device
    if device.type == "cuda" and torch.cuda.device_count() > 1:
        return functools.partial(
            torch.empty_strided, shape, strides, dtype=like.dtype, device=device
        )
    # Inductor's allocators pass the dispatcher by, but know only the current device.
    allocate = getattr(torch._C._dynamo.guards, f"_empty_strided_{device.type}")
    return functools.partial(allocate, shape, strides, like.dtype)


class Variant:
    """Is translated at once, and compiled by a worker.

    `signature` has a `Layout` for each tensor, and the value of each number.
    """

    def __init__(
        self, recipe: Recipe, signature: Sequence[Any], options: dict[str, str], *, tf32: bool
    ) -> None:
        self.seconds, self._options = 0.0, options
        try:
            self._translate(recipe, signature, tf32=tf32)
        except Exception as error:  # PyTorch can still run the ops, or raise its own error.
            self.compiled: Future[None] = Future()
            self.compiled.set_exception(bmm_jit.CompileError(f"cannot translate them: {error!r}"))
        else:
            self.compiled = _workers.submit(self._compile)

    def _translate(self, recipe: Recipe, signature: Sequence[Any], *, tf32: bool) -> None:
        graph = _trace(recipe, signature)
        translator = Translator(tf32=tf32)
        for node in graph.nodes:
            if any(isinstance(x, torch.Tensor) for x in get_results(node)):
                translator.add(node)

        # A program's results are row-major, so each is returned in eager's memory order,
        # and views of it are left to the strides of the tensor that receives it.
        outputs: Any = graph.output_node().args[0]
        self._allocators = tuple(_make_allocator(value_of(node)) for node in outputs)
        self._strides = [value_of(node).stride() for node in outputs]
        results = []
        for node in outputs:
            while is_rearrangement(node):
                node = node.all_input_nodes[0]
            order = get_order(value_of(node))
            results.append(translator.function.transpose(translator.tensors[node], order))
        self._text = translator.function.finish(results)

        self._gpu = recipe.device.index if recipe.device.type == "cuda" else None
        self._positions = [position for position, dtype in enumerate(recipe.inputs) if dtype]
        self._takes_numbers = len(self._positions) != len(signature)
        self._layouts = [
            (x.shape, x.strides, self._code(dtype), dtype.itemsize * 8, x.offset * dtype.itemsize)
            for x, dtype in zip(signature, recipe.inputs, strict=True)
            if dtype in ELEMENTS
        ]

    @staticmethod
    def _code(dtype: torch.dtype) -> int:
        return _DLPACK_CODES.get(dtype, 2 if dtype.is_floating_point else 0)

    def _compile(self) -> None:
        start = time.perf_counter()
        self._native = bmm_jit.compile(self._text, name="<torch.compile>", **self._options)._native
        tunes = self._options.get("autotune") == "true"
        with _tuning if tunes else threading.Lock():  # Two tuners would time each other.
            self._native.prepare_layouts(self._layouts, self._gpu)
        self.seconds = time.perf_counter() - start

    def describe(self) -> list[dict[str, Any]]:
        return list(json.loads(self._native.describe_layouts(self._layouts, self._gpu)))

    def get_runner(self, fallback: Runner) -> Runner:
        """Waits for the compiler, and raises its error. `fallback` gets what cannot be bound."""
        self.compiled.result()
        run, allocators, positions = self._native.run, self._allocators, self._positions
        framework, takes_numbers = _frameworks.get(_frameworks.Torch), self._takes_numbers
        screen = Screen()

        def runner(inputs: tuple[Any, ...]) -> Sequence[torch.Tensor]:
            tensors = tuple([inputs[i] for i in positions]) if takes_numbers else inputs
            for guard in screen.guards:
                if guard(*tensors):
                    break
            else:
                if not screen.admit(tensors):
                    return self._lay_out(fallback(inputs))
            try:
                return run(tensors, framework, allocators)
            except bmm_jit.ArgumentError:
                if any(map(_frameworks.lacks_memory, filter(is_plain, tensors))):
                    raise  # ATen would read it all the same.
            return self._lay_out(fallback(inputs))

        return runner

    def _lay_out(self, results: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Gives PyTorch's results the traced strides, which later views count on."""
        return [
            x
            if x.layout != torch.strided or x.stride() == strides
            else x.new_empty_strided(x.shape, strides).copy_(x)
            for x, strides in zip(results, self._strides, strict=True)
        ]
