"""Seeded random graphs of products, pointwise ops, reductions and views."""

import math
import random

from bmm_jit import _ir

SIZES = [1, 2, 3, 4, 8, 16, 17, 24, 40, 64, 72, 130]
FORMULAS = [
    lambda x: x.apply("arith.maximumf", 0),
    lambda x: x.apply("math.tanh"),
    lambda x: 1 - x * 0.5,
    lambda x, y: x + y,
    lambda x, y: x * y.apply("math.tanh"),
    lambda x, y: x.apply("arith.minimumf", y),
    lambda x, y, z: x * 0.5 + y * z.apply("math.tanh"),
]


class Graph:
    """Each step makes a value from recent ones, so that most of them can be fused."""

    def __init__(self, seed):
        self.draw, self.f = random.Random(seed), _ir.Function()
        self.element = self.draw.choice(["f32", "f32", "f16", "bf16"])
        self.values = [self.argument(self.draw.choices(SIZES, k=self.draw.choice([2, 2, 3])))]
        steps = [self.product] * 3 + [self.pointwise] * 5 + [self.reduction] * 2 + [self.view] * 2
        for _ in range(self.draw.randint(2, 9)):
            recent = self.values[-self.draw.choice([1, 1, 1, 2, 3]) :][0]
            self.values.append(self.draw.choice(steps)(recent))

    def text(self):
        others = [x for x in self.values[1:-1] if self.draw.random() < 0.2]
        return self.f.finish([self.values[-1], *others])

    def argument(self, shape):
        if len(shape) < 2 or self.draw.random() < 0.7:
            return self.f.argument(shape, self.element)
        order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        return self.f.transpose(self.f.argument([shape[dim] for dim in order], self.element), order)

    def apply(self, formula, inputs, shape):
        def compute(_, values):
            return formula(*(value.to("f32") for value in values)).to(self.element)

        return self.f.pointwise(inputs, shape, compute)

    def partner(self, x):
        """A value that broadcasts to the shape of `x`."""
        fitting = [
            y
            for y in self.values
            if len(y.shape) == len(x.shape)
            and all(a in (1, b) for a, b in zip(y.shape, x.shape, strict=True))
        ]
        if fitting and self.draw.random() < 0.6:
            return self.draw.choice(fitting)
        return self.argument([self.draw.choice([size, size, 1]) for size in x.shape])

    def pointwise(self, x):
        formula = self.draw.choice(FORMULAS)
        others = [self.partner(x) for _ in range(formula.__code__.co_argcount - 1)]
        return self.apply(formula, [x, *others], x.shape)

    def product(self, x):
        if len(x.shape) < 2:
            x = self.f.reshape(x, (1, math.prod(x.shape)))
        shape = (*x.shape[:-2], x.shape[-1], self.draw.choice(SIZES))
        products = []
        for _ in range(self.draw.choice([1, 1, 2, 3])):
            rhs = self.argument(shape)
            if self.draw.random() < 0.25:
                rhs = self.pointwise(rhs)
            products.append(self.f.matmul(x, rhs, self.element))
        self.values += products[:-1]
        if len(products) == 1:
            return products[0]
        return self.apply(FORMULAS[4], products[-2:], products[0].shape)

    def reduction(self, x):
        rank = len(x.shape)
        if not rank:
            return self.pointwise(x)
        dims = self.draw.choice([[rank - 1], [rank - 1], [self.draw.randrange(rank)], range(rank)])
        total = self.f.reduce(self.draw.choice(["add", "max", "min"]), x, dims, self.element)
        if self.draw.random() < 0.5:
            return total
        kept = [1 if dim in dims else size for dim, size in enumerate(x.shape)]
        return self.apply(FORMULAS[4], [x, self.f.reshape(total, kept)], x.shape)

    def view(self, x):
        rank = len(x.shape)
        if self.draw.random() < 0.5 or not rank:
            return self.f.transpose(x, self.draw.sample(range(rank), rank))
        if x.shape[-1] % 4 == 0 and rank < 4:
            return self.f.reshape(x, (*x.shape[:-1], x.shape[-1] // 4, 4))
        return self.f.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))
