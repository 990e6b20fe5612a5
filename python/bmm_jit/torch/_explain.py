"""`bmm_jit.explain`: what the "bmm" backend makes of a call, and what that gains."""

import contextlib
import copy
import dataclasses
import functools
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch._dynamo import utils
from torch.utils import _pytree as pytree

import bmm_jit
from bmm_jit.torch._backend import Backend
from bmm_jit.torch._graph import CompiledGraph
from bmm_jit.torch._report import Break, Explanation
from bmm_jit.torch._settings import Settings
from bmm_jit.torch._snapshot import Snapshot
from bmm_jit.torch._steps import list_graphs, locate
from bmm_jit.torch._stopwatch import Stopwatch
from bmm_jit.torch._tracer import Tracer

_ROUNDS = 5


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
    return statistics.median(measure(calls) for _ in range(_ROUNDS))


def _copy(x: torch.Tensor) -> torch.Tensor:
    twin = copy.deepcopy(x.detach()).requires_grad_(x.requires_grad)
    # These are what `mark_dynamic` and its kin leave.
    vars(twin).update({name: mark for name, mark in vars(x).items() if name.startswith("_dynamo_")})
    return twin


def _describe_break(cause: Any) -> Break:
    frames = [(frame.filename, frame.lineno, frame.line) for frame in cause.user_stack]
    return Break(cause.reason.strip().partition("\n")[0], locate(frames))


@contextlib.contextmanager
def _compile(
    fn: Callable[..., Any], settings: Settings, watch: Stopwatch
) -> Iterator[tuple[Any, list[tuple[str, CompiledGraph]]]]:
    """A function of `args` and `kwargs`, and the graphs that its calls compile."""
    seen: list[tuple[str, CompiledGraph]] = []
    tracer = Tracer(fn, Backend(lambda *graph: seen.append(graph), settings, watch.tap))
    try:
        yield tracer.wrap(), seen
    finally:
        tracer.forget()
        seen.clear()  # Dynamo keeps each backend.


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
    args, kwargs = pytree.tree_map_only(torch.Tensor, functools.cache(_copy), (args, kwargs))
    settings, watch = Settings.parse(None, options), Stopwatch()
    eager_call = functools.partial(fn, *args, **kwargs)
    with contextlib.ExitStack() as stack:
        snapshot = Snapshot(fn, args, kwargs)
        stack.callback(snapshot.restore)
        eager_call()
        changes = snapshot.find_changes()
        restore = functools.partial(snapshot.restore, changes)
        restore()
        eager = _time_warm(eager_call, restore if changes else None)

        before, known = bmm_jit.stats(), len(utils.graph_break_reasons)
        call, seen = stack.enter_context(_compile(fn, settings, watch))
        first = _time(functools.partial(call, args, kwargs))
        restore()
        breaks = tuple(dict.fromkeys(map(_describe_break, utils.graph_break_reasons[known:])))
        compiles, hits = (bmm_jit.stats()[x] - before[x] for x in ("compiles", "disk_hits"))
        later = _time_warm(functools.partial(call, args, kwargs), restore if changes else None)

        if settings.cudagraphs or settings.background:  # A replay has no steps to time.
            plain = dataclasses.replace(settings, cudagraphs=False, background=False)
            call, seen = stack.enter_context(_compile(fn, plain, watch))
        for number in range(2 * _ROUNDS):
            watch.measure(functools.partial(call, args, kwargs), eager=number >= _ROUNDS)
            restore()
        graphs = tuple(x for phase, graph in seen for x in list_graphs(phase, graph, watch))
        watch.clear()
    return Explanation(graphs, breaks, compiles, hits, first, later, eager)
