"""Replaces the regions of an ATen graph by native calls."""

import operator
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import fx

from bmm_jit._partition import Cut, Host, Kind, partition
from bmm_jit.torch import _recipe
from bmm_jit.torch._chains import find_chains
from bmm_jit.torch._collectives import is_wait
from bmm_jit.torch._ops import examine, get_base, has_effects, is_rearrangement
from bmm_jit.torch._reductions import ONE_PASS, VARIANCES
from bmm_jit.torch._translation import find_symbols, list_symbols
from bmm_jit.torch._values import get_results, get_size, guess, is_part, value_of

aten = torch.ops.aten

# From a recipe and its inputs to a new node, which returns the list of its outputs.
Emit = Callable[[str, list[fx.Node]], fx.Node]

_SUMS = (aten.index_add.default, aten.scatter_add.default, aten.embedding_dense_backward.default)
_PADS = (aten.slice_backward.default, aten.select_backward.default, aten.constant_pad_nd.default)

# The fake storages of forward graphs' inputs. A backward graph gets views of some of them.
_callers_storages: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()


def _pays_alone(node: fx.Node, verdicts: dict[fx.Node, Kind | str]) -> bool:
    kind = verdicts[node]
    # PyTorch's reductions are slower than ours for many layouts. But on a GPU, it reads the input
    # of an argmax just once, and that of a variance for any sizes.
    if kind == Kind.REDUCTION:
        x = value_of(node.all_input_nodes[0])
        is_static = all(isinstance(size, int) for size in x.shape)
        return x.is_cpu or node.target in ONE_PASS or (node.target in VARIANCES and is_static)
    # On a GPU, it would fill a tensor in one kernel, and write over that in another.
    if (
        kind == Kind.INDEXING
        and get_results(node)[0].is_cuda
        and (node.target in _PADS or verdicts[node.all_input_nodes[0]] == Kind.FILL)
    ):
        return True
    # There it adds at indices in any order, or sorts them in many kernels.
    return node.target in _SUMS or (node.target == aten.index_put.default and any(node.args[3:]))


def _get_tensor(node: fx.Node) -> torch.Tensor | None:
    x = value_of(node)
    return x if torch.is_tensor(x) and x.layout == torch.strided and not x.is_nested else None


def _outlives(node: fx.Node, x: torch.Tensor, *, backward: bool) -> bool:
    """Whether an input outlives the graph. A backward one is the last to need its saved tensors."""
    if not backward:
        _callers_storages.add(x.untyped_storage())
    return x.untyped_storage() in _callers_storages or node.name.startswith(("primals", "tangents"))


def _is_backward(nodes: Iterable[fx.Node]) -> bool:
    return any(node.name.startswith("tangents") for node in nodes)


def _outline(
    verdicts: dict[fx.Node, Kind | str], chains: dict[fx.Node, fx.Node]
) -> list[dict[str, Any]]:
    ids = {node: position for position, node in enumerate(verdicts)}
    backward = _is_backward(verdicts)

    def describe(node: fx.Node, kind: Kind | str) -> dict[str, Any]:
        other = {"placeholder": "input", "get_attr": "input", "output": "output"}.get(node.op)
        base, modules = get_base(node), list(node.meta.get("nn_module_stack") or ())
        fields = {
            "kind": kind if isinstance(kind, Kind) else other or ("foreign", "part")[is_part(node)],
            "operands": [ids[x] for x in node.all_input_nodes],
            "device": str(get_results(node)[0].device) if isinstance(kind, Kind) else "",
            "effects": has_effects(node) or is_wait(node),
            "rearranges": is_rearrangement(node),
            "pays": _pays_alone(node, verdicts),
            "base": base and ids[base],
            "chain": ids[chains[node]] if node in chains else None,
            # An op of no module may come from a rewrite of ours.
            "calls": modules if (modules or other) and not backward else None,
        }
        if (x := _get_tensor(node)) is not None:
            fields |= {"elements": str(get_size(x.numel())), "width": x.itemsize}
            if other != "input" or not _outlives(node, x, backward=backward):
                # A dynamic size may come to dwarf the fixed ones.
                counts = (guess(x.numel(), large=large) for large in (False, True))
                fields["bytes"] = [min(count * x.itemsize, 1 << 62) for count in counts]
        return fields

    return [describe(*each) for each in verdicts.items()]


def _close_up(chains: dict[fx.Node, fx.Node]) -> None:
    """Delays each node until it is read, so that no op of PyTorch's ends a region in a chain."""
    for node in sorted(chains, reverse=True):
        after = node.next
        while (
            chains[node] not in (node, after) and after not in node.users and not has_effects(after)
        ):
            after = after.next
        if after is not node.next:
            after.prepend(node)


def _does_work(node: fx.Node) -> bool:
    if isinstance(node.target, torch._ops.OpOverload):
        free = node.target.is_view or is_rearrangement(node)
        return not free and not isinstance(value_of(node), torch.SymInt)
    return isinstance(node.target, torch._ops.HigherOrderOperator)


def _supply_symbols(cut: Cut[fx.Node], sources: dict[Any, fx.Node]) -> bool:
    """Adds to the inputs until they give all the region's sizes. False if that cannot be."""
    needed = {s for x in (*cut.nodes, *cut.inputs) for s in list_symbols(x)}
    for symbol in sorted(needed - {s for x in cut.inputs for s in find_symbols(x)}, key=str):
        source = sources.get(symbol)
        if not source or source._erased or source in cut.nodes or source in cut.waiting:
            return False
        cut.inputs += [source] * (source not in cut.inputs)
    return True


def _replace(graph: fx.Graph, cut: Cut[fx.Node], emit: Emit) -> Sequence[fx.Node]:
    """Returns the nodes that stand for the outputs."""
    results = []
    if cut.outputs:
        with graph.inserting_before(cut.before):
            call = emit(_recipe.write(cut.nodes, cut.inputs, cut.outputs), cut.inputs)
            call.meta["val"] = [value_of(output) for output in cut.outputs]
            call.meta["origins"] = [node.meta for node in cut.nodes]
            for index, output in enumerate(cut.outputs):
                results.append(graph.call_function(operator.getitem, (call, index)))
                results[-1].meta["val"] = value_of(output)
                output.replace_all_uses_with(results[-1])
    inside = sorted([*cut.members, *cut.waiting], reverse=True)
    for node in cut.waiting:
        cut.before.prepend(node)
    for node in inside:
        if not node.users:
            graph.erase_node(node)
    return results


def replace_regions(
    graph: fx.Graph, host: Host, emit: Emit, options: Mapping[str, str]
) -> dict[fx.Node, str]:
    """`options` are the compiler's. Returns the ops left to PyTorch, each with the reason."""
    for node in graph.find_nodes(op="call_function", target=operator.getitem):
        if not node.users:  # We compute only some of an op's results.
            graph.erase_node(node)
    verdicts = {node: examine(node) for node in graph.nodes}
    # A backward graph is compiled after Dynamo has written its guards.
    may_guard = not _is_backward(verdicts)
    chains = find_chains(verdicts, options, may_guard=may_guard) if host == "eager" else {}
    _close_up(chains)
    verdicts = {node: verdicts[node] for node in graph.nodes}
    # For each symbol, the first node that it can be read off.
    sources = {symbol: node for node in reversed(graph.nodes) for symbol in find_symbols(node)}
    replaced: dict[fx.Node, fx.Node] = {}
    for cut in partition(host, list(verdicts), _outline(verdicts, chains)):
        cut.inputs = [replaced.get(x, x) for x in cut.inputs]
        # With no tensor among the inputs, nothing would name the device.
        if any(torch.is_tensor(value_of(x)) for x in cut.inputs) and _supply_symbols(cut, sources):
            replaced |= zip(cut.outputs, _replace(graph, cut, emit), strict=True)

    for node in reversed(graph.nodes):
        if (
            verdicts.get(node) in (Kind.VIEW, Kind.FILL, Kind.COPY, Kind.INDEXING)
            and not node.users
        ):
            graph.erase_node(node)
    left = {x: verdicts.get(x) for x in graph.nodes if _does_work(x)}
    return {x: y if isinstance(y, str) else "nothing to fuse it with" for x, y in left.items()}
