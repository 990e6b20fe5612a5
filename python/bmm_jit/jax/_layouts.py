"""JAX's views, and its ops that move elements."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

from jax import lax

from bmm_jit._indexing import Places, count, pad, put, take
from bmm_jit._ir import Shape, Size, Tensor
from bmm_jit._partition import Kind
from bmm_jit._scalars import HALF_TYPES, Scalar, is_float
from bmm_jit.jax._jaxpr import type_of
from bmm_jit.jax._rule import Call, Rule

# A GPU thread makes its updates one after the other, unless they are whole rows.
_MAX_UPDATES, _MAX_ROWS, _NARROWEST_ROW = 256, 1024, 32


def _reshape(call: Call, x: Tensor) -> Tensor:
    return call.f.reshape(x, call.shape)


def _broadcast(call: Call, x: Tensor) -> Tensor:
    return call.f.broadcast(
        _align(call, x, call.get_dims("broadcast_dimensions"), len(call.shape)), call.shape
    )


def _align(call: Call, x: Tensor, places: Sequence[int], rank: int) -> Tensor:
    """`x` with its dimensions at `places` among `rank`."""
    sizes = dict(zip(places, x.shape, strict=True))
    ordered = call.f.transpose(x, sorted(range(x.rank), key=places.__getitem__))
    return call.f.reshape(ordered, [sizes.get(dim, 1) for dim in range(rank)])


def _slice(call: Call, x: Tensor) -> Tensor:
    steps = call.get_dims("strides") if call.params["strides"] else [1] * x.rank
    return call.f.slice(x, call.params["start_indices"], steps, call.shape)


def _split(call: Call, x: Tensor) -> list[Tensor]:
    starts = [0, *itertools.accumulate(call.params["sizes"])]
    return [
        call.f.slice(
            x,
            [start if dim == call.params["axis"] else 0 for dim in range(x.rank)],
            [1] * x.rank,
            type_of(part).shape,
        )
        for start, part in zip(starts, call.eqn.outvars, strict=False)
    ]


def _reverse(call: Call, x: Tensor) -> Tensor:
    steps = [-1 if dim in call.params["dimensions"] else 1 for dim in range(x.rank)]
    offsets = [size - 1 if step < 0 else 0 for size, step in zip(x.shape, steps, strict=True)]
    return call.f.slice(x, offsets, steps, x.shape)


def _iota(call: Call) -> Tensor:
    numbers = count(call.f, call.shape, call.params["dimension"])
    return call.f.broadcast(call.f.convert(numbers, call.element), call.shape)


def _pad(call: Call, x: Tensor, value: Tensor) -> Tensor:
    widths = {dim: (low, high) for dim, (low, high, _) in enumerate(call.params["padding_config"])}
    return pad(call.f, x, value, widths)


def _start_at(
    call: Call, start: Tensor, last: Size, window: Tensor | None, *, clips: bool
) -> Tensor:
    """The indices of a `window` from `start`. Past `last`, that is clipped, or they are all -1."""
    ends = [] if isinstance(last, int) else [call.f.reshape(call.f.iota(1, last), [])]

    def add(first: Scalar, *others: Scalar) -> Scalar:
        end, offset = (others[0], others[1:]) if ends else (last, others)
        first = (first.minimum(1 << 62) if first.element == "u64" else first).to("i64")
        clipped = first.maximum(0).minimum(end)
        index = sum(offset, clipped)
        return index if clips else clipped.compare("oeq", first).select(index, -1)

    return call.f.map(add, start, *ends, *filter(None, [window]))


def _find_window(call: Call, x: Tensor, starts: Sequence[Tensor], shape: Shape) -> Places:
    return [
        dim
        if size == whole
        else _start_at(call, start, whole - size, count(call.f, shape, dim), clips=True)
        for dim, (start, size, whole) in enumerate(zip(starts, shape, x.shape, strict=True))
    ]


def _dynamic_slice(call: Call, x: Tensor, *starts: Tensor) -> Tensor:
    if x.shape == call.shape:
        return x
    return take(call.f, x, _find_window(call, x, starts, call.shape), call.shape)


def _dynamic_update_slice(call: Call, x: Tensor, update: Tensor, *starts: Tensor) -> Tensor:
    if x.shape == update.shape:
        return update
    return put(call.f, x, _find_window(call, x, starts, update.shape), update)


def _locate(call: Call, x: Tensor, indices: Tensor, shape: Shape) -> Places:
    """For a gather or a scatter of elements that have `shape`."""
    windows, collapsed, indexed, batches, own = (
        list(map(int, each)) for each in call.params["dimension_numbers"]
    )
    outer = [dim for dim in range(len(shape)) if dim not in windows]
    follows = dict(
        zip((dim for dim in range(x.rank) if dim not in collapsed + batches), windows, strict=True)
    )
    follows |= {dim: outer[index] for dim, index in zip(batches, own, strict=True)}
    clips = call.params["mode"] != lax.GatherScatterMode.FILL_OR_DROP

    def place(dim: int) -> Tensor | int:
        length = shape[follows[dim]] if dim in follows else 1
        window = count(call.f, shape, follows[dim]) if dim in follows else None
        if dim not in indexed:
            return follows[dim] if window and length == x.shape[dim] else window or call.f.iota(1)
        offsets = [*[0] * (indices.rank - 1), indexed.index(dim)]
        starts = call.f.slice(indices, offsets, [1] * indices.rank, [*indices.shape[:-1], 1])
        starts = _align(call, call.f.reshape(starts, indices.shape[:-1]), outer, len(shape))
        return _start_at(call, starts, x.shape[dim] - length, window, clips=clips)

    return [place(dim) for dim in range(x.rank)]


def _gather(call: Call, x: Tensor, indices: Tensor) -> Tensor:
    fill: Any = call.params["fill_value"]
    if call.params["mode"] == lax.GatherScatterMode.FILL_OR_DROP:
        fill = float(fill) if is_float(call.element) else int(fill)
    else:
        fill = 0
    return take(call.f, x, _locate(call, x, indices, call.shape), call.shape, fill=fill)


def _scatter(flag: str, call: Call, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    places = _locate(call, x, indices, updates.shape)
    wide = "f32" if flag == "add" and x.element in HALF_TYPES else x.element
    result = put(
        call.f, call.f.convert(x, wide), places, call.f.convert(updates, wide), flag, "skip"
    )
    return call.f.convert(result, x.element)


def _has_indices(call: Call) -> bool:
    return (
        bool(call.params["dimension_numbers"][2])
        and call.params["mode"] != lax.GatherScatterMode.ONE_HOT
    )


def _is_quick(call: Call, updates: Shape, row: int) -> bool:
    most = _MAX_ROWS if row >= _NARROWEST_ROW else _MAX_UPDATES
    return call.platform == "cpu" or math.prod(updates) // row <= most


def _serves_scatter(call: Call) -> bool:
    shape = type_of(call.eqn.invars[2]).shape
    row = math.prod(shape[dim] for dim in call.params["dimension_numbers"][0])
    return _has_indices(call) and call.element != "i1" and _is_quick(call, shape, row)


def _serves_update(call: Call) -> bool:
    shape = type_of(call.eqn.invars[1]).shape
    return bool(shape) and _is_quick(
        call, shape, math.prod(n for n, whole in zip(shape, call.shape, strict=True) if n == whole)
    )


_HINTS = ("dimension_numbers", "indices_are_sorted", "unique_indices", "mode")
_SCATTERS = (*_HINTS, "update_jaxpr", "update_consts")

RULES = {
    "broadcast_in_dim": Rule(Kind.VIEW, _broadcast, ("broadcast_dimensions", "shape", "sharding")),
    "copy": Rule(Kind.VIEW, _reshape),
    "pvary": Rule(Kind.VIEW, _reshape, ("axes",)),
    "name": Rule(Kind.VIEW, _reshape, ("name",)),
    "reshape": Rule(Kind.VIEW, _reshape, ("new_sizes", "sharding")),
    "squeeze": Rule(Kind.VIEW, _reshape, ("dimensions",)),
    "stop_gradient": Rule(Kind.VIEW, _reshape),
    "transpose": Rule(
        Kind.VIEW,
        lambda call, x: call.f.transpose(x, call.get_dims("permutation")),
        ("permutation",),
    ),
    "slice": Rule(Kind.VIEW, _slice, ("start_indices", "limit_indices", "strides")),
    "split": Rule(Kind.VIEW, _split, ("sizes", "axis")),
    "rev": Rule(Kind.VIEW, _reverse, ("dimensions",)),
    "iota": Rule(Kind.POINTWISE, _iota, ("dtype", "shape", "dimension", "sharding")),
    "concatenate": Rule(
        Kind.INDEXING,
        lambda call, *parts: call.f.concat(parts, call.params["dimension"]),
        ("dimension",),
    ),
    "pad": Rule(
        Kind.INDEXING,
        _pad,
        ("padding_config",),
        lambda call: not any(x[2] for x in call.params["padding_config"]),
    ),
    "dynamic_slice": Rule(Kind.INDEXING, _dynamic_slice, ("slice_sizes",)),
    "dynamic_update_slice": Rule(Kind.INDEXING, _dynamic_update_slice, (), _serves_update),
    "gather": Rule(Kind.INDEXING, _gather, (*_HINTS, "slice_sizes", "fill_value"), _has_indices),
    "scatter": Rule(
        Kind.INDEXING, functools.partial(_scatter, ""), (*_HINTS, "update_consts"), _serves_scatter
    ),
    "scatter-add": Rule(
        Kind.INDEXING, functools.partial(_scatter, "add"), _SCATTERS, _serves_scatter
    ),
}
