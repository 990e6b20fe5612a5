"""Tensors that mean more than their address, sizes and strides say.

One may be negated or conjugated lazily, be all zeros with no memory, or be of a subclass.
Dynamo's guards see only a graph's inputs, and not its tangents, its saved tensors or what
PyTorch's ops return, so each call has to look.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

_MAX_GUARDS = 8
_TensorGuards: Any = torch._C._dynamo.guards.TensorGuards


def _is_lazy(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and (x.is_neg() or x.is_conj() or x._is_zerotensor())


def is_plain(x: torch.Tensor) -> bool:
    """Whether its storage holds its elements."""
    return (
        type(x).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and x.layout == torch.strided
        and torch._C._has_storage(x)
        and not (_is_lazy(x) or x.is_meta or x.is_nested or torch._is_functional_tensor(x))
    )


class Screen:
    """Remembers the types and dispatch keys of plain tensors, which one native call compares."""

    def __init__(self) -> None:
        self.guards: tuple[Callable[..., bool], ...] = ()

    def admit(self, tensors: Sequence[torch.Tensor]) -> bool:
        """For `tensors` that no guard has passed."""
        if not all(map(is_plain, tensors)):
            return False
        anything = [[None] * x.dim() for x in tensors]
        guard = _TensorGuards(*tensors, dynamic_dims_sizes=anything, dynamic_dims_strides=anything)
        if guard.check(*tensors):  # It does not if one comes twice.
            self.guards = (guard.check, *self.guards[: _MAX_GUARDS - 1])
        return True


def has_lazy_tensors(module: fx.GraphModule, inputs: Sequence[Any]) -> bool:
    """Of Dynamo's graph, whose guards keep the answer true."""
    values = [node.meta.get("example_value") for node in module.graph.nodes]
    return any(map(_is_lazy, pytree.tree_leaves([list(inputs), values])))


def _resolve(tangents: tuple[Any, ...]) -> tuple[Any, ...] | None:
    if not any(map(_is_lazy, tangents)):
        return None
    return tuple(torch.empty_like(x).copy_(x) if _is_lazy(x) else x for x in tangents)


def resolve_tangents(module: fx.GraphModule, compiled: Callable[..., Any]) -> Callable[..., Any]:
    """For a compiler that takes every tensor of the backward pass to be plain."""
    examples = (x.meta.get("example_value") for x in module.graph.nodes if x.op != "placeholder")
    if not any(getattr(x, "requires_grad", False) for x in examples):
        return compiled

    def run(*inputs: Any) -> Any:
        outputs = compiled(*inputs)
        for step in {getattr(x, "grad_fn", None) for x in outputs}:
            if step is not None:
                step.register_prehook(_resolve)
        return outputs

    return run
