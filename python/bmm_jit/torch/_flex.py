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


def lay_out(add: Builder, x: fx.Node, like: torch.Tensor) -> Any:
    order = get_order(like)
    x = add(aten.permute.default, x, order)
    x = add(aten.clone.default, x, memory_format=torch.contiguous_format)
    return add(aten.permute.default, x, [order.index(dim) for dim in range(4)])


class Flex:
    """The ops of a call up to its `scores`. All tensors have the dimensions of a `Grid`."""

    def __init__(self, add: Builder, node: fx.Node) -> None:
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
        self._add, self._like, self.grid = add, value_of(node)[0], grid

        visible = grid.run(mask_mod, [], mask_tensors)
        if value_of(visible).dtype != torch.bool:
            raise UnsupportedError("a mask_mod that is not boolean")
        self.visible = _apply_blocks(add, grid, block_mask, visible)
        self.keys, self.values = (add(aten.unsqueeze.default, x, 2) for x in (k, v))
        self.queries = grid.align(q, range(4))
        products = add(PRODUCT, self.queries, add(aten.transpose.int, self.keys, 3, 4), wide)
        self.scaled = add(aten.mul.Tensor, products, scale)
        scores = add(
            aten._to_copy.default, grid.run(score_mod, [self.scaled], score_tensors), dtype=wide
        )
        hidden = add(aten.scalar_tensor.default, -math.inf, dtype=wide, device=add.device)
        scores = add(aten.where.self, self.visible, scores, hidden)
        self.scores = add(
            aten.expand.default, scores, [sizes[0], shared, heads // shared, *sizes[2:]]
        )

    def weigh(self, weights: fx.Node) -> Any:
        """The call's result."""
        add, dtype = self._add, self._like.dtype
        result = add(PRODUCT, add(aten._to_copy.default, weights, dtype=dtype), self.values, dtype)
        return lay_out(add, add(aten.view.default, result, [*self.grid.sizes[:3], -1]), self._like)


def erase_unused(nodes: list[fx.Node]) -> None:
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
            flex = Flex(add, node)
            result = flex.weigh(add(aten._safe_softmax.default, flex.scores, -1))
        except UnsupportedError as reason:
            node.meta["custom"] = node.meta.get("custom", {}) | {REFUSAL: str(reason)}
        else:
            for part in list(node.users):
                part.replace_all_uses_with(result)
                graph.erase_node(part)
            add.nodes += node.all_input_nodes
            graph.erase_node(node)
        erase_unused(add.nodes)
