"""Writes the bmm dialect as text, for the front ends."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from bmm_jit._scalars import Region, Scalar, Table, is_float, spell

# An int, or an expression of SymPy's or of JAX's.
Size = Any
Shape = Sequence[Size]
Compute = Callable[[Region, list[Scalar]], Scalar]


def _simplify(size: Size) -> Size:
    return size if getattr(size, "free_symbols", not isinstance(size, Real)) else int(size)


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[Size, ...]
    element: str

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> str:
        sizes = "".join(f"{size}x" if isinstance(size, int) else "?x" for size in self.shape)
        return f"tensor<{sizes}{spell(self.element)}>"


def _join(tensors: Sequence[Tensor]) -> tuple[str, str]:
    return ", ".join(x.name for x in tensors), ", ".join(x.type for x in tensors)


class Function:
    """Its arguments come first. A symbolic size is read off them, or else gets one of its own."""

    def __init__(self) -> None:
        self._names = (f"%t{number}" for number in itertools.count())
        self._arguments: list[Tensor] = []
        self._lines: list[str] = []
        self._indices: dict[Size, str] = {}
        self.carried: list[Size] = []
        """For each further argument, the length that it must have. Its bytes are not read."""

    def _name(self, shape: Shape, element: str) -> Tensor:
        return Tensor(next(self._names), tuple(map(_simplify, shape)), element)

    def argument(self, shape: Shape, element: str) -> Tensor:
        self._arguments.append(self._name(shape, element))
        return self._arguments[-1]

    @property
    def next_line(self) -> int:
        """The number that the next op's line will have in the text."""
        return len(self._lines) + 2

    def replace(self, mark: str, text: str) -> None:
        self._lines = [line.replace(mark, text) for line in self._lines]

    def _define(self, op: str) -> str:
        self._lines.append(f"{(name := next(self._names))} = {op}")
        return name

    def _index(self, size: Size) -> str:
        size = _simplify(size)
        if size not in self._indices:
            self._indices[size] = self._compute_index(size)
        return self._indices[size]

    def _read_size(self, x: Tensor, size: Size) -> str:
        dim = self._index(x.shape.index(size))
        return self._define(f"tensor.dim {x.name}, {dim} : {x.type}")

    def _compute_index(self, size: Size) -> str:
        if isinstance(size, int):
            return self._define(f"arith.constant {size} : index")
        for x in self._arguments:
            if size in x.shape:
                return self._read_size(x, size)
        op = {"Add": "addi", "Mul": "muli", "FloorDiv": "floordivsi"}.get(type(size).__name__)
        if not op or not all(x.is_integer for x in size.args):
            self.carried.append(size)
            self.argument([size], "i8")
            return self._compute_index(size)
        operands = [self._index(x) for x in size.args]
        return functools.reduce(lambda a, b: self._define(f"arith.{op} {a}, {b} : index"), operands)

    def check_size(self, x: Tensor, dim: int, message: str) -> None:
        """Refuses a call in which that size of an argument is not what its symbol is elsewhere."""
        own = self._define(f"tensor.dim {x.name}, {self._index(dim)} : {x.type}")
        equal = self._define(f"arith.cmpi eq, {own}, {self._index(x.shape[dim])} : index")
        self._lines.append(f'cf.assert {equal}, "{message}"')

    def _list_sizes(self, shape: Shape) -> str:
        sizes = [self._index(x) for x in map(_simplify, shape) if not isinstance(x, int)]
        return f" sizes({', '.join(sizes)})" if sizes else ""

    def _list_offsets(self, offsets: Shape, steps: Sequence[int]) -> str:
        names = (str(x) if isinstance(x, int) else self._index(x) for x in map(_simplify, offsets))
        return f" at [{', '.join(names)}] by {list(steps)}"

    def _add(self, op: str, types: str, shape: Shape, element: str) -> Tensor:
        result = self._name(shape, element)
        self._lines.append(f"{result.name} = bmm.{op} : {types} -> {result.type}")
        return result

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        if x.shape == tuple(shape):
            return x
        # With another argument's sizes, nothing would show that it is a view of this one.
        dynamic = [size for size in map(_simplify, shape) if not isinstance(size, int)]
        if x in self._arguments and dynamic and all(size in x.shape for size in dynamic):
            sizes = f" sizes({', '.join([self._read_size(x, size) for size in dynamic])})"
        else:
            sizes = self._list_sizes(shape)
        return self._add(f"reshape {x.name}{sizes}", x.type, shape, x.element)

    def transpose(self, x: Tensor, permutation: Sequence[int]) -> Tensor:
        if list(permutation) == sorted(permutation):
            return x
        shape = [x.shape[dim] for dim in permutation]
        return self._add(f"transpose {x.name} {list(permutation)}", x.type, shape, x.element)

    def broadcast(self, x: Tensor, shape: Shape) -> Tensor:
        # Where only one of two equal sizes is known, it is the reader that checks them.
        shape = list(map(_simplify, shape))
        for dim, size in enumerate(x.shape, -x.rank):
            if size != 1 and isinstance(size, int) != isinstance(shape[dim], int):
                shape[dim] = size
        if x.shape == tuple(shape):
            return x
        dims = list(range(len(shape) - x.rank, len(shape)))
        op = f"broadcast {x.name} {dims}{self._list_sizes(shape)}"
        return self._add(op, x.type, shape, x.element)

    def slice(self, x: Tensor, offsets: Shape, steps: Sequence[int], shape: Shape) -> Tensor:
        if x.shape == tuple(shape) and all(step == 1 for step in steps):
            return x
        op = f"slice {x.name}{self._list_offsets(offsets, steps)}{self._list_sizes(shape)}"
        return self._add(op, x.type, shape, x.element)

    def insert(self, update: Tensor, dest: Tensor, offsets: Shape, steps: Sequence[int]) -> Tensor:
        if update.shape == dest.shape and all(step == 1 for step in steps):
            return update
        op = f"bmm.insert {update.name} into {dest.name}{self._list_offsets(offsets, steps)}"
        name = self._define(f"{op} : {update.type} into {dest.type}")
        return Tensor(name, dest.shape, dest.element)

    def concat(self, parts: Sequence[Tensor], dim: int) -> Tensor:
        names, types = _join(parts)
        shape = list(parts[0].shape)
        shape[dim] = sum(x.shape[dim] for x in parts)
        return self._add(f"concat({names}) [{dim}]", f"({types})", shape, parts[0].element)

    def iota(self, length: Size, start: Size = 0) -> Tensor:
        op = "bmm.iota" + (f" from {self._index(start)}" if start != 0 else "")
        type_ = Tensor("", (_simplify(length),), "i64").type
        name = self._define(f"{op}{self._list_sizes([length])} : {type_}")
        return Tensor(name, (_simplify(length),), "i64")

    def fill(self, shape: Shape, value: Callable[[Region], Scalar]) -> Tensor:
        return self.pointwise([], shape, lambda region, _: value(region))

    def scatter(
        self, updates: Tensor, dest: Tensor, indices: Sequence[Tensor], *flags: str
    ) -> Tensor:
        """`flags` are among "add", "wrap" and "skip"."""
        names, types = _join(indices)
        add, wrap, skip = (f" {x}" * (x in flags) for x in ("add", "wrap", "skip"))
        op = f"bmm.scatter{add} {updates.name} into {dest.name}[{names}]{wrap}{skip}"
        name = self._define(f"{op} : {updates.type} into {dest.type}[{types}]")
        return Tensor(name, dest.shape, dest.element)

    def matmul(self, lhs: Tensor, rhs: Tensor, element: str, precision: str = "") -> Tensor:
        """The lhs has the whole batch."""
        op = f"{'matmul' if lhs.rank == 2 else 'batch_matmul'} {lhs.name}, {rhs.name}"
        op += f" precision<{precision}>" if precision and lhs.element == "f32" else ""
        return self._add(op, f"{lhs.type}, {rhs.type}", (*lhs.shape[:-1], rhs.shape[-1]), element)

    def grouped_matmul(
        self, lhs: Tensor, rhs: Tensor, ends: Tensor, element: str, precision: str = ""
    ) -> Tensor:
        """An rhs with a matrix for each group cuts the rows, and any other the sum."""
        op = f"grouped_matmul {lhs.name}, {rhs.name} groups {ends.name}"
        op += f" precision<{precision}>" if precision and lhs.element == "f32" else ""
        shape = (*ends.shape[: 3 - rhs.rank], lhs.shape[0], rhs.shape[-1])
        return self._add(op, _join([lhs, rhs, ends])[1], shape, element)

    def composite(
        self,
        name: str,
        inputs: Sequence[Tensor],
        dims: Sequence[int],
        types: Sequence[tuple[Shape, str]],
        *,
        number: float | None = None,
        sizes: Shape = (),
    ) -> list[Tensor]:
        """The results of what `--bmm-decompose` knows by `name`, which have `types`."""
        names, given = _join(inputs)
        op = f'bmm.composite "{name}"({names}) dims {list(dims)}'
        op += "" if number is None else f" numbers [{float(number):.17e}]"
        op += f" sizes({', '.join(map(self._index, sizes))})" if sizes else ""
        results = [self._name(*each) for each in types]
        self._lines.append(f"{_join(results)[0]} = {op} : ({given}) -> ({_join(results)[1]})")
        return results

    def reduce(self, name: str, x: Tensor, dims: Sequence[int], element: str) -> Tensor:
        """By a composite of one input and one result, which lacks `dims`."""
        kept = [1 if dim in dims else size for dim, size in enumerate(x.shape)]
        (total,) = self.composite(name, [x], dims, [(kept, element)])
        return self.reshape(total, [size for dim, size in enumerate(kept) if dim not in dims])

    def pointwise(
        self, inputs: Sequence[Tensor], shape: Shape, compute: Compute, indexed: int = 0
    ) -> Tensor:
        """The first input is a `Table` if some of its dimensions are `indexed`."""
        region = Region()
        elements = [Scalar(region, f"%e{i}", x.element) for i, x in enumerate(inputs)]
        arguments = [f"{x.name}: {spell(x.element)}" for x in elements]
        if indexed:
            elements[0] = table = Table(region, "%e0", inputs[0].element, indexed)
            arguments[0] = f"%e0: {table.type}"
        value = compute(region, elements)
        # A symbolic size that no input gives is left to a broadcast.
        shapes = [x.shape[indexed * (i == 0) :] for i, x in enumerate(inputs)]
        own = [
            size
            if isinstance(size, int) or any(x[dim:][:1] != (1,) and len(x) >= -dim for x in shapes)
            else 1
            for dim, size in enumerate(map(_simplify, shape), -len(shape))
        ]
        names, types = _join(inputs)
        result = self._add(f"pointwise({names})", f"({types})", own, value.element)
        self._lines[-1] += " {"
        self._lines.append(f"^bb0({', '.join(arguments)}):")
        self._lines += [f"  {line}" for line in region.lines]
        self._lines += [f"  bmm.yield {value.name} : {spell(value.element)}", "}"]
        return self.broadcast(result, shape)

    def pointwise_in_order(
        self, order: Sequence[int], inputs: Sequence[Tensor], shape: Shape, compute: Compute
    ) -> Tensor:
        """Like `pointwise`, but loops over the dimensions in `order`, the outermost first."""
        rank = len(shape)
        if len(order) != rank or list(order) == sorted(order):
            return self.pointwise(inputs, shape, compute)
        padded = [self.reshape(x, (1,) * (rank - x.rank) + x.shape) for x in inputs]
        inputs = [self.transpose(x, order) for x in padded]
        result = self.pointwise(inputs, [shape[dim] for dim in order], compute)
        return self.transpose(result, [order.index(dim) for dim in range(rank)])

    def map(self, formula: Callable[..., Scalar], *inputs: Tensor) -> Tensor:
        """`formula` takes an element of each of `inputs`, which broadcast."""
        sizes = itertools.zip_longest(*(reversed(x.shape) for x in inputs), fillvalue=1)
        shape = [next((size for size in each if size != 1), 1) for each in sizes][::-1]
        return self.pointwise(inputs, shape, lambda _, values: formula(*values))

    def convert(self, x: Tensor, element: str) -> Tensor:
        return x if x.element == element else self.map(lambda value: value.to(element), x)

    def finish(
        self,
        results: Sequence[Tensor],
        homes: Sequence[Tensor | None] = (),
        stated: Mapping[Tensor, str] = {},
    ) -> str:
        """Each of `homes` is the argument that a result is written over.

        `stated` has a further attribute for some arguments.
        """

        def declare(x: Tensor) -> str:
            attributes = [] if is_float(x.element) else ["bmm.bits"]
            attributes += [f"bmm.result = {homes.index(x)}"] if x in homes else []
            attributes += [stated[x]] if x in stated else []
            return f"{x.name}: {x.type}" + f" {{{', '.join(attributes)}}}" * bool(attributes)

        names, types = _join(results)
        body = "".join(f"  {line}\n" for line in [*self._lines, f"return {names} : {types}"])
        arguments = ", ".join(map(declare, self._arguments))
        return f"func.func @main({arguments}) -> ({types}) {{\n{body}}}\n"
