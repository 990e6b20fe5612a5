"""What the nodes of an ATen graph hold."""

import operator
from collections.abc import Callable
from typing import Any, cast

import torch
from torch import fx
from torch._C._functorch import is_functorch_wrapped_tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from bmm_jit._ir import Size

ELEMENTS = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.bool: "i1",
    torch.uint8: "u8",
    torch.uint16: "u16",
    torch.uint32: "u32",
    torch.uint64: "u64",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float8_e4m3fn: "f8E4M3FN",
    torch.float8_e5m2: "f8E5M2",
}

# The key in a node's `meta` that has its 16-bit result rounded, even if it is never stored.
ROUNDED = "bmm_rounded"

# The key among a node's annotations that says why PyTorch's attention runs, and not ours.
REFUSAL = "bmm_refusal"

# There is no arithmetic on these.
FP8 = (torch.float8_e4m3fn, torch.float8_e5m2)


# A size that data decide is taken to be this.
LARGE_SIZE = 4096


def value_of(node: fx.Node) -> Any:
    return node.meta.get("val")


def get_results(node: fx.Node) -> list[Any]:
    value = value_of(node)
    return [x for x in (value if isinstance(value, tuple | list) else [value]) if x is not None]


def get_arguments(node: fx.Node, resolve: Callable[[fx.Node], Any]) -> list[Any]:
    """The arguments that may be positional, with their defaults, and each node resolved."""
    given: Any = fx.node.map_arg((node.args, node.kwargs), resolve)
    args, kwargs = given
    rest = cast(Any, node.target)._schema.arguments[len(args) :]
    return [*args, *(kwargs.get(x.name, x.default_value) for x in rest if not x.kwarg_only)]


def is_part(node: fx.Node) -> bool:
    """Whether `node` picks one of another node's results."""
    return node.op == "call_function" and node.target is operator.getitem


def get_size(size: int | torch.SymInt) -> Size:
    if isinstance(size, int):
        return size
    return size.node.expr if size.node.expr.free_symbols else int(size.node.expr)


def get_shape(value: torch.Tensor) -> tuple[Size, ...]:
    return tuple(map(get_size, value.shape))


def guess(size: int | torch.SymInt, *, large: bool = False) -> int:
    """Its value when the graph was traced, or if each symbol were `large`. It adds no guard."""
    if isinstance(size, int):
        return size
    hint, expr = size.node.hint, size.node.expr
    if large or hint is None:
        return int(expr.xreplace(dict.fromkeys(expr.free_symbols, LARGE_SIZE)))
    return int(hint)


def is_ordinary(x: torch.Tensor) -> bool:
    """Whether an op of ours can take it while a graph is traced."""
    return (
        x.layout == torch.strided
        and not (x.is_nested or x.is_neg())
        and not (is_traceable_wrapper_subclass(x) or is_functorch_wrapped_tensor(x))
    )


def is_empty(value: torch.Tensor) -> bool:
    return statically_known_true(value.numel() == 0)


def get_order(value: torch.Tensor) -> list[int]:
    """The dimensions of a dense tensor as they lie in memory, the outermost first."""
    dims, strides = list(range(value.dim())), [guess(x) for x in value.stride()]
    long = [dim for dim in dims if guess(value.shape[dim]) != 1]
    ordered = iter(sorted(long, key=strides.__getitem__, reverse=True))
    return [next(ordered) if dim in long else dim for dim in dims]


def is_dense(value: torch.Tensor) -> bool:
    """Whether it fills its memory, in some order."""
    volume = 1
    for dim in reversed(get_order(value)):
        if guess(value.shape[dim]) > 1 and guess(value.stride(dim)) != volume:
            return is_empty(value)
        volume *= guess(value.shape[dim])
    return guess(value.storage_offset()) == 0
