"""Applies a function of one score, as `flex_attention` takes it, to all the scores at once."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import guard_int, guard_or_false
from torch.utils._python_dispatch import _disable_current_modes

from bmm_jit._partition import Kind
from bmm_jit.torch._ops import find_rule
from bmm_jit.torch._values import get_size, value_of

aten = torch.ops.aten

_IDENTITIES = (aten.alias, aten.clone, aten.detach, aten.lift_fresh_copy)


class UnsupportedError(Exception):
    """Its message says why PyTorch has to run the op."""


class Builder:
    """Adds ops before a node, each with its fake value."""

    def __init__(self, before: fx.Node, like: torch.Tensor) -> None:
        self._before, self._mode, self.device = before, like.fake_mode, like.device  # type: ignore[attr-defined]
        self.nodes: list[fx.Node] = []

    def __call__(self, op: Any, *args: Any, **kwargs: Any) -> Any:
        """Gives the node, or else the number if that is known."""
        given: Any = fx.node.map_arg((args, kwargs), value_of)
        with self._mode:
            value = op(*given[0], **given[1])
        if isinstance(value, int | torch.SymInt) and isinstance(get_size(value), int):
            return get_size(value)
        with self._before.graph.inserting_before(self._before):
            self.nodes.append(self._before.graph.call_function(op, args, kwargs))
        self.nodes[-1].meta = {
            name: x for name, x in self._before.meta.items() if name != "recompute"
        } | {"val": value}
        return self.nodes[-1]

    @staticmethod
    def refresh(node: fx.Node, like: torch.Tensor) -> None:
        """Gives a node whose inputs have changed its new fake value."""
        given: Any = fx.node.map_arg((node.args, node.kwargs), value_of)
        with like.fake_mode:  # type: ignore[attr-defined]
            node.meta["val"] = node.target(*given[0], **given[1])  # type: ignore[operator]
        node.meta.pop("tensor_meta", None)

    def measure(self, x: fx.Node, dim: int) -> Any:
        """A size is not read off `x` if it need not be, since that would end its region."""
        size = get_size(value_of(x).shape[dim])
        for node in self._before.graph.find_nodes(op="placeholder"):
            if isinstance(value_of(node), torch.SymInt) and get_size(value_of(node)) == size:
                return size if isinstance(size, int) else node
        return self(aten.sym_size.int, x, dim)

    def count(self, length: Any) -> Any:
        return self(aten.arange.default, length, device=self.device)


@dataclass(frozen=True)
class _Lookup:
    """A tensor with some of its indices, as `table[b]` is in `table[b][h]`."""

    table: fx.Node
    indices: tuple[Any, ...]


class Grid:
    """The scores have the dimensions batch, head of the keys, head in its group, query and key.

    A scalar of the function becomes a tensor that broadcasts to those.
    """

    def __init__(self, add: Builder, sizes: Sequence[Any], group: int) -> None:
        """`sizes` are those of the batch, the heads, the queries and the keys."""
        self.add, self.sizes, self._group = add, sizes, group
        self.positions = [self.align(add.count(x), [axis]) for axis, x in enumerate(sizes)]
        self._varying = set(self.positions)

    def align(self, x: fx.Node, axes: Sequence[int]) -> Any:
        """Each dimension of `x` follows one of the positions, or has one element."""
        add = self.add
        x = add(aten.permute.default, x, sorted(range(len(axes)), key=axes.__getitem__))
        for axis in sorted({0, 1, 2, 3} - set(axes)):
            x = add(aten.unsqueeze.default, x, axis)
        heads = guard_int(value_of(x).shape[1])
        batch, *rest = (add.measure(x, dim) for dim in (0, 2, 3))
        group = self._group if heads == self.sizes[1] else 1
        return add(aten.view.default, x, [batch, heads // group, group, *rest])

    def _as_tensor(self, x: Any) -> Any:
        """With all its dimensions, so that it counts for as much in promotion as other scalars."""
        if isinstance(x, _Lookup):
            raise UnsupportedError("a function of the scores takes a row of a tensor")
        if x in self._varying or not isinstance(x, fx.Node) or not torch.is_tensor(value_of(x)):
            return x
        if value_of(x).device != self.add.device:
            x = self.add(aten._to_copy.default, x, device=self.add.device)
        return self.add(aten.view.default, x, [1] * 5)

    def _read(self, table: fx.Node, indices: Sequence[Any]) -> Any:
        """A kernel can follow views where a lookup that depends on both positions is stored."""
        add, view = self.add, table
        axes = [self.positions.index(x) for x in indices if x in self.positions]
        for dim, index in reversed(list(enumerate(indices))):
            size = value_of(table).shape[dim]
            if index in self.positions and len(set(axes)) == len(axes):
                length = self.sizes[self.positions.index(index)]
                if guard_or_false(size >= fx.node.map_arg(length, value_of)):
                    view = add(aten.slice.Tensor, view, dim, 0, length)
                    continue
            elif index.target == aten.scalar_tensor.default:
                view = add(aten.select.int, view, dim, index.args[0])
                continue
            return add(aten.index.Tensor, table, [self._as_tensor(x) for x in indices])
        return self.align(view, axes)

    def _index(self, source: Any, indices: list[Any]) -> Any:
        lookup = source if isinstance(source, _Lookup) else _Lookup(source, ())
        for x in indices:
            if (
                not isinstance(x, fx.Node)
                or value_of(x).dtype not in (torch.int32, torch.int64)
                or (value_of(x).dim() and x not in self._varying)
            ):
                raise UnsupportedError("a function of the scores indexes by more than numbers")
        lookup = _Lookup(lookup.table, (*lookup.indices, *indices))
        if len(lookup.indices) < value_of(lookup.table).dim():
            return lookup
        self._varying.add(result := self._read(lookup.table, lookup.indices))
        return result

    def _apply(self, node: fx.Node, values: dict[fx.Node, Any]) -> Any:
        op: Any = node.target
        given: Any = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
        (args, kwargs), operands = given, [values[x] for x in node.all_input_nodes]
        if getattr(op, "overloadpacket", None) in _IDENTITIES:
            return args[0]
        if op == aten.index.Tensor:
            return self._index(*args)
        if not any(isinstance(x, _Lookup) or x in self._varying for x in operands):
            if torch.Tag.nondeterministic_seeded in getattr(op, "tags", ()):
                raise UnsupportedError("a function of the scores draws random numbers")
            return self.add(op, *args, **kwargs)

        rule = find_rule(op)
        kind = rule and rule.kind
        pointwise = kind == Kind.POINTWISE or torch.Tag.pointwise in getattr(op, "tags", ())
        if not (pointwise or kind == Kind.FILL) or getattr(value_of(node), "ndim", None) != 0:
            raise UnsupportedError(f"a function of the scores uses {op}")
        given = fx.node.map_arg((node.args, node.kwargs), lambda x: self._as_tensor(values[x]))
        args, kwargs = given
        if kind == Kind.FILL:  # It takes only the type of its operand.
            dtype = value_of(args[0]).dtype
            like = self.add(aten.zeros.default, [], dtype=dtype, device=self.add.device)
            return self.add(op, like, *args[1:], **kwargs)
        self._varying.add(result := self.add(op, *args, **kwargs))
        return result

    def _take_constant(self, constant: Any) -> Any:
        if not torch.is_tensor(constant) or constant.dim():
            raise UnsupportedError("a function of the scores makes a tensor, or calls a graph")
        with _disable_current_modes():
            number = constant.item()
        options = {"dtype": constant.dtype, "device": self.add.device}
        return self.add(aten.scalar_tensor.default, number, **options)

    def run(self, function: fx.GraphModule, scores: Sequence[fx.Node], captured: Any) -> Any:
        """`function` takes the first of `scores`, the positions, the rest, and what it captured."""
        self._varying.update(scores)
        arguments, values = (
            iter([*scores[:1], *self.positions, *scores[1:], *captured]),
            dict[fx.Node, Any](),
        )
        for node in function.graph.nodes:
            if node.op == "placeholder":
                values[node] = next(arguments)
            elif node.op == "get_attr":
                values[node] = self._take_constant(operator.attrgetter(node.target)(function))
            elif node.op == "call_function":
                values[node] = self._apply(node, values)
        return self._as_tensor(values[function.graph.output_node().all_input_nodes[0]])
