"""Finds the regions of an ATen graph that become one native call each.

A region opens at a product, and takes further products and the pointwise ops that read
its values. It closes when an op of PyTorch's needs one of them, and runs just before that
op, so PyTorch's own ops keep their order. Views and fills cost a region nothing: it gets
its own copy of them, and the originals stay for whoever else uses them.
"""

import operator
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from bmm_jit.torch._ops import Kind, classify, value_of
from bmm_jit.torch._region import Region


def _has_effects(node: fx.Node) -> bool:
    """Whether `node` may write to a tensor that a region has yet to read."""
    if isinstance(node.target, torch._ops.OpOverload):
        return bool(node.target._schema.is_mutable)
    return node.op == "output" or isinstance(node.target, torch._ops.HigherOrderOperator)


def _is_fallback(node: fx.Node) -> bool:
    if isinstance(node.target, torch._ops.OpOverload):
        free = node.target.is_view or classify(node) == Kind.VIEW
        return not free and not isinstance(value_of(node), torch.SymInt)
    return isinstance(node.target, torch._ops.HigherOrderOperator)


class _Partitioner:
    def __init__(self, graph: fx.Graph, options: dict[str, object]) -> None:
        self._graph, self._options = graph, options
        self._kinds = {node: classify(node) for node in graph.nodes}
        self._positions = {node: position for position, node in enumerate(graph.nodes)}
        # The open region's own nodes, and the views of them that must wait for it.
        self._members: dict[fx.Node, None] = {}
        self._waiting: dict[fx.Node, None] = {}

    def run(self) -> None:
        for node, kind in list(self._kinds.items()):
            read = [x for x in node.all_input_nodes if x in self._members or x in self._waiting]
            if kind == Kind.PRODUCT or (kind == Kind.REDUCTION and self._feeds_products(node)):
                if self._members and value_of(node).device != self._device():
                    self._close(before=node)
                self._members[node] = None
            elif kind in (Kind.VIEW, Kind.FILL):
                if read:
                    self._waiting[node] = None
            elif kind and any(self._fills_result(node, x) for x in read):
                self._members[node] = None
            elif self._members and (read or _has_effects(node)):
                self._close(before=node)

        for node in reversed(self._graph.nodes):
            if self._is_transparent(node) and not node.users:
                self._graph.erase_node(node)

    def _feeds_products(self, node: fx.Node) -> bool:
        return all(
            self._kinds.get(user) == Kind.PRODUCT
            or (self._kinds.get(user) == Kind.VIEW and self._feeds_products(user))
            for user in node.users
        )

    def _device(self) -> Any:
        return value_of(next(iter(self._members))).device

    @staticmethod
    def _fills_result(node: fx.Node, operand: fx.Node) -> bool:
        return statically_known_true(value_of(node).numel() == value_of(operand).numel())

    def _is_transparent(self, node: fx.Node) -> bool:
        return self._kinds.get(node) in (Kind.VIEW, Kind.FILL, Kind.COPY)

    def _collect(self) -> tuple[list[fx.Node], list[fx.Node]]:
        """The members with the views that lead to them, and what all of these read."""
        nodes, inputs = dict(self._members), dict[fx.Node, None]()
        pending = list(self._members)
        for node in pending:
            for operand in node.all_input_nodes:
                if operand in nodes:
                    continue
                if self._is_transparent(operand):
                    nodes[operand] = None
                    pending.append(operand)
                else:
                    inputs[operand] = None
        return sorted(nodes, key=self._positions.__getitem__), list(inputs)

    def _close(self, before: fx.Node) -> None:
        nodes, inputs = self._collect()
        # A value is needed if a node outside reads it, directly or through views.
        inside = {*self._members, *self._waiting}
        needed: set[fx.Node] = set()
        for node in sorted(inside, key=self._positions.__getitem__, reverse=True):
            if any(x not in inside or (x in needed and x in self._waiting) for x in node.users):
                needed.add(node)
        outputs = [node for node in self._members if node in needed]

        if outputs:
            region = Region(nodes, inputs, outputs, self._options)

            def bmm_region(*arguments: Any) -> Any:  # FX calls functions, not methods.
                return region.run(*arguments)

            with self._graph.inserting_before(before):
                call = self._graph.call_function(bmm_region, tuple(inputs))
                for index, output in enumerate(outputs):
                    result = self._graph.call_function(operator.getitem, (call, index))
                    result.meta = output.meta
                    output.replace_all_uses_with(result)
        for view in self._waiting:
            before.prepend(view)
        for node in sorted(inside, key=self._positions.__getitem__, reverse=True):
            if not node.users:
                self._graph.erase_node(node)
        self._members, self._waiting = {}, {}


def replace_regions(module: fx.GraphModule, options: dict[str, object]) -> int:
    """Rewrites `module`, and returns the number of ops that are left to PyTorch."""
    _Partitioner(module.graph, options).run()
    module.recompile()
    return sum(map(_is_fallback, module.graph.nodes))
