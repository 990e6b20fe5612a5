"""Seeded random graphs of products, pointwise ops, reductions and views, with eager's results.

All values are integers, and small enough that every sum is exact in any order. So each result
has one right value, whatever the schedule.
"""

import math
import random
from typing import NamedTuple

import torch
from fusions import NAMES

from bmm_jit import _ir, _scalars

DTYPES = {name: dtype for dtype, name in NAMES.items()} | {"i1": torch.bool}
BATCHES = [1, 1, 2, 3, 5, 33]
SIZES = [1, 2, 3, 4, 7, 8, 16, 17, 24, 31, 32, 40, 63, 64, 65, 72, 127, 128, 129, 257, 520, 1031]
MOST_ELEMENTS = 1 << 17


class Formula(NamedTuple):
    scalar: object
    eager: object
    bound: object  # From the operands' largest magnitudes to the result's.


def same(function):
    return Formula(function, function, function)


# Unlike a clamp, it makes a value small and still shows an error of one.
WRAP = Formula(
    lambda x: x - (x * 0.125).apply("math.floor") * 8 - 3, lambda x: x % 8 - 3, lambda _: 4
)
COPY, TIMES = same(lambda x: x), same(lambda x, y: x * y)
FORMULAS = [
    TIMES,
    same(lambda x, y: x + y),
    same(lambda x, y, z: x * 2 + y * z),
    Formula(lambda x: 1 - x, lambda x: 1 - x, lambda x: x + 1),
    Formula(lambda x: x.apply("arith.maximumf", 0), torch.relu, abs),
    Formula(lambda x, y: x.apply("arith.minimumf", y), torch.minimum, max),
    Formula(lambda x, y: x.compare("ogt", y).select(-x, y), lambda x, y: (-x).where(x > y, y), max),
]
COMBINERS = {"sum": (torch.sum, 0), "max": (torch.amax, -math.inf), "min": (torch.amin, math.inf)}


class Value(NamedTuple):
    ir: _ir.Tensor
    data: torch.Tensor  # In f64.
    bound: int

    @property
    def shape(self):
        return self.ir.shape

    def stored(self):
        return self.data.to(DTYPES[self.ir.element])


class Argument(NamedTuple):
    """A view of `storage`, whose other elements are poison. Its strides may be negative."""

    storage: torch.Tensor
    offset: int
    shape: tuple
    strides: list

    @staticmethod
    def of(x):
        """The argument for a dense tensor."""
        return Argument(x.flatten(), 0, x.shape, x.stride())

    def locate(self):
        """The place of each element in the storage."""
        places = torch.tensor(self.offset)
        for size, stride in zip(self.shape, self.strides, strict=True):
            places = places[..., None] + torch.arange(size) * stride
        return places


class Graph:
    """Each step makes a value from recent ones, so that most of them can be fused.

    The variants of one seed differ in their data, and in sizes, strides and offsets by multiples
    of 16. So they mostly share kernels.
    """

    def __init__(self, seed, variant=0, steps=None, narrow=("i8", "f8E4M3FN")):
        self.draw, self.vary = random.Random(seed), random.Random(f"{seed} {variant}")
        self.generator = torch.Generator().manual_seed(self.vary.getrandbits(32))
        self.f, self.arguments, self.inputs, self.narrow = _ir.Function(), [], [], narrow
        self.variant = variant
        self.homes = {}  # For some results, the argument that they are written over.
        self.results = self.build(steps)
        homes = {result: self.inputs[number].ir for result, number in self.homes.items()}
        self.text = self.f.finish(
            [x.ir for x in self.results], [*map(homes.get, range(len(self.results)))]
        )

    def set_element(self, element):
        self.element, self.most = element, 60_000 if element == "f16" else 1 << 23

    def build(self, steps):
        """The results."""
        self.set_element(self.draw.choice(["f32", "f32", "f16", "f16", "bf16", "bf16", "f64"]))
        variant = self.variant
        self.sizes = {n: n + 16 * self.vary.randrange(4) * (n > 16 and variant > 0) for n in SIZES}
        if self.draw.random() < 0.1:
            self.sizes[self.draw.choice(SIZES[1:6])] = 0
            self.sizes[self.draw.choice(SIZES[6:])] = 0

        shape = self.draw.choices(BATCHES, k=self.draw.choice([0, 0, 1, 1, 2]))
        for _ in range(2):
            shape.append(self.size(math.prod(shape)))
        self.values = [self.argument(shape)]
        kinds = [self.product] * 3 + [self.pointwise] * 4 + [self.reduction] * 2 + [self.view] * 2
        count = self.draw.choice([0, 1, 1, 2, 3, 5, 8]) if steps is None else steps
        order = self.draw.choices(kinds, k=count)
        order.insert(self.draw.choice([0, self.draw.randint(0, count)]), self.product)
        for step in order:
            self.values.append(step(self.values[-self.draw.choice([1, 1, 1, 2, 3]) :][0]))

        results = [x for x in self.values[1:-1] if self.draw.random() < 0.2]
        results.append(self.values[-1])
        if self.draw.random() < 0.1:
            results.append(self.positive(self.values[-1]))
        return results

    def size(self, others):
        """A size for one more dimension of a tensor that has `others` elements so far."""
        size, small = self.sizes[self.draw.choice(SIZES)], self.draw.choice(SIZES[:5])
        return size if size * others <= MOST_ELEMENTS else small

    def lay_out(self, shape):
        """The strides of a view, and the elements that lie before it."""
        order = list(range(len(shape)))
        kind = self.draw.choice(["rows", "rows", "rows", "columns", "columns", "any"])
        if kind == "any":
            self.draw.shuffle(order)
        elif kind == "columns":
            order[-2:] = reversed(order[-2:])
        stride = self.draw.choice([1] * 15 + [2])
        pad = self.draw.choice(["none", "none", "aligned", "aligned", "odd"])
        strides = [0] * len(shape)
        for dim in reversed(order):
            strides[dim], stride = stride, stride * max(shape[dim], 1)
            if dim == order[-1] and pad != "none":
                stride += -stride % 16 + (pad == "odd") + 16 * self.vary.randrange(3)
        for dim in order:
            # Expanded, reversed, or overlapping as in `unfold`.
            strides[dim] = self.draw.choice([strides[dim]] * 50 + [0, -strides[dim], 1])
        return strides, self.draw.choice([0] * 6 + [1, 4]) + 16 * self.vary.randrange(3)

    def argument(self, shape, element=None):
        element = element or self.element
        strides, skipped = self.lay_out(shape)
        places = Argument(None, 0, shape, strides).locate()
        low, high = map(int, places.aminmax()) if places.numel() else (0, 0)
        places += skipped - low
        storage = torch.full((skipped + high - low + 1,), 100.0 if element == "i8" else math.nan)
        storage[places] = torch.randint(-3, 4, shape, generator=self.generator).float()
        self.arguments.append(Argument(storage.to(DTYPES[element]), skipped - low, shape, strides))
        self.inputs.append(Value(self.f.argument(shape, element), storage[places].double(), 3))
        return self.inputs[-1]

    def rounded(self, ir, data, bound):
        return Value(ir, data.to(DTYPES[ir.element]).double(), bound)

    def apply(self, formula, *inputs, to=None):
        if formula.bound(*(x.bound for x in inputs)) > self.most:
            inputs = [self.shrink(x) for x in inputs]

        def compute(_, values):
            wide = (value.to(_scalars.compute_type(self.element)) for value in values)
            return formula.scalar(*wide).to(to or self.element)

        ir = self.f.pointwise([x.ir for x in inputs], inputs[0].shape, compute)
        data = formula.eager(*(x.data for x in inputs))
        return self.rounded(ir, data, formula.bound(*(x.bound for x in inputs)))

    def shrink(self, x):
        return self.apply(WRAP, x) if x.bound > 16 else x

    def positive(self, x):
        ir = self.f.pointwise([x.ir], x.shape, lambda _, values: values[0].compare("ogt", 0))
        return self.rounded(ir, x.data > 0, 1)

    def partner(self, x):
        """A value that broadcasts to the shape of `x`."""
        fitting = [
            y
            for y in self.values
            if len(y.shape) == len(x.shape)
            and all(a in (1, b) for a, b in zip(y.shape, x.shape, strict=True))
        ]
        if self.draw.random() < 0.5 and fitting:
            return fitting[int(self.draw.random() * len(fitting))]
        shape = [self.draw.choice([size, size, 1]) for size in x.shape]
        return self.argument(shape[self.draw.choice([0, 0, 1]) :])

    def pointwise(self, x):
        formula = self.draw.choice(FORMULAS)
        others = [self.partner(x) for _ in range(formula.scalar.__code__.co_argcount - 1)]
        return self.apply(formula, x, *others)

    def weights(self, shape):
        kind = self.draw.choice(["plain"] * 8 + ["shared", "computed", "narrow"])
        if kind == "shared":
            x = self.argument(shape[-2:])
            return Value(self.f.broadcast(x.ir, shape), x.data.expand(shape), x.bound)
        if kind == "narrow":
            return self.apply(COPY, self.argument(shape, self.draw.choice(self.narrow)))
        x = self.argument(shape)
        return self.apply(TIMES, x, self.argument(shape[-1:])) if kind == "computed" else x

    def product(self, x):
        x = self.shrink(x if len(x.shape) > 1 else self.reshape(x, (1, math.prod(x.shape))))
        *batch, m, k = x.shape
        shape = (*batch, k, self.size(math.prod(batch) * max(m, k)))
        tf32 = self.draw.random() < 0.3
        count, alike = self.draw.choice([1, 1, 1, 2, 3]), self.draw.random() < 0.8
        products, states = [], (self.draw.getstate(), self.vary.getstate())
        for _ in range(count):
            if alike:  # Only factors of one layout can be siblings in a kernel.
                self.draw.setstate(states[0])
                self.vary.setstate(states[1])
            rhs = self.weights(shape)
            ir = self.f.matmul(x.ir, rhs.ir, self.element, "tf32" if tf32 else "")
            products.append(self.rounded(ir, x.data @ rhs.data, k * x.bound * rhs.bound))
        self.values += products[:-1]
        return self.apply(TIMES, *products[-2:]) if products[1:] else products[0]

    def reduce(self, x, dims):
        combiner = self.draw.choice(list(COMBINERS))
        function, identity = COMBINERS[combiner]
        length = math.prod(x.shape[dim] for dim in dims)
        x = self.shrink(x) if combiner == "sum" else x
        ir = self.f.reduce(combiner, x.ir, dims, self.element)
        data = function(x.data, list(dims)) if length else torch.full(ir.shape, identity)
        return self.rounded(ir, data, x.bound * (length if combiner == "sum" else 1))

    def reduction(self, x):
        rank = len(x.shape)
        if not rank:
            return self.pointwise(x)
        dims = self.draw.choice([[rank - 1], [rank - 1], [self.draw.randrange(rank)], range(rank)])
        totals = [self.reduce(x, dims)]
        if self.draw.random() < 0.5:
            return totals[0]
        if self.draw.random() < 0.4:
            totals.append(self.reduce(self.pointwise(x), dims))
        kept = [1 if dim in dims else size for dim, size in enumerate(x.shape)]
        for total in totals:
            x = self.apply(FORMULAS[1], x, self.reshape(total, kept))
        return x

    def reshape(self, x, shape):
        return Value(self.f.reshape(x.ir, shape), x.data.reshape(shape), x.bound)

    def view(self, x):
        rank = len(x.shape)
        if self.draw.random() < 0.5 or not rank:
            order = self.draw.sample(range(rank), rank)
            return Value(self.f.transpose(x.ir, order), x.data.permute(order), x.bound)
        if x.shape[-1] % 4 == 0 and rank < 4:
            return self.reshape(x, (*x.shape[:-1], x.shape[-1] // 4, 4))
        return self.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))
