"""Finds two products with a softmax between them, whose gradients can be braids."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var

from bmm_jit._partition import MOST_KEYS_PER_ROW, WIDEST_HEAD, Kind
from bmm_jit._scalars import HALF_TYPES
from bmm_jit.jax._chains import Sources, find_origin, list_dims, look_behind
from bmm_jit.jax._jaxpr import Atom, Values, substitute, type_of, variables
from bmm_jit.jax._ops import classify
from bmm_jit.jax._rule import element_of

_CAST = "convert_element_type"
_REARRANGEMENTS = ("broadcast_in_dim", "copy", "pvary", "reshape", "squeeze", "transpose")
# A selection of this number, or a lower one, is taken for a mask.
_HIGHEST_FILL = -9e3

Dims = Sequence[int | None]


@dataclass(frozen=True)
class Product:
    eqn: JaxprEqn
    lhs: int
    """The operand that is the queries, or the weights."""
    rows: int
    """The dimension of that operand which counts the queries."""
    columns: int
    """The dimension of the other one which counts the keys, or a value's elements."""


@dataclass(frozen=True)
class Attention:
    eqns: list[JaxprEqn]
    """All its ops. Each use of a value from outside reads a variable of its own."""
    inputs: dict[Var, Var]
    """From those variables to the values."""
    first: Product
    second: Product
    sources: list[JaxprEqn]
    """What a kernel would rather compute than read: masks, and repeated keys."""
    scoring: list[JaxprEqn]
    """From the first product to the softmax."""
    views: list[JaxprEqn]
    """From the softmax to the second product."""
    after: list[JaxprEqn]
    """The views that alone read the second product. Its result is saved as they lay it out."""
    hiding: list[tuple[JaxprEqn, int]]
    """The end of `scoring` from its first selection of `fill`, each with the scores' operand."""
    fill: float
    own: set[Var]
    """The first product, and all that follows from it before the second."""

    @property
    def result(self) -> Var:
        return self.eqns[-1].outvars[0]

    def evaluate(self, *inputs: Any) -> Any:
        """By the ops as they are written."""
        values = Values(zip(self.inputs, inputs, strict=True))
        for eqn in self.eqns:
            values.evaluate(eqn)
        return values[self.result]

    def restrict(self, inputs: Sequence[Any], wanted: Sequence[int]) -> Callable[..., Any]:
        """`evaluate`, as a function of the inputs with these numbers."""
        return lambda *moving: self.evaluate(*substitute(inputs, wanted, moving))


def _name(eqn: JaxprEqn | None) -> str | None:
    return eqn.primitive.name if eqn else None


def _rearranges(eqn: JaxprEqn) -> bool:
    return _name(eqn) in _REARRANGEMENTS and type_of(eqn.invars[0]).size == _count(eqn)


def _count(eqn: JaxprEqn) -> int:
    return int(type_of(eqn.outvars[0]).size)


def _recasts(eqn: JaxprEqn) -> bool:
    elements = {element_of(x) for x in (*eqn.invars, *eqn.outvars)}
    return _name(eqn) == _CAST and elements <= {*HALF_TYPES, "f32"}


def _look_behind(view: JaxprEqn, dim: int) -> int | None:
    """None also if nothing changes along `dim`."""
    if type_of(view.outvars[0]).shape[dim] == 1:
        return None
    if _name(view) != "broadcast_in_dim":
        return look_behind(view, dim)
    places = list(view.params["broadcast_dimensions"])
    kept = dim in places and type_of(view.invars[0]).shape[places.index(dim)] > 1
    return places.index(dim) if kept else None


class _Finder:
    def __init__(self, jaxpr: Jaxpr) -> None:
        kinds = ((eqn, classify(eqn, "cuda")) for eqn in jaxpr.eqns)
        self._sources: Sources = {
            x: (eqn, kind) for eqn, kind in kinds if kind for x in eqn.outvars
        }
        self._places = {var: at for at, eqn in enumerate(jaxpr.eqns) for var in eqn.outvars}
        self._readers: dict[Var, list[JaxprEqn | None]] = {
            x: [None] for x in variables(jaxpr.outvars)
        }
        for eqn in jaxpr.eqns:
            for var in variables(eqn.invars):
                self._readers.setdefault(var, []).append(eqn)
        self._costs: dict[Var, int] = {}
        for var in self._sources:
            self._costs[var] = self._estimate_cost(var)

    def _get(self, atom: Atom) -> JaxprEqn | None:
        source = None if isinstance(atom, Literal) else self._sources.get(atom)
        return source and source[0]

    def _walk(self, atom: Atom, passes: Callable[[JaxprEqn], bool]) -> tuple[list[JaxprEqn], Atom]:
        """The ops of one operand that lead to `atom`, the last one first, and where they start."""
        path = []
        while (eqn := self._get(atom)) and passes(eqn):
            path.append(eqn)
            atom = eqn.invars[0]
        return path, atom

    def _reach(self, atoms: Sequence[Atom], passes: Callable[[Var], bool]) -> list[JaxprEqn]:
        """The ops that `atoms` are computed by, as far back as they pass, in their order."""
        pending, found = variables(atoms), dict[int, JaxprEqn]()
        for var in pending:
            if (eqn := self._get(var)) and self._places[var] not in found and passes(var):
                found[self._places[var]] = eqn
                pending += variables(eqn.invars)
        return [found[at] for at in sorted(found)]

    def _list_views_after(self, var: Var) -> Iterator[JaxprEqn]:
        while len(readers := self._readers.get(var, [])) == 1 and (eqn := readers[0]):
            if not _rearranges(eqn) or not self._get(var := eqn.outvars[0]):
                return
            yield eqn

    def _find_number(self, atom: Atom) -> float | None:
        path, start = self._walk(atom, lambda x: _name(x) in (*_REARRANGEMENTS, _CAST))
        if not isinstance(start, Literal):
            return None
        number = type_of(start).dtype.type(start.val)
        for eqn in reversed(path):
            number = number.astype(type_of(eqn.outvars[0]).dtype)
        return float(number)

    def _find_base(self, atom: Atom, dims: Dims, *, is_peak: bool = False) -> tuple[Atom, Dims]:
        """What `atom` is a view or a cast of, and the dimensions there that its `dims` are."""
        while eqn := self._get(atom):
            operands = eqn.invars
            if _name(eqn) in _REARRANGEMENTS:
                dims = [None if dim is None else _look_behind(eqn, dim) for dim in dims]
            elif is_peak and _name(eqn) == "max":
                operands = [x for x in operands if self._find_number(x) != -math.inf]
            # No gradient depends on the maximum.
            elif not _recasts(eqn) and not (is_peak and _name(eqn) == "stop_gradient"):
                break
            if len(operands) != 1:
                break
            (atom,) = operands
        return atom, dims

    def _reduces(self, eqn: JaxprEqn, name: str, dims: Dims) -> bool:
        """Whether its second operand is that reduction of its first, along the last of `dims`."""
        whole, part = eqn.invars
        if type_of(part).ndim != type_of(whole).ndim:
            return False
        result, (*rows, axis) = self._find_base(part, dims, is_peak=name == "reduce_max")
        reduction = self._get(result)
        if not reduction or _name(reduction) != name or axis is not None or None in rows:
            return False
        axis, *others = reduction.params["axes"]
        places = [*(None if dim is None else dim + (dim >= axis) for dim in rows), axis]
        own, terms = self._find_base(whole, dims), self._find_base(reduction.invars[0], places)
        return not others and None not in own[1] and own[0] is terms[0] and own[1] == terms[1]

    def _find_scores(self, weights: Atom, axis: int) -> Atom | None:
        """What `weights` are the softmax of."""
        shape, quotient = type_of(weights).shape, self._get(weights)
        dims: Dims = [*(dim for dim, size in enumerate(shape) if size > 1 and dim != axis), axis]
        if not quotient or _name(quotient) != "div":
            return None
        power = self._get(self._walk(quotient.invars[0], _recasts)[1])
        difference = self._get(power.invars[0]) if power and _name(power) == "exp" else None
        if not difference or _name(difference) != "sub":
            return None
        scores = difference.invars[0]
        pairs = (quotient, "reduce_sum"), (difference, "reduce_max")
        fits = type_of(scores).shape == shape and all(self._reduces(*x, dims) for x in pairs)
        return scores if fits else None

    def _estimate_cost(self, var: Var) -> int:
        """The bytes that are read for `var`, if it is computed again wherever that reads less."""
        eqn, kind = self._sources[var]
        # A 16-bit result might be rounded in one pass, and not in the other.
        exact = element_of(var) not in HALF_TYPES or _name(eqn) in (_CAST, "iota", "select_n")
        if _name(eqn) in _REARRANGEMENTS or (kind == Kind.POINTWISE and exact):
            costs = (self._costs.get(x, _count_bytes(x)) for x in variables(eqn.invars))
            return min(sum(costs), _count_bytes(var))
        return _count_bytes(var)

    def _is_cheap(self, var: Var) -> bool:
        return self._costs[var] < _count_bytes(var)

    def _find_hiding(self, scores: Atom, own: set[Var]) -> tuple[list[tuple[JaxprEqn, int]], float]:
        path, fill, length = list[tuple[JaxprEqn, int]](), None, 0
        while (eqn := self._get(scores)) and scores in own:
            if _name(eqn) == "select_n":
                side = 1 if eqn.invars[1] in own else 2
                number = self._find_number(eqn.invars[3 - side])
                if number is None or not -math.inf < number <= _HIGHEST_FILL:
                    break
                if fill not in (None, number) or type_of(eqn.invars[side]).size != _count(eqn):
                    break
                fill, length = number, len(path) + 1
            elif _rearranges(eqn) or (_recasts(eqn) and element_of(scores) == "f32"):
                side = 0
            else:
                break
            path.append((eqn, side))
            scores = eqn.invars[side]
        return path[:length][::-1], fill or 0.0

    def _match_products(self, last: JaxprEqn, side: int) -> tuple[Product, Product] | None:
        factor, (_, free, summed) = last.invars[side], list_dims(last, side)
        columns = list_dims(last, 1 - side)[1]
        if element_of(factor) not in HALF_TYPES or not free or len(summed + columns) != 2:
            return None
        rows = max(free, key=type_of(factor).shape.__getitem__)
        origin = find_origin(factor, [summed[0], rows], self._sources)
        keys = origin and origin.locate(0)
        if not origin or not keys:
            return None
        first, lhs, queries = origin.product, 1 - keys[0], origin.locate(1)
        (_, free, depth), shape = list_dims(first, lhs), type_of(first.invars[lhs]).shape
        if not free or len(depth) != 1 or element_of(first.invars[lhs]) != element_of(factor):
            return None
        own = queries[1] if queries and queries[0] == lhs else max(free, key=shape.__getitem__)
        heads = shape[depth[0]], type_of(last.invars[1 - side]).shape[columns[0]]
        lengths = type_of(factor).shape[rows], type_of(factor).shape[summed[0]]
        if not all(2 <= size <= WIDEST_HEAD for size in heads) or not all(
            1 < length**2 <= MOST_KEYS_PER_ROW * _count(first) for length in lengths
        ):
            return None
        return Product(first, lhs, own, keys[1]), Product(last, side, rows, columns[0])

    def match(self, last: JaxprEqn, side: int) -> Attention | None:
        """The attention whose weights are this factor of `last`."""
        products = self._get(last.outvars[0]) and self._match_products(last, side)
        if not products:
            return None
        first, second = products
        product, factor = first.eqn.outvars[0], last.invars[side]
        path, weights = self._walk(factor, lambda x: _rearranges(x) or _recasts(x))
        views = [x for x in path if _name(x) != _CAST]
        axis: int | None = list_dims(last, side)[2][0]
        for view in views:
            axis = None if axis is None else _look_behind(view, axis)
        scores = None if axis is None else self._find_scores(weights, axis)
        if not scores or element_of(scores) == "f64":
            return None

        own, between = {product}, list[JaxprEqn]()
        for eqn in self._reach([factor], lambda x: self._places[x] > self._places[product]):
            if not own.isdisjoint(variables(eqn.invars)):
                own.update(eqn.outvars)
                between.append(eqn)
        scoring = self._reach([scores], lambda x: x in own and x is not product)
        if scores not in own or last.invars[1 - side] in own or not all(map(self._scores, scoring)):
            return None
        core = [first.eqn, *between, last]
        outer = [x for eqn in core for x in variables(eqn.invars) if x not in own]
        sources = self._reach(outer, self._is_cheap)
        hiding, fill = self._find_hiding(scores, own)

        inputs, made = dict[Var, Var](), own | {eqn.outvars[0] for eqn in sources}

        def rename(atom: Atom) -> Atom:
            if isinstance(atom, Literal) or atom in made:
                return atom
            inputs[var := Var(atom.aval)] = atom
            return var

        copies = {id(x): x.replace(invars=list(map(rename, x.invars))) for x in sources + core}

        def copy(eqns: Sequence[JaxprEqn]) -> list[JaxprEqn]:
            return [copies[id(eqn)] for eqn in eqns]

        after = list(self._list_views_after(last.outvars[0]))
        return Attention(
            [*copies.values(), *after],
            inputs,
            replace(first, eqn=copies[id(first.eqn)]),
            replace(second, eqn=copies[id(second.eqn)]),
            copy(sources),
            copy(scoring),
            views[::-1],
            after,
            [(copies[id(eqn)], side) for eqn, side in hiding],
            fill,
            own,
        )

    def _scores(self, eqn: JaxprEqn) -> bool:
        """Whether it can be score code. A policy of `checkpoint` may ask for what has a name."""
        pointwise = self._sources[eqn.outvars[0]][1] == Kind.POINTWISE
        return pointwise or _rearranges(eqn) or _name(eqn) == "stop_gradient"


def _count_bytes(var: Var) -> int:
    return int(type_of(var).size * type_of(var).dtype.itemsize)


def find_attention(jaxpr: Jaxpr) -> Iterator[Attention]:
    """Other ops may read what lies between the products."""
    products = [eqn for eqn in jaxpr.eqns if _name(eqn) == "dot_general"]
    if len(products) > 1:
        finder = _Finder(jaxpr)
        yield from filter(None, (finder.match(eqn, side) for eqn in products for side in (0, 1)))
