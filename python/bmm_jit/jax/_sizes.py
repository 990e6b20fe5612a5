"""The dynamic sizes of `jax.export.symbolic_shape`. Their text is all that JAX shows of them."""

import ast
import functools
import re
from typing import Any

from bmm_jit._export import UNBOUNDED
from bmm_jit._ir import Function, Size
from bmm_jit.errors import CompileError

_OPS = {ast.Add: "addi", ast.Sub: "subi", ast.Mult: "muli"}


def find_range(size: Any) -> tuple[int, int]:
    """JAX has simplified by every constraint, so we refuse those that a call cannot check."""
    if not str(size).isidentifier():
        raise CompileError(f"a dynamic size of an input must be one variable, not {size}")
    least, most = 1, UNBOUNDED
    for constraint in str(size.scope).splitlines()[1:]:
        bound = re.fullmatch(r"(\w+)([<>])=(\d+)", constraint.replace(" ", ""))
        if not bound or not bound[1].isidentifier():
            raise CompileError(f"a constraint must be like n <= 512, not {constraint.strip()}")
        if bound[1] == str(size) and bound[2] == ">":
            least = max(least, int(bound[3]))
        elif bound[1] == str(size):
            most = min(most, int(bound[3]))
    return least, most


class SymbolicFunction(Function):
    def _compute_index(self, size: Size) -> str:
        if isinstance(size, int) or any(size in x.shape for x in self._arguments):
            return super()._compute_index(size)
        return self._evaluate(ast.parse(str(size).replace("^", "**"), mode="eval").body)

    def _evaluate(self, size: ast.expr) -> str:
        def apply(op: str, *operands: ast.expr) -> str:
            return functools.reduce(
                lambda a, b: self._define(f"arith.{op} {a}, {b} : index"),
                map(self._evaluate, operands),
            )

        variables = {str(n): n for x in self._arguments for n in x.shape}
        match size:
            case ast.Constant(number):
                return self._index(number)
            case ast.Name(name) if name in variables:
                return self._index(variables[name])
            case ast.UnaryOp(ast.USub(), x):
                return apply("subi", ast.Constant(0), x)
            case ast.BinOp(x, ast.Pow(), ast.Constant(int(power))):
                return apply("muli", *[x] * power)
            case ast.BinOp(x, op, y) if type(op) in _OPS:
                return apply(_OPS[type(op)], x, y)
            case ast.Call(ast.Name("floordiv"), operands):
                return apply("floordivsi", *operands)
        raise CompileError(
            f"the size {ast.unparse(size)} is no sum, product or quotient of the inputs'"
        )
