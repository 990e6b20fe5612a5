"""Keeps a backward pass that computes values again from seeing others than the forward pass did.

PyTorch's partitioner takes any op to give the same result twice. Three things stand against that:
- A random op draws anew.
- A 16-bit value may be rounded in one pass, and stay in f32 in the other.
- Another kernel sums in another order. That shows where a value meets one that was derived from
  it, as in the gradient of `amax`, which looks for the element that equals the maximum.
"""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import fx
from torch._functorch import config
from torch._functorch.partitioners import must_recompute
from torch.utils.checkpoint import CheckpointPolicy

from bmm_jit.torch._values import ROUNDED, get_arguments, is_part, value_of

aten, prims = torch.ops.aten, torch.ops.prims
Passes = tuple[fx.GraphModule, fx.GraphModule]

# The key in `meta` by which a node is known in the graphs that are copied from its own.
_NUMBER = "bmm_number"

# These compare their operands, or let them cancel, so that the last bits decide.
_SENSITIVE = {
    *(aten.eq, aten.ne, aten.lt, aten.le, aten.gt, aten.ge, aten.sub),
    *(aten._cdist_backward, aten._pdist_backward, aten._segment_reduce_backward),
}


def partition(
    partitioner: Callable[..., Passes], joint: fx.GraphModule, inputs: Any, **keywords: Any
) -> Passes:
    """Runs `partitioner`, and once more with every choice made for it if one was unsound."""
    for number, node in enumerate(joint.graph.nodes):
        node.meta[_NUMBER] = number
    passes = partitioner(joint, inputs, **keywords)
    plan = _Plan(joint.graph, _find_repeated(passes), keywords["num_fwd_outputs"])
    if plan.correct():
        plan.impose(joint)
        with config.patch(activation_memory_budget=1.0):
            passes = partitioner(joint, inputs, **keywords)

    repeated = _find_repeated(passes)
    for node in itertools.chain(*(module.graph.nodes for module in passes)):
        if node.op == "call_function" and node.meta.get(_NUMBER) in repeated:
            node.meta[ROUNDED] = True
    return passes


def _find_repeated(passes: Passes) -> set[int]:
    """The numbers of the nodes that both passes compute."""
    forward, backward = (
        {
            x.meta[_NUMBER]
            for x in module.graph.nodes
            if x.op == "call_function" and _NUMBER in x.meta
        }
        for module in passes
    )
    return forward & backward


def _get_packet(node: fx.Node) -> Any:
    return getattr(node.target, "overloadpacket", None)


def _is_repeatable(node: fx.Node) -> bool:
    """Under `checkpoint`, PyTorch restores the generator's state for a random op."""
    op = node.target
    if must_recompute(node) or not isinstance(op, torch._ops.OperatorBase):
        return True
    if not isinstance(op, torch._ops.OpOverload) or op.namespace not in ("aten", "prims"):
        return False  # Nothing says what it does.
    if torch.Tag.nondeterministic_seeded not in op.tags:
        return True
    names = (x.name for x in op._schema.arguments)
    return dict(zip(names, get_arguments(node, value_of), strict=False)).get("dropout_p") == 0


def _keeps_bits(node: fx.Node) -> bool:
    """Whether the result has its input's elements, but for their places, sign and width."""
    if _get_packet(node) in (aten._to_copy, prims.convert_element_type):
        return bool(value_of(node).itemsize >= value_of(node.all_input_nodes[0]).itemsize)
    return getattr(node.target, "is_view", False) or _get_packet(node) in (
        *(aten._unsafe_view, aten.clone, aten.abs, aten.neg),
    )


def reach(start: Iterable[fx.Node], step: Callable[[fx.Node], Iterable[fx.Node]]) -> set[fx.Node]:
    reached = set(pending := list(start))
    for node in pending:
        found = set(step(node)) - reached
        reached |= found
        pending += found
    return reached


def find_forward(joint: fx.Graph, forward_outputs: int) -> set[fx.Node]:
    outputs: Any = joint.output_node().args[0]
    results = (x for x in outputs[:forward_outputs] if isinstance(x, fx.Node))
    return reach(results, lambda node: node.all_input_nodes)


class _Plan:
    """Which nodes of the forward pass the backward one computes again."""

    def __init__(self, graph: fx.Graph, repeated: set[int], forward_outputs: int) -> None:
        self._positions = {node: position for position, node in enumerate(graph.nodes)}
        self._forward = find_forward(graph, forward_outputs)
        tangents = (x for x in graph.find_nodes(op="placeholder") if "tangents" in x.name)
        self._gradients = reach(tangents, lambda node: node.users)
        self._again = {
            x for x in graph.nodes if x.meta.get(_NUMBER) in repeated or must_recompute(x)
        }
        self._saved: set[fx.Node] = set()

    def correct(self) -> bool:
        """Returns whether anything had to change."""
        before = self._again.copy()
        for node in itertools.filterfalse(_is_repeatable, before):
            self._save(node)
        sensitive = [node for node in self._positions if _get_packet(node) in _SENSITIVE]
        while sum(map(self._reconcile, sensitive)):
            pass
        return self._again != before

    def impose(self, joint: fx.GraphModule) -> None:
        for node in self._positions:
            node.meta.pop("ac_graph_id", None)
            if node.op != "call_function" or isinstance(value_of(node), torch.types.py_sym_types):
                continue
            if node in self._again:
                node.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
            elif node in self._forward or node in self._saved:
                node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
        # A budget may also come with the nodes.
        for module in joint.modules():
            for node in module.graph.nodes if isinstance(module, fx.GraphModule) else ():
                node.meta.pop("memory_budget", None)
                if custom := node.meta.get("custom"):
                    node.meta["custom"] = {
                        key: x for key, x in custom.items() if "memory_budget" not in str(key)
                    }

    def _save(self, node: fx.Node) -> None:
        whole = node.all_input_nodes[0] if is_part(node) else node
        self._saved |= {whole, *filter(is_part, whole.users)}
        self._again -= self._saved

    def _reconcile(self, reader: fx.Node) -> bool:
        """Has a value, and one derived from it, come from one pass if `reader` takes both.

        Returns whether they did not.
        """
        if reader in self._forward and reader not in self._again:
            return False
        for source, derived in itertools.combinations(self._find_origins(reader), 2):
            path = self._find_path(source, derived) if source in self._again else set()
            if path <= self._again:
                continue
            short_of_memory = must_recompute(source) or config.activation_memory_budget < 1
            if short_of_memory and path.isdisjoint(self._saved) and all(map(_is_repeatable, path)):
                self._again |= path
            else:
                self._save(source)
            return True
        return False

    def _find_origins(self, reader: fx.Node) -> list[fx.Node]:
        """The values of the forward pass that `reader` takes, in their order."""

        def is_origin(node: fx.Node) -> bool:
            return node in self._forward and not (node in self._again and _keeps_bits(node))

        def step(node: fx.Node) -> list[fx.Node]:
            if node is not reader and (is_origin(node) or node in self._gradients):
                return []
            return [
                x for x in node.all_input_nodes if torch.is_tensor(value_of(x)) or is_part(node)
            ]

        origins = filter(is_origin, reach([reader], step) - {reader})
        return sorted(origins, key=self._positions.__getitem__)

    def _find_path(self, source: fx.Node, derived: fx.Node) -> set[fx.Node]:
        """The nodes by which `derived` follows from the elements of `source`, if any."""
        first = self._positions[source]
        above = reach(
            [derived],
            lambda node: (
                x
                for x in node.all_input_nodes
                if self._positions[x] > first
                and not isinstance(value_of(x), torch.types.py_sym_types)
            ),
        )
        return reach([source], lambda node: above.intersection(node.users))
