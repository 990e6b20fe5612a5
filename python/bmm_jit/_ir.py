"""Writes the bmm dialect as text, for the front ends."""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

HALF_TYPES = ("f16", "bf16")


def is_float(element: str) -> bool:
    return not element.startswith("i")


def compute_type(element: str) -> str:
    """The type in which arithmetic on `element` is carried out."""
    return "f32" if element in HALF_TYPES else element


def _bits(element: str) -> int:
    return int(element.lstrip("bfi").partition("E")[0])


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    element: str

    @property
    def type(self) -> str:
        return f"tensor<{''.join(f'{size}x' for size in self.shape)}{self.element}>"


class Scalar:
    """A value in a scalar region. Operators add ops to the region."""

    def __init__(self, region: Region, name: str, element: str) -> None:
        self.region, self.name, self.element = region, name, element

    def like(self, other: Operand) -> Scalar:
        return other if isinstance(other, Scalar) else self.region.constant(other, self.element)

    def apply(self, op: str, *others: Operand) -> Scalar:
        """An op whose operands and result all have this value's type."""
        names = ", ".join(value.name for value in (self, *map(self.like, others)))
        return self.region.add(f"{op} {names} : {self.element}", self.element)

    def compare(self, predicate: str, other: Operand) -> Scalar:
        operands = f"{self.name}, {self.like(other).name}"
        op = "arith.cmpf" if is_float(self.element) else "arith.cmpi"
        return self.region.add(f"{op} {predicate}, {operands} : {self.element}", "i1")

    def select(self, if_true: Scalar, if_false: Operand) -> Scalar:
        operands = f"{self.name}, {if_true.name}, {if_true.like(if_false).name}"
        return self.region.add(f"arith.select {operands} : {if_true.element}", if_true.element)

    def to(self, element: str, *, optional: bool = False) -> Scalar:
        """Converts to a float type or to i1. An `optional` rounding may be skipped."""
        if element == self.element:
            return self
        if element == "i1":
            return self.compare("une" if is_float(self.element) else "ne", 0)
        # There is no cast between types of one width. An f32 holds any narrow value exactly.
        if element in HALF_TYPES and _bits(self.element) <= 16:
            return self.to("f32").to(element)
        if not is_float(self.element):
            op = "uitofp" if self.element == "i1" else "sitofp"
        else:
            op = "extf" if _bits(element) > _bits(self.element) else "truncf"
        flags = " fastmath<contract>" if optional else ""
        text = f"arith.{op} {self.name}{flags} : {self.element} to {element}"
        return self.region.add(text, element)

    def __add__(self, other: Operand) -> Scalar:
        return self.apply("arith.addf", other)

    def __sub__(self, other: Operand) -> Scalar:
        return self.apply("arith.subf", other)

    def __mul__(self, other: Operand) -> Scalar:
        return self.apply("arith.mulf", other)

    def __truediv__(self, other: Operand) -> Scalar:
        return self.apply("arith.divf", other)

    def __rsub__(self, other: float) -> Scalar:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Scalar:
        return self.like(other) / self

    def __neg__(self) -> Scalar:
        return self.apply("arith.negf")

    __radd__ = __add__
    __rmul__ = __mul__


Operand = Scalar | float


class Region:
    def __init__(self) -> None:
        self.lines: list[str] = []

    def add(self, op: str, element: str) -> Scalar:
        name = f"%s{len(self.lines)}"
        self.lines.append(f"{name} = {op}")
        return Scalar(self, name, element)

    def constant(self, value: float, element: str) -> Scalar:
        if element in HALF_TYPES:
            return self.constant(value, "f32").to(element)
        if not is_float(element):
            literal = str(int(bool(value) if element == "i1" else value))
        else:
            # As bits, since MLIR has no other way to write infinity and NaN.
            code = ">f" if element == "f32" else ">d"
            try:
                literal = "0x" + struct.pack(code, float(value)).hex()
            except OverflowError:
                return self.constant(math.copysign(math.inf, value), element)
        return self.add(f"arith.constant {literal} : {element}", element)


class Function:
    def __init__(self) -> None:
        self._names = (f"%t{number}" for number in itertools.count())
        self._arguments: list[Tensor] = []
        self._lines: list[str] = []

    def argument(self, shape: Sequence[int], element: str) -> Tensor:
        self._arguments.append(Tensor(next(self._names), tuple(shape), element))
        return self._arguments[-1]

    def _add(self, op: str, types: str, shape: Sequence[int], element: str) -> Tensor:
        result = Tensor(next(self._names), tuple(shape), element)
        self._lines.append(f"{result.name} = bmm.{op} : {types} -> {result.type}")
        return result

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return self._add(f"reshape {x.name}", x.type, shape, x.element)

    def transpose(self, x: Tensor, permutation: Sequence[int]) -> Tensor:
        shape = [x.shape[dim] for dim in permutation]
        return self._add(f"transpose {x.name} {list(permutation)}", x.type, shape, x.element)

    def broadcast(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        dims = list(range(len(shape) - len(x.shape), len(shape)))
        return self._add(f"broadcast {x.name} {dims}", x.type, shape, x.element)

    def matmul(self, lhs: Tensor, rhs: Tensor, element: str, *, tf32: bool = False) -> Tensor:
        """The factors have one rank, and the same batch."""
        op = f"{'matmul' if len(lhs.shape) == 2 else 'batch_matmul'} {lhs.name}, {rhs.name}"
        precision = " precision<tf32>" if tf32 and lhs.element == "f32" else ""
        shape = (*lhs.shape[:-1], rhs.shape[-1])
        return self._add(op + precision, f"{lhs.type}, {rhs.type}", shape, element)

    def reduce(self, combiner: str, x: Tensor, dims: Sequence[int], element: str) -> Tensor:
        """The result lacks `dims`, which are first merged into one."""
        dims = sorted(dims)
        before, after = (
            [dim for dim in range(len(x.shape)) if dim not in dims and (dim < dims[0]) == side]
            for side in (True, False)
        )
        outer, inner = ([x.shape[dim] for dim in kept] for kept in (before, after))
        length = math.prod(x.shape[dim] for dim in dims)
        x = self.reshape(self.transpose(x, [*before, *dims, *after]), [*outer, length, *inner])
        return self._add(
            f"reduce {combiner} {x.name} [{len(outer)}]", x.type, outer + inner, element
        )

    def pointwise(
        self,
        inputs: Sequence[Tensor],
        shape: Sequence[int],
        compute: Callable[[Region, list[Scalar]], Scalar],
    ) -> Tensor:
        region = Region()
        elements = [Scalar(region, f"%e{i}", x.element) for i, x in enumerate(inputs)]
        value = compute(region, elements)
        names, types = ", ".join(x.name for x in inputs), ", ".join(x.type for x in inputs)
        result = self._add(f"pointwise({names})", f"({types})", shape, value.element)
        self._lines[-1] += " {"
        self._lines.append(f"^bb0({', '.join(f'{e.name}: {e.element}' for e in elements)}):")
        self._lines += [f"  {line}" for line in region.lines]
        self._lines += [f"  bmm.yield {value.name} : {value.element}", "}"]
        return result

    def pointwise_in_order(
        self,
        order: Sequence[int],
        inputs: Sequence[Tensor],
        shape: Sequence[int],
        compute: Callable[[Region, list[Scalar]], Scalar],
    ) -> Tensor:
        """Like `pointwise`, but loops over the dimensions in `order`, the outermost first."""
        rank = len(shape)
        if len(order) != rank or list(order) == sorted(order):
            return self.pointwise(inputs, shape, compute)
        padded = [self.reshape(x, (1,) * (rank - len(x.shape)) + x.shape) for x in inputs]
        inputs = [self.transpose(x, order) for x in padded]
        result = self.pointwise(inputs, [shape[dim] for dim in order], compute)
        return self.transpose(result, [order.index(dim) for dim in range(rank)])

    def finish(self, results: Sequence[Tensor]) -> str:
        arguments = ", ".join(f"{x.name}: {x.type}" for x in self._arguments)
        names, types = ", ".join(x.name for x in results), ", ".join(x.type for x in results)
        body = "".join(f"  {line}\n" for line in [*self._lines, f"return {names} : {types}"])
        return f"func.func @main({arguments}) -> ({types}) {{\n{body}}}\n"
