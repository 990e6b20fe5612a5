"""Turns the products of a chain so that the first one's result is the second one's lhs.

`einsum` gives its factors in either order, and `vmap` adds dimensions to their rows. The compiler
chains (q @ k) @ v, where both products have one dimension of rows, and the rest is their batch.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from jax.extend.core import JaxprEqn, Var

from bmm_jit._partition import WIDEST_HEAD, Kind
from bmm_jit._scalars import HALF_TYPES
from bmm_jit.jax._jaxpr import Atom, type_of
from bmm_jit.jax._rule import Turn, element_of

Sources = Mapping[Var, tuple[JaxprEqn, Kind]]


def list_dims(product: JaxprEqn, side: int) -> tuple[list[int], list[int], list[int]]:
    """A factor's dimensions: those of the batch, the free ones, and those that are summed."""
    summed, batch = (list(map(int, dims[side])) for dims in product.params["dimension_numbers"])
    rank = type_of(product.invars[side]).ndim
    return batch, [dim for dim in range(rank) if dim not in summed + batch], summed


def _measure(product: JaxprEqn, side: int, dims: Sequence[int]) -> float:
    """A symbolic size counts as larger than any other."""
    sizes = (type_of(product.invars[side]).shape[dim] for dim in dims)
    return math.prod(size if isinstance(size, int) else math.inf for size in sizes)


def look_behind(view: JaxprEqn, dim: int) -> int | None:
    """The dimension of its operand that `dim` of its result is."""
    if view.primitive.name == "transpose":
        return int(view.params["permutation"][dim])
    old, new = (type_of(x).shape for x in (view.invars[0], view.outvars[0]))
    places = {(math.prod(old[:each]), size): each for each, size in enumerate(old)}
    return places.get((math.prod(new[:dim]), new[dim]))


@dataclass(frozen=True)
class Origin:
    """Where dimensions of a value lie in the result of a product, so many ops before it."""

    product: JaxprEqn
    dims: list[int | None]
    distance: int

    def locate(self, number: int) -> tuple[int, int] | None:
        """The factor that one of `dims` is a free dimension of, and which."""
        free = [(side, dim) for side in (0, 1) for dim in list_dims(self.product, side)[1]]
        places = dict(enumerate(free, len(list_dims(self.product, 0)[0])))
        dim = self.dims[number]
        return None if dim is None else places.get(dim)


def _keeps_elements(operand: Atom, result: Atom, kind: Kind) -> bool:
    old, new = type_of(operand), type_of(result)
    return bool(old.size == new.size if kind == Kind.VIEW else old.shape == new.shape)


def find_origin(factor: Atom, dims: Sequence[int], sources: Sources) -> Origin | None:
    """Follows the pointwise ops and views that keep all of the factor's elements."""
    pending, seen = [(factor, list[int | None](dims), 0)], set[Var]()
    for atom, places, distance in pending:
        if not isinstance(atom, Var) or atom in seen or atom not in sources:
            continue
        seen.add(atom)
        eqn, kind = sources[atom]
        if eqn.primitive.name == "dot_general":
            return Origin(eqn, places, distance)
        if kind == Kind.VIEW:
            places = [None if dim is None else look_behind(eqn, dim) for dim in places]
        if kind in (Kind.VIEW, Kind.POINTWISE):
            whole = [x for x in eqn.invars if _keeps_elements(x, atom, kind)]
            pending += [(x, places, distance + 1) for x in whole]
    return None


def _link(last: JaxprEqn, side: int, sources: Sources) -> tuple[int, dict[Var, Turn]] | None:
    """The length of the chain that ends in this factor of `last`, and its products' turns."""
    factor, (batch, free, summed) = last.invars[side], list_dims(last, side)
    columns = _measure(last, 1 - side, list_dims(last, 1 - side)[1])
    if len(summed) != 1 or columns > WIDEST_HEAD:
        return None
    # With no batch, all the rows have the same rhs, and so they stay together.
    rows = sorted(free, key=lambda dim: _measure(last, side, [dim]))[-1:] if batch else []
    origin = find_origin(factor, summed + rows, sources)
    streamed = origin and origin.locate(0)
    if not origin or not streamed:
        return None
    first, own = origin.product, origin.locate(1) if rows else None
    if _measure(first, 0, list_dims(first, 0)[2]) > WIDEST_HEAD:
        return None
    lhs = 1 - streamed[0]
    return origin.distance, {
        first.outvars[0]: Turn(lhs, own[1] if own and own[0] == lhs else None),
        last.outvars[0]: Turn(side, rows[0] if rows else None),
    }


def find_turns(eqns: Sequence[tuple[JaxprEqn, Kind]], *, on_cpu: bool) -> dict[Var, Turn]:
    """By the result of each product that is in a chain."""
    elements = {*HALF_TYPES, "f32"} if on_cpu else HALF_TYPES
    sources = {var: (eqn, kind) for eqn, kind in eqns for var in eqn.outvars}
    links = [
        link
        for eqn, _ in eqns
        if eqn.primitive.name == "dot_general"
        for side in (0, 1)
        if element_of(eqn.invars[side]) in elements and (link := _link(eqn, side, sources))
    ]
    turns: dict[Var, Turn] = {}
    # Of two chains that share a product, the one with more ops between its products saves more.
    for _, link_turns in sorted(links, key=lambda x: -x[0]):
        if turns.keys().isdisjoint(link_turns):
            turns |= link_turns
    return turns
