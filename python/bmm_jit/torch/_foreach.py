"""Unrolls the pointwise `_foreach` ops of an optimizer's step, one tensor after the other.

PyTorch would pass over all tensors for each op, and then copy each result to its place.
"""

from typing import Any

import torch
from torch import fx

from bmm_jit.torch._mods import Builder
from bmm_jit.torch._ops import examine
from bmm_jit.torch._values import is_part, value_of

aten = torch.ops.aten

# From the overload of an op on lists to that of the op on one tensor.
_OVERLOADS = {
    "default": "default",
    "List": "Tensor",
    "Tensor": "Tensor",
    "Scalar": "Tensor",
    "ScalarList": "Tensor",
}
_EXCEPTIONS = {
    ("pow", "Scalar"): "Tensor_Scalar",
    ("pow", "ScalarAndTensor"): "Scalar",
    ("lerp", "Scalar"): "Scalar",
    ("maximum", "List"): "default",
    ("minimum", "List"): "default",
    ("addcmul", "Scalar"): "default",
    ("addcdiv", "Scalar"): "default",
}
_NAMES = {"add", "sub", "mul", "div", "neg", "abs", "sign", "sqrt", "rsqrt", "reciprocal"}


def _find_op(node: fx.Node) -> Any:
    """The op that `node` applies to each tensor, if it is one of these."""
    if not isinstance(node.target, torch._ops.OpOverload) or node.target.namespace != "aten":
        return None
    name, overload = node.target.__name__.split(".")
    if not name.startswith("_foreach_") or not all(map(is_part, node.users)):
        return None
    name = name.removeprefix("_foreach_")
    own = _EXCEPTIONS.get((name, overload)) or (name in _NAMES and _OVERLOADS.get(overload))
    return own and getattr(getattr(aten, name), own)


def _unroll(node: fx.Node, op: Any) -> list[fx.Node]:
    """None of the new nodes stays unless we can compile them all."""
    add, parts = Builder(node, value_of(node)[0]), list(node.users)
    for part in parts:
        number: Any = part.args[1]
        given = [x[number] if isinstance(x, list | tuple) else x for x in node.args]
        value = {"value": given.pop()} if op.__name__.startswith("addc") and given[3:] else {}
        add(op, *given, **node.kwargs, **value)
    if any(
        isinstance(examine(x), str) or value_of(x).stride() != value_of(part).stride()
        for x, part in zip(add.nodes, parts, strict=True)
    ):
        for each in add.nodes:
            node.graph.erase_node(each)
        return []
    for part, each in zip(parts, add.nodes, strict=True):
        part.replace_all_uses_with(each)
        node.graph.erase_node(part)
    node.graph.erase_node(node)
    return add.nodes


def unroll(graph: fx.Graph, first_write: fx.Node) -> None:
    """All of the graph's writes must stand at its end."""
    nodes = [x for node in list(graph.nodes) if (op := _find_op(node)) for x in _unroll(node, op)]
    for node in reversed(nodes):
        min([*node.users, first_write]).prepend(node)
