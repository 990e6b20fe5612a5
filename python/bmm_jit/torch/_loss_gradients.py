"""Has the logits' gradient take their place in the forward pass. It works on the joint graph.

That gradient is a row of the loss's own, times one number for each token. The number commutes with
all that autograd does on the way back to the product. So the product's gradients apply it, and all
before them needs nothing of the backward pass.
"""

import operator
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

from bmm_jit._partition import Kind
from bmm_jit.torch import _chains
from bmm_jit.torch._loss import TOKEN_LOSSES
from bmm_jit.torch._mods import Builder
from bmm_jit.torch._ops import examine, get_base
from bmm_jit.torch._products import PRODUCT
from bmm_jit.torch._recomputing import reach
from bmm_jit.torch._values import get_order, get_shape, value_of

aten = torch.ops.aten

_PRODUCTS = (aten.mm.default, aten.addmm.default)
_RESHAPES = (aten.view.default, aten._unsafe_view.default)
_MOVES = (*_RESHAPES, aten.slice.Tensor, aten.slice_backward.default, aten.permute.default)
_COPIES = (aten.clone.default, aten.alias.default, aten._to_copy.default)
# TMA needs rows of whole 16 bytes, and reads those of whole 128 best. Short rows are not padded.
_ALIGNMENT, _PADDED_ALIGNMENT, _SHORTEST_PADDED = 8, 64, 256


def _get_width(node: fx.Node) -> Any:
    return get_shape(value_of(node))[-1:]


def _keeps_rows(node: fx.Node) -> bool:
    """Whether it moves whole rows, or treats each element by itself."""
    if node.target not in _MOVES:
        return node.target in _COPIES or examine(node) == Kind.POINTWISE
    given: Any = node.args
    last = (-1, value_of(node).dim() - 1)
    if node.target in _RESHAPES:
        return bool(_get_width(node) == _get_width(given[0]))
    if node.target == aten.permute.default:
        return given[1][-1] in last
    return given[1 if node.target == aten.slice.Tensor else 2] not in last


def _reshape(add: Builder, x: fx.Node, shape: list[Any]) -> Any:
    dense = add(aten.clone.default, x, memory_format=torch.contiguous_format)
    return add(aten.view.default, dense, shape)


class _Rows:
    """The views between the product and the loss, as they act on one number for each row."""

    def __init__(self, moves: list[fx.Node], add: Builder, count: Any) -> None:
        self._moves: list[Any] = [(x.target, x.args[1:]) for x in moves]
        column = add(aten.empty.memory_format, [count, 1], device=add.device)
        self._shapes = [
            [add.measure(x, dim) for dim in range(value_of(x).dim())]
            for x in self._follow(add, column)
        ]

    def _follow(self, add: Builder, x: fx.Node) -> Iterator[fx.Node]:
        yield x
        for op, given in self._moves:
            yield (
                x := _reshape(add, x, [*given[0][:-1], 1])
                if op in _RESHAPES
                else add(op, x, *given)
            )

    def pick(self, add: Builder, x: fx.Node) -> Any:
        """From a number for each of the product's rows to a column for the loss's."""
        return [*self._follow(add, add(aten.unsqueeze.default, x, 1))][-1]

    def spread(self, add: Builder, x: fx.Node) -> Any:
        """The reverse, to a column. Rows that the loss does not see get 0."""
        x = _reshape(add, x, self._shapes[-1])
        for (op, given), shape in reversed([*zip(self._moves, self._shapes, strict=False)]):
            if op in _RESHAPES:
                x = _reshape(add, x, shape)
            elif op == aten.permute.default:
                order = [dim % len(shape) for dim in given[0]]
                x = add(op, x, [order.index(dim) for dim in range(len(shape))])
            else:
                x = add(aten.slice_backward.default, x, shape, *given, *[1] * (4 - len(given)))
        return x


class _Logits:
    """The `nodes` whose rows are those of the logits or of their gradient, in their order."""

    def __init__(self, path: list[fx.Node], loss: fx.Node, unit: fx.Node) -> None:
        """`path` leads from the product to the `loss`, of which `unit` is the gradient."""
        self._path, self._loss, self._unit, self._like = path, loss, unit, value_of(path[0])
        self._scaled = next(iter(unit.users))
        self.nodes = sorted(reach([path[0], unit], self._step))
        self._exit = self.nodes[-1]
        self._readers = list(self._exit.users)

    @staticmethod
    def _step(node: fx.Node) -> Iterator[fx.Node]:
        return (x for x in node.users if x.op == "call_function" and _keeps_rows(x))

    def is_closed(self) -> bool:
        """Whether all else that they read is a scalar, and only the last is used elsewhere."""
        inside = {*self.nodes, self._loss}
        inputs = [(x, y) for x in self.nodes[1:] for y in x.all_input_nodes if y not in inside]
        return (
            len(self._unit.users) == 1
            and self._exit > self._unit
            and get_shape(value_of(self._exit)) == get_shape(self._like)
            and value_of(self._exit).dtype == self._like.dtype
            and all(x in self._path for x in self.nodes if x < self._loss and x.target in _MOVES)
            and all(x is self._scaled or not getattr(value_of(y), "ndim", 0) for x, y in inputs)
            and all(inside.issuperset(x.users) for x in self.nodes[:-1])
            and all(torch.is_tensor(value_of(x)) for x in self._readers)
        )

    def _refresh(self) -> None:
        for node in sorted([*self.nodes, self._loss, *self._loss.users]):
            Builder.refresh(node, self._like)

    def straighten(self) -> None:
        """Has the loss take the product's rows as they are, and moves what is known of them."""
        readers = [(x, user) for x in self._loss.users if x is not self._unit for user in x.users]
        add, moves = Builder(self._loss, self._like), [x for x in self._path if x.target in _MOVES]
        lhs: Any = self._path[0].args[-2]
        rows = _Rows(moves, add, add.measure(lhs, 0))
        labels, scales = (x.all_input_nodes[1] for x in (self._loss, self._scaled))
        self._loss.update_arg(1, add(aten.squeeze.dim, rows.spread(add, labels), 1))
        self._scaled.update_arg(1, rows.spread(Builder(self._scaled, self._like), scales))
        for node in self.nodes:
            if node.target in _MOVES:
                node.target, node.args, node.kwargs = aten.alias.default, node.args[:1], {}
        self._refresh()
        for losses, reader in readers:
            add = Builder(reader, self._like)
            reader.replace_input_with(losses, add(aten.squeeze.dim, rows.pick(add, losses), 1))

    def pad(self, options: Mapping[str, str]) -> None:
        """Gives all rows a pitch that TMA can follow, by more rows of the weight."""
        product, (width,) = self._path[0], _get_width(self._path[0])
        given: Any = product.args
        *bias, x, weight = given
        if (
            not isinstance(width, int)
            or width % _ALIGNMENT == 0
            or width < _SHORTEST_PADDED
            or self._like.itemsize != 2
            or not _chains.is_for_gpu(self._like, options)
            or any(_get_width(each) != (width,) for each in bias)
        ):
            return
        padding, add = -width % _PADDED_ALIGNMENT, Builder(product, self._like)
        pad = aten.constant_pad_nd.default
        if get_order(value_of(weight)) == [0, 1]:
            weight = add(pad, weight, [0, padding])
        else:
            weight = add(aten.t.default, add(pad, add(aten.t.default, weight), [0, 0, 0, padding]))
        product.args = (*(add(pad, each, [0, padding]) for each in bias), x, weight)
        self._loss.update_arg(3, padding)
        self._refresh()
        own = Builder(min(self._readers), self._like)(aten.slice.Tensor, self._exit, 1, 0, width)
        for reader in self._readers:
            reader.replace_input_with(self._exit, own)
        self._exit, views = own, [own]
        for view in views:  # They have other strides now.
            Builder.refresh(view, self._like)
            views += [x for x in view.users if get_base(x) is view]

    def defer_scales(self) -> None:
        """Has each reader of the gradient give what it would if that had its rows' scales."""
        gradient, scales = self._exit, self._scaled.args[1]
        self._scaled.target, self._scaled.args = aten.alias.default, (self._unit,)

        def scale(add: Builder, x: Any, by: Any) -> Any:
            return add(aten._to_copy.default, add(aten.mul.Tensor, x, by), dtype=self._like.dtype)

        def multiplies(node: fx.Node, factor: fx.Node, side: int) -> bool:
            return node.target == aten.mm.default and [x is factor for x in node.args] == [
                not side,
                side,
            ]

        def scale_other_factor(product: fx.Node, side: int) -> None:
            """Relative to the largest, equal scales are 1, and so round nothing."""
            add, factors = Builder(product, self._like), list(product.args)
            most = add(aten.amax.default, add(aten.abs.default, scales))
            shares = add(
                aten.where.self,
                add(aten.gt.Scalar, most, 0),
                add(aten.div.Tensor, scales, most),
                scales,
            )
            factors[side] = scale(
                add, factors[side], shares if side else add(aten.t.default, shares)
            )
            product.replace_all_uses_with(scale(add, add(PRODUCT, *factors, torch.float32), most))

        for user in self._readers:
            add = Builder(user, self._like)
            if multiplies(user, gradient, 0):
                user.replace_all_uses_with(
                    scale(add, add(PRODUCT, *user.args, torch.float32), scales)
                )
            elif multiplies(user, gradient, 1):
                scale_other_factor(user, 0)
            elif user.target == aten.t.default and all(multiplies(x, user, 0) for x in user.users):
                for product in list(user.users):
                    scale_other_factor(product, 1)
            else:
                user.replace_input_with(gradient, scale(add, gradient, scales))


def _find_path(loss: fx.Node) -> list[fx.Node]:
    """From a product to the logits of `loss`, if there is no fork on the way."""
    path = loss.all_input_nodes[:1]
    while path[0].op == "call_function" and _keeps_rows(path[0]):
        wide = [x for x in path[0].all_input_nodes if getattr(value_of(x), "ndim", 0)]
        if len(wide) != 1:
            return []
        path.insert(0, wide[0])
    return path if path[0].target in _PRODUCTS and not isinstance(examine(path[0]), str) else []


def rewrite(joint: fx.GraphModule, options: Mapping[str, str]) -> None:
    losses = joint.graph.find_nodes(op="call_function", target=TOKEN_LOSSES)
    for loss in losses:
        units = [x for x in loss.users if x.target == operator.getitem and x.args[1] and x.users]
        for node in loss, *units:
            node.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
        path = _find_path(loss)
        if not path or len(units) != 1 or not (logits := _Logits(path, loss, *units)).is_closed():
            continue
        logits.straighten()
        logits.pad(options)
        # Without its scale, a gradient of f16 would underflow.
        if value_of(path[0]).dtype != torch.float16:
            logits.defer_scales()
            loss.meta["recompute"] = CheckpointPolicy.MUST_SAVE
            del units[0].meta["recompute"]
        for node in loss, *logits.nodes:
            node.meta[_chains.WEB] = loss.name
    if losses:
        joint.graph.eliminate_dead_code()
        joint.recompile()
