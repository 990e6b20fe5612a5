"""ATen's views and fills, and its ops that move elements to places that sizes decide."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._sympy.functions import Max

from bmm_jit import _indexing
from bmm_jit._ir import Shape, Size, Tensor
from bmm_jit._partition import Kind
from bmm_jit._scalars import Scalar, is_float
from bmm_jit.torch._pointwise import convert
from bmm_jit.torch._rule import Call, Rule, Rules
from bmm_jit.torch._values import is_empty, value_of

aten = torch.ops.aten

# Each part that no kernel writes in place takes a launch.
_MAX_PARTS = 16

RESHAPES = {
    *(aten.view.default, aten._unsafe_view.default, aten.unsqueeze.default),
    *(aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims),
    *(aten.alias.default, aten.detach.default),
}


def _swapped(rank: int, first: int, second: int) -> list[int]:
    order = list(range(rank))
    if rank:
        order[first], order[second] = order[second], order[first]
    return order


# From the input's rank and the op's other arguments to a permutation.
PERMUTES: dict[Any, Callable[..., list[int]]] = {
    aten.t.default: lambda rank: _swapped(rank, 0, -1),
    aten.transpose.int: _swapped,
    aten.permute.default: lambda rank, dims: [dim % rank for dim in dims],
}

# The argument, or else the number, that fills the result.
_FILLS: dict[Any, int | str] = {
    **dict.fromkeys([aten.zeros.default, aten.zeros_like.default, aten.new_zeros.default], "0"),
    **dict.fromkeys(
        [aten.empty.memory_format, aten.empty_like.default, aten.new_empty.default], "0"
    ),
    **dict.fromkeys([aten.ones.default, aten.ones_like.default, aten.new_ones.default], "1"),
    **dict.fromkeys([aten.full.default, aten.full_like.default, aten.fill.Scalar], 1),
    aten.zero.default: "0",
    aten.scalar_tensor.default: 0,
    aten.new_full.default: 2,
}


def _reshape(call: Call, x: Tensor, *_: Any) -> Tensor:
    return call.f.reshape(x, call.shape)


def _permute(get_order: Callable[..., list[int]], call: Call, x: Tensor, *rest: Any) -> Tensor:
    return call.f.transpose(x, get_order(x.rank, *rest))


def _fill(source: int | str, call: Call, *arguments: Any) -> Tensor:
    return call.fill(int(source) if isinstance(source, str) else arguments[source])


def _count(call: Call, *arguments: Any) -> Tensor:
    start, step = (arguments[0], [*arguments, 1][2]) if len(arguments) > 1 else (0, 1)
    if step == 1 and not is_float(call.element):
        return call.cast(call.f.iota(call.shape[0], start))
    wide = (
        "i64"
        if not is_float(call.element)
        else "f64"
        if call.is_cpu or call.element == "f64"
        else "f32"
    )
    offset = start if isinstance(start, int | float) else 0
    numbers = call.f.iota(call.shape[0], 0 if offset is start else start)
    return call.map(
        lambda n: convert(n.to(wide) * step + offset, call.element, cpu=call.is_cpu), numbers
    )


def _refuse_count(node: fx.Node, *arguments: Any) -> str | None:
    start, step = (arguments[0], [*arguments, 1][2]) if len(arguments) > 1 else (0, 1)
    if isinstance(step, torch.SymInt) or (isinstance(start, torch.SymInt) and step != 1):
        return "a symbolic step"
    if value_of(node).is_floating_point():
        # Eager's CPU kernel rounds where each of its vectors starts.
        return (
            "eager rounds it midway on the CPU"
            if value_of(node).is_cpu and value_of(node).itemsize < 4
            else None
        )
    return "it converts its input" if float in map(type, (start, step)) else None


def _get_window(shape: Shape, dim: int, start: Size, step: int) -> tuple[list[Size], list[int]]:
    """A symbolic `start` has a known sign."""
    offsets: list[Size] = [0] * len(shape)
    steps = [1] * len(shape)
    if start is not None and (start < 0 if isinstance(start, int) else start.is_negative):
        start += shape[dim]
        start = max(start, 0) if isinstance(start, int) else Max(start, 0)
    offsets[dim], steps[dim] = start or 0, step
    return offsets, steps


def _with(shape: Shape, dim: int, size: Size) -> list[Size]:
    result = list(shape)
    result[dim] = size
    return result


def _slice(call: Call, x: Tensor, dim: int, start: Size, _end: Size, step: int) -> Tensor:
    return call.f.slice(x, *_get_window(x.shape, dim, start, step), call.shape)


def _select(call: Call, x: Tensor, dim: int, index: Size) -> Tensor:
    line = call.f.slice(x, *_get_window(x.shape, dim, index, 1), _with(x.shape, dim, 1))
    return call.f.reshape(line, call.shape)


def _insert(
    call: Call, x: Tensor | Shape, update: Tensor, dim: int, start: Size, _end: Size, step: int
) -> Tensor:
    dest = x if isinstance(x, Tensor) else call.fill(0)
    return call.f.insert(call.cast(update), dest, *_get_window(call.shape, dim, start, step))


def _insert_line(call: Call, x: Tensor | Shape, update: Tensor, dim: int, index: Size) -> Tensor:
    return _insert(call, x, call.f.reshape(update, _with(call.shape, dim, 1)), dim, index, None, 1)


def _refuse_window(place: int, _node: fx.Node, *arguments: Any) -> str | None:
    """The argument at `place` is the start, and the one after the next a step."""
    start, step = arguments[place], [*arguments, 1, 1][place + 2]
    if isinstance(step, torch.SymInt):
        return "a symbolic step"
    if (
        not isinstance(start, torch.SymInt)
        or start.node.expr.is_negative
        or statically_known_true(start >= 0)
    ):
        return None
    return "a start that may count from either end"


def _flip(call: Call, x: Tensor, dims: list[int]) -> Tensor:
    steps = [-1 if dim in dims or dim - x.rank in dims else 1 for dim in range(x.rank)]
    offsets = [size - 1 if step < 0 else 0 for size, step in zip(x.shape, steps, strict=True)]
    return call.f.slice(x, offsets, steps, x.shape)


def _repeat(call: Call, x: Tensor, counts: list[Size]) -> Tensor:
    sizes = [*[1] * (len(counts) - x.rank), *x.shape]
    x = call.f.reshape(x, [n for size in sizes for n in (1, size)])
    pairs = [n for pair in zip(counts, sizes, strict=True) for n in pair]
    return call.f.reshape(call.f.broadcast(x, pairs), call.shape)


def _concat(call: Call, parts: list[Tensor], dim: int) -> Tensor:
    kept = [call.cast(x) for x in parts if 0 not in x.shape]
    if not kept:
        return call.fill(0)
    # In the order of the result's memory, so that the parts are written where they belong.
    f, order = call.f, call.order
    whole = f.concat([f.transpose(x, order) for x in kept], order.index(dim % len(order)))
    return f.transpose(whole, [order.index(each) for each in range(len(order))])


def _stack(call: Call, parts: list[Tensor], dim: int) -> Tensor:
    return _concat(call, [call.f.reshape(x, _with(call.shape, dim, 1)) for x in parts], dim)


def _refuse_concat(_node: fx.Node, parts: list[torch.Tensor], _dim: int) -> str | None:
    return f"more than {_MAX_PARTS} parts" if len(parts) > _MAX_PARTS else None


def _pad(call: Call, x: Tensor, widths: list[Size], value: Size | float) -> Tensor:
    pairs = zip(widths[::2], widths[1::2], strict=True)
    dims = reversed(range(x.rank))
    return _indexing.pad(call.f, x, call.cast(value), dict(zip(dims, pairs, strict=False)))


def _extend(
    place: Callable[[Scalar, Scalar], Scalar], call: Call, x: Tensor, widths: list[Size]
) -> Tensor:
    """`place` takes an index that may lie outside a dimension, and the last that does not."""
    f = call.f
    places: list[Tensor | int] = list(range(x.rank))
    for dim, before in zip(reversed(range(x.rank)), widths[::2], strict=False):
        numbers = _indexing.count(f, call.shape, dim, -before)
        places[dim] = f.map(place, numbers, f.iota(1, x.shape[dim] - 1))
    return _indexing.take(f, x, places, call.shape)


def _roll(call: Call, x: Tensor, shifts: list[int], dims: list[int]) -> Tensor:
    for shift, dim in zip(shifts, dims, strict=True):
        length = x.shape[dim]
        cut = length - shift % length
        parts = [(cut, length - cut), (0, cut)]
        x = call.f.concat(
            [
                call.f.slice(x, *_get_window(x.shape, dim, start, 1), _with(x.shape, dim, size))
                for start, size in parts
            ],
            dim % x.rank,
        )
    return x


def _refuse_roll(_node: fx.Node, x: torch.Tensor, shifts: list[int], dims: list[int]) -> str | None:
    if len(shifts) != len(dims) or not x.dim() or is_empty(x):
        return "it rolls a flat or empty tensor"
    known = all(isinstance(n, int) for n in (*shifts, *(x.shape[dim] for dim in dims)))
    return None if known else "a symbolic number"


def _triangle(predicate: str, call: Call, x: Tensor, diagonal: Size) -> Tensor:
    rows = _indexing.count(call.f, x.shape[-2:], 0, diagonal)
    columns = call.f.iota(x.shape[-1])
    return call.map(
        lambda x, row, column: column.compare(predicate, row).select(x, 0), x, rows, columns
    )


def _windowed(kind: Kind, build: Callable[..., Tensor], place: int) -> Rule:
    return Rule(kind, build, functools.partial(_refuse_window, place))


_EXTENSIONS: dict[str, Callable[[Scalar, Scalar], Scalar]] = {
    "replication": lambda index, last: index.maximum(0).minimum(last),
    "reflection": lambda index, last: last - abs(last - abs(index)),
}

RULES: Rules = {
    **dict.fromkeys([*RESHAPES, aten.reshape.default], Rule(Kind.VIEW, _reshape)),
    **{op: Rule(Kind.VIEW, functools.partial(_permute, x)) for op, x in PERMUTES.items()},
    aten.expand.default: Rule(Kind.VIEW, lambda call, x, _: call.fill(x)),
    aten.slice.Tensor: _windowed(Kind.VIEW, _slice, 2),
    aten.select.int: _windowed(Kind.VIEW, _select, 2),
    **{op: Rule(Kind.FILL, functools.partial(_fill, x)) for op, x in _FILLS.items()},
    **dict.fromkeys(
        [aten.arange.default, aten.arange.start, aten.arange.start_step],
        Rule(Kind.FILL, _count, _refuse_count),
    ),
    **dict.fromkeys([aten.clone.default, aten.lift_fresh_copy.default], Rule(Kind.COPY, _reshape)),
    aten.flip.default: Rule(Kind.COPY, _flip),
    aten.repeat.default: Rule(Kind.COPY, _repeat),
    **dict.fromkeys(
        [aten.copy.default, aten.fill.Tensor],
        Rule(Kind.POINTWISE, lambda call, _, x, *__: call.fill(x)),
    ),
    aten.tril.default: Rule(Kind.POINTWISE, functools.partial(_triangle, "ole")),
    aten.triu.default: Rule(Kind.POINTWISE, functools.partial(_triangle, "oge")),
    aten.cat.default: Rule(Kind.INDEXING, _concat, _refuse_concat),
    aten.stack.default: Rule(Kind.INDEXING, _stack, _refuse_concat),
    aten.roll.default: Rule(Kind.INDEXING, _roll, _refuse_roll),
    aten.constant_pad_nd.default: Rule(Kind.INDEXING, _pad),
    **{
        getattr(aten, f"{name}_pad{rank}d").default: Rule(
            Kind.INDEXING, functools.partial(_extend, place)
        )
        for name, place in _EXTENSIONS.items()
        for rank in (1, 2, 3)
    },
    aten.slice_scatter.default: _windowed(Kind.INDEXING, _insert, 3),
    aten.select_scatter.default: _windowed(Kind.INDEXING, _insert_line, 3),
    aten.slice_backward.default: _windowed(
        Kind.INDEXING, lambda call, grad, x, *rest: _insert(call, x, grad, *rest), 3
    ),
    aten.select_backward.default: _windowed(
        Kind.INDEXING, lambda call, grad, x, *rest: _insert_line(call, x, grad, *rest), 3
    ),
}
