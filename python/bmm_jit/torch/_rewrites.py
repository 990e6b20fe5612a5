"""Rewrites of an ATen graph that let more of it fuse. Rotary embeddings need both."""

import functools
from typing import Any

import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from bmm_jit.torch._ops import Kind, examine, get_arguments, value_of
from bmm_jit.torch._partition import has_effects

aten = torch.ops.aten


def apply(graph: fx.Graph) -> None:
    _select_halves(graph)
    if not any(map(has_effects, graph.nodes)):
        _sink_pointwise(graph)


def _joins_halves(cat: fx.Node) -> bool:
    """Whether it joins two like tensors, for pointwise ops alone."""
    (parts, _), whole = get_arguments(cat, value_of), value_of(cat)
    return (
        len(parts) == 2
        and all(x.dtype == whole.dtype and x.device == whole.device for x in parts)
        and whole.is_floating_point()
        and statically_known_true(sym_eq(parts[0].shape, parts[1].shape))
        and statically_known_true(whole.numel() > 0)
        and sum(not isinstance(size, int) for size in whole.shape) <= 1
        and whole.is_contiguous()
        and all(examine(user) == Kind.POINTWISE for user in cat.users)
    )


def _select_halves(graph: fx.Graph) -> None:
    """Such a `cat` is a `where` along a new dimension of two."""

    def call(op: Any, *args: Any, **kwargs: Any) -> fx.Node:
        node = graph.call_function(op, args, kwargs)
        with value_of(cat).fake_mode, enable_python_dispatcher():
            node.meta["val"] = op(*fx.node.map_arg(args, value_of), **kwargs)
        return node

    @functools.cache
    def get_flags(device: torch.device) -> fx.Node:
        numbers = call(aten.arange.default, 2, device=device)
        return call(aten._to_copy.default, numbers, dtype=torch.bool)

    for cat in filter(_joins_halves, graph.find_nodes(op="call_function", target=aten.cat.default)):
        (parts, dim), whole = get_arguments(cat, lambda node: node), value_of(cat)
        dim %= whole.dim()
        with graph.inserting_before(cat):
            later = call(
                aten.view.default, get_flags(whole.device), [2] + [1] * (whole.dim() - dim)
            )
            first, second = (call(aten.unsqueeze.default, part, dim) for part in parts)
            both = call(aten.where.self, later, second, first)
            dense = call(aten.clone.default, both, memory_format=torch.contiguous_format)
            shape = [size if isinstance(size, int) else -1 for size in whole.shape]
            cat.replace_all_uses_with(call(aten.view.default, dense, shape))
        graph.erase_node(cat)


def _holds_no_more(node: fx.Node) -> bool:
    """Whether its inputs, but for those that it broadcasts, take no more bytes than its result."""
    result = value_of(node)
    inputs = [value_of(x) for x in node.all_input_nodes if x.op != "placeholder"]
    whole = [x for x in inputs if statically_known_true(x.numel() == result.numel())]
    return bool(sum(x.itemsize for x in whole) <= result.itemsize)


def _sink_pointwise(graph: fx.Graph) -> None:
    """Moves an op down to its one user, past an op of PyTorch's that reads its input.

    That input is written in any case, and now the op's result need not be.
    """
    positions = {node: position for position, node in enumerate(graph.nodes)}
    for node in reversed(positions):
        if len(node.users) != 1 or examine(node) != Kind.POINTWISE:
            continue
        (user,), inputs = node.users, node.all_input_nodes
        if (
            examine(user) == Kind.POINTWISE
            and all(len(x.users) > 1 or x.op == "placeholder" for x in inputs)
            and _holds_no_more(node)
            and any(
                positions[node] < positions[other] < positions[user]
                and isinstance(examine(other), str)
                for x in inputs
                if x.op != "placeholder"
                for other in x.users
            )
        ):
            user.prepend(node)
