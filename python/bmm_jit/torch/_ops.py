"""Which ATen nodes we take."""

from typing import Any, cast

import torch
from torch import fx

from bmm_jit._partition import Kind
from bmm_jit.torch import (
    _attention_ops,
    _elementwise,
    _gathers,
    _layouts,
    _loss,
    _products,
    _reductions,
    _softmax_ops,
)
from bmm_jit.torch._pointwise import find_formula
from bmm_jit.torch._rule import Rule
from bmm_jit.torch._values import (
    ELEMENTS,
    FP8,
    REFUSAL,
    get_arguments,
    get_results,
    is_dense,
    is_part,
    value_of,
)

aten = torch.ops.aten

# These update running statistics, though their schemas do not say so.
_SILENT_WRITERS = (aten.native_batch_norm.default, aten.cudnn_batch_norm.default)


def _refuse_write(node: fx.Node, *_: Any) -> str | None:
    return None if node.all_input_nodes[0].op == "placeholder" else "it writes to a view"


_RULES = {
    **_products.RULES,
    **_attention_ops.RULES,
    **_reductions.RULES,
    **_loss.RULES,
    **_softmax_ops.RULES,
    **_layouts.RULES,
    **_gathers.RULES,
    aten.copy_.default: Rule(Kind.WRITE, lambda call, _, x, *__: call.fill(x), _refuse_write),
}


def find_rule(op: Any) -> Rule | None:
    return _RULES.get(op) or (_elementwise.RULE if find_formula(op) else None)


def _is_plain(value: Any, device: torch.device) -> bool:
    """Whether DLPack describes all that the tensor means."""
    return (
        isinstance(value, torch.Tensor)
        and value.device == device
        and value.dtype in ELEMENTS
        and value.layout == torch.strided
        and not value.is_neg()
        and not value.is_nested
    )


def _rounds_midway(node: fx.Node) -> bool:
    """Whether eager's CPU kernel rounds to 16 bits between its steps, for some sizes or layouts."""
    result = get_results(node)[0]
    if not result.is_cpu or result.dtype not in (torch.float16, torch.bfloat16):
        return False
    if cast(Any, node.target).overloadpacket in (aten.add, aten.sub, aten.rsub):
        alpha: Any = node.args[2] if len(node.args) > 2 else node.kwargs.get("alpha", 1)
        return alpha not in (1, -1)
    return node.target == aten._log_softmax.default


def _takes_fp8(node: fx.Node, tensors: list[torch.Tensor]) -> bool:
    """Those are only multiplied, moved as they are, and cast to and from other floats."""
    if node.target in (aten._to_copy.default, torch.ops.prims.convert_element_type.default):
        return all(x.is_floating_point() for x in tensors)
    moves = (aten.clone, aten.copy_, aten.embedding, aten.index, aten.index_copy, aten.index_select)
    return node.target == aten._scaled_mm.default or (
        cast(Any, node.target).overloadpacket in moves
        and tensors[0].dtype == tensors[1].dtype
        and tensors[-1].dtype in (tensors[0].dtype, torch.int64)
        and (node.target != aten.copy_.default or tensors[-1].dtype in FP8)
    )


def examine(node: fx.Node) -> Kind | str:
    """What `node` is to us, or else why it stays in PyTorch."""
    target, results = node.target, get_results(node)
    if node.op != "call_function" or not results or not isinstance(results[0], torch.Tensor):
        return "no tensor op"
    rule = find_rule(target)
    if not rule:
        library = any(word in str(target) for word in ("attention", "convolution"))
        reason: str = node.meta.get("custom", {}).get(REFUSAL, "a library op")
        return reason if library else "no rule for this op"
    operands = [value_of(operand) for operand in node.all_input_nodes]
    tensors = results + [value for value in operands if isinstance(value, torch.Tensor)]
    device = results[0].device
    if device.type not in ("cpu", "cuda") or torch.version.hip:
        return "an unsupported device"
    if node.kwargs.get("pin_memory") or not all(_is_plain(x, device) for x in tensors):
        return "an unsupported dtype or layout, or two devices"
    if not all(isinstance(x, torch.Tensor | torch.SymInt | int) for x in operands):
        return "a symbolic number"
    if (
        rule.kind != Kind.VIEW
        and any(x.dtype in FP8 for x in tensors)
        and not _takes_fp8(node, tensors)
    ):
        return "no rule for these dtypes"
    if rule.kind not in (Kind.VIEW, Kind.WRITE) and not all(map(is_dense, results)):
        return "its result has gaps"
    if _rounds_midway(node):
        return "eager rounds it midway on the CPU"
    return rule.refuse(node, *get_arguments(node, value_of)) or rule.kind


def is_rearrangement(node: fx.Node) -> bool:
    """Whether `node` is always a view that has each element of its input once."""
    return node.target in _layouts.PERMUTES or node.target in _layouts.RESHAPES


def get_base(node: fx.Node) -> fx.Node | None:
    """The node whose memory `node` is a view of, or writes to."""
    op = node.all_input_nodes[0] if is_part(node) else node
    if not isinstance(op.target, torch._ops.OpOverload) or not op.all_input_nodes:
        return None
    aliases = is_rearrangement(op) or any(x.alias_info for x in op.target._schema.returns)
    return op.all_input_nodes[0] if aliases else None


def has_effects(node: fx.Node) -> bool:
    """Whether `node` may write to a tensor."""
    if isinstance(node.target, torch._ops.OpOverload):
        return bool(node.target._schema.is_mutable) or node.target in _SILENT_WRITERS
    return isinstance(node.target, torch._ops.HigherOrderOperator)
