"""How one ATen op is taken, and what its translation may use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from bmm_jit._ir import Function, Size, Tensor
from bmm_jit._partition import Kind
from bmm_jit._scalars import Scalar
from bmm_jit.torch._pointwise import constant, convert
from bmm_jit.torch._values import ELEMENTS, ROUNDED, get_order, get_results, get_shape


class Call:
    """A node that is being translated. `shape`, `element` and `order` are its first result's."""

    def __init__(self, function: Function, node: fx.Node) -> None:
        self.f, self.node = function, node
        first = get_results(node)[0]
        self.shape, self.element = get_shape(first), ELEMENTS[first.dtype]
        self.order, self.is_cpu = get_order(first), first.is_cpu

    def round(self, x: Scalar, element: str) -> Scalar:
        return x.to(element, optional=ROUNDED not in self.node.meta)

    def map(self, formula: Callable[..., Scalar], *inputs: Tensor) -> Tensor:
        """A pointwise op that has the result's shape."""
        return self.f.pointwise_in_order(
            self.order, inputs, self.shape, lambda _, values: formula(*values)
        )

    def cast(self, x: Tensor | Size | float) -> Tensor:
        """A tensor or a number, in the result's type."""
        if isinstance(x, int | float):
            return self.f.fill((), lambda region: constant(region, x, self.element))
        tensor = x if isinstance(x, Tensor) else self.f.reshape(self.f.iota(1, x), ())
        if tensor.element == self.element:
            return tensor
        return self.f.map(lambda value: convert(value, self.element, cpu=self.is_cpu), tensor)

    def fill(self, value: Tensor | Size | float) -> Tensor:
        return self.f.broadcast(self.cast(value), self.shape)

    def fit(self, x: Tensor, like: torch.Tensor) -> Tensor:
        """`x`, which may be wider and keep reduced dimensions, as the result `like`."""
        element, shape = ELEMENTS[like.dtype], get_shape(like)
        if 0 in shape:
            return self.f.fill(shape, lambda region: region.constant(0, element))
        if x.element != element:
            x = self.f.pointwise_in_order(
                get_order(like), [x], x.shape, lambda _, values: self.round(values[0], element)
            )
        return self.f.reshape(x, shape)


@dataclass(frozen=True)
class Rule:
    """Both take the op's arguments that may be positional.

    `build` gets IR values and `Size`s after a `Call`, and `refuse` fake tensors after the node.
    """

    kind: Kind
    build: Callable[..., Tensor | Sequence[Tensor | None]]
    refuse: Callable[..., str | None] = lambda *_: None


Rules = dict[Any, Rule]
