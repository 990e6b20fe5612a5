"""Where the compiler will run two products as one kernel, which stores nothing between them."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import guard_int

from bmm_jit._partition import OLDEST_GPU, WIDEST_HEAD, Kind
from bmm_jit.torch import _attention_ops
from bmm_jit.torch._values import (
    get_arguments,
    get_results,
    get_shape,
    get_size,
    guess,
    is_part,
    value_of,
)

aten = torch.ops.aten

# The key in `meta` that numbers the chain which a node is part of, or whose gradients it is.
WEB = "bmm_web"

_ALIGNMENT = 8


def _name_target(x: torch.Tensor, options: Mapping[str, str]) -> str:
    return options.get("target") or (
        "sm_{}{}".format(*torch.cuda.get_device_capability(x.device)) if x.is_cuda else "cpu"
    )


def is_for_gpu(x: torch.Tensor, options: Mapping[str, str]) -> bool:
    return _name_target(x, options).startswith("sm_")


def refuse_kernels(x: torch.Tensor, options: Mapping[str, str]) -> str | None:
    """Why there are none for a factor like `x`, under the compiler's `options`."""
    target = _name_target(x, options)
    if not target.startswith("sm_"):
        return "factors of 64 bits" if x.dtype == torch.float64 else None
    if torch.version.hip:
        return "a GPU that is not NVIDIA's"
    if int(target.removeprefix("sm_").rstrip("af")) < OLDEST_GPU:
        return f"a GPU before sm_{OLDEST_GPU}"
    if options.get("matmul", os.environ.get("BMM_MATMUL")) == "cublas":
        return 'matmul is "cublas"'
    return None if x.dtype in (torch.float16, torch.bfloat16) else "factors of more than 16 bits"


def refuse_head(size: Any) -> str | None:
    """Of the first product's sum, or the second's columns."""
    if isinstance(size, int) and 2 <= size <= WIDEST_HEAD:
        return None
    return f"a head size that is not fixed, or not from 2 to {WIDEST_HEAD}"


def refuse_layout(x: torch.Tensor) -> str | None:
    *outer, last = (guess(x.stride(dim)) * (guess(x.shape[dim]) > 1) for dim in range(x.dim()))
    steps = *outer, guess(x.shape[-1]), guess(x.storage_offset())
    aligned = not x.is_cuda or all(step % _ALIGNMENT == 0 for step in steps)
    return None if aligned and last == 1 else "heads that are not dense and aligned to 16 bytes"


def _get_factors(product: fx.Node) -> list[fx.Node]:
    """None of an op that is more than one product of matrices."""
    first = 1 if product.target in (aten.addmm.default, aten.baddbmm.default) else 0
    tensors = [x for x in product.args[first:] if isinstance(x, fx.Node)]
    others = aten.convolution.default, aten._grouped_mm.default, *_attention_ops.RULES
    plain = product.target not in others and len(tensors) == 2
    return tensors if plain and all(value_of(x).dim() > 1 for x in tensors) else []


def _streams(node: fx.Node, kind: Kind | str, length: Any) -> bool:
    """Whether it can work on a part of each row of `length` at a time."""
    if kind in (Kind.REDUCTION, Kind.COMPOSITE):
        x, *rest = get_arguments(node, value_of)
        last = -1, [-1], x.dim() - 1, [x.dim() - 1]
        return any(isinstance(dims, int | list) and dims in last for dims in rest[:1])
    if kind in (Kind.POINTWISE, Kind.VIEW, Kind.COPY) or is_part(node):
        return get_shape(get_results(node)[0])[-1:] in ((length,), (1,))
    return False


def _follow(first: fx.Node, verdicts: Mapping[fx.Node, Kind | str]) -> list[fx.Node]:
    """The nodes from a product to the one that is its only use, and to its row sums' last use."""
    between, after = [first], list[fx.Node]()
    pending, node, length = set(first.users), first, get_shape(value_of(first))[-1]
    while pending:
        node = node.next
        inputs = node.all_input_nodes
        if any(x in after for x in inputs):
            if verdicts[node] not in (Kind.POINTWISE, Kind.VIEW, Kind.COPY):
                return []
            after.append(node)
        elif node in pending and verdicts[node] == Kind.PRODUCT:
            if after or [x for x in inputs if x in between] != _get_factors(node)[:1]:
                return []
            after.append(node)
        elif node in pending:
            if not _streams(node, verdicts[node], length):
                return []
            between.append(node)
            pending.update(node.users)
        pending.discard(node)
    return between + after if after else []


def _reduces(nodes: list[fx.Node], verdicts: Mapping[fx.Node, Kind | str]) -> bool:
    return any(verdicts[x] in (Kind.REDUCTION, Kind.COMPOSITE) for x in nodes)


def fix_heads(sizes: list[Any]) -> None:
    """A kernel serves one head size, so Dynamo is to guard those for which there is one."""
    if all(isinstance(x, int) or x.node.hint for x in sizes) and not any(
        refuse_head(guess(x)) for x in sizes
    ):
        for size in sizes:
            guard_int(size)


def _list_copies(product: fx.Node, verdicts: Mapping[fx.Node, Kind | str]) -> Iterator[fx.Node]:
    """Those that only lay out its operands, which a kernel reads where they were."""
    for node in product.all_input_nodes:
        while verdicts[node] in (Kind.VIEW, Kind.COPY) and len(node.users) == 1:
            yield node
            node = node.all_input_nodes[0]


def _find_webs(verdicts: Mapping[fx.Node, Kind | str]) -> dict[fx.Node, fx.Node]:
    lasts = {
        x.meta[WEB]: x for x, kind in verdicts.items() if WEB in x.meta and isinstance(kind, Kind)
    }
    chains: dict[fx.Node, fx.Node] = {}
    for node in verdicts:
        if (last := lasts.get(node.meta.get(WEB))) and node.op == "call_function" and node <= last:
            copies = _list_copies(node, verdicts) if verdicts[node] == Kind.PRODUCT else ()
            chains |= dict.fromkeys([*copies, node], last)
    return chains


def find_chains(
    verdicts: Mapping[fx.Node, Kind | str], options: Mapping[str, str], *, may_guard: bool
) -> dict[fx.Node, fx.Node]:
    """From each node of a chain to its last one. An op of attention is a chain by itself."""
    products = [
        x
        for x, kind in verdicts.items()
        if kind == Kind.PRODUCT and not refuse_kernels(value_of(x.all_input_nodes[0]), options)
    ]
    chains = _find_webs(verdicts)
    found = [nodes for x in products if _get_factors(x) and (nodes := _follow(x, verdicts))]
    # A product could end one chain or begin another. The compiler chooses in this order too.
    found.sort(
        key=lambda x: (not _reduces(x, verdicts), -guess(value_of(x[0]).numel(), large=True))
    )
    for nodes in found:
        first, second = (x for x in nodes if verdicts[x] == Kind.PRODUCT)
        reduces = _reduces(nodes, verdicts)
        gains = reduces or is_for_gpu(value_of(first), options)
        if not gains or second not in products or not chains.keys().isdisjoint(nodes):
            continue
        heads = [value_of(x).shape[-1] for x in (_get_factors(first)[0], second)]
        if may_guard and reduces:
            fix_heads(heads)
        if not any(refuse_head(get_size(x)) for x in heads):
            copies = [x for end in (first, second) for x in _list_copies(end, verdicts)]
            chains |= dict.fromkeys([*copies, *nodes], nodes[-1])
    for node in products:
        if node.target in _attention_ops.RULES:
            chains |= dict.fromkeys([*_list_copies(node, verdicts), node], node)
    return chains
