"""The sizes that a region is compiled for before any call brings them."""

import contextlib
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import torch

from bmm_jit.torch._values import get_size, guess

_DLPACK_CODES = {torch.bool: 6, torch.bfloat16: 4, torch.float8_e4m3fn: 10, torch.float8_e5m2: 12}

# One size of each of a GPU's first classes.
_PROBES = (4, 15, 16, 63, 64, 127, 128, 255, 256, 511, 512, 1023, 1024)


class Example:
    """A tensor with no data. `measure` gives a number for each size of a fake one."""

    def __init__(self, x: torch.Tensor, measure: Callable[[Any], int]) -> None:
        shape, strides = tuple(map(measure, x.shape)), tuple(map(measure, x.stride()))
        self.size = shape.__getitem__
        number = 2 if x.dtype.is_floating_point else 0 if x.dtype.is_signed else 1
        code, offset = _DLPACK_CODES.get(x.dtype, number), measure(x.storage_offset())
        self.layout = shape, strides, code, x.itemsize * 8, offset * x.itemsize


def make_examples(inputs: Sequence[Any], measure: Callable[[Any], int] = guess) -> list[Any]:
    return [Example(x, measure) if isinstance(x, torch.Tensor) else measure(x) for x in inputs]


def list_neighbours(inputs: Sequence[Any]) -> list[list[Any]]:
    """Examples with one dynamic size in another class: the nearest, and one for each idle core."""
    sizes = [
        size
        for x in inputs
        for size in ((*x.shape, *x.stride(), x.storage_offset()) if torch.is_tensor(x) else [x])
        if isinstance(size, torch.SymInt)
    ]
    nodes = {size.node.expr: size.node for size in sizes if size.node.expr.is_Symbol}
    hints = {symbol: node.hint for symbol, node in nodes.items() if node.hint}
    # With many symbols, the next call seldom differs in just one.
    if len(hints) > 2 or not all(size.node.expr.free_symbols <= hints.keys() for size in sizes):
        return []
    changes = sorted(
        (
            (symbol, probe)
            for symbol in hints
            for probe in _PROBES
            if probe in nodes[symbol].shape_env.var_to_range[symbol]
        ),
        key=lambda change: abs(math.log(change[1] / abs(hints[change[0]]))),
    )

    def vary(symbol: Any, probe: int) -> list[Any]:
        def measure(size: Any) -> int:
            expr = get_size(size)
            return int(expr if isinstance(expr, int) else expr.subs(hints | {symbol: probe}))

        return make_examples(inputs, measure)

    neighbours = []
    for change in changes[: len(os.sched_getaffinity(0)) - 1]:
        with contextlib.suppress(ZeroDivisionError):  # A guard rules that size out.
            neighbours.append(vary(*change))
    return neighbours
