"""A region's IR, which serves all its sizes, and how a call finds those."""

from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch import fx
from torch.utils._sympy.printers import PythonPrinter

from bmm_jit._ir import Function, Tensor
from bmm_jit.torch._ops import find_rule, is_rearrangement
from bmm_jit.torch._rule import Call
from bmm_jit.torch._values import (
    ELEMENTS,
    get_arguments,
    get_order,
    get_results,
    get_shape,
    get_size,
    is_part,
    value_of,
)

aten = torch.ops.aten


def list_symbols(node: fx.Node) -> set[sympy.Symbol]:
    """Those in the sizes and strides of its results, or in the number that it is."""
    sizes = [
        size
        for x in get_results(node)
        for size in ((*x.shape, *x.stride()) if isinstance(x, torch.Tensor) else [x])
    ]
    return {s for x in sizes if isinstance(x, torch.SymInt) for s in x.node.expr.free_symbols}


def find_symbols(node: fx.Node) -> dict[sympy.Symbol, str]:
    """The symbols that can be read off its value, each with the Python that follows its name.

    No stride serves: a real one may differ from the traced one, above all where the size is 1.
    """
    value = value_of(node)
    if isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_nested:
        sizes: dict[str, Any] = {f".size({dim})": x for dim, x in enumerate(value.shape)}
    else:
        sizes = {"": value}
    exprs = {code: x.node.expr for code, x in sizes.items() if isinstance(x, torch.SymInt)}
    return {expr: code for code, expr in exprs.items() if expr.is_Symbol}


def build(function: Function, nodes: Sequence[fx.Node], values: dict[fx.Node, Any]) -> list[int]:
    """Returns the first line of each node's ops."""
    lines = []
    for node in nodes:
        lines.append(function.next_line)
        if is_part(node):
            source = node.all_input_nodes[0]
            values[node] = Call(function, source).fit(values[source][node.args[1]], value_of(node))
            continue
        call, rule = Call(function, node), find_rule(node.target)
        assert rule
        result = rule.build(call, *get_arguments(node, values.__getitem__))
        if not isinstance(result, Tensor) and isinstance(value_of(node), torch.Tensor):
            assert result[0]
            result = call.fit(result[0], value_of(node))
        values[node] = result
    return lines


def translate(
    nodes: Sequence[fx.Node], inputs: Sequence[fx.Node], outputs: Sequence[fx.Node]
) -> dict[str, Any]:
    """The `text`, the nodes' first `lines` in it, and the `sizes`.

    Those are a Python expression in the list `x` of inputs, for the lengths of the further
    arguments, and the shape and strides of each result.
    """
    function, values = Function(), dict[fx.Node, Any]()
    for node in inputs:
        x = value_of(node)
        tensor = isinstance(x, torch.Tensor)
        values[node] = function.argument(get_shape(x), ELEMENTS[x.dtype]) if tensor else get_size(x)
    lines = build(function, nodes, values)

    # A program's results are row-major, so each is returned in eager's memory order,
    # and views of it are left to the strides of the tensor that receives it.
    results, homes = list[Tensor](), list[Tensor | None]()
    for node in outputs:
        homes.append(values[node.all_input_nodes[0]] if node.target == aten.copy_.default else None)
        while is_rearrangement(node):
            node = node.all_input_nodes[0]
        results.append(
            values[node]
            if homes[-1]
            else function.transpose(values[node], get_order(value_of(node)))
        )

    names = {
        symbol: sympy.Symbol(f"x[{position}]{code}", **symbol.assumptions0)
        for position, node in enumerate(inputs)
        for symbol, code in find_symbols(node).items()
    }

    def spell(sizes: Sequence[Any]) -> str:
        exprs = [sympy.sympify(get_size(x) if isinstance(x, torch.SymInt) else x) for x in sizes]
        printed = (
            PythonPrinter().doprint(x.xreplace({s: names[s] for s in x.free_symbols}))
            for x in exprs
        )
        return f"({''.join(f'{each},' for each in printed)})"

    layouts = [
        "None" if home else f"({spell(x.shape)},{spell(x.stride())})"
        for x, home in zip(map(value_of, outputs), homes, strict=True)
    ]
    sizes = f"{spell(function.carried)},[{','.join(layouts)}]"
    return {"text": function.finish(results, homes), "lines": lines, "sizes": sizes}
