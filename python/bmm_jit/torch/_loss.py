"""`cross_entropy` as one row op, which gives each token's loss and that loss's gradient."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx

from bmm_jit._indexing import count
from bmm_jit._ir import Tensor
from bmm_jit._partition import Kind
from bmm_jit._scalars import Scalar
from bmm_jit.torch._attention_ops import COMPOSITE
from bmm_jit.torch._rule import Call, Rule, Rules
from bmm_jit.torch._softmax_ops import define
from bmm_jit.torch._values import get_shape, guess, is_empty, is_ordinary, value_of

CROSS_ENTROPY = torch.ops.aten.cross_entropy_loss.default
_NONE, _MEAN = 0, 1


def _run(logits: Any, labels: Any, smoothing: float, padding: int) -> Any:
    logs = logits[:, : logits.shape[1] - padding].float().log_softmax(1)
    wanted = torch.full_like(logs, smoothing / logs.shape[1])
    wanted = wanted.scatter_add(1, labels[:, None], torch.full_like(logs[:, :1], 1 - smoothing))
    losses = -(logs * wanted).where(wanted > 0, 0).sum(1)
    return losses, torch.nn.functional.pad(logs.exp() - wanted, (0, padding)).contiguous()


# The last `padding` logits of a row are no classes. A label must be one.
TOKEN_LOSSES = define(
    "token_losses",
    "(Tensor logits, Tensor labels, float smoothing, int padding) -> (Tensor, Tensor)",
    _run,
    lambda x, *_: [x.new_empty(shape, dtype=torch.float32) for shape in (x.shape[:1], x.shape)],
)


def _save(ctx: Any, inputs: Sequence[Any], output: Sequence[Any]) -> None:
    ctx.save_for_backward(output[1])
    ctx.mark_non_differentiable(output[1])
    ctx.dtype = inputs[0].dtype


torch.library.register_autograd(
    TOKEN_LOSSES,
    lambda ctx, grad, _: ((ctx.saved_tensors[0] * grad[:, None]).to(ctx.dtype), None, None, None),
    setup_context=_save,
)


def _takes(logits: Any, labels: Any, weight: Any, smoothing: Any) -> bool:
    """PyTorch keeps the rest, and raises the error if the call means nothing."""
    tensors = [x for x in (logits, labels, weight) if x is not None]
    return (
        all(is_ordinary(x) and not is_empty(x) and x.device == logits.device for x in tensors)
        and logits.dtype in (torch.float16, torch.bfloat16, torch.float32)
        and labels.dtype == torch.int64
        and logits.dim() >= 2
        and guess(logits.stride(1)) == 1
        and get_shape(labels) == (*get_shape(logits)[:1], *get_shape(logits)[2:])
        and isinstance(smoothing, int | float)
        and 0 <= smoothing <= 1
        and (
            weight is None
            or (
                not smoothing
                and not weight.requires_grad
                and weight.dtype == logits.dtype
                and get_shape(weight) == get_shape(logits)[1:2]
            )
        )
    )


def decompose(
    logits: Any,
    labels: Any,
    weight: Any = None,
    reduction: int = _MEAN,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Any:
    if not _takes(logits, labels, weight, label_smoothing):
        given = logits, labels, weight, reduction, ignore_index, label_smoothing
        return CROSS_ENTROPY._op_dk(COMPOSITE, *given)
    classes, flat = logits.shape[1], labels.flatten()
    counts = flat != ignore_index
    # The lookup fails for a label that is no class.
    flat = torch.arange(classes, device=logits.device).index_select(0, flat.where(counts, 0))
    weights = counts.float() if weight is None else weight.float()[flat].where(counts, 0)
    losses, _ = TOKEN_LOSSES(logits.movedim(1, -1).flatten(0, -2), flat, label_smoothing, 0)
    losses = (losses * weights).where(counts, 0)
    if reduction == _NONE:
        losses = losses.view(labels.shape)
    else:
        losses = losses.sum() / weights.sum() if reduction == _MEAN else losses.sum()
    return losses if torch.is_autocast_enabled(logits.device.type) else losses.to(logits.dtype)


def _were_bf16(logits: fx.Node) -> bool:
    """The logits' error then dwarfs that of an `exp` with the accuracy of that type."""
    while value_of(logits).dtype == torch.float32 and len(logits.all_input_nodes) == 1:
        logits = logits.all_input_nodes[0]
        if not torch.is_tensor(value_of(logits)):
            return False
    return bool(value_of(logits).dtype == torch.bfloat16)


def _build(
    call: Call, logits: Tensor, labels: Tensor, smoothing: float, padding: int
) -> Sequence[Tensor]:
    f, (tokens, width) = call.f, logits.shape
    columns, labels = count(f, logits.shape, 1), f.reshape(labels, [tokens, 1])

    def reduce(name: str, x: Tensor) -> Tensor:
        return f.reshape(f.reduce(name, x, [1], "f32"), [tokens, 1])

    def unless_padding(x: Tensor, other: float) -> Tensor:
        return (
            f.map(
                lambda value, j: j.to("i32").compare("olt", width - padding).select(value, other),
                x,
                columns,
            )
            if padding
            else x
        )

    def exponentiate(x: Scalar) -> Scalar:
        power = x.apply("math.exp")
        return (
            power.to("bf16", optional=True).to("f32")
            if _were_bf16(call.node.all_input_nodes[0])
            else power
        )

    def weigh(x: Tensor | None, label: Tensor) -> Tensor:
        """`x`, or else 1, times the share that each class should have."""

        def formula(j: Scalar, own: Scalar, count: Scalar, *given: Scalar) -> Scalar:
            hit, rest = j.to("i32").compare("oeq", own), smoothing / count.to("f32")
            value = given[0] if given else rest.like(1)
            if not smoothing:
                return hit.select(value, 0)
            return value * hit.select(rest + (1 - smoothing), rest)

        return f.map(formula, columns, label, f.iota(1, width - padding), *([x] if x else []))

    logits, labels = unless_padding(f.convert(logits, "f32"), -math.inf), f.convert(labels, "i32")
    below = f.map(lambda x, peak: x - peak, logits, reduce("max", logits))
    terms = weigh(below, labels)
    own = reduce("sum", unless_padding(terms, 0) if smoothing else terms)
    powers = f.map(exponentiate, below)
    total = reduce("sum", powers)
    losses = f.map(lambda x, by: x.apply("math.log") - by, total, own)
    # The label seems to be another here, so that no registers keep the earlier comparisons.
    again = f.map(lambda label, x: x.compare("ogt", 0).select(label, -1), labels, total)
    share = f.map(lambda x: 1 / x, total)
    return losses, f.map(lambda x, by, wanted: x * by - wanted, powers, share, weigh(None, again))


RULES: Rules = {TOKEN_LOSSES: Rule(Kind.COMPOSITE, _build)}
