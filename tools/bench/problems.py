"""Products with the work around them, to time the cost model's candidates on."""

import math
import random
from dataclasses import dataclass
from typing import Any, cast

import torch

from bmm_jit import _indexing, _ir, _scalars, _softmax
from bmm_jit.torch._pointwise import find_formula
from bmm_jit.torch._values import ELEMENTS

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
    # "rms" if the lhs is normalized first.
    norm: str = ""

    @staticmethod
    def draw_layer(source: random.Random) -> "Problem":
        """A few waves of tiles, of which the last is seldom full."""
        m = draw_size(source, 128, 8192, [1, 8, 64])
        n, k = (draw_size(source, 512, 8192, [4, 8, 8, 64, 64, 64]) for _ in range(2))
        epilogue = source.choice(["", "gelu", "add", "linear", "swiglu"])
        return Problem(1, m, n, k, "bf16", source.choice(["nn", "nt", "nt"]), epilogue)

    @staticmethod
    def draw_step(source: random.Random) -> "Problem":
        """A decoder's layer: a few rows, which stream a large weight."""
        m = source.choice([1, draw_size(source, 1, 64, [1, 8])])
        n, k = (draw_size(source, least, 16384, [64, 256, 1024]) for least in (256, 1024))
        if m <= 4 and k <= 8192 and source.random() < 0.5:
            return Problem(1, m, n, k, "bf16", "nt", source.choice(["plain", "swiglu"]), "rms")
        epilogue = source.choice(["", "", "add", "swiglu"])
        return Problem(1, m, n, k, "bf16", source.choice(["nn", "nt", "nt", "nt"]), epilogue)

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

    @staticmethod
    def draw_tiny(source: random.Random) -> "Problem":
        """Very many matrices, each of which a thread could hold."""
        m, n, k = (source.choice([2, 3, 4, 6, 8, 8, 12, 16, 16, 16]) for _ in range(3))
        batch = draw_size(source, 1 << 23, 1 << 26, [1]) // (m * k + k * n + m * n)
        element, layout = source.choice(["f16", "bf16", "f32"]), source.choice(["nn", "nn", "nt"])
        return Problem(batch, m, n, k, element, layout)

    @staticmethod
    def draw_for_cpu(source: random.Random) -> "Problem":
        """From some microseconds to some milliseconds."""
        while True:
            batch = source.choice([1, 1, draw_size(source, 2, 1024, [1])])
            m, n, k = (draw_size(source, least, 4096, [512, 64, 8, 8, 1]) for least in (1, 8, 8))
            if batch * (m * k + k * n + m * n) < 1 << 23 and 1 << 20 < batch * m * n * k < 1 << 29:
                element = source.choice(["f32", "f32", "f32", "bf16"])
                layout = source.choice(["nn", "nt", "nt", "tn", "tt"])
                return Problem(batch, m, n, k, element, layout, source.choice(["", "gelu", "add"]))

    def __str__(self) -> str:
        sizes = f"{self.batch}x{self.m}x{self.n}x{self.k}"
        return ":".join(filter(None, [sizes, self.element, self.layout, self.epilogue, self.norm]))

    def shapes(self) -> list[tuple[int, ...]]:
        rhs, bias, residual = (self.batch, self.k, self.n), (self.n,), (self.batch, self.m, self.n)
        extra: dict[str, list[tuple[int, ...]]]
        extra = {"gelu": [bias], "add": [residual], "linear": [bias, residual], "swiglu": [rhs]}
        gain = [(self.k,)] if self.norm else []
        return [(self.batch, self.m, self.k), rhs, *extra.get(self.epilogue, []), *gain]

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
        if self.norm:
            types = [(lhs.shape, "f32"), ((self.batch, self.m, 1), "f32")]
            lhs, _ = function.composite("rms_norm", [lhs, extra.pop()], [2], types, number=1e-6)
            lhs = function.map(lambda x: x.to(self.element), lhs)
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


@dataclass(frozen=True)
class Chain:
    """Attention, with a `group` of queries' heads to each head of keys."""

    batch: int
    heads: int
    group: int
    m: int
    k: int
    size: int
    element: str
    # "plain", "causal", "bias", "capped" for a causal tanh, or "relu" in the softmax's place.
    kind: str

    @staticmethod
    def draw(source: random.Random) -> "Chain":
        while True:
            batch, heads = draw_size(source, 1, 512, [1]), source.choice([1, 2, 4, 8, 12, 16])
            k = draw_size(source, 32, 32768, [1, 8, 64, 256])
            m = source.choice([k, k, k, 1, draw_size(source, 1, 4096, [1, 64])])
            group, size = source.choice([1, 1, 4]), source.choice([32, 64, 64, 80, 128, 128, 256])
            kind = source.choice(["plain"] * 3 + ["causal"] * 2 + ["bias", "capped", "relu"])
            rows = batch * heads * group
            if (
                (m == k or kind not in ("causal", "capped"))
                and (heads * group * m * k < 1 << 25 or kind != "bias")
                and 1 << 18 < rows * (m + k) * size < 1 << 26
                and rows * m * k * size < 1 << 36
            ):
                return Chain(batch, heads, group, m, k, size, source.choice(["f16", "bf16"]), kind)

    def __str__(self) -> str:
        sizes = self.batch, self.heads, self.group, self.m, self.k, self.size
        return f"{'x'.join(map(str, sizes))}:{self.element}:{self.kind}"

    def shapes(self) -> list[tuple[int, ...]]:
        outer, keys = (self.batch, self.heads), (1, self.k, self.size)
        bias = [(self.heads, self.group, self.m, self.k)] * (self.kind == "bias")
        return [(*outer, self.group, self.m, self.size), *[(*outer, *keys)] * 2, *bias]

    def inputs(self, device: str = "cuda") -> list[torch.Tensor]:
        """The heads lie side by side, as a projection leaves them."""
        orders = [(0, 3, 1, 2, 4)] * 3 + [(0, 1, 2, 3)]
        return [
            torch.empty_permuted(shape, order, device=device, dtype=DTYPES[self.element]).normal_()
            for shape, order in zip(self.shapes(), orders, strict=False)
        ]

    def score(self, f: _ir.Function, q: _ir.Tensor, k: _ir.Tensor, *bias: _ir.Tensor) -> _ir.Tensor:
        scores = f.matmul(q, f.transpose(k, [0, 1, 2, 4, 3]), "f32")
        scores = f.map(lambda x, *b: sum((y.to("f32") for y in b), x / 8), scores, *bias)
        if self.kind == "capped":
            scores = f.map(lambda x: activate("tanh", x / 30) * 30, scores)
        if self.kind in ("causal", "capped"):
            places = (_indexing.count(f, (self.m, self.k), dim) for dim in (0, 1))
            scores = f.map(
                lambda x, i, j: i.compare("oge", j).select(x, -math.inf), scores, *places
            )
        return scores

    def text(self) -> str:
        f = _ir.Function()
        q, k, v, *bias = (f.argument(shape, self.element) for shape in self.shapes())
        scores = self.score(f, q, k, *bias)
        if self.kind == "relu":
            weights = f.map(lambda x: x.maximum(0), scores)
        else:
            (weights,) = f.composite("softmax", [scores], [4], [(scores.shape, "f32")])
        result = f.matmul(f.convert(weights, self.element), v, self.element)
        return f.finish([f.transpose(result, [0, 3, 1, 2, 4])])


@dataclass(frozen=True)
class Braid(Chain):
    """Half of attention's backward pass."""

    # "queries" for their gradient, or "keys" for theirs and the values'.
    side: str

    @staticmethod
    def draw(source: random.Random) -> "Braid":
        while (chain := Chain.draw(source)).m < 32 or chain.size > 128 or chain.kind == "relu":
            pass
        return Braid(**vars(chain), side=source.choice(["queries", "keys"]))

    def __str__(self) -> str:
        return f"{super().__str__()}:{self.side}"

    def inputs(self, device: str = "cuda") -> list[torch.Tensor]:
        """First the result's gradient, and three statistics of each row."""
        q, *rest = super().inputs(device)
        rows = [torch.rand(*q.shape[:-1], 1, device=device) for _ in range(3)]
        return [torch.randn_like(q), *rows, q, *rest]

    def text(self) -> str:
        f, shapes = _ir.Function(), self.shapes()
        grad = f.argument(shapes[0], self.element)
        base, shift, mean = (f.argument([*shapes[0][:-1], 1], "f32") for _ in range(3))
        q, k, v, *bias = (f.argument(shape, self.element) for shape in shapes)
        weights = _softmax.restore(f, self.score(f, q, k, *bias), base, shift)
        pull = f.matmul(grad, f.transpose(v, [0, 1, 2, 4, 3]), "f32")
        slopes = f.map(lambda x, y, by: x * (y - by), weights, pull, mean)

        def multiply(lhs: _ir.Tensor, rhs: _ir.Tensor) -> _ir.Tensor:
            lhs = f.convert(lhs, self.element)
            if self.side == "queries":
                return f.transpose(f.matmul(lhs, rhs, self.element), [0, 3, 1, 2, 4])
            sums = f.matmul(f.transpose(lhs, [0, 1, 2, 4, 3]), rhs, "f32")
            if self.group > 1:
                sums = f.reshape(f.reduce("sum", sums, [2], "f32"), k.shape)
            return f.transpose(f.convert(sums, self.element), [0, 3, 1, 2, 4])

        pairs = [(slopes, k)] if self.side == "queries" else [(slopes, q), (weights, grad)]
        return f.finish([multiply(*pair) for pair in pairs])


@dataclass(frozen=True)
class Experts:
    """A grouped product over `rows` that are dealt at random."""

    groups: int
    rows: int
    n: int
    k: int
    element: str
    # "down" has a weight for each row, "up" gathers its rows and has a gate, and "gradient" is
    # that of the weights.
    kind: str

    @staticmethod
    def draw(source: random.Random) -> "Experts":
        while True:
            groups, rows = source.choice([8, 16, 32, 64, 128]), draw_size(source, 4, 32768, [8])
            n, k = (draw_size(source, 512, 8192, [64, 256]) for _ in range(2))
            kind = source.choice(["down", "down", "up", "up", "gradient"])
            if (
                groups * n * k < 1 << 28
                and rows * n * k < 1 << 36
                and (rows > 512 or kind != "gradient")
            ):
                return Experts(groups, rows, n, k, "bf16", kind)

    def __str__(self) -> str:
        return f"{self.groups}x{self.rows}x{self.n}x{self.k}:{self.element}:{self.kind}"

    def inputs(self, device: str = "cuda") -> list[torch.Tensor]:
        def draw(*shape: int) -> torch.Tensor:
            return torch.empty(shape, device=device, dtype=DTYPES[self.element]).normal_(0, 0.1)

        source = random.Random(0)
        chosen = source.choices(
            range(self.groups),
            [source.lognormvariate(0, 0.4) for _ in range(self.groups)],
            k=self.rows,
        )
        ends = torch.tensor(chosen).bincount(minlength=self.groups).cumsum(0).int().to(device)
        if self.kind == "gradient":
            return [ends, draw(self.rows, self.n), draw(self.rows, self.k)]
        weights = [draw(self.groups, self.n, self.k) for _ in range(1 + (self.kind == "up"))]
        if self.kind == "down":
            return [ends, draw(self.rows, self.k), *weights, draw(self.rows, 1)]
        tokens = self.rows // 4
        return [
            ends,
            draw(tokens, self.k),
            *weights,
            torch.randint(tokens, (self.rows, 1), device=device),
        ]

    def text(self) -> str:
        f = _ir.Function()
        ends, x, *others = (f.argument(x.shape, ELEMENTS[x.dtype]) for x in self.inputs("meta"))
        if self.kind == "gradient":
            return f.finish(
                [f.grouped_matmul(f.transpose(x, [1, 0]), others[0], ends, self.element)]
            )
        last = others.pop()
        if self.kind == "up":
            x = _indexing.take(f, x, [last, 1], (self.rows, self.k))
        ys = [f.grouped_matmul(x, f.transpose(w, [0, 2, 1]), ends, "f32") for w in others]
        if self.kind == "up":
            return f.finish([f.map(lambda a, b: (activate("silu", a) * b).to(self.element), *ys)])
        return f.finish([f.map(lambda y, share: (y * share.to("f32")).to(self.element), *ys, last)])


@dataclass(frozen=True)
class Quantized:
    """A linear layer whose weights have a scale for each `group` along K."""

    m: int
    n: int
    k: int
    group: int
    element: str
    # "bytes" and "words" hold codes of 4 bits, and "table" looks such bytes' codes up. "int8" has
    # whole bytes, and under "fp8" both factors have scales for blocks.
    kind: str

    @staticmethod
    def draw(source: random.Random) -> "Quantized":
        kind = source.choice(["bytes", "bytes", "words", "table", "int8", "fp8", "fp8"])
        m = draw_size(source, 1, 4096 if kind == "fp8" else 512, [1, 16])
        n, k = (draw_size(source, 1024, 16384, [128, 512]) for _ in range(2))
        return Quantized(
            m, n, k, 128 if kind == "fp8" else source.choice([32, 64, 128, 128]), "bf16", kind
        )

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}x{self.group}:{self.element}:{self.kind}"

    def inputs(self, device: str = "cuda") -> list[torch.Tensor]:
        dtype, groups = DTYPES[self.element], self.k // self.group
        x = torch.randn(self.m, self.k, device=device)
        if self.kind == "fp8":
            factors = x, torch.randn(self.n, self.k, device=device)
            rows = torch.rand(groups, self.m, device=device).T  # As `_scaled_mm` wants them.
            blocks = torch.rand(self.n // 128, groups, device=device)
            return [*(each.to(torch.float8_e4m3fn) for each in factors), rows, blocks]
        length = self.k if self.kind == "int8" else self.k // 2
        words = torch.randint(256, (self.n, length), device=device, dtype=torch.uint8)
        words = words.view({"words": torch.int32, "int8": torch.int8}.get(self.kind, torch.uint8))
        table = [torch.randn(16, device=device, dtype=dtype)] * (self.kind == "table")
        return [x.to(dtype), words, torch.rand(self.n, groups, device=device, dtype=dtype), *table]

    def decode(self, f: _ir.Function, codes: _ir.Tensor, scales: _ir.Tensor) -> _ir.Tensor:
        blocks, groups = scales.shape
        codes = f.reshape(codes, (blocks, codes.shape[0] // blocks, groups, self.group))
        middle = 8 * (self.kind in ("bytes", "words"))

        def scale(code: _scalars.Scalar, by: _scalars.Scalar) -> _scalars.Scalar:
            value = code.to("f32") - middle if middle else code.to("f32")
            return (value * by.to("f32")).to(self.element, optional=True)

        values = f.map(scale, codes, f.reshape(scales, (blocks, 1, groups, 1)))
        return f.reshape(values, (blocks * codes.shape[1], self.k))

    def text(self) -> str:
        f = _ir.Function()
        x, w, scales, *others = (
            f.argument(x.shape, ELEMENTS[x.dtype]) for x in self.inputs("meta")
        )
        if self.kind == "fp8":
            x, scales = self.decode(f, x, scales), others[0]
        elif self.kind != "int8":
            shape = (*w.shape, self.k // w.shape[1])
            w = f.map(
                lambda word, place: word.apply("arith.shrui", place.to(word.element) * 4) & 15,
                f.reshape(w, (*w.shape, 1)),
                _indexing.count(f, shape, 2),
            )
        if self.kind == "table":
            w = _indexing.take(f, others[0], [w], w.shape)
        w = f.transpose(self.decode(f, w, scales), [1, 0])
        return f.finish([f.matmul(x, w, self.element)])


_MAPS = ["map", "flipped", "crossed"]


@dataclass(frozen=True)
class Walk:
    """Work on one tensor of three dimensions, with no product."""

    batch: int
    length: int
    width: int
    element: str
    # "sum", "var" and "softmax" reduce the middle dimension, and "map" has a factor for each of its
    # places. "turned" is a softmax, and "flipped" a map, whose result is contiguous along it.
    # "crossed" adds a tensor whose dimensions lie in the reverse order.
    kind: str

    @staticmethod
    def draw(source: random.Random) -> "Walk":
        kind = source.choice(["sum", "sum", "sum", "var", "softmax", "turned", *_MAPS])
        elements, short = draw_size(source, 1 << 22, 1 << 26, [1]), kind not in ("sum", "map")
        length = draw_size(source, 16, 2048 if short else 1 << 18, [1, 8])
        width = draw_size(source, 16, min(8192, elements // length), [1, 8])
        width = 1 if kind == "sum" and source.random() < 0.4 else width
        batch = max(elements // length // width, 1)
        return Walk(batch, length, width, source.choice(["bf16", "f32"]), kind)

    def __str__(self) -> str:
        return f"{self.batch}x{self.length}x{self.width}:{self.element}:{self.kind}"

    def inputs(self, device: str = "cuda") -> list[torch.Tensor]:
        shapes = [(self.batch, self.length, self.width), (1, self.length, 1)]
        shapes[1] = shapes[0][::-1] if self.kind == "crossed" else shapes[1]
        count = 1 + (self.kind in _MAPS)
        return [torch.randn(x, device=device, dtype=DTYPES[self.element]) for x in shapes[:count]]

    def text(self) -> str:
        f, dim = _ir.Function(), 1
        xs = [f.argument(x.shape, self.element) for x in self.inputs("meta")]
        if self.kind in ("turned", "flipped"):
            xs, dim = [f.transpose(x, [0, 2, 1]) for x in xs], 2
        if self.kind == "sum":
            y = f.reduce("sum", xs[0], [1], "f32")
        elif self.kind == "var":
            y, _ = f.composite("var", xs, [1], [((self.batch, 1, self.width), "f32")] * 2, number=1)
        elif self.kind == "crossed":
            y = f.map(lambda x, other: x + other, xs[0], f.transpose(xs[1], [2, 1, 0]))
        elif len(xs) == 1:
            (y,) = f.composite("softmax", xs, [dim], [(xs[0].shape, "f32")])
        else:
            y = f.map(lambda x, by: activate("silu", x.to("f32") * by.to("f32")), *xs)
        return f.finish([f.convert(y, self.element)])


AnyProblem = Problem | Chain | Experts | Quantized | Walk


def parse(text: str) -> AnyProblem:
    sizes, element, kind, *epilogue = text.split(":")
    numbers = list(map(int, sizes.split("x")))
    make: Any = Chain if len(numbers) > 4 else Problem if len(kind) == 2 else Quantized
    make = Braid if make is Chain and epilogue else make
    make = Experts if kind in ("up", "down", "gradient") else make
    make = Walk if len(numbers) == 3 else make
    return cast("AnyProblem", make(*numbers, element, kind, *epilogue))
