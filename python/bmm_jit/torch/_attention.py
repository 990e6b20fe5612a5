"""`scaled_dot_product_attention` as two products with a softmax between them.

PyTorch picks one of its kernels for that op while a graph is traced. Where ours will serve, we put
an op of our own in its place, which has the layout that eager's result has.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch._C._functorch import is_functorch_wrapped_tensor
from torch.fx import traceback
from torch.fx.experimental.symbolic_shapes import guard_int, guard_or_false, statically_known_true
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from bmm_jit.torch import _chains
from bmm_jit.torch._attention_ops import ATTENTION, COMPOSITE, FORWARD, SDPA
from bmm_jit.torch._values import REFUSAL, get_shape, guess, is_empty

_KERNELS = ("cudnn", "flash", "math", "mem_efficient")
_AMX_ROWS = 64


def _fits(sizes: Any, whole: Any) -> bool:
    return len(sizes) <= len(whole) and all(
        statically_known_true(own == 1) or guard_or_false(own == size)
        for own, size in zip(reversed(sizes), reversed(whole), strict=False)
    )


def _refuse_meaning(q: Any, k: Any, v: Any, mask: Any, dropout: float, grouped: bool) -> str | None:
    """Why our ops cannot say what the call means. PyTorch raises the error if it means nothing."""
    tensors = [x for x in (q, k, v, mask) if x is not None]
    if dropout:
        return "dropout"
    if any(x.is_nested or x.layout != torch.strided or x.is_neg() for x in tensors):
        return "a nested, sparse or lazily negated tensor"
    if any(is_traceable_wrapper_subclass(x) or is_functorch_wrapped_tensor(x) for x in tensors):
        return "a tensor of a subclass, or of a torch.func transform"
    if (
        not q.is_floating_point()
        or any((x.dtype, x.device) != (q.dtype, q.device) for x in (k, v))
        or (mask is not None and mask.dtype not in (torch.bool, torch.float32, q.dtype))
        or (mask is not None and mask.device != q.device)
    ):
        return "an unsupported dtype, or two devices"
    if min(x.dim() for x in (q, k, v)) < 2 + grouped or any(map(is_empty, tensors)):
        return "a flat or empty input"
    batch = list(q.shape[:-2])
    if grouped and guard_or_false(batch[-1] % k.shape[-3] == 0):
        batch[-1] = k.shape[-3]
    if (
        all(_fits(x.shape[:-2], batch) for x in (k, v))
        and guard_or_false(q.shape[-1] == k.shape[-1])
        and guard_or_false(k.shape[-2] == v.shape[-2])
        and (mask is None or _fits(mask.shape, [*q.shape[:-1], k.shape[-2]]))
    ):
        return None
    return "sizes that do not broadcast to the query's"


def _needs_gradients(*tensors: Any) -> bool:
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors)


def _has_amx(options: Mapping[str, str]) -> bool:
    return "target" not in options and bool(torch.cpu.get_capabilities().get("amx_bf16"))


def _refuse_kernel(q: Any, k: Any, v: Any, mask: Any, options: Mapping[str, str]) -> str | None:
    """Why PyTorch's kernel is the better one."""
    if reason := _chains.refuse_kernels(q, options):
        return reason
    if _needs_gradients(q, k, v, mask) and not _chains.is_for_gpu(q, options):
        return "it needs gradients, on a CPU"
    if sum(getattr(torch.backends.cuda, f"{name}_sdp_enabled")() for name in _KERNELS) < 2:
        return "sdpa_kernel names the kernel"
    if (
        q.is_cpu
        and q.dtype == torch.bfloat16
        and guess(q.shape[-2]) >= _AMX_ROWS
        and _has_amx(options)
    ):
        return "many queries of bf16, on a CPU with AMX"
    for x in q, k, v:  # A kernel serves one head size, so Dynamo is to guard it.
        if reason := _chains.refuse_head(guard_int(x.shape[-1])) or _chains.refuse_layout(x):
            return reason
    return None


def decompose(
    options: Mapping[str, str] | None,
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """`options` are the compiler's, or None where PyTorch's kernels will not be at hand."""
    tensors = query, key, value, attn_mask
    reason = _refuse_meaning(*tensors, dropout_p, enable_gqa)
    if not reason and options is not None:
        reason = _refuse_kernel(*tensors, options)
        if not reason and enable_gqa:  # And one size of group.
            guard_int(query.shape[-3])
            guard_int(key.shape[-3])
    if not reason and not isinstance(get_shape(query)[-1], int):
        reason = "a dynamic head size"
    if not reason and options is not None and _needs_gradients(*tensors):
        scale = query.shape[-1] ** -0.5 if scale is None else scale
        return FORWARD(*tensors, is_causal, scale, enable_gqa)[0]
    if not reason:
        return ATTENTION(*tensors, is_causal, scale, enable_gqa)
    with traceback.annotate({REFUSAL: reason}):
        return SDPA._op_dk(
            COMPOSITE, *tensors, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )
