"""Rewrites of a functional ATen graph that let more of it fuse."""

import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import fx

from bmm_jit._partition import Kind
from bmm_jit.torch import _collectives, _flex, _foreach
from bmm_jit.torch._ops import examine, get_base, has_effects
from bmm_jit.torch._values import get_arguments, get_shape, get_size, is_dense, is_part, value_of

aten = torch.ops.aten

IN_PLACE = {
    aten.index_add.default: aten.index_add_.default,
    aten.index_copy.default: aten.index_copy_.default,
    aten.index_put.default: aten.index_put_.default,
    aten.scatter.src: aten.scatter_.src,
    aten.scatter_add.default: aten.scatter_add_.default,
}
_FINISHES = (aten.view.default, aten._to_copy.default)


def apply(graph: fx.Graph) -> None:
    _flex.write_out(graph)
    _take_splits_apart(graph)
    _close_gaps(graph)
    _stack_gradients(graph)
    _mask_rows_once(graph)
    writes = graph.find_nodes(op="call_function", target=aten.copy_.default)
    if not any(has_effects(x) for x in graph.nodes if x not in writes):
        if writes:
            _foreach.unroll(graph, min(writes))
        else:
            _sum_early(graph)
        _share_masks(graph)
        for write in writes:
            _hoist(write)
    _collectives.overlap(graph)


def _close_gaps(graph: fx.Graph) -> None:
    """What is assigned to a slice has that slice's strides, which nobody ever sees."""
    inserts = aten.slice_scatter.default, aten.select_scatter.default
    for node in graph.nodes:
        if node.target in (aten.copy.default, aten.fill.Scalar, aten.fill.Tensor, *inserts) and all(
            user.target in inserts and user.args[0] is not node for user in node.users
        ):
            value = value_of(node)
            node.meta["val"] = value if is_dense(value) else value.new_empty(value.shape)


def _take_splits_apart(graph: fx.Graph) -> None:
    """Each part of a split is a view of its own."""
    splits = (
        aten.split.Tensor,
        aten.split_with_sizes.default,
        aten.unsafe_split.Tensor,
        aten.unbind.int,
    )
    for node in [x for x in graph.nodes if x.target in splits and all(map(is_part, x.users))]:
        source, *_, dim = get_arguments(node, lambda x: x)
        lengths = [
            1 if node.target == aten.unbind.int else get_shape(x)[dim] for x in value_of(node)
        ]
        if not all(isinstance(length, int) for length in lengths):
            continue
        ends = [0, *itertools.accumulate(lengths)]
        for part in list(node.users):
            number: Any = part.args[1]
            if node.target == aten.unbind.int:
                part.target, part.args = aten.select.int, (source, dim, number)
            else:
                part.target, part.args = (
                    aten.slice.Tensor,
                    (source, dim, ends[number], ends[number + 1]),
                )
        graph.erase_node(node)


def _list_addends(node: fx.Node) -> Iterator[fx.Node]:
    """Those that only this sum reads are followed."""
    for x in node.all_input_nodes:
        inner = x.target == aten.add.Tensor and len(x.all_input_nodes) == 2 and not x.kwargs
        yield from _list_addends(x) if inner and len(x.users) == 1 else [x]


def _stack_gradients(graph: fx.Graph) -> None:
    """Autograd pads the gradient of each of `x[0]`, `x[1]` and so on with zeros, and adds those."""
    for node in graph.find_nodes(op="call_function", target=aten.add.Tensor):
        if node.kwargs or all(
            x.target != aten.select_backward.default for x in node.all_input_nodes
        ):
            continue
        parts: list[Any] = list(_list_addends(node))
        whole = get_shape(value_of(node))
        if any(x.target != aten.select_backward.default or len(x.users) > 1 for x in parts):
            continue
        parts.sort(key=lambda x: x.args[3] if isinstance(x.args[3], int) else -1)
        dim = parts[0].args[2]
        if (
            len(parts) == whole[dim] > 1
            and all(x.args[2:] == (dim, number) for number, x in enumerate(parts))
            and all(_lie_alike(value_of(x), value_of(node)) for x in parts)
        ):
            unused = node.all_input_nodes
            node.target, node.args = aten.stack.default, ([x.args[0] for x in parts], dim)
            for each in unused:
                unused += each.all_input_nodes * (each.target == aten.add.Tensor)
                graph.erase_node(each)


def _mask_rows_once(graph: fx.Graph) -> None:
    """Rows of a grouped product that are masked afterwards need no mask before it."""
    for product in graph.find_nodes(op="call_function", target=aten._grouped_mm.default):
        arguments: Any = product.args
        rows, weights = arguments[:2]
        if rows.target != aten.masked_fill.Scalar or value_of(weights).ndim != 3:
            continue
        source, mask = rows.all_input_nodes[0], rows.args[1]
        if (
            isinstance(mask, fx.Node)
            and value_of(rows).ndim == 2
            and get_shape(value_of(mask))[-1:] == (1,)
            and _lie_alike(value_of(source), value_of(rows))
            and all(
                x.target == rows.target and x.args[:2] == (product, mask) for x in product.users
            )
        ):
            product.update_arg(0, source)
            if not rows.users:
                graph.erase_node(rows)


def _sum_early(graph: fx.Graph) -> None:
    """Autograd sums a bias's gradient after two products, where a region may have ended."""
    for total in graph.find_nodes(op="call_function", target=aten.sum.dim_IntList):
        nodes = [total]
        while examine(source := nodes[0].all_input_nodes[0]) == Kind.VIEW:
            nodes.insert(0, source)
        if source.op != "call_function" or all(
            x.target != aten.mm.default for x in total.all_input_nodes[0].users
        ):
            continue
        while len(users := list(nodes[-1].users)) == 1 and users[0].target in _FINISHES:
            nodes += users
        for node in nodes:
            last = max(node.all_input_nodes)
            while last.next is not node and (is_part(last.next) or last.next.op == "placeholder"):
                last = last.next
            if last.next is not node:
                last.append(node)


def _list_aliases(node: fx.Node) -> Iterator[fx.Node]:
    """`node`, its views, and the copies and fills that a region may take for views of it."""
    yield node
    for user in node.users:
        if user.target != aten.copy_.default and (
            get_base(user) is node or is_part(user) or examine(user) in (Kind.COPY, Kind.FILL)
        ):
            yield from _list_aliases(user)


def _list_readers(home: fx.Node) -> Iterator[fx.Node]:
    """The ops that may read the memory of `home`. PyTorch's do not if they read a copy."""
    for alias in _list_aliases(home):
        owner = alias
        while base := get_base(owner):
            owner = base
        yield from (x for x in alias.users if owner is home or isinstance(examine(x), Kind))


def _is_returned(node: fx.Node) -> bool:
    return any(user.op == "output" for x in _list_aliases(node) for user in x.users)


def _share_masks(graph: fx.Graph) -> None:
    """What each layer builds alike from integers, it builds once."""
    integral = {
        x
        for x in graph.nodes
        if x.op == "placeholder"
        and not (torch.is_tensor(value_of(x)) and value_of(x).is_floating_point())
    }
    first: dict[str, fx.Node] = {}
    for node in list(graph.nodes):
        if examine(node) in (Kind.WRITE, Kind.PRODUCT) or not isinstance(examine(node), Kind):
            continue
        if integral.issuperset(node.all_input_nodes) and torch.is_tensor(value_of(node)):
            same = first.setdefault(repr((node.target, node.args, node.kwargs)), node)
            integral.add(same)
            if same is not node and not _is_returned(node):
                node.replace_all_uses_with(same)
                graph.erase_node(node)


def _lie_alike(x: torch.Tensor, y: torch.Tensor) -> bool:
    strides = [[get_size(stride) for stride in each.stride()] for each in (x, y)]
    return (x.dtype, x.device, get_shape(x), strides[0]) == (
        y.dtype,
        y.device,
        get_shape(y),
        strides[1],
    )


def _hoist(write: fx.Node) -> None:
    """Writes an input once its old value has been read, and has later ops read it there.

    AOTAutograd puts all writes at the end, where a cache's update would be a copy of all of it.
    """
    home, value = write.args[:2]
    assert isinstance(home, fx.Node)
    assert isinstance(value, fx.Node)
    last = max([value, *(set(_list_readers(home)) - {write})])
    if home.op != "placeholder" or value.op == "placeholder" or last > write:
        return
    last.append(write)
    if get_base(value) or _is_returned(value) or not _lie_alike(value_of(home), value_of(value)):
        return
    value.replace_all_uses_with(write, lambda user: user > write)
    aliases = set(_list_aliases(home)) - {home}
    if (
        value.target in IN_PLACE
        and isinstance(examine(value), str)
        and last is value
        and value.args[0] is home
        and not any(
            x is home or x in aliases for x in torch.utils._pytree.tree_leaves(value.args[1:])
        )
    ):
        value.target = IN_PLACE[value.target]
        write.replace_all_uses_with(value)
        write.graph.erase_node(write)
