"""Drops the attention masks that say nothing, or nothing but "causal".

Eager transformers looks at a mask's values, and passes none where it can. Under tracing it
cannot look, and so builds a full mask, which rules out the fastest attention kernels.
Where that mask depends on no input, we compute it once and look ourselves.
"""

import functools
from typing import Any

import torch
from torch import fx
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

_PARAMETERS = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal")


class _VariesError(Exception):
    pass


class _ConstantsOnly(TorchDispatchMode):
    """Stops at an op that may give another result next time."""

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        random = torch.Tag.nondeterministic_seeded in op.tags
        if random or op.namespace != "aten" or "empty" in op.__name__:
            raise _VariesError
        return op(*args, **(kwargs or {}))


def _is_pure(node: fx.Node) -> bool:
    """Whether it is a tensor of PyTorch's making that is never written to, by any view."""
    value = node.meta.get("example_value")
    if not isinstance(value, torch.Tensor) or value.is_inference() or value._version:
        return False
    home = getattr(node.target, "__module__", None) or ""
    return node.op == "call_method" or (
        node.op == "call_function" and home.partition(".")[0] in ("torch", "_operator")
    )


def _evaluate(module: fx.GraphModule, mask: fx.Node) -> torch.Tensor | None:
    sources = {mask}
    for node in reversed(module.graph.nodes):
        if node in sources:
            # Floats would depend on autocast and the like, which we do not replay.
            if not _is_pure(node) or node.meta["example_value"].is_floating_point():
                return None
            sources.update(node.all_input_nodes)
    interpreter = fx.Interpreter(module)
    try:
        with _disable_current_modes(), _ConstantsOnly():  # type: ignore[no-untyped-call]
            for node in filter(sources.__contains__, module.graph.nodes):
                interpreter.env[node] = interpreter.run_node(node)
    except _VariesError:
        return None
    return torch.as_tensor(interpreter.env[mask])


def simplify(module: fx.GraphModule) -> None:
    """Works on Dynamo's graph, where attention has not yet chosen its kernel."""

    @functools.cache
    def find_form(mask: fx.Node) -> str | None:
        value = _evaluate(module, mask)
        if value is None or value.dtype != torch.bool or value.dim() < 2:
            return None
        with _disable_current_modes():
            causal = value.new_ones(value.shape[-2:]).tril()
            return "full" if value.all() else "causal" if (value == causal).all() else None

    attention = torch.nn.functional.scaled_dot_product_attention
    for node in module.graph.find_nodes(op="call_function", target=attention):
        arguments: dict[str, Any] = dict(zip(_PARAMETERS, node.args, strict=False)) | node.kwargs
        mask = arguments.get("attn_mask")
        if not isinstance(mask, fx.Node) or arguments.get("is_causal"):
            continue
        query, key = (arguments.get(name) for name in ("query", "key"))
        form = query and key and find_form(mask)
        if not form:
            continue
        lengths = [x.meta["example_value"].shape[-2] for x in (query, key) if x]
        rows, columns = mask.meta["example_value"].shape[-2:]
        square = all(isinstance(x, int) and x == rows == columns for x in lengths)
        if form == "full" or square:
            node.args = ()
            node.kwargs = {**arguments, "attn_mask": None, "is_causal": form == "causal"}
            module.recompile()
