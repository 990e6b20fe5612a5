"""Has the backward pass of a chain that is written by hand compute its scores again.

It works on the joint graph, before that is partitioned. Autograd's own ops stay, but for those
of a softmax. What they read of the forward pass is computed again, from the factors and two
statistics of each row. The compiler then finds braids in the backward graph.
"""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

from bmm_jit._partition import MOST_KEYS_PER_ROW, Kind
from bmm_jit.torch import _chains, _softmax_ops
from bmm_jit.torch._mods import Builder
from bmm_jit.torch._ops import examine, get_base
from bmm_jit.torch._products import PRODUCT
from bmm_jit.torch._recomputing import find_forward, reach
from bmm_jit.torch._values import ROUNDED, get_order, get_shape, get_size, guess, is_dense, value_of

aten = torch.ops.aten

_PRODUCTS = (aten.bmm.default, aten.mm.default)
_SOFTMAXES = (aten._softmax.default, aten._safe_softmax.default)
_SOFTMAX_BACKWARD = aten._softmax_backward_data.default
_RESHAPES = (aten.view.default, aten._unsafe_view.default)
_COPIES = (aten.clone.default, aten._to_copy.default)
_CHEAP = (Kind.POINTWISE, Kind.VIEW, Kind.COPY, Kind.FILL)


def _count(node: fx.Node) -> Any:
    x = value_of(node)
    return get_size(x.numel()) if torch.is_tensor(x) else None


def _list_tensors(node: fx.Node) -> list[fx.Node]:
    return [x for x in node.all_input_nodes if torch.is_tensor(value_of(x))]


def _is_row_major(node: fx.Node) -> bool:
    return is_dense(value_of(node)) and get_order(value_of(node)) == list(
        range(value_of(node).dim())
    )


def _skip_neutral(node: fx.Node) -> fx.Node:
    """The node before the views and casts that leave each element of `node` in its place."""
    while _is_row_major(node):
        source = node.all_input_nodes[0] if node.target in _COPIES else node
        while base := get_base(source):
            source = base
        copied = node.all_input_nodes[0] if node.target in _COPIES else source
        if (
            source is node
            or _count(source) != _count(node)
            or not all(map(_is_row_major, (source, copied)))
        ):
            break
        node = source
    return node


@dataclass
class _Chain:
    """`scores` are the first product and all up to the softmax, if there is one."""

    scores: list[fx.Node]
    softmax: fx.Node | None
    weights: list[fx.Node]
    second: fx.Node


def _follow(first: fx.Node, forward: set[fx.Node]) -> _Chain | None:
    def step(node: fx.Node) -> list[fx.Node]:
        passes = node is first or node.target in _SOFTMAXES or examine(node) in _CHEAP
        return [x for x in node.users if x in forward and torch.is_tensor(value_of(x))] * passes

    *between, second = sorted(reach([first], step))
    softmaxes = [x for x in between if x.target in _SOFTMAXES]
    if (
        second.target not in _PRODUCTS
        or [x in between for x in second.args] != [True, False]
        or any(not step(x) or _count(x) != _count(first) for x in between)
        or any(user.op == "output" for x in between for user in x.users)
        or any(isinstance(examine(x), str) for x in (*between, second))
    ):
        return None
    if not softmaxes:
        return _Chain(between, None, [], second)
    softmax, place = softmaxes[0], between.index(softmaxes[0])
    dim: Any = softmax.args[1]
    factor = second.all_input_nodes[0]
    rows = (get_shape(value_of(x))[-1] for x in (softmax, factor))
    if (
        _skip_neutral(factor) is not softmax
        or (dim + 1) % value_of(softmax).dim()
        or operator.ne(*rows)
    ):
        return None
    return _Chain(between[:place], softmax, between[place + 1 :], second)


def _suits_kernels(chain: _Chain, options: Mapping[str, str]) -> bool:
    queries, scores = value_of(chain.scores[0].all_input_nodes[0]), value_of(chain.scores[0])
    result = value_of(chain.second)
    if (
        not _chains.is_for_gpu(queries, options)
        or _chains.refuse_kernels(queries, options)
        or queries.dtype != result.dtype
        or not all(
            1
            < guess(length, large=True) ** 2
            <= MOST_KEYS_PER_ROW * guess(scores.numel(), large=True)
            for length in scores.shape[-2:]
        )
    ):
        return False
    heads = [queries.shape[-1], result.shape[-1]]
    if chain.softmax:
        _chains.fix_heads(heads)
    return not any(_chains.refuse_head(get_size(x)) for x in heads)


def _find_gradient(softmax: fx.Node) -> list[fx.Node]:
    """The nodes from the product that gives the weights' gradient to the softmax's backward op."""
    aliases = reach([softmax], lambda x: (y for y in x.users if y.target == aten.alias.default))
    ops = [user for x in aliases for user in x.users if user.target == _SOFTMAX_BACKWARD]
    if len(ops) != 1 or _skip_neutral(ops[0].all_input_nodes[0]).target not in _PRODUCTS:
        return []
    while ops[0].target not in _PRODUCTS:
        ops.insert(0, ops[0].all_input_nodes[0])
    return ops


class _Rewriter:
    def __init__(self, chain: _Chain, forward: set[fx.Node]) -> None:
        self._chain, self._forward = chain, forward
        self._like = value_of(chain.second)

    def _list_later_users(self, node: fx.Node) -> list[fx.Node]:
        return [x for x in node.users if x not in self._forward and torch.is_tensor(value_of(x))]

    def widen(self, nodes: list[fx.Node]) -> None:
        """Has a product, and the `nodes` after it, give f32. Other readers get what they did."""
        nodes[0].target, nodes[0].args = PRODUCT, (*nodes[0].args, torch.float32)
        for node in nodes:
            before: torch.dtype = value_of(node).dtype
            Builder.refresh(node, self._like)
            for user in self._list_later_users(node) * (value_of(node).dtype != before):
                if user in nodes or user.target == _SOFTMAX_BACKWARD:
                    continue
                narrow = Builder(user, self._like)(aten._to_copy.default, node, dtype=before)
                user.replace_input_with(node, narrow)

    def _find_result(self, add: Builder) -> fx.Node:
        """The second product, from the copy in which the forward pass passes it on, if any."""

        def get_user(node: fx.Node) -> fx.Node:
            users = [x for x in node.users if x in self._forward]
            return users[0] if len(users) == 1 else node

        node = self._chain.second
        if get_user(node).target in _RESHAPES:
            node = get_user(node)
        turn = get_user(node)
        if get_user(turn).target != aten.clone.default or turn.target != aten.transpose.int:
            return self._chain.second
        result: fx.Node = add(turn.target, get_user(turn), *turn.args[1:])
        same = get_shape(value_of(result))[-1] == get_shape(self._like)[-1]
        return result if same else self._chain.second

    def _find_mean(self, add: Builder, grad: fx.Node, like: fx.Node) -> Any:
        """Each row's sum of weight x pull is that of the result times its gradient."""

        def reshape(x: fx.Node, other: fx.Node) -> Any:
            x = add(aten.clone.default, x, memory_format=torch.contiguous_format)
            return add(
                aten.view.default,
                x,
                [add.measure(other, dim) for dim in range(value_of(other).dim())],
            )

        result = self._find_result(add)
        wide = (
            add(aten._to_copy.default, x, dtype=torch.float32)
            for x in (reshape(grad, result), result)
        )
        return reshape(add(aten.sum.dim_IntList, add(aten.mul.Tensor, *wide), [-1]), like)

    def split_softmax(self, backward: fx.Node, grad: fx.Node) -> list[fx.Node]:
        """Returns the new nodes that are as large as the scores."""
        softmax = self._chain.softmax
        assert softmax
        scores, dtype = softmax.all_input_nodes[0], value_of(softmax).dtype
        add = Builder(softmax, self._like)
        whole = add(_softmax_ops.NORMALIZE, scores, softmax.target != _SOFTMAXES[0], dtype)
        weights, base, shift = (add(operator.getitem, whole, number) for number in range(3))
        for node in add.nodes:
            node.meta["recompute"] = CheckpointPolicy.MUST_SAVE

        add = Builder(backward, self._like)
        pull, mean = backward.all_input_nodes[0], self._find_mean(add, grad, base)
        slopes = add(
            _softmax_ops.DIFFERENTIATE, scores, base, shift, pull, mean, value_of(backward).dtype
        )
        backward.replace_all_uses_with(slopes)
        backward.graph.erase_node(backward)

        originals = [softmax, *self._chain.weights]
        readers = [user for x in originals for user in self._list_later_users(x)]
        add = Builder(min(readers, default=slopes), self._like)
        copies = {softmax: add(_softmax_ops.RESTORE, scores, base, shift, dtype)}
        for node in self._chain.weights:
            given: Any = fx.node.map_arg((node.args, node.kwargs), lambda x: copies.get(x, x))
            copies[node] = add(node.target, *given[0], **given[1])
        for reader in readers:
            for node in set(reader.all_input_nodes) & copies.keys():
                reader.replace_input_with(node, copies[node])
        softmax.replace_all_uses_with(weights)
        softmax.graph.erase_node(softmax)
        return [whole, weights, slopes, *copies.values()]


def _list_sources(chain: _Chain) -> Iterator[fx.Node]:
    """What a kernel would rather compute than read: copies of its factors, and masks."""

    def is_free(node: fx.Node) -> bool:
        reals = [value_of(x).is_floating_point() for x in _list_tensors(node)]
        return examine(node) in _CHEAP and (examine(node) != Kind.POINTWISE or not any(reals))

    def step(node: fx.Node) -> Iterator[fx.Node]:
        return filter(is_free, _list_tensors(node))

    yield from reach([*chain.scores, *filter(is_free, chain.second.all_input_nodes[1:])], step)


def _find_web(seeds: list[fx.Node], count: Any) -> set[fx.Node]:
    """All that is as large as the scores and touches `seeds`, and the products that read it."""

    def is_large(node: fx.Node) -> bool:
        return bool(node.op == "call_function" and _count(node) == count)

    def step(node: fx.Node) -> Iterator[fx.Node]:
        if node in inners or examine(node) != Kind.PRODUCT:
            yield from (x for x in node.users if is_large(x) or examine(x) == Kind.PRODUCT)

    inners = [x for x in seeds if examine(x) == Kind.PRODUCT]
    web = reach(seeds, step)
    large = (
        x for node in web if examine(node) in _CHEAP for x in _list_tensors(node) if is_large(x)
    )
    inners += [x for x in map(_skip_neutral, large) if x.target in _PRODUCTS]
    return {x for x in web | reach(inners, step) if not isinstance(examine(x), str) or x in seeds}


def rewrite(joint: fx.GraphModule, forward_outputs: int, options: Mapping[str, str]) -> None:
    forward, taken = find_forward(joint.graph, forward_outputs), set[fx.Node]()
    found = [
        x
        for first in sorted(forward)
        if first.target in _PRODUCTS and (x := _follow(first, forward))
    ]
    for number, chain in enumerate(sorted(found, key=lambda x: not x.softmax)):
        first, gradient = chain.scores[0], chain.softmax and _find_gradient(chain.softmax)
        if (
            {first, chain.second} & taken
            or (chain.softmax and not gradient)
            or not _suits_kernels(chain, options)
        ):
            continue
        taken |= {first, chain.second}
        seeds = [*chain.scores, *chain.weights]
        if gradient:
            rewriter = _Rewriter(chain, forward)
            # These cancel against the statistics, whichever kernels compute them.
            rewriter.widen(chain.scores)
            rewriter.widen(gradient[:-1])
            seeds += [
                *gradient[:-1],
                *rewriter.split_softmax(gradient[-1], gradient[0].all_input_nodes[0]),
            ]
        for node in _list_sources(chain):
            node.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
            # Or one pass could fold a constant factor into the product, and the other not.
            for source in node.all_input_nodes:
                source.meta[ROUNDED] = True
        for node in _find_web(seeds, _count(first)):
            node.meta[_chains.WEB] = number
    if taken:
        joint.graph.eliminate_dead_code()
        joint.recompile()
