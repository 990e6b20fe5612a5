"""Writes the scalar regions of the bmm dialect as text.

An element type is MLIR's, but that "u8" to "u64" are integers that ops read as unsigned.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence

HALF_TYPES = ("f16", "bf16")


def is_float(element: str) -> bool:
    return element[0] not in "iu"


def is_signed(element: str) -> bool:
    return element[0] != "u" and element != "i1"


def compute_type(element: str) -> str:
    """The type in which arithmetic on `element` is carried out."""
    return "f32" if element in HALF_TYPES else element


def count_bits(element: str) -> int:
    return int(element.lstrip("bfiu").partition("E")[0])


def get_range(element: str) -> range:
    """The values of an integer type."""
    least = -(1 << count_bits(element) - 1) if is_signed(element) else 0
    return range(least, least + (1 << count_bits(element)))


def spell(element: str) -> str:
    return element.replace("u", "i")


class Scalar:
    """A value in a scalar region. Operators add ops to the region."""

    def __init__(self, region: Region, name: str, element: str) -> None:
        self.region, self.name, self.element = region, name, element

    def like(self, other: Operand) -> Scalar:
        return other if isinstance(other, Scalar) else self.region.constant(other, self.element)

    def apply(self, op: str, *others: Operand) -> Scalar:
        """An op whose operands and result all have this value's type."""
        names = ", ".join(value.name for value in (self, *map(self.like, others)))
        return self.region.add(f"{op} {names} : {spell(self.element)}", self.element)

    def _choose(self, real: str, signed: str, unsigned: str = "") -> str:
        if is_float(self.element):
            return real
        return signed if is_signed(self.element) else unsigned or signed

    def compare(self, predicate: str, other: Operand) -> Scalar:
        """`predicate` is one of floats, and means the same for integers."""
        relation = predicate[1:]
        signs = ("", "") if relation in ("eq", "ne") else "su"
        op = self._choose(f"cmpf {predicate}", *(f"cmpi {x}{relation}" for x in signs))
        text = f"arith.{op}, {self.name}, {self.like(other).name} : {spell(self.element)}"
        return self.region.add(text, "i1")

    def select(self, if_true: Scalar, if_false: Operand) -> Scalar:
        operands = f"{self.name}, {if_true.name}, {if_true.like(if_false).name}"
        text = f"arith.select {operands} : {spell(if_true.element)}"
        return self.region.add(text, if_true.element)

    def to(self, element: str, *, optional: bool = False) -> Scalar:
        """An `optional` rounding may be skipped. Integers wrap, and floats saturate to them."""
        if spell(element) == spell(self.element):
            return Scalar(self.region, self.name, element)
        narrow = is_float(self.element) and count_bits(self.element) <= 16
        if element.startswith("f8") and self.element != "f32":
            return self.to("f32").to(element)
        # There is no cast between types of one width. An f32 holds any narrow value exactly.
        if (narrow and not is_float(element)) or (
            element in HALF_TYPES and count_bits(self.element) <= 16
        ):
            return self.to("f32").to(element)
        if element == "i1":
            return self.compare("une", 0)
        if is_float(self.element) and not is_float(element):
            return self._saturate(element)
        if is_float(element) and not is_float(self.element):
            return self._cast(self._choose("", "sitofp", "uitofp"), element)
        if count_bits(element) > count_bits(self.element):
            return self._cast(self._choose("extf", "extsi", "extui"), element)
        flags = " fastmath<contract>" if optional and is_float(element) else ""
        return self._cast(self._choose("truncf", "trunci"), element, flags)

    def _cast(self, op: str, element: str, flags: str = "") -> Scalar:
        text = f"arith.{op} {self.name}{flags} : {spell(self.element)} to {spell(element)}"
        return self.region.add(text, element)

    def _saturate(self, element: str) -> Scalar:
        values = get_range(element)
        low, high = self.compare("ole", values.start), self.compare("oge", values.stop)
        inside = (low | high | self.compare("uno", self)).select(self.like(0), self)
        x = inside._cast("fptosi" if is_signed(element) else "fptoui", element)
        return low.select(x.like(values[0]), high.select(x.like(values[-1]), x))

    def maximum(self, other: Operand) -> Scalar:
        return self.apply("arith." + self._choose("maximumf", "maxsi", "maxui"), other)

    def minimum(self, other: Operand) -> Scalar:
        return self.apply("arith." + self._choose("minimumf", "minsi", "minui"), other)

    def remainder(self, other: Operand) -> Scalar:
        """Of integers. As in C, it has the sign of this value."""
        return self.apply("arith." + self._choose("", "remsi", "remui"), other)

    def shift(self, op: str, distance: Operand) -> Scalar:
        """By `shli`, `shrui` or `shrsi`. A distance that is out of range shifts all out."""
        distance, last = self.like(distance), count_bits(self.element) - 1
        result = self.apply(f"arith.{op}", distance.apply("arith.minui", last))
        if op == "shrsi":
            return result
        return distance.to("u" + spell(self.element)[1:]).compare("ole", last).select(result, 0)

    def __add__(self, other: Operand) -> Scalar:
        return self.apply("arith." + self._choose("addf", "addi"), other)

    def __sub__(self, other: Operand) -> Scalar:
        return self.apply("arith." + self._choose("subf", "subi"), other)

    def __mul__(self, other: Operand) -> Scalar:
        return self.apply("arith." + self._choose("mulf", "muli"), other)

    def __truediv__(self, other: Operand) -> Scalar:
        """A quotient of integers is rounded towards zero."""
        return self.apply("arith." + self._choose("divf", "divsi", "divui"), other)

    def __rsub__(self, other: float) -> Scalar:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Scalar:
        return self.like(other) / self

    def __neg__(self) -> Scalar:
        return self.apply("arith.negf") if is_float(self.element) else 0 - self

    def __abs__(self) -> Scalar:
        if is_float(self.element):
            return self.apply("math.absf")
        return self.compare("olt", 0).select(-self, self)

    def __and__(self, other: Operand) -> Scalar:
        return self.apply("arith.andi", other)

    def __or__(self, other: Operand) -> Scalar:
        return self.apply("arith.ori", other)

    def __xor__(self, other: Operand) -> Scalar:
        return self.apply("arith.xori", other)

    def __invert__(self) -> Scalar:
        return self ^ -1

    __radd__ = __add__
    __rmul__ = __mul__


Operand = Scalar | float


class Table(Scalar):
    """An argument of a region that chooses so many of its indices."""

    def __init__(self, region: Region, name: str, element: str, indexed: int) -> None:
        super().__init__(region, name, element)
        self.type = f"tensor<{'?x' * indexed}{spell(element)}>"

    def look_up(self, indices: Sequence[Scalar], *, wrap: bool, fill: float | None) -> Scalar:
        text = f"bmm.lookup {self.name}[{', '.join(x.to('i64').name for x in indices)}]"
        text += " wrap" * wrap + ("" if fill is None else f" else {self.like(fill).name}")
        return self.region.add(f"{text} : {self.type}", self.element)


class Region:
    def __init__(self) -> None:
        self.lines: list[str] = []

    def add(self, op: str, element: str) -> Scalar:
        name = f"%s{len(self.lines)}"
        self.lines.append(f"{name} = {op}")
        return Scalar(self, name, element)

    def constant(self, value: float, element: str) -> Scalar:
        if element in HALF_TYPES or element.startswith("f8"):
            return self.constant(value, "f32").to(element)
        if not is_float(element):
            literal = str(
                int(bool(value) if element == "i1" else value) % (1 << count_bits(element))
            )
        else:
            # As bits, since MLIR has no other way to write infinity and NaN.
            code = ">f" if element == "f32" else ">d"
            try:
                literal = "0x" + struct.pack(code, float(value)).hex()
            except OverflowError:
                return self.constant(math.copysign(math.inf, value), element)
        return self.add(f"arith.constant {literal} : {spell(element)}", element)
