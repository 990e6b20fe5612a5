"""`bmm_jit.explain`: what the "bmm" backend makes of a call, and what that gains."""

import collections
import copy
import functools
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

import bmm_jit
from bmm_jit.torch import _svg
from bmm_jit.torch._backend import Backend
from bmm_jit.torch._graph import CompiledGraph
from bmm_jit.torch._region import Region
from bmm_jit.torch._settings import Settings
from bmm_jit.torch._snapshot import Snapshot
from bmm_jit.torch._tracer import Tracer


@dataclass(frozen=True)
class Kernel:
    """A fused op. Its helpers, such as the sum after a split of K, are not listed."""

    product: bool
    sizes: tuple[int, int, int, int]
    """The batch, M, N and K."""
    schedule: str

    @property
    def runner(self) -> str:
        return "cuBLAS" if "family = cublas" in self.schedule else "generated"

    def __str__(self) -> str:
        reduces = self.sizes[3] > 1 or "family = row" in self.schedule
        kind = "product" if self.product else "reduction" if reduces else "pointwise"
        return f"{kind} {'x'.join(map(str, self.sizes))}, {self.runner}: {self.schedule}"


@dataclass(frozen=True)
class Step:
    """One native call, or one op that is left to PyTorch."""

    ops: tuple[str, ...]
    reads: tuple[int, ...]
    """The steps of the same graph whose results it reads."""
    reason: str | None = None
    """Why PyTorch runs it; None for a native call."""
    kernels: tuple[Kernel, ...] = ()
    compile_seconds: float = 0
    """The time to plan it, and to compile or find its kernels. Equal steps share that."""


@dataclass(frozen=True)
class Graph:
    phase: str
    """inference, forward or backward."""
    steps: tuple[Step, ...]


@dataclass(frozen=True, repr=False)
class Explanation:
    graphs: tuple[Graph, ...]
    compiles: int
    disk_hits: int
    """Kernels that the first call compiled, or read from disk. Others were in memory."""
    first_call_seconds: float
    seconds: float
    eager_seconds: float

    def __repr__(self) -> str:
        return "\n".join(self._list_lines())

    def _list_lines(self) -> Iterator[str]:
        for number, graph in enumerate(self.graphs, 1):
            yield f"Graph {number} of {len(self.graphs)} ({graph.phase})"
            steps = collections.Counter(
                Step(x.ops, (), x.reason, x.kernels, x.compile_seconds) for x in graph.steps
            )
            for step, count in steps.items():
                if not step.reason:
                    yield f"  {count} x native call: {', '.join(step.ops)}"
                    yield from (f"      {kernel}" for kernel in step.kernels)
                    yield f"      ready in {step.compile_seconds * 1e3:.0f} ms"
            for step, count in steps.items():
                if step.reason:
                    yield f"  {count} x left to PyTorch: {', '.join(step.ops)} ({step.reason})"
        if not self.graphs:
            yield "Dynamo captured no graph."
        yield f"Kernels:     {self.compiles} compiled, {self.disk_hits} read from the disk cache"
        yield f"First call:  {self.first_call_seconds:.2f} s, with tracing and compiling"
        yield (
            f"Later calls: {self.seconds * 1e6:.1f} us, and eager {self.eager_seconds * 1e6:.1f} us"
            f" ({self.eager_seconds / self.seconds:.2f}x eager's speed)"
        )

    def svg(self) -> str:
        """The steps as boxes, in the order in which they run, with arrows for their data."""
        boxes: list[_svg.Box] = []
        for number, graph in enumerate(self.graphs, 1):
            boxes.append(_svg.Box([f"Graph {number} ({graph.phase})"], "none", []))
            first = len(boxes)
            for step in graph.steps:
                lines = [", ".join(step.ops), *map(str, step.kernels), step.reason or ""]
                fill = "#eeeeee" if step.reason else "#d5ecd4"
                boxes.append(_svg.Box(lines, fill, [first + index for index in step.reads]))
        return _svg.draw(boxes)

    _repr_svg_ = svg


def _describe_region(region: Region) -> dict[str, Any]:
    fields: dict[str, Any] = {"ops": tuple(region.ops)}
    for variant in region.variants.values():
        if error := variant.compiled.exception():
            return {**fields, "reason": str(error)}
        fields["compile_seconds"] = variant.seconds
        fields["kernels"] = tuple(
            Kernel(op["product"], (op["batch"], op["m"], op["n"], op["k"]), op["schedule"])
            for op in variant.describe()
        )
    return fields


def _list_steps(graph: CompiledGraph) -> tuple[Step, ...]:
    described = {region: _describe_region(region) for region in set(graph.regions.values())}
    steps: list[Step] = []
    sources: dict[fx.Node, tuple[int, ...]] = {}
    for node in graph.module.graph.nodes:
        reads = tuple(sorted({step for x in node.all_input_nodes for step in sources[x]}))
        sources[node] = (len(steps),)
        if node in graph.regions:
            steps.append(Step(reads=reads, **described[graph.regions[node]]))
        elif node in graph.left:
            name, reason = graph.left[node]
            steps.append(Step((name,), reads, reason))
        else:
            sources[node] = reads
    return tuple(steps)


def _time(call: Callable[[], Any], calls: int = 1) -> float:
    def wait() -> None:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()

    wait()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    wait()
    return (time.perf_counter() - start) / calls


def _time_warm(call: Callable[[], Any], undo: Callable[[], None] | None) -> float:
    """If a call changes anything, each is timed alone and then undone."""

    def measure(calls: int) -> float:
        seconds = _time(call, 1 if undo else calls)
        if undo:
            undo()
        return seconds

    measure(2)
    calls = max(1, min(100, int(0.02 / measure(1))))
    return statistics.median(measure(calls) for _ in range(5))


def explain(
    fn: Callable[..., Any],
    /,
    *args: Any,
    options: Mapping[str, object] | None = None,
    **kwargs: Any,
) -> Explanation:
    """Compiles `fn(*args, **kwargs)` with the "bmm" backend, and times it beside eager.

    `fn` is called many times, on copies of the tensors among the arguments. What it changes in
    tensors, objects and random number generators is undone, from a copy in the host's memory.
    """

    @functools.cache
    def copy_tensor(x: torch.Tensor) -> torch.Tensor:
        return copy.deepcopy(x.detach()).requires_grad_(x.requires_grad)

    args, kwargs = pytree.tree_map_only(torch.Tensor, copy_tensor, (args, kwargs))
    seen: list[tuple[str, CompiledGraph]] = []
    backend = Backend(lambda *graph: seen.append(graph), Settings.parse(None, options))
    tracer = Tracer(fn, backend)
    eager_call = functools.partial(fn, *args, **kwargs)
    compiled_call = functools.partial(tracer.wrap(), args, kwargs)
    snapshot = Snapshot(fn, args, kwargs)
    try:
        eager_call()
        changes = snapshot.find_changes()
        snapshot.restore(changes)
        undo = functools.partial(snapshot.restore, changes) if changes else None
        eager = _time_warm(eager_call, undo)
        before = bmm_jit.stats()
        first = _time(compiled_call)
        snapshot.restore(changes)
        graphs = tuple(Graph(phase, _list_steps(graph)) for phase, graph in seen)
        compiles, hits = (bmm_jit.stats()[x] - before[x] for x in ("compiles", "disk_hits"))
        later = _time_warm(compiled_call, undo)
    finally:
        snapshot.restore()
        tracer.forget()
        seen.clear()  # Dynamo keeps each backend.
    return Explanation(graphs, compiles, hits, first, later, eager)
