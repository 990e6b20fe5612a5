"""How a function is timed."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch

Inputs = Sequence[torch.Tensor]
Timer = Callable[[], float]

# More than three times an H100's L2, so that no call finds its inputs there.
_ROTATE_BYTES = 160 << 20
_MAX_SETS = 32


def draw_sets(draw: Callable[[], Inputs]) -> list[Inputs]:
    """The sets of inputs that calls rotate over."""
    first = draw()
    count = math.ceil(_ROTATE_BYTES / sum(x.nbytes for x in first)) if first[0].is_cuda else 1
    return [first, *(draw() for _ in range(min(count, _MAX_SETS) - 1))]


def wall_us(function: Callable[..., Any], sets: Sequence[Inputs], calls: int) -> float:
    """The wall time of a call, with the device's work."""
    wait: Callable[[], None] = torch.cuda.synchronize if sets[0][0].is_cuda else lambda: None
    wait()
    start = time.perf_counter()
    for call in range(calls):
        function(*sets[call % len(sets)])
    wait()
    return (time.perf_counter() - start) / calls * 1e6


def count_calls(call_us: float, sets: Sequence[Inputs], budget_us: float) -> int:
    """A whole number of rotations that takes about `budget_us`."""
    return len(sets) * max(1, min(128, int(budget_us / call_us)) // len(sets))


def make_timer(function: Callable[..., Any], sets: Sequence[Inputs], calls: int) -> Timer:
    """On a GPU the calls are replayed as a CUDA graph, which leaves out the host's time."""
    if not sets[0][0].is_cuda:
        return lambda: wall_us(function, sets, max(calls, 3))
    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin(capture_error_mode="thread_local")
        for call in range(calls):
            function(*sets[call % len(sets)])
        graph.capture_end()

    def replay() -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / calls * 1e3

    return replay
