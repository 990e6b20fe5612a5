"""Writes out `flex_attention` and its backward op in the joint graph: both, or neither."""

import operator
from collections.abc import Mapping
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import guard_int
from torch.utils.checkpoint import CheckpointPolicy

from bmm_jit.torch import _chains, _softmax_ops
from bmm_jit.torch._flex import Flex, erase_unused, lay_out
from bmm_jit.torch._mods import Builder, UnsupportedError
from bmm_jit.torch._ops import get_base
from bmm_jit.torch._products import PRODUCT
from bmm_jit.torch._recomputing import reach
from bmm_jit.torch._values import get_shape, is_part, value_of

aten, f32 = torch.ops.aten, torch.float32
_FORWARD = torch.ops.higher_order.flex_attention
_BACKWARD = torch.ops.higher_order.flex_attention_backward


def _find_forward(backward: fx.Node, options: Mapping[str, str]) -> fx.Node | None:
    """If there are braids for it, and just the factors have gradients, from just the result."""
    given: Any = backward.args
    q, k, v, result = given[:4]
    while base := get_base(result):
        result = base
    forward: fx.Node = result.all_input_nodes[0] if is_part(result) else result
    if forward.target != _FORWARD or given[5] is None:
        return None
    statistics = (x for x in forward.users if x.args[1])
    readers = reach(statistics, lambda x: () if x is backward else x.users)
    suits = (
        _chains.is_for_gpu(value_of(q), options)
        and not _chains.refuse_kernels(value_of(q), options)
        and not any(_chains.refuse_head(guard_int(value_of(x).shape[-1])) for x in (q, v))
        and get_shape(value_of(q))[0] == get_shape(value_of(k))[0]
        and all(x is backward or is_part(x) or get_base(x) for x in readers)
        and all(x.args[1] in (0, 1, 2) for x in backward.users)
    )
    return forward if suits else None


def _differentiate(
    add: Builder, flex: Flex, backward: fx.Node, result: fx.Node, rows: list[Any]
) -> Any:
    """The gradients of the three factors. `rows` are the softmax's statistics."""
    given: Any = backward.args
    grad, joint, scale, captured = given[5], given[8], given[10], given[12]
    dtype, grid = value_of(result).dtype, flex.grid

    def convert(x: fx.Node, to: torch.dtype) -> Any:
        return add(aten._to_copy.default, x, dtype=to)

    def sum_rows(x: fx.Node, factor: fx.Node) -> Any:
        sums = add(PRODUCT, add(aten.transpose.int, x, 3, 4), factor, f32)
        return (
            add(aten.sum.dim_IntList, sums, [2])
            if value_of(x).shape[2] > 1
            else add(aten.squeeze.dim, sums, 2)
        )

    terms = add(aten.mul.Tensor, convert(grad, f32), convert(result, f32))
    mean = grid.align(add(aten.sum.dim_IntList, terms, [-1]), range(3))
    grad = grid.align(grad, range(4))
    pull = add(PRODUCT, grad, add(aten.transpose.int, flex.values, 3, 4), f32)
    slopes = add(_softmax_ops.DIFFERENTIATE, flex.scores, *rows, pull, mean, f32)
    slopes = grid.run(
        backward.graph.owning_module.get_submodule(joint.target), [flex.scaled, slopes], captured
    )
    hidden = add(aten.scalar_tensor.default, 0, dtype=f32, device=add.device)
    slopes = convert(add(aten.where.self, flex.visible, slopes, hidden), dtype)
    queries = add(aten.view.default, add(PRODUCT, slopes, flex.keys, f32), [*grid.sizes[:3], -1])
    gradients = (
        add(aten.mul.Tensor, queries, scale),
        add(aten.mul.Tensor, sum_rows(slopes, flex.queries), scale),
        sum_rows(add(_softmax_ops.RESTORE, flex.scores, *rows, dtype), grad),
    )
    return [
        lay_out(add, convert(x, dtype), like)
        for x, like in zip(gradients, value_of(backward), strict=False)
    ]


def _write_out(forward: fx.Node, backward: fx.Node) -> None:
    like = value_of(forward)[0]
    first, second = Builder(forward, like), Builder(backward, like)
    try:
        flex = Flex(first, forward)
        again = first.nodes.copy()
        softmax = first(_softmax_ops.NORMALIZE, flex.scores, True, f32)
        weights, *rows = (first(operator.getitem, softmax, number) for number in range(3))
        result = flex.weigh(weights)
        flex.grid.add = second
        gradients = _differentiate(second, flex, backward, result, rows)
    except UnsupportedError:
        erase_unused([*first.nodes, *second.nodes])
        return
    for node in again:
        if torch.is_tensor(value_of(node)):
            node.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
    for node in softmax, *rows:
        node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    for node in *first.nodes, *second.nodes:
        node.meta[_chains.WEB] = forward.name
    for op, values in (backward, gradients), (forward, [result]):
        for part in list(op.users):
            if (number := part.args[1]) in range(len(values)):
                part.replace_all_uses_with(values[number])  # type: ignore[index]


def rewrite(joint: fx.GraphModule, options: Mapping[str, str]) -> None:
    if not joint.graph.find_nodes(op="call_function", target=_BACKWARD):
        return
    joint.graph.eliminate_dead_code()
    for backward in joint.graph.find_nodes(op="call_function", target=_BACKWARD):
        if forward := _find_forward(backward, options):
            _write_out(forward, backward)
    joint.graph.eliminate_dead_code()
    joint.recompile()
