"""Random programs as users write them: any layout, broadcast and size."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F

UNARY = ["{} * 2", "{}.relu()", "F.gelu({})", "F.silu({})", "{}.tanh()", "{}.square()"]
BINARY = ["({} + {})", "({} * {})", "({} - {})", "torch.where({} > 0, {}, 0.5)"]
TOTALS = ["{x}.sum({dims})", "{x}.mean({dims})", "{x}.amax({dims})", "{x}.var({dims})"]
ROWS = [
    "{x}.softmax({dim})",
    "{x}.log_softmax({dim})",
    "(y := {x}) - y.mean({dims}, True)",
    "(y := {x}) * y.square().mean({dims}, True).rsqrt()",
    "F.layer_norm(y := {x}, y.shape[-1:])",
]


@dataclass(frozen=True)
class Input:
    shape: tuple[int, ...]
    order: tuple[int, ...] = ()
    """Its dimensions as they lie in memory, unless it is row-major."""

    def draw(self, dtype: torch.dtype, device: str) -> torch.Tensor:
        order = self.order or range(len(self.shape))
        return torch.empty_permuted(self.shape, tuple(order), dtype=dtype, device=device).normal_()

    def __str__(self) -> str:
        return (
            "x".join(map(str, self.shape)) + "@" * bool(self.order) + "".join(map(str, self.order))
        )


@dataclass(frozen=True)
class Program:
    formula: str
    """In the inputs a, b, c and so on."""
    inputs: Sequence[Input]
    dtype: torch.dtype = torch.float32

    def build(self) -> Callable[..., torch.Tensor]:
        names = ", ".join("abcdefgh"[: len(self.inputs)])
        scope: dict[str, Any] = {"torch": torch, "F": F}
        # Dynamo calls all code that has no file through one frame, which it soon gives up.
        code = compile(f"lambda {names}: {self.formula}", __file__, "eval")
        function: Callable[..., torch.Tensor] = eval(code, scope)
        return function

    def __str__(self) -> str:
        dtype = str(self.dtype).removeprefix("torch.")
        return f"{self.formula} on {dtype} {', '.join(map(str, self.inputs))}"


class _Writer:
    def __init__(self, seed: int) -> None:
        self.source, self.inputs = random.Random(seed), list[Input]()

    def cut(self, elements: float, rank: int) -> list[int]:
        """Sizes with about that product. Most are multiples of 8."""
        shares = [self.source.uniform(0.3, 1) for _ in range(rank)]
        sizes = [round(math.pow(elements, share / sum(shares))) for share in shares]
        return [n // 8 * 8 if n > 8 and self.source.random() < 0.6 else max(n, 2) for n in sizes]

    def add_input(self, shape: Sequence[int], permuted: float = 0.25) -> str:
        order = self.source.sample(range(len(shape)), len(shape))
        plain = order == sorted(order) or self.source.random() > permuted
        self.inputs.append(Input(tuple(shape), () if plain else tuple(order)))
        return "abcdefgh"[len(self.inputs) - 1]

    def extend(self, x: str, shape: Sequence[int], most: int) -> str:
        """`x` after up to `most` pointwise ops."""
        for _ in range(self.source.randint(0, most)):
            if self.source.random() < 0.5:
                x = f"({self.source.choice(UNARY).format(x)})"
                continue
            other = self.add_input([self.source.choice([1, n, n]) for n in shape], 0.15)
            if self.source.random() < 0.3:
                other = f"({self.source.choice(UNARY).format(other)})"
            x = self.source.choice(BINARY).format(x, other)
        return x

    def write_product(self, scale: float) -> str:
        batch = self.source.choice([1, 1, self.source.randint(2, 64)])
        m, n, k = self.cut(scale * 2 ** self.source.uniform(23, 29) / batch, 3)
        lead = [batch] * (batch > 1)
        lhs, rhs = self.add_input([*lead, m, k], 0.3), self.add_input([*lead, k, n], 0.8)
        return self.extend(f"({lhs} @ {rhs})", [*lead, m, n], 2)

    def write_other(self, scale: float, forms: Sequence[str]) -> str:
        rank = self.source.randint(2, 4)
        shape = self.cut(scale * 2 ** self.source.uniform(19, 22.5), rank)
        dims = tuple(sorted(self.source.sample(range(rank), self.source.randint(1, rank - 1))))
        x = self.extend(self.add_input(shape), shape, 2)
        return self.source.choice(forms).format(x=x, dims=dims, dim=dims[-1])


def draw_program(seed: int, device: str) -> Program:
    writer, scale = _Writer(seed), 1 if device == "cpu" else 16
    forms = [None, TOTALS, ROWS, ["({x} + 1).sigmoid()", "{x}.abs() * 3"]][seed % 4]
    formula = writer.write_other(scale, forms) if forms else writer.write_product(scale**2)
    narrow = writer.source.random() < (0.15 if device == "cpu" else 0.6)
    return Program(formula, writer.inputs, torch.bfloat16 if narrow else torch.float32)


def _linear(m: int, n: int, k: int) -> Program:
    return Program("F.linear(a, b, c)", [Input((m, k)), Input((n, k)), Input((n,))])


# Kinds that are easy to get slow.
KNOWN = [
    _linear(165, 1536, 384),
    _linear(256, 4096, 512),
    Program("a.T - a.T.mean(1, True)", [Input((2000, 2000))]),
    Program("(a * a).mean((0, 2, 3))", [Input((32, 64, 48, 48))]),
    Program("a * F.gelu(b)", [Input((2000, 2000)), Input((2000,))]),
    Program("a.masked_fill(b > 0, -1e9).softmax(-1)", [Input((48, 256, 256)), Input((256, 256))]),
    Program("a @ b.mT", [Input((16, 128, 64))] * 2),
    Program("(a * 2).softmax(0)", [Input((3000, 6000))]),
]
