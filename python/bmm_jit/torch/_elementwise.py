"""Applies the formulas of ATen's pointwise ops, with eager's type promotion."""

from typing import Any, cast

import torch
from torch import fx

from bmm_jit._ir import Tensor
from bmm_jit._partition import Kind
from bmm_jit._scalars import Region, Scalar, compute_type, get_range
from bmm_jit.torch._pointwise import constant, convert, find_formula
from bmm_jit.torch._rule import Call, Rule
from bmm_jit.torch._values import ELEMENTS, get_shape, value_of


def _get_promoted_dtype(node: fx.Node) -> torch.dtype:
    result: torch.dtype = value_of(node).dtype
    if result != torch.bool:
        return result
    given: Any = fx.node.map_arg(list(node.args), value_of)
    operands = [1 if isinstance(x, torch.SymInt) else x for x in given if x is not None]
    return torch.result_type(operands[-2 if len(operands) > 1 else 0], operands[-1])


def _is_unrounded(node: Any) -> bool:
    """Of a factor or a divisor: whether it is one element on a CPU."""
    return bool(value_of(node).is_cpu and set(get_shape(value_of(node))) <= {1})


def _refuse(node: fx.Node, *arguments: Any) -> str | None:
    formula = find_formula(node.target)
    assert formula
    if formula.promotes:
        promoted = _get_promoted_dtype(node)
        given = [x for x in (*arguments, *node.kwargs.values()) if isinstance(x, int | float)]
        if promoted.is_floating_point:
            serves = formula.has_floats(*arguments) and (
                promoted != torch.float64 or formula.has_f64(*arguments)
            )
        else:
            serves = (
                (
                    formula.has_booleans
                    if promoted == torch.bool
                    else formula.has_integers(*arguments)
                )
                # Eager wraps some numbers that do not fit, and refuses others.
                and all(isinstance(x, int) and x in get_range(ELEMENTS[promoted]) for x in given)
            )
        if not serves:
            return "no rule for these dtypes"
    symbolic = [x for x in node.all_input_nodes if not torch.is_tensor(value_of(x))]
    if symbolic and (not formula.takes_sizes or symbolic != list(node.args[1:2])):
        return "a symbolic number"
    return None


def _build(call: Call, *arguments: Any) -> Tensor:
    node, formula = call.node, find_formula(call.node.target)
    assert formula
    is_size = [isinstance(x, fx.Node) and not torch.is_tensor(value_of(x)) for x in node.args]
    given = [
        call.f.reshape(call.f.iota(1, x), ()) if symbolic else x
        for x, symbolic in zip(arguments, is_size + [False] * len(arguments), strict=False)
    ]
    inputs = list(dict.fromkeys(x for x in given if isinstance(x, Tensor)))

    def compute(region: Region, values: list[Scalar]) -> Scalar:
        args = [values[inputs.index(x)] if isinstance(x, Tensor) else x for x in given]
        keywords = {x.name for x in cast(Any, node.target)._schema.arguments if x.kwarg_only}
        kwargs = {name: x for name, x in node.kwargs.items() if name in keywords}
        if not formula.promotes:
            return formula.compute(*args, element=call.element, cpu=call.is_cpu)
        promoted = ELEMENTS[_get_promoted_dtype(node)]

        def promote(position: int, x: Any) -> Any:
            if formula.rounds_numbers and isinstance(x, int | float):
                x = constant(region, x, promoted)
            if not isinstance(x, Scalar) or position == formula.condition:
                return x
            if position == 1 and (
                (is_size[1:2] == [True] and not formula.rounds_numbers)
                or (formula.scales and _is_unrounded(node.args[1]))
            ):
                return x.to(compute_type(promoted))
            return convert(x, promoted, cpu=call.is_cpu).to(compute_type(promoted))

        result = formula.compute(
            *(promote(position, x) for position, x in enumerate(args)), **kwargs
        )
        return call.round(result, call.element)

    return call.f.pointwise_in_order(call.order, inputs, call.shape, compute)


RULE = Rule(Kind.POINTWISE, _build, _refuse)
