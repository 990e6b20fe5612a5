"""Products with the work around them, to time the cost model's candidates on."""

import math
import random
from dataclasses import dataclass

import torch

from bmm_jit import _ir, _scalars
from bmm_jit.torch._pointwise import find_formula

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}


def draw_size(source: random.Random, least: int, most: int, steps: list[int]) -> int:
    """It is log-uniform, and a multiple of one of `steps`."""
    value = round(math.exp(source.uniform(math.log(least), math.log(most))))
    step = source.choice(steps)
    return value if value < step else value // step * step


def activate(name: str, x: _scalars.Scalar) -> _scalars.Scalar:
    formula = find_formula(getattr(torch.ops.aten, name).default)
    assert formula
    return formula.compute(x)


@dataclass(frozen=True)
class Problem:
    batch: int
    m: int
    n: int
    k: int
    element: str
    layout: str  # As in BLAS: "nt" has a transposed rhs.
    # "gelu" is a bias and GELU, "add" a residual, "linear" a bias and a residual, and "swiglu"
    # a second product with its gate.
    epilogue: str = ""

    @staticmethod
    def parse(text: str) -> "Problem":
        sizes, *rest = text.split(":")
        batch, m, n, k = map(int, sizes.split("x"))
        return Problem(batch, m, n, k, rest[0], rest[1], "".join(rest[2:]))

    @staticmethod
    def draw_layer(source: random.Random) -> "Problem":
        """A few waves of tiles, of which the last is seldom full."""
        m = draw_size(source, 128, 8192, [1, 8, 64])
        n, k = (draw_size(source, 512, 8192, [4, 8, 8, 64, 64, 64]) for _ in range(2))
        epilogue = source.choice(["", "gelu", "add", "linear", "swiglu"])
        return Problem(1, m, n, k, "bf16", source.choice(["nn", "nt", "nt"]), epilogue)

    @staticmethod
    def draw(source: random.Random) -> "Problem":
        """Sizes are mostly multiples of 64 or 8, as in real models."""

        def size(most: int) -> int:
            return draw_size(source, 1, most, [64, 64, 64, 8, 1])

        while True:
            batch = source.choice([1, 1, size(4096)])
            m, n, k = size(16384), size(16384), size(65536)
            element = source.choice(["f16", "bf16", "bf16", "f32"])
            elements, most = batch * (m * k + k * n + m * n), 33 if element == "f32" else 37
            if 1 << 18 < elements < 1 << 27 and batch * m * n * k < 1 << most:
                layout = source.choice(["nn", "nt", "nt", "tn"])
                epilogue = source.choice(["", "", "gelu", "add"])
                return Problem(batch, m, n, k, element, layout, epilogue)

    def __str__(self) -> str:
        sizes = f"{self.batch}x{self.m}x{self.n}x{self.k}"
        return ":".join(filter(None, [sizes, self.element, self.layout, self.epilogue]))

    def shapes(self) -> list[tuple[int, ...]]:
        rhs, bias, residual = (self.batch, self.k, self.n), (self.n,), (self.batch, self.m, self.n)
        extra: dict[str, list[tuple[int, ...]]]
        extra = {"gelu": [bias], "add": [residual], "linear": [bias, residual], "swiglu": [rhs]}
        return [(self.batch, self.m, self.k), rhs, *extra.get(self.epilogue, [])]

    def inputs(self, device: str = "cuda") -> list[torch.Tensor]:
        dtype = DTYPES[self.element]
        xs = [torch.randn(shape, device=device, dtype=dtype) for shape in self.shapes()]
        for rhs in xs[1 : 2 + (self.epilogue == "swiglu")]:
            rhs.mul_(self.k**-0.5)
        return self.lay_out(xs)

    def lay_out(self, xs: list[torch.Tensor]) -> list[torch.Tensor]:
        for index, order in enumerate(self.layout + self.layout[1] * (self.epilogue == "swiglu")):
            if order == "t":
                xs[index] = xs[index].mT.contiguous().mT
        return xs

    def text(self) -> str:
        function = _ir.Function()
        lhs, rhs, *extra = (function.argument(shape, self.element) for shape in self.shapes())
        result = function.matmul(lhs, rhs, self.element)
        if self.epilogue == "swiglu":
            extra = [function.matmul(lhs, extra[0], self.element)]

        def finish(_: _scalars.Region, values: list[_scalars.Scalar]) -> _scalars.Scalar:
            x, *others = (value.to("f32") for value in values)
            if self.epilogue == "swiglu":
                return (activate("silu", x) * others[0]).to(self.element)
            x = sum(others, x)
            return (activate("gelu", x) if self.epilogue == "gelu" else x).to(self.element)

        if extra:
            result = function.pointwise([result, *extra], result.shape, finish)
        return function.finish([result])
