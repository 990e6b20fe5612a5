"""Times each kernel and op of compiled graphs while they run, and a region's ops in eager."""

import collections
import functools
import itertools
import statistics
import time
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import fx

from bmm_jit import _native
from bmm_jit.torch._graph import CompiledGraph
from bmm_jit.torch._rewrites import IN_PLACE

aten = torch.ops.aten

# The GPU idles for so long before a launch, so that its time has none of the host's in it.
_HEAD_START_CYCLES = 400_000


class _Laps:
    """Each lap runs from its `start` to the next `start` or `stop`."""

    def __init__(self) -> None:
        self._laps: list[tuple[Hashable, Any, Any]] = []
        self._open: tuple[Hashable, Any] | None = None

    @staticmethod
    def _mark() -> torch.cuda.Event:
        event: Any = torch.cuda.Event(enable_timing=True)
        event.record()
        return event  # type: ignore[no-any-return]

    def stop(self) -> None:
        now = time.perf_counter()
        if self._open:
            key, begin = self._open
            self._laps.append((key, begin, now if isinstance(begin, float) else self._mark()))
            self._open = None

    def start(self, key: Hashable, *, gpu: bool) -> None:
        self.stop()
        if gpu:
            torch.cuda._sleep(_HEAD_START_CYCLES)
        self._open = key, self._mark() if gpu else time.perf_counter()

    def add_up(self) -> dict[Hashable, float]:
        seconds: dict[Hashable, float] = collections.defaultdict(float)
        for key, begin, end in self._laps:
            if isinstance(end, float):
                seconds[key] += end - begin
            else:
                end.synchronize()
                seconds[key] += begin.elapsed_time(end) / 1e3
        return seconds


def _is_on_gpu(*values: Any) -> bool:
    return any(torch.is_tensor(x) and x.is_cuda for x in torch.utils._pytree.tree_leaves(values))


class _Eager(fx.Interpreter):
    """Runs a region's ops, and leaves its inputs as they are."""

    def __init__(self, module: fx.GraphModule, call: fx.Node, laps: _Laps, *, gpu: bool) -> None:
        super().__init__(module)
        self._call, self._laps, self._gpu = call, laps, gpu
        self._numbers = dict(zip(list_ops(module), itertools.count()))

    def run_node(self, n: fx.Node) -> Any:
        if n.op != "call_function":
            return super().run_node(n)
        op: Any = n.target
        args, kwargs = self.fetch_args_kwargs_from_env(n)
        if op == aten.copy_.default:  # Eager's op has written there by itself.
            return args[1]
        if op in IN_PLACE and any(x.target == aten.copy_.default for x in n.users):
            op, args = IN_PLACE[op], (args[0].clone(), *args[1:])
        self._laps.start(
            (self._call, "eager", self._numbers[n]),
            gpu=self._gpu and not getattr(op, "is_view", True),
        )
        try:
            return op(*args, **kwargs)
        finally:
            self._laps.stop()


def list_ops(module: fx.GraphModule) -> list[fx.Node]:
    return [node for node in module.graph.nodes if node.op == "call_function"]


class _Compiled(fx.Interpreter):
    def __init__(self, graph: CompiledGraph, laps: _Laps, *, eager: bool) -> None:
        super().__init__(graph.module)
        self._graph, self._laps, self._eager = graph, laps, eager

    def run_node(self, n: fx.Node) -> Any:
        region = self._graph.regions.get(n)
        if not region and n not in self._graph.left:
            return super().run_node(n)
        args, kwargs = self.fetch_args_kwargs_from_env(n)
        gpu = _is_on_gpu(args, kwargs)
        call = functools.partial(getattr(self, n.op), n.target, args, kwargs)
        if region and self._eager:
            _Eager(region.recipe.module, n, self._laps, gpu=gpu).run(*args)
        try:
            if region:
                return _native.observe_launches(
                    lambda op: self._laps.start((n, "kernel", op), gpu=gpu), call
                )
            self._laps.start((n, "left", 0), gpu=gpu)
            return call()
        finally:
            self._laps.stop()


class Stopwatch:
    """`tap` is for a backend. Then `measure` times the graphs that a call runs."""

    def __init__(self) -> None:
        self._laps: _Laps | None = None
        self._eager = False
        self._samples: dict[Hashable, list[float]] = collections.defaultdict(list)

    def tap(
        self, graph: CompiledGraph, forward: Callable[..., Any], boxed: bool
    ) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            if not self._laps:
                return forward(*arguments)
            interpreter = _Compiled(graph, self._laps, eager=self._eager)
            return interpreter.run(
                *(arguments[0] if boxed else arguments), enable_io_processing=False
            )

        return run

    def measure(self, call: Callable[[], Any], *, eager: bool) -> None:
        """Eager's ops have calls of their own, since they would warm the caches for ours."""
        self._laps, self._eager = (laps := _Laps()), eager
        try:
            call()
        finally:
            self._laps = None
        key: Any
        for key, seconds in laps.add_up().items():
            if (key[1] == "eager") == eager:
                self._samples[key].append(seconds)

    def get(self, node: fx.Node, part: str, number: int = 0) -> float:
        """The seconds of an op that is "left", or of a region's "kernel" or "eager" op."""
        return statistics.median(self._samples.get((node, part, number), [0.0]))

    def clear(self) -> None:
        self._samples.clear()
