"""Writes `flex_attention` out as two products, with its functions and a softmax between them."""

import math
import operator
from typing import Any

import torch
from torch import fx
from torch._subclasses import FakeTensor
from torch.fx.experimental.symbolic_shapes import guard_int, guard_or_false
from torch.nn.attention.flex_attention import _LARGE_SPARSE_BLOCK_SIZE

from bmm_jit.torch._mods import Builder, Grid, UnsupportedError
from bmm_jit.torch._ops import has_effects
from bmm_jit.torch._products import PRODUCT
from bmm_jit.torch._values import REFUSAL, get_order, is_empty, value_of

aten = torch.ops.aten


def _find_listed(add: Builder, blocks: Any, counts: Any, lists: Any) -> Any:
    """1 for each of a row's `blocks` that is among the first `counts` of its `lists`, else 0."""

    def widen(x: fx.Node, dim: int) -> Any:
        return add(aten.unsqueeze.default, x, dim)

    used = add(aten.lt.Tensor, add.count(add.measure(lists, 3)), widen(widen(counts, 3), 4))
    named = add(aten.eq.Tensor, widen(lists, 3), widen(add.count(blocks), 1))
    listed = add(aten.any.dim, add(aten.logical_and.default, named, used), 4)
    return add(aten._to_copy.default, listed, dtype=torch.int8)


def _repeat(add: Builder, x: fx.Node, dim: int, count: int, length: Any) -> Any:
    """Each element along `dim` comes `count` times, until there are `length`."""
    shape = [-1 if each == dim else add.measure(x, each) for each in range(4)]
    counts = [count if each == dim + 1 else -1 for each in range(5)]
    x = add(aten.expand.default, add(aten.unsqueeze.default, x, dim + 1), counts)
    x = add(aten.clone.default, x, memory_format=torch.contiguous_format)
    return add(aten.slice.Tensor, add(aten.view.default, x, shape), dim, 0, length)


def _apply_blocks(add: Builder, grid: Grid, block_mask: Any, visible: fx.Node) -> Any:
    """As in PyTorch's kernels, a block is hidden unless it is listed, and a full one is shown."""
    _, _, counts, lists, full_counts, full_lists, *_, height, width, _ = block_mask
    given: Any = fx.node.map_arg([height, width, *grid.sizes], value_of)
    (height, width), sizes, shape = map(guard_int, given[:2]), given[2:], value_of(lists).shape
    if height == width == _LARGE_SPARSE_BLOCK_SIZE:
        return visible
    if not (
        len(shape) == 4
        and all(guard_or_false((shape[dim] == 1) | (shape[dim] == sizes[dim])) for dim in (0, 1))
        and guard_or_false(shape[2] * height >= sizes[2])
    ):
        raise UnsupportedError("a block mask that does not broadcast to the scores")

    # A score shows with two votes. A full block has both, and another leaves one to `visible`.
    blocks = add(operator.floordiv, add(operator.add, grid.sizes[3], width - 1), width)
    votes = _find_listed(add, blocks, counts, lists)
    if full_lists is not None:
        full = _find_listed(add, blocks, full_counts, full_lists)
        votes = add(aten.add.Tensor, votes, full, alpha=2)
    votes = _repeat(add, _repeat(add, votes, 3, width, grid.sizes[3]), 2, height, grid.sizes[2])
    return add(aten.ge.Scalar, add(aten.add.Tensor, grid.align(votes, range(4)), visible), 2)


def _write_out(add: Builder, node: fx.Node) -> Any:
    given: Any = node.args
    q, k, v, score_mod, block_mask, scale, _, score_tensors, mask_tensors = given
    score_mod, mask_mod = (
        node.graph.owning_module.get_submodule(x.target) for x in (score_mod, block_mask[-1])
    )
    dtype, heads, shared = value_of(q).dtype, *(guard_int(value_of(x).shape[1]) for x in (q, k))
    if any(value_of(x).dtype != dtype or is_empty(value_of(x)) for x in (q, k, v)):
        raise UnsupportedError("an empty input, or two dtypes")
    sizes = [add.measure(q, 0), heads, add.measure(q, 2), add.measure(k, 2)]
    grid, wide = Grid(add, sizes, heads // shared), torch.promote_types(dtype, torch.float32)

    visible = grid.run(mask_mod, [], mask_tensors)
    if value_of(visible).dtype != torch.bool:
        raise UnsupportedError("a mask_mod that is not boolean")
    visible = _apply_blocks(add, grid, block_mask, visible)
    keys, values = (add(aten.unsqueeze.default, x, 2) for x in (k, v))
    scores = add(PRODUCT, grid.align(q, range(4)), add(aten.transpose.int, keys, 3, 4), wide)
    scores = grid.run(score_mod, [add(aten.mul.Tensor, scores, scale)], score_tensors)
    scores = add(aten._to_copy.default, scores, dtype=wide)
    hidden = add(aten.scalar_tensor.default, -math.inf, dtype=wide, device=add.device)
    scores = add(aten.where.self, visible, scores, hidden)
    scores = add(aten.expand.default, scores, [sizes[0], shared, heads // shared, *sizes[2:]])
    weights = add(aten._to_copy.default, add(aten._safe_softmax.default, scores, -1), dtype=dtype)
    result = add(aten.view.default, add(PRODUCT, weights, values, dtype), [*sizes[:3], -1])

    order = get_order(value_of(node)[0])
    result = add(aten.permute.default, result, order)
    result = add(aten.clone.default, result, memory_format=torch.contiguous_format)
    return add(aten.permute.default, result, [order.index(dim) for dim in range(4)])


def _erase(nodes: list[fx.Node]) -> None:
    """Those that are not used, and what only they used."""
    idle = operator.getitem, aten._assert_tensor_metadata.default
    while nodes:
        node = nodes.pop()
        if node._erased or node.op == "placeholder" or has_effects(node):
            continue
        if all(user.target in idle and not user.users for user in node.users):
            nodes += node.all_input_nodes
            for each in *node.users, node:
                node.graph.erase_node(each)


def write_out(graph: fx.Graph) -> None:
    for node in graph.find_nodes(op="call_function", target=torch.ops.higher_order.flex_attention):
        like = value_of(node.all_input_nodes[0])
        assert isinstance(like, FakeTensor)
        add = Builder(node, like)
        try:
            if any(part.args[1] != 0 and part.users for part in node.users):
                raise UnsupportedError("it needs gradients, or returns statistics of its rows")
            result = _write_out(add, node)
        except UnsupportedError as reason:
            node.meta["custom"] = node.meta.get("custom", {}) | {REFUSAL: str(reason)}
        else:
            for part in list(node.users):
                part.replace_all_uses_with(result)
                graph.erase_node(part)
            add.nodes += node.all_input_nodes
            graph.erase_node(node)
        _erase(add.nodes)
