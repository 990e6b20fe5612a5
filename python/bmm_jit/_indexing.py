"""Reading and writing at indices that are data, for the front ends.

Both go by `places`, which has for each dimension of a table either the indices into it, which
broadcast to the elements that are moved, or the dimension of those elements that it follows.
"""

import math
from collections.abc import Sequence
from typing import cast

from bmm_jit._ir import Function, Shape, Size, Tensor
from bmm_jit._scalars import Region, Scalar, Table

Places = Sequence[Tensor | int]


def along(f: Function, x: Tensor, dim: int, rank: int) -> Tensor:
    """`x` with its dimensions from `dim` on, among `rank`."""
    return f.reshape(x, [*[1] * dim, *x.shape, *[1] * (rank - dim - x.rank)])


def count(f: Function, shape: Shape, dim: int, start: Size = 0) -> Tensor:
    """The index along `dim` of each element of a tensor of `shape`, plus `start`."""
    return along(f, f.iota(shape[dim], start), dim, len(shape))


def _arrange(places: Places) -> tuple[list[int], list[Tensor], list[int]]:
    """The table's dimensions, the indexed ones first; those indices; what the rest follow."""
    indexed = {dim: x for dim, x in enumerate(places) if isinstance(x, Tensor)}
    followed = dict(sorted((x, dim) for dim, x in enumerate(places) if isinstance(x, int)))
    return [*indexed, *followed.values()], list(indexed.values()), list(followed)


def take(
    f: Function,
    x: Tensor,
    places: Places,
    shape: Shape,
    *,
    wrap: bool = False,
    fill: float | None = None,
) -> Tensor:
    order, indices, followed = _arrange(places)
    rest = [size if dim in followed else 1 for dim, size in enumerate(shape)]
    table = f.transpose(x, order)
    table = f.reshape(table, [*table.shape[: len(indices)], *rest])

    def look_up(_: Region, values: list[Scalar]) -> Scalar:
        return cast(Table, values[0]).look_up(values[1:], wrap=wrap, fill=fill)

    return f.pointwise([table, *indices], shape, look_up, indexed=len(indices))


def put(f: Function, dest: Tensor, places: Places, updates: Tensor, *flags: str) -> Tensor:
    """`flags` are those of `Function.scatter`."""
    order, indices, followed = _arrange(places)
    ordered = [dim for dim in range(updates.rank) if dim not in followed]
    lengths = [updates.shape[dim] for dim in ordered]

    def line_up(x: Tensor) -> Tensor:
        x = f.transpose(along(f, x, updates.rank - x.rank, updates.rank), ordered + followed)
        rest = x.shape[len(ordered) :]
        if all(size == 1 for size in x.shape[: len(ordered)]):
            return f.reshape(x, [1, *rest])
        return f.reshape(f.broadcast(x, [*lengths, *rest]), [math.prod(lengths), *rest])

    indices = [line_up(f.convert(x, "i64")) for x in indices]
    lined = f.convert(line_up(updates), dest.element)
    result = f.scatter(lined, f.transpose(dest, order), indices, *flags)
    return f.transpose(result, [order.index(dim) for dim in range(dest.rank)])


def pad(f: Function, x: Tensor, value: Tensor, widths: dict[int, tuple[Size, Size]]) -> Tensor:
    """`widths` has what is added before and after some dimensions, or taken away."""
    widths = {dim: pair for dim, pair in widths.items() if pair != (0, 0)}
    shape = [size + sum(widths.get(dim, ())) for dim, size in enumerate(x.shape)]
    sizes = [size for pair in widths.values() for size in pair]
    return f.composite("pad", [x, value], list(widths), [(shape, x.element)], sizes=sizes)[0]
