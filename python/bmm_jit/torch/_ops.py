"""Which ATen nodes we take, and the IR for each."""

import enum
import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from bmm_jit import _ir
from bmm_jit.torch._composites import COMPOSITES, Algebra
from bmm_jit.torch._pointwise import Rule, constant, convert, find_rule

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
    torch.float8_e4m3fn: "f8E4M3FN",
    torch.float8_e5m2: "f8E5M2",
}

# The key in a node's `meta` that has its 16-bit result rounded, even if it is never stored.
ROUNDED = "bmm_rounded"

# These are only viewed and multiplied.
_FP8 = (torch.float8_e4m3fn, torch.float8_e5m2)


class Kind(enum.Enum):
    PRODUCT = enum.auto()
    REDUCTION = enum.auto()
    COMPOSITE = enum.auto()
    POINTWISE = enum.auto()
    COPY = enum.auto()
    VIEW = enum.auto()
    FILL = enum.auto()


_PRODUCTS = {
    *(aten.mm.default, aten.bmm.default, aten.mv.default, aten.dot.default),
    *(aten.mm.dtype, aten.bmm.dtype),
    *(aten.addmm.default, aten.baddbmm.default, aten.addmv.default),
    *(aten._int_mm.default, aten._scaled_mm.default),
}

_REDUCTIONS: dict[Any, str] = {
    **dict.fromkeys([aten.sum.default, aten.sum.dim_IntList], "add"),
    **dict.fromkeys([aten.mean.default, aten.mean.dim], "mean"),
    **dict.fromkeys([aten.amax.default, aten.max.default, aten.max.dim], "max"),
    **dict.fromkeys([aten.amin.default, aten.min.default, aten.min.dim], "min"),
}

_RESHAPES = {
    *(aten.view.default, aten._unsafe_view.default, aten.reshape.default, aten.unsqueeze.default),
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


def get_results(node: fx.Node) -> list[Any]:
    value = value_of(node)
    return [x for x in (value if isinstance(value, tuple | list) else [value]) if x is not None]


def get_arguments(node: fx.Node, resolve: Callable[[fx.Node], Any]) -> list[Any]:
    """The arguments that may be positional, with their defaults, and each node resolved."""
    given: Any = fx.node.map_arg((node.args, node.kwargs), resolve)
    args, kwargs = given
    rest = cast(Any, node.target)._schema.arguments[len(args) :]
    return [*args, *(kwargs.get(x.name, x.default_value) for x in rest if not x.kwarg_only)]


def get_order(value: torch.Tensor) -> list[int]:
    """The dimensions of a dense tensor as they lie in memory, the outermost first."""
    dims = list(range(value.dim()))
    return dims if value.is_contiguous() else sorted(dims, key=value.stride, reverse=True)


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
    operands: Any = [x for x in fx.node.map_arg(list(node.args), value_of) if x is not None]
    return torch.result_type(operands[-2 if len(operands) > 1 else 0], operands[-1])


def _is_cpu_scalar(node: Any) -> bool:
    return bool(value_of(node).is_cpu and value_of(node).numel() == 1)


def _is_epilogue_op(node: fx.Node) -> bool:
    dtype: torch.dtype = value_of(node).dtype
    rule = find_rule(node.target, dtype)
    if not rule:
        return False
    if not rule.promotes:
        # A cast to an integer differs between devices once it overflows.
        return dtype.is_floating_point or dtype == torch.bool
    promoted = _promoted_dtype(node)
    return promoted.is_floating_point and (promoted != torch.float64 or rule.has_f64(*node.args))


def _rounds_midway(node: fx.Node) -> bool:
    """Whether eager's CPU kernel rounds to 16 bits between its steps, for some sizes or layouts."""
    result = get_results(node)[0]
    if not result.is_cpu or result.dtype not in (torch.float16, torch.bfloat16):
        return False
    if cast(Any, node.target).overloadpacket in (aten.add, aten.sub, aten.rsub):
        alpha: Any = node.args[2] if len(node.args) > 2 else node.kwargs.get("alpha", 1)
        return alpha not in (1, -1)
    return node.target == aten._log_softmax.default


def is_part(node: fx.Node) -> bool:
    """Whether `node` picks one of another node's results."""
    return node.op == "call_function" and node.target is operator.getitem


def _refuse_scaled_product(node: fx.Node) -> str | None:
    lhs, rhs, *scales, _bias, result_scale = get_arguments(node, value_of)[:6]
    if lhs.dtype not in _FP8 or rhs.dtype not in _FP8:
        return "no rule for these dtypes"
    if result_scale is not None or value_of(node).dtype in _FP8:
        return "an 8-bit result"
    for scale, row in zip(scales, [(lhs.shape[0], 1), (1, rhs.shape[1])], strict=True):
        whole = statically_known_true(scale.numel() == 1)
        by_row = statically_known_true(sym_eq(tuple(scale.shape), row))
        if scale.dtype != torch.float32 or not (whole or by_row):
            return "scales by block"
    return None


def _refuse_product(node: fx.Node, tensors: list[torch.Tensor]) -> str | None:
    if node.target == aten._scaled_mm.default:
        return _refuse_scaled_product(node)
    if node.target != aten._int_mm.default and not all(x.is_floating_point() for x in tensors):
        return "an integer product"
    # Whether NaN in a factor then shows depends on the BLAS library.
    return "alpha is 0" if node.kwargs.get("alpha") == 0 else None


def _refuse_reduction(node: fx.Node, tensors: list[torch.Tensor]) -> str | None:
    source, result = tensors[0], get_results(node)[0]
    if not source.is_floating_point() or not source.dim():
        return "a reduction of integers or of a scalar"
    if any(is_part(user) and user.args[1] and user.users for user in node.users):
        return "its indices are used"
    widens = ELEMENTS[result.dtype] == _ir.compute_type(ELEMENTS[source.dtype])
    return None if widens or result.dtype == source.dtype else "it converts its input"


def _refuse_composite(node: fx.Node, tensors: list[torch.Tensor]) -> str | None:
    if not all(x.is_floating_point() for x in tensors):
        return "integer operands"
    if not tensors[0].dim() or statically_known_true(tensors[0].numel() == 0):
        return "a scalar or empty input"
    return COMPOSITES[node.target].refuse(*get_arguments(node, value_of))


def examine(node: fx.Node) -> Kind | str:
    """What `node` is to us, or else why it stays in PyTorch."""
    target, results = node.target, get_results(node)
    if node.op != "call_function" or not results or not isinstance(results[0], torch.Tensor):
        return "no tensor op"
    kind = _KINDS.get(target) or (Kind.POINTWISE if find_rule(target, results[0].dtype) else None)
    if not kind:
        library = any(word in str(target) for word in ("attention", "convolution"))
        return "a library op" if library else "no rule for this op"
    operands = [value_of(operand) for operand in node.all_input_nodes]
    tensors = [value for value in operands if isinstance(value, torch.Tensor)]
    device = results[0].device
    if device.type not in ("cpu", "cuda") or torch.version.hip:
        return "an unsupported device"
    if node.kwargs.get("pin_memory") or not all(_is_plain(x, device) for x in results + tensors):
        return "an unsupported dtype or layout, or two devices"
    if kind == Kind.VIEW:
        return kind
    if target != aten._scaled_mm.default and any(x.dtype in _FP8 for x in results + tensors):
        return "no rule for these dtypes"
    if kind == Kind.FILL:
        constant = isinstance(_FILLS[target](*node.args), int | float)
        return kind if constant else "a symbolic number"
    if len(tensors) != len(operands):  # It would be compiled in.
        return "a symbolic number"
    if _rounds_midway(node):
        return "eager rounds it midway on the CPU"
    if kind == Kind.POINTWISE:
        return kind if _is_epilogue_op(node) else "no rule for these dtypes"
    return (kind in _REFUSALS and _REFUSALS[kind](node, tensors)) or kind


_KINDS: dict[Any, Kind] = {
    **dict.fromkeys(_PRODUCTS, Kind.PRODUCT),
    **dict.fromkeys(_REDUCTIONS, Kind.REDUCTION),
    **dict.fromkeys(COMPOSITES, Kind.COMPOSITE),
    **dict.fromkeys([*_RESHAPES, *_PERMUTES, aten.expand.default], Kind.VIEW),
    **dict.fromkeys(_FILLS, Kind.FILL),
    aten.clone.default: Kind.COPY,
}

_REFUSALS = {
    Kind.PRODUCT: _refuse_product,
    Kind.REDUCTION: _refuse_reduction,
    Kind.COMPOSITE: _refuse_composite,
}


def is_rearrangement(node: fx.Node) -> bool:
    """Whether `node` is always a view that has each element of its input once."""
    target = node.target
    return target in _PERMUTES or (target in _RESHAPES and target != aten.reshape.default)


def _round(x: _ir.Scalar, node: fx.Node) -> _ir.Scalar:
    """`x` as the result of `node`."""
    return x.to(ELEMENTS[value_of(node).dtype], optional=ROUNDED not in node.meta)


class Translator:
    """Builds the IR of nodes that `examine` accepts, whose values have plain sizes."""

    def __init__(self, *, tf32: bool) -> None:
        self.function = _ir.Function()
        self.tensors: dict[fx.Node, _ir.Tensor] = {}
        self._parts: dict[fx.Node, Sequence[_ir.Tensor | None]] = {}
        self._tf32 = tf32

    def add(self, node: fx.Node) -> None:
        first = get_results(node)[0]
        shape, element = tuple(first.shape), ELEMENTS[first.dtype]
        if node.op == "placeholder":
            tensor = self.function.argument(shape, element)
        elif is_part(node):
            part = self._parts[node.all_input_nodes[0]][cast(int, node.args[1])]
            assert part
            tensor = self._fit(part, node)
        elif node.target in _FILLS:
            value = _FILLS[node.target](*node.args)
            tensor = self.function.pointwise([], shape, lambda r, _: constant(r, value, element))
        elif node.target == aten._scaled_mm.default:
            tensor = self._scaled_product(node, shape, element)
        elif node.target in _PRODUCTS:
            tensor = self._product(node, shape, element)
        elif node.target in _REDUCTIONS or node.target in COMPOSITES:
            self._parts[node] = parts = self._spell_out(node, element)
            if not isinstance(value_of(node), torch.Tensor):
                return
            assert parts[0]
            tensor = self._fit(parts[0], node)
        elif rule := find_rule(node.target, first.dtype):
            tensor = self._pointwise(node, rule, shape, element)
        else:
            tensor = self._view(node, shape)
        self.tensors[node] = tensor

    def _fit(self, x: _ir.Tensor, node: fx.Node) -> _ir.Tensor:
        """Gives a result of `_spell_out` the type and shape that its node has."""
        like = value_of(node)
        element = ELEMENTS[like.dtype]
        if 0 in tuple(like.shape):
            return self.function.pointwise([], like.shape, lambda r, _: r.constant(0, element))
        if x.element != element:
            x = self.function.pointwise_in_order(
                get_order(like), [x], x.shape, lambda _, v: _round(v[0], node)
            )
        return self.function.reshape(x, like.shape)

    def _spell_out(self, node: fx.Node, element: str) -> Sequence[_ir.Tensor | None]:
        arguments = get_arguments(node, self.tensors.__getitem__)
        if node.target in COMPOSITES:
            wide, order = _ir.compute_type(arguments[0].element), get_order(get_results(node)[0])
            algebra = Algebra(self.function, wide, order)
            return COMPOSITES[node.target].build(algebra, *arguments)
        source, named = arguments[0], arguments[1] if len(arguments) > 1 else None
        rank = len(source.shape)
        dims = [dim % rank for dim in ([named] if isinstance(named, int) else named or range(rank))]
        combiner = _REDUCTIONS[node.target]
        if combiner == "mean":
            return [Algebra(self.function, _ir.compute_type(element)).mean(source, dims)]
        return [self.function.reduce(combiner, source, dims, element)]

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

        # With nothing to sum, not even an infinite alpha shows.
        alpha: Any = node.kwargs.get("alpha", 1) if lhs.shape[-1] else 1
        beta: Any = node.kwargs.get("beta", 1)

        def combine(_: _ir.Region, values: list[_ir.Scalar]) -> _ir.Scalar:
            # Canonicalization drops a factor of 1, and an addend that is not read.
            total: _ir.Scalar = values[0] * alpha
            return (total + values[1].to(wide) * beta if beta else total).to(element)

        return function.pointwise([product, *addends], shape, combine)

    def _scaled_product(self, node: fx.Node, shape: tuple[int, ...], element: str) -> _ir.Tensor:
        lhs, rhs, *scales, bias = get_arguments(node, self.tensors.__getitem__)[:5]
        scales = [x if len(x.shape) == 2 else self.function.reshape(x, ()) for x in scales]
        algebra = Algebra(self.function, "f32")
        product = self.function.matmul(lhs, rhs, "f32")
        total = algebra.affine(algebra.affine(product, scales[0]), scales[1], bias)
        return self.function.pointwise([total], shape, lambda _, values: values[0].to(element))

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
                    x = constant(region, x, promoted)
                if not isinstance(x, _ir.Scalar) or position == rule.condition:
                    return x
                if rule.scales and position == 1 and _is_cpu_scalar(node.args[1]):
                    return x.to(_ir.compute_type(promoted))
                return convert(x, promoted).to(_ir.compute_type(promoted))

            result = rule.formula(
                *(promote(position, x) for position, x in enumerate(args)),
                **{name: promote(-1, x) for name, x in kwargs.items()},
            )
            return _round(result, node)

        inputs = [self.tensors[operand] for operand in node.all_input_nodes]
        return self.function.pointwise_in_order(get_order(value_of(node)), inputs, shape, compute)
