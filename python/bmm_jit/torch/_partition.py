"""Finds the regions of an ATen graph that become one native call each.

A region takes each op that we can compile. It closes when an op of PyTorch's needs one of
its values, and runs just before that op, so PyTorch's own ops keep their order. Views and
fills cost a region nothing: it gets its own copy of them, and the originals stay for
whoever else uses them. A region that would need more memory than eager closes earlier.
"""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from bmm_jit.torch import _recipe
from bmm_jit.torch._footprint import Footprint
from bmm_jit.torch._ops import examine, is_rearrangement
from bmm_jit.torch._rule import Kind
from bmm_jit.torch._translation import find_symbols, list_symbols
from bmm_jit.torch._values import get_results, is_part, value_of

aten = torch.ops.aten

# From a recipe and its inputs to a new node, which returns the list of its outputs.
Emit = Callable[[str, list[fx.Node]], fx.Node]

# These update running statistics, though their schemas do not say so.
_SILENT_WRITERS = (aten.native_batch_norm.default, aten.cudnn_batch_norm.default)


def has_effects(node: fx.Node) -> bool:
    """Whether `node` may write to a tensor."""
    if isinstance(node.target, torch._ops.OpOverload):
        return bool(node.target._schema.is_mutable) or node.target in _SILENT_WRITERS
    return isinstance(node.target, torch._ops.HigherOrderOperator)


def _adds_in_order(node: fx.Node) -> bool:
    """Whether PyTorch's GPU kernel for `node` would add in any order, where ours does not."""
    return node.target in (aten.index_add.default, aten.scatter_add.default)


def _get_op(node: fx.Node) -> fx.Node:
    return node.all_input_nodes[0] if is_part(node) else node


def _does_work(node: fx.Node) -> bool:
    if isinstance(node.target, torch._ops.OpOverload):
        free = node.target.is_view or is_rearrangement(node)
        return not free and not isinstance(value_of(node), torch.SymInt)
    return isinstance(node.target, torch._ops.HigherOrderOperator)


class Partitioner:
    def __init__(self, graph: fx.Graph, emit: Emit) -> None:
        self._graph, self._emit = graph, emit
        for node in graph.find_nodes(op="call_function", target=operator.getitem):
            if not node.users:  # We compute only some of an op's results.
                graph.erase_node(node)
        self._verdicts = {node: examine(node) for node in graph.nodes}
        self._positions = {node: position for position, node in enumerate(graph.nodes)}
        # For each symbol, the first node that it can be read off.
        self._symbols = {s: node for node in reversed(graph.nodes) for s in find_symbols(node)}
        # The open region's own nodes, and the views of them that must wait for it.
        self._members: dict[fx.Node, None] = {}
        self._waiting: dict[fx.Node, None] = {}

    def run(self) -> dict[fx.Node, str]:
        """Rewrites the graph. Returns the ops that are left to PyTorch, each with the reason."""
        nodes = list(self._positions)
        footprint, start = Footprint(nodes, self._verdicts), 0
        while (end := self._gather(nodes, start)) is not None:
            start = footprint.find_end([self._positions[x] for x in self._members], end)
            self._members, self._waiting = (
                {x: None for x in group if self._positions[_get_op(x)] < start}
                for group in (self._members, self._waiting)
            )
            self._close(before=nodes[start])

        for node in reversed(self._graph.nodes):
            if self._is_transparent(node) and not node.users:
                self._graph.erase_node(node)
        left = {x: self._verdicts.get(x) for x in self._graph.nodes if _does_work(x)}
        return {x: y if isinstance(y, str) else "nothing to fuse it with" for x, y in left.items()}

    def _gather(self, nodes: list[fx.Node], start: int) -> int | None:
        """Opens the next region. Returns the position of the op that it must run before."""
        for position, node in enumerate(nodes[start:], start):
            if node in self._members or node._erased:
                continue
            kind = self._verdicts[node]
            read = [x for x in node.all_input_nodes if x in self._members or x in self._waiting]
            if kind in (Kind.VIEW, Kind.FILL):
                if read:
                    self._waiting[node] = None
            elif isinstance(kind, Kind) and self._takes(node, read):
                if self._members and self._get_device(node) != self._get_device(*self._members):
                    return position
                self._members |= dict.fromkeys([node, *filter(is_part, node.users)])
            elif self._members and (read or has_effects(node) or node.op == "output"):
                return position
        return None

    def _takes(self, node: fx.Node, read: list[fx.Node]) -> bool:
        """Whether an op that we can compile joins the region, of which it reads `read`."""
        return bool(read) or self._verdicts[node] not in (Kind.COPY, Kind.WRITE)

    def _settle(self) -> None:
        """Has the region return, in place of a value, the one view of it that is used."""
        for node in self._waiting.copy():
            source = node.all_input_nodes[0]
            written = self._verdicts[source] == Kind.WRITE
            if (
                is_rearrangement(node)
                and source in self._members
                and len(source.users) == 1
                and not written
            ):
                self._members[node] = self._waiting.pop(node)

    def _pays(self) -> bool:
        """PyTorch's kernel for a lone pointwise op or sum is as good as ours."""
        kinds = [self._verdicts[x] for x in self._members if not is_part(x)]
        return (
            len(kinds) > 1
            or kinds[0] in (Kind.PRODUCT, Kind.COMPOSITE)
            or any(map(_adds_in_order, self._members))
        )

    @staticmethod
    def _get_device(node: fx.Node, *_: fx.Node) -> Any:
        return get_results(node)[0].device

    def _is_transparent(self, node: fx.Node) -> bool:
        return self._verdicts.get(node) in (Kind.VIEW, Kind.FILL, Kind.COPY)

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

    def _supply_symbols(self, nodes: list[fx.Node], inputs: list[fx.Node]) -> bool:
        """Adds to `inputs` until they give all the sizes of `nodes`. False if that cannot be."""
        needed = {s for x in nodes for y in (x, *x.all_input_nodes) for s in list_symbols(y)}
        for symbol in sorted(needed - {s for x in inputs for s in find_symbols(x)}, key=str):
            source = self._symbols.get(symbol)
            if not source or source._erased or source in nodes or source in self._waiting:
                return False
            inputs += [source] * (source not in inputs)
        return True

    def _close(self, before: fx.Node) -> None:
        pays = self._pays()
        self._settle()
        nodes, inputs = self._collect()
        # With no tensor among the inputs, nothing would name the device.
        if (
            pays
            and any(torch.is_tensor(value_of(x)) for x in inputs)
            and self._supply_symbols(nodes, inputs)
        ):
            self._replace(nodes, inputs, before)
        self._members, self._waiting = {}, {}

    def _replace(self, nodes: list[fx.Node], inputs: list[fx.Node], before: fx.Node) -> None:
        # A value is needed if a node outside reads it, directly or through views.
        inside = {*self._members, *self._waiting}
        backwards = sorted(inside, key=self._positions.__getitem__, reverse=True)
        needed: set[fx.Node] = set()
        for node in backwards:
            if any(x not in inside or (x in needed and x in self._waiting) for x in node.users):
                needed.add(node)
        outputs = [
            node for node in self._members if node in needed or self._verdicts[node] == Kind.WRITE
        ]

        if outputs:
            with self._graph.inserting_before(before):
                call = self._emit(_recipe.write(nodes, inputs, outputs), inputs)
                call.meta["val"] = [value_of(output) for output in outputs]
                call.meta["origins"] = [node.meta for node in nodes]
                for index, output in enumerate(outputs):
                    result = self._graph.call_function(operator.getitem, (call, index))
                    result.meta["val"] = value_of(output)
                    output.replace_all_uses_with(result)
        for node in reversed(backwards):
            if node in self._waiting:
                before.prepend(node)
        for node in backwards:
            if not node.users:
                self._graph.erase_node(node)


class ProductPartitioner(Partitioner):
    """Takes only products and their epilogues, for a host that fuses the rest itself."""

    def _takes(self, node: fx.Node, read: list[fx.Node]) -> bool:
        kind = self._verdicts[node]
        return kind == Kind.PRODUCT or (
            kind in (Kind.POINTWISE, Kind.COPY)
            and any(
                statically_known_true(value_of(node).numel() == value_of(x).numel()) for x in read
            )
        )

    def _settle(self) -> None:
        """Leaves out the last ops if they widen, since the host could do that as it loads."""
        products = [x for x in self._members if self._verdicts[x] == Kind.PRODUCT]
        width = max(value_of(x).itemsize for x in products)
        read: set[fx.Node] = set()
        inside = sorted([*self._members, *self._waiting], key=self._positions.__getitem__)
        for node in reversed(inside):
            if node in self._members and node not in read and value_of(node).itemsize > width:
                self._waiting[node] = self._members.pop(node)
            if node in self._members or node in read:
                read.update(node.all_input_nodes)
