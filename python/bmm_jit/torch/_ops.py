"""Which ATen nodes we take, and the IR for each."""

import enum
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import fx

from bmm_jit import _ir
from bmm_jit.torch._pointwise import Rule, find_rule

aten = torch.ops.aten

ELEMENTS = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.bool: "i1",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
}


class Kind(enum.Enum):
    PRODUCT = enum.auto()
    REDUCTION = enum.auto()
    POINTWISE = enum.auto()
    COPY = enum.auto()
    VIEW = enum.auto()
    FILL = enum.auto()


_PRODUCTS = {
    *(aten.mm.default, aten.bmm.default, aten.mv.default, aten.dot.default),
    *(aten.mm.dtype, aten.bmm.dtype),
    *(aten.addmm.default, aten.baddbmm.default, aten.addmv.default),
}

_REDUCTIONS = {aten.sum.default: "add", aten.sum.dim_IntList: "add"}

_RESHAPES = {
    *(aten.view.default, aten._unsafe_view.default, aten.unsqueeze.default),
    *(aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims),
    *(aten.alias.default, aten.detach.default),
}


def _swapped(rank: int, first: int, second: int) -> list[int]:
    order = list(range(rank))
    if rank:
        order[first], order[second] = order[second], order[first]
    return order


# From the input's rank and the op's other arguments to a permutation.
_PERMUTES: dict[Any, Callable[..., list[int]]] = {
    aten.t.default: lambda rank: _swapped(rank, 0, -1),
    aten.transpose.int: _swapped,
    aten.permute.default: lambda rank, dims: [dim % rank for dim in dims],
}

# From the op's arguments to the value that fills the result.
_FILLS: dict[Any, Callable[..., Any]] = {
    aten.scalar_tensor.default: lambda value: value,
    aten.full.default: lambda _, value: value,
    aten.full_like.default: lambda _, value: value,
    aten.zeros.default: lambda _: 0,
    aten.zeros_like.default: lambda _: 0,
    aten.ones.default: lambda _: 1,
    aten.ones_like.default: lambda _: 1,
}


def value_of(node: fx.Node) -> Any:
    return node.meta.get("val")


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


def _promoted_dtype(node: fx.Node) -> torch.dtype:
    result: torch.dtype = value_of(node).dtype
    if result != torch.bool:
        return result
    operands: Any = fx.node.map_arg(node.args, value_of)
    return torch.result_type(operands[-2 if len(operands) > 1 else 0], operands[-1])


def _is_epilogue_op(node: fx.Node) -> bool:
    dtype: torch.dtype = value_of(node).dtype
    rule = find_rule(node.target, dtype)
    if not rule:
        return False
    if not rule.promotes:
        # A cast to an integer differs between devices once it overflows.
        return dtype.is_floating_point or dtype == torch.bool
    promoted = _promoted_dtype(node)
    return promoted.is_floating_point and (rule.has_f64 or promoted != torch.float64)


def classify(node: fx.Node) -> Kind | None:
    """What `node` is to us; None if it stays in PyTorch."""
    result = value_of(node)
    if node.op != "call_function" or not isinstance(result, torch.Tensor):
        return None
    operands = [value_of(operand) for operand in node.all_input_nodes]
    tensors = [value for value in operands if isinstance(value, torch.Tensor)]
    if (
        result.device.type not in ("cpu", "cuda")
        or torch.version.hip
        or not all(_is_plain(value, result.device) for value in (result, *tensors))
    ):
        return None
    if node.target in _RESHAPES or node.target in _PERMUTES or node.target == aten.expand.default:
        return Kind.VIEW
    if node.target in _FILLS:
        return Kind.FILL if isinstance(_FILLS[node.target](*node.args), int | float) else None
    if len(tensors) != len(operands):  # A symbolic number would be compiled in.
        return None
    if node.target == aten.clone.default:
        return Kind.COPY
    if node.target in _PRODUCTS:
        # With alpha = 0, whether NaN in a factor shows depends on the BLAS library.
        usable = all(x.is_floating_point() for x in tensors) and node.kwargs.get("alpha") != 0
        return Kind.PRODUCT if usable else None
    if node.target in _REDUCTIONS:
        usable = result.is_floating_point() and tensors[0].dtype == result.dtype
        return Kind.REDUCTION if usable and tensors[0].dim() else None
    return Kind.POINTWISE if _is_epilogue_op(node) else None


class Translator:
    """Builds the IR of classified nodes. `shapes` has each node's shape in one call."""

    def __init__(self, shapes: Mapping[fx.Node, tuple[int, ...]], *, tf32: bool) -> None:
        self.function = _ir.Function()
        self.tensors: dict[fx.Node, _ir.Tensor] = {}
        self._shapes, self._tf32 = shapes, tf32

    def add(self, node: fx.Node) -> None:
        shape, element = self._shapes[node], ELEMENTS[value_of(node).dtype]
        if node.op == "placeholder":
            tensor = self.function.argument(shape, element)
        elif node.target in _FILLS:
            value = _FILLS[node.target](*node.args)
            tensor = self.function.pointwise([], shape, lambda r, _: r.constant(value, element))
        elif node.target in _PRODUCTS:
            tensor = self._product(node, shape, element)
        elif node.target in _REDUCTIONS:
            tensor = self._reduction(node, shape, element)
        elif rule := find_rule(node.target, value_of(node).dtype):
            tensor = self._pointwise(node, rule, shape, element)
        else:
            tensor = self._view(node, shape)
        self.tensors[node] = tensor

    def _view(self, node: fx.Node, shape: tuple[int, ...]) -> _ir.Tensor:
        source = self.tensors[node.all_input_nodes[0]]
        if node.target in _PERMUTES:
            order = _PERMUTES[node.target](len(source.shape), *node.args[1:])
            return self.function.transpose(source, order)
        if node.target == aten.expand.default:
            return self.function.broadcast(source, shape)
        return self.function.reshape(source, shape)

    def _product(self, node: fx.Node, shape: tuple[int, ...], element: str) -> _ir.Tensor:
        function = self.function
        *addends, lhs, rhs = (self.tensors[x] for x in node.args if isinstance(x, fx.Node))
        if len(lhs.shape) == 1:
            lhs = function.reshape(lhs, (1, *lhs.shape))
        if len(rhs.shape) == 1:
            rhs = function.reshape(rhs, (*rhs.shape, 1))
        wide = _ir.compute_type(element) if addends else element
        product = function.reshape(function.matmul(lhs, rhs, wide, tf32=self._tf32), shape)
        if not addends:
            return product

        alpha: Any = node.kwargs.get("alpha", 1)
        beta: Any = node.kwargs.get("beta", 1)

        def combine(_: _ir.Region, values: list[_ir.Scalar]) -> _ir.Scalar:
            # Canonicalization drops a factor of 1, and an addend that is not read.
            total = values[0] * alpha
            return (total + values[1].to(wide) * beta if beta else total).to(element)

        return function.pointwise([product, *addends], shape, combine)

    def _reduction(self, node: fx.Node, shape: tuple[int, ...], element: str) -> _ir.Tensor:
        source = self.tensors[node.all_input_nodes[0]]
        rank = len(source.shape)
        named: Any = node.args[1] if len(node.args) > 1 else None
        dims = [dim % rank for dim in named or range(rank)]
        reduced = self.function.reduce(_REDUCTIONS[node.target], source, dims, element)
        return self.function.reshape(reduced, shape)

    def _pointwise(
        self, node: fx.Node, rule: Rule, shape: tuple[int, ...], element: str
    ) -> _ir.Tensor:
        def compute(region: _ir.Region, values: list[_ir.Scalar]) -> _ir.Scalar:
            scalars: dict[fx.Node, Any] = dict(zip(node.all_input_nodes, values, strict=True))
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), scalars.__getitem__)
            if not rule.promotes:
                return rule.formula(*args, element=element, **kwargs)
            promoted = ELEMENTS[_promoted_dtype(node)]

            def promote(position: int | None, x: Any) -> Any:
                if rule.rounds_numbers and isinstance(x, int | float):
                    x = region.constant(x, promoted)
                if not isinstance(x, _ir.Scalar) or position == rule.condition:
                    return x
                return x.to(promoted).to(_ir.compute_type(promoted))

            result = rule.formula(
                *(promote(position, x) for position, x in enumerate(args)),
                **{name: promote(-1, x) for name, x in kwargs.items()},
            )
            return result.to(element, optional=True)

        inputs = [self.tensors[operand] for operand in node.all_input_nodes]
        return self.function.pointwise(inputs, shape, compute)
