"""ATen's ops that read or write at indices that are data."""

import functools
import math
from typing import Any

import torch
from torch import fx

from bmm_jit._indexing import Places, along, put, take
from bmm_jit._ir import Shape, Size, Tensor
from bmm_jit._partition import Kind
from bmm_jit._scalars import HALF_TYPES
from bmm_jit.torch._rule import Call, Rule, Rules
from bmm_jit.torch._values import guess, is_empty, value_of

aten = torch.ops.aten

# A GPU makes the updates of an element one after the other. Rows are dealt out to many threads, and
# the most updates pay only if each row has few: fewer if it is narrow than if it is summed.
_MAX_UPDATES, _MAX_ROWS, _MAX_TOKENS, _NARROWEST_ROW = 256, 16384, 1024, 32
_MAX_SPREAD, _MAX_DEPTH, _MAX_SUMMED_DEPTH = 1 << 17, 16, 64


def _replace(rank: int, dim: int, index: Tensor) -> Places:
    return [index if each == dim % rank else each for each in range(rank)]


def _line_up(call: Call, x: Tensor, dim: int, index: Tensor) -> Places:
    """For a list of indices along `dim`."""
    flat = call.f.reshape(index, [math.prod(index.shape)])
    return _replace(x.rank, dim, along(call.f, flat, dim % x.rank, x.rank))


def _trim(call: Call, x: Tensor, shape: Shape, but: int | None = None) -> Tensor:
    """The corner of `x` that has `shape`, and is whole along `but`."""
    sizes = list(shape)
    if but is not None:
        sizes[but] = x.shape[but]
    return call.f.slice(x, [0] * x.rank, [1] * x.rank, sizes)


def _spread(call: Call, x: Tensor, indices: list[Tensor | None]) -> tuple[Places, list[Size]]:
    """As NumPy indexes: the places, and the shape of what they name."""
    given = {dim: index for dim, index in enumerate(indices) if index}
    common = call.f.map(lambda *values: values[0], *given.values()).shape
    first = min(given) if max(given) - min(given) + 1 == len(given) else 0
    shape = [size for dim, size in enumerate(x.shape) if dim not in given]
    rank, end = len(shape) + len(common), first + len(common)
    others = iter([*range(first), *range(end, rank)])
    places = [
        along(call.f, given[dim], end - given[dim].rank, rank) if dim in given else next(others)
        for dim in range(x.rank)
    ]
    return places, [*shape[:first], *common, *shape[first:]]


def _embed(call: Call, weight: Tensor, ids: Tensor, *_: Any) -> Tensor:
    return take(call.f, weight, [along(call.f, ids, 0, ids.rank + 1), ids.rank], call.shape)


def _index_select(call: Call, x: Tensor, dim: int, index: Tensor) -> Tensor:
    return take(call.f, x, _line_up(call, x, dim, index), call.shape)


def _gather(call: Call, x: Tensor, dim: int, index: Tensor) -> Tensor:
    return take(call.f, _trim(call, x, call.shape, dim), _replace(x.rank, dim, index), call.shape)


def _index(call: Call, x: Tensor, indices: list[Tensor | None]) -> Tensor:
    return take(call.f, x, *_spread(call, x, indices), wrap=True)


def _put(call: Call, dest: Tensor, places: Places, updates: Tensor, *flags: str) -> Tensor:
    """Sums are rounded once, unless that would mean a pass over what is updated in place."""
    f, in_place = call.f, any(x.target == aten.copy_.default for x in call.node.users)
    if "add" not in flags or dest.element not in HALF_TYPES or in_place:
        return put(f, dest, places, updates, *flags)
    total = put(f, f.convert(dest, "f32"), places, updates, *flags)
    return f.convert(total, dest.element)


def _index_put(
    call: Call, x: Tensor, indices: list[Tensor | None], values: Tensor, add: bool
) -> Tensor:
    places, shape = _spread(call, x, indices)
    values = call.f.reshape(values, values.shape[max(values.rank - len(shape), 0) :])
    return _put(call, x, places, call.f.broadcast(values, shape), "wrap", "add" * add)


def _put_rows(
    flag: str, call: Call, x: Tensor, dim: int, index: Tensor, source: Tensor | float
) -> Tensor:
    shape = list(x.shape)
    shape[dim] = math.prod(index.shape)
    updates = call.f.broadcast(call.cast(source), shape)
    return _put(call, x, _line_up(call, x, dim, index), updates, flag)


def _scatter(
    flag: str, call: Call, x: Tensor, dim: int, index: Tensor, source: Tensor | float
) -> Tensor:
    if 0 in index.shape:
        return x
    source = call.cast(source)
    updates = (
        _trim(call, source, index.shape) if source.rank else call.f.broadcast(source, index.shape)
    )
    corner = _put(
        call, _trim(call, x, index.shape, dim), _replace(x.rank, dim, index), updates, flag
    )
    return call.f.insert(corner, x, [0] * x.rank, [1] * x.rank)


def _embed_backward(
    call: Call, grad: Tensor, ids: Tensor, _count: Size, padding: int, _scale: bool
) -> Tensor:
    count = math.prod(ids.shape)
    grad, ids = call.f.reshape(grad, [count, grad.shape[-1]]), call.f.reshape(ids, [count, 1])
    if padding >= 0:
        grad = call.f.map(lambda x, token: token.compare("une", padding).select(x, 0), grad, ids)
    return _put(call, call.fill(0), [ids, 1], grad, "add")


def _refuse_take(_node: fx.Node, x: torch.Tensor, *rest: Any) -> str | None:
    """The first tensors after `x` are the indices."""
    given = next(y for y in rest if isinstance(y, list | torch.Tensor))
    indices = [y for y in (given if isinstance(given, list) else [given]) if y is not None]
    if not indices or any(y.dtype not in (torch.int32, torch.int64) for y in indices):
        return "it indexes by a mask"
    return "it indexes a scalar or an empty tensor" if not x.dim() or is_empty(x) else None


def _refuse_gather(node: fx.Node, x: torch.Tensor, dim: int, index: torch.Tensor) -> str | None:
    return _refuse_take(node, x, index) if index.dim() == x.dim() else "it indexes by a scalar"


def _count_quick(x: torch.Tensor, row: int, *, sums: bool = False, least: int = _MAX_ROWS) -> int:
    """The most updates of whole rows of `x`, of so many elements. `sums` have one index."""
    depth = _MAX_SUMMED_DEPTH * sums
    if row < _NARROWEST_ROW:
        depth, least = _MAX_DEPTH, _MAX_UPDATES
    return max(min(depth * guess(x.numel()) // max(row, 1), _MAX_SPREAD), least)


def _refuse_put(node: fx.Node, x: torch.Tensor, updates: int, most: int) -> str | None:
    if node.kwargs.get("alpha", 1) != 1:
        return "it scales its updates"
    if x.dtype == torch.bool and ("add" in str(node.target) or node.args[-1] is True):
        return "it adds booleans"
    if x.is_cuda and updates > most:
        return "too many updates to make in order on a GPU"
    return None


def _refuse_index_put(
    node: fx.Node, x: torch.Tensor, indices: list[Any], values: torch.Tensor, add: bool
) -> str | None:
    if reason := _refuse_take(node, x, indices):
        return reason
    given = {dim: list(map(guess, y.shape)) for dim, y in enumerate(indices) if y is not None}
    row = math.prod(guess(size) for dim, size in enumerate(x.shape) if dim not in given)
    if values.dtype != x.dtype:
        return "it converts its input"
    updates = torch.broadcast_shapes(*given.values()).numel()
    return _refuse_put(node, x, updates, _count_quick(x, row, sums=add and len(given) == 1))


def _refuse_rows(
    node: fx.Node, x: torch.Tensor, dim: int, index: torch.Tensor, source: Any
) -> str | None:
    if reason := _refuse_take(node, x, index):
        return reason
    row = guess(x.numel()) // guess(x.shape[dim])
    most = _count_quick(x, row, sums=node.target == aten.index_add.default)
    return _refuse_put(node, x, guess(index.numel()), most)


def _refuse_scatter(
    node: fx.Node, x: torch.Tensor, dim: int, index: torch.Tensor, source: Any
) -> str | None:
    if reason := _refuse_gather(node, x, dim, index):
        return reason
    most = _count_quick(x, 1) if x.dim() == 1 else _MAX_UPDATES
    return _refuse_put(node, x, guess(index.shape[dim]), most)


def _refuse_embed_backward(
    node: fx.Node, grad: torch.Tensor, ids: torch.Tensor, *rest: Any
) -> str | None:
    if rest[2] or not isinstance(rest[1], int):
        return "it scales by frequency, or has a symbolic padding index"
    table, row = value_of(node), guess(grad.shape[-1])
    most = _count_quick(table, row, sums=True, least=_MAX_TOKENS)
    # One token may have most of the updates, and only long rows are summed in registers.
    return _refuse_put(
        node, table, guess(ids.numel()), most if row >= _NARROWEST_ROW else _MAX_UPDATES
    )


def _rows(flag: str) -> Rule:
    return Rule(Kind.INDEXING, functools.partial(_put_rows, flag), _refuse_rows)


def _elements(flag: str) -> Rule:
    return Rule(Kind.INDEXING, functools.partial(_scatter, flag), _refuse_scatter)


RULES: Rules = {
    aten.embedding.default: Rule(Kind.INDEXING, _embed, _refuse_take),
    aten.index_select.default: Rule(Kind.INDEXING, _index_select, _refuse_take),
    aten.gather.default: Rule(Kind.INDEXING, _gather, _refuse_gather),
    **dict.fromkeys(
        [aten.index.Tensor, aten._unsafe_index.Tensor], Rule(Kind.INDEXING, _index, _refuse_take)
    ),
    aten.index_put.default: Rule(Kind.INDEXING, _index_put, _refuse_index_put),
    aten.index_copy.default: _rows(""),
    aten.index_add.default: _rows("add"),
    **dict.fromkeys([aten.index_fill.int_Scalar, aten.index_fill.int_Tensor], _rows("wrap")),
    **dict.fromkeys([aten.scatter.src, aten.scatter.value], _elements("")),
    aten.scatter_add.default: _elements("add"),
    aten.embedding_dense_backward.default: Rule(
        Kind.INDEXING, _embed_backward, _refuse_embed_backward
    ),
}
