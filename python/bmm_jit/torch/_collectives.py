"""Starts each collective once its input is there, and waits for it only when its result is read.

A region ends at a collective that reads it, and at a wait. So our kernels between the two overlap
with the transfer.
"""

from torch import fx

from bmm_jit.torch._ops import get_base, has_effects


def _is_functional(node: fx.Node) -> bool:
    namespace = getattr(node.target, "namespace", "")
    return namespace in ("_c10d_functional", "_dtensor") and not has_effects(node)


def is_wait(node: fx.Node) -> bool:
    return _is_functional(node) and "wait_tensor" in str(node.target)


def _is_collective(node: fx.Node) -> bool:
    return _is_functional(node) and not is_wait(node)


def _raise(node: fx.Node) -> None:
    """With the views that it reads. All ranks must start their collectives in one order."""
    for source in node.all_input_nodes:
        if get_base(source) and not has_effects(source):
            _raise(source)
    before = node.prev
    while not (
        before in node.all_input_nodes
        or before.op in ("placeholder", "root")
        or has_effects(before)
        or _is_functional(before)
    ):
        before = before.prev
    if before is not node.prev:
        before.append(node)


def _sink(node: fx.Node) -> None:
    """With the views of it, up to the first op that reads its elements."""
    for user in sorted(node.users, reverse=True):
        if get_base(user) is node and not has_effects(user):
            _sink(user)
    after = node.next
    while after not in node.users and after.op != "output" and not has_effects(after):
        after = after.next
    if after is not node.next:
        after.prepend(node)


def _reads_inputs(node: fx.Node) -> bool:
    return all(
        x.op == "placeholder" or (get_base(x) and _reads_inputs(x)) for x in node.all_input_nodes
    )


def overlap(graph: fx.Graph) -> None:
    """One that reads the graph's inputs stays, or all sharded weights would be gathered at once."""
    for wait in reversed(list(filter(is_wait, graph.nodes))):
        _sink(wait)
    for node in list(filter(_is_collective, graph.nodes)):
        if not _reads_inputs(node):
            _raise(node)
