"""Drops the attention masks that say nothing, or nothing but "causal".

Eager transformers looks at a mask's values, and passes none where it can. Under tracing it
cannot look, and so builds a full mask, which rules out PyTorch's fastest attention kernels,
and which ours would have to read. Where that mask is a constant, we compute it once and look.
"""

import functools
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._python_dispatch import _disable_current_modes

from bmm_jit.torch._constants import evaluate, get_example

_PARAMETERS = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal")

# With no mask, the CPU's kernel gives 0 for a row of NaN that is shorter than its vectors.
_SHORTEST_CPU_ROW = 16


def _is_ordinary(scale: Any) -> bool:
    """Kernels with no mask may hide a score, or find the greatest, before they scale it."""
    return scale is None or (isinstance(scale, int | float) and 2**-64 <= scale <= 2**64)


def _may_do_without_mask(arguments: dict[str, Any]) -> bool:
    """Whether only the mask's values are left to decide it."""
    nodes = [arguments.get(name) for name in ("query", "key", "attn_mask")]
    if not all(isinstance(x, fx.Node) and type(get_example(x)) is FakeTensor for x in nodes):
        return False
    query, key, mask = (get_example(x) for x in nodes if x)
    scores = (*query.shape[:-1], key.shape[-2])
    return (
        not arguments.get("is_causal")
        and _is_ordinary(arguments.get("scale"))
        and (mask.dtype, mask.device) == (torch.bool, query.device)
        and 2 <= mask.dim() <= query.dim()
        # A mask that does not broadcast to the scores widens the result, or is an error.
        and all(
            statically_known_true(own == 1) or statically_known_true(own == size)
            for own, size in zip(reversed(mask.shape), reversed(scores), strict=False)
        )
        and not statically_known_true(query.numel() * key.numel() == 0)
        and (
            statically_known_true(key.shape[-2] >= _SHORTEST_CPU_ROW)
            if query.is_cpu
            # Each of a GPU's kernels draws its own random numbers. The CPU has only one that draws.
            else not arguments.get("dropout_p")
        )
    )


def _keep_layout(attention: fx.Node) -> None:
    """Another kernel may order its result otherwise, and later views count on this order."""
    graph, order = attention.graph, get_example(attention).dim_order()
    users, result = list(attention.users), attention
    inverse = tuple(map(order.index, range(len(order))))
    for method, arguments in [("permute", order), ("contiguous", ()), ("permute", inverse)]:
        example = getattr(get_example(result), method)(*arguments)
        with graph.inserting_after(result):
            result = graph.call_method(method, (result, *arguments))
        result.meta["example_value"] = example
    result.meta.update(attention.meta)
    for user in users:
        user.replace_input_with(attention, result)


def simplify(module: fx.GraphModule) -> None:
    """Works on Dynamo's graph, where attention has not yet chosen its kernel."""

    @functools.cache
    def find_form(mask: fx.Node) -> str | None:
        value = evaluate(module, mask)
        if value is None:
            return None
        with _disable_current_modes():
            causal = value.new_ones(value.shape[-2:]).tril()
            return "full" if value.all() else "causal" if (value == causal).all() else None

    attention = torch.nn.functional.scaled_dot_product_attention
    nodes = module.graph.find_nodes(op="call_function", target=attention)
    for node in nodes:
        arguments: dict[str, Any] = dict(zip(_PARAMETERS, node.args, strict=False)) | node.kwargs
        form = _may_do_without_mask(arguments) and find_form(arguments["attn_mask"])
        if not form:
            continue
        rows, columns = get_example(arguments["attn_mask"]).shape[-2:]
        if form == "full" or rows == columns:
            node.args = ()
            node.kwargs = {**arguments, "attn_mask": None, "is_causal": form == "causal"}
            _keep_layout(node)
    if nodes:
        module.recompile()
