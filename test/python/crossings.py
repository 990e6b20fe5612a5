"""Random crossings of the features of one fused product, at sizes that suit tensor cores."""

import math

from graphs import COPY, FORMULAS, TIMES, Graph

ROWS = [8, 16, 48, 64, 72, 128, 200, 256, 384, 520, 1032]
DEPTHS = [16, 64, 80, 128, 208, 512, 1040]


class Crossing(Graph):
    """Prologues on either factor, siblings, inputs, several results, reductions and views.

    With `scale`, M or N is that many times as long, so that blocks take several tiles.
    """

    def __init__(self, seed, variant=0, scale=1):
        self.scale = scale
        super().__init__(seed, variant)

    def build(self, _):
        draw = self.draw
        self.set_element(draw.choice(["bf16"] * 4 + ["f16"] * 3 + ["f32"]))
        batch = draw.choice([(), (), (), (2,), (2, 3)])
        m, n = (draw.choice(ROWS) // math.prod(batch) // 8 * 8 + 8 for _ in range(2))
        m, n = draw.choice([(m * self.scale, n), (m, n * self.scale)])
        m, n, k = (x - (draw.random() < 0.07) for x in (m, n, draw.choice(DEPTHS)))

        products = self.siblings(batch, m, n, k)
        self.values = list(products)
        y = products[0]
        for other in products[1:]:
            y = self.apply(draw.choice(FORMULAS[:2]), y, other)
        for _ in range(draw.choice([0, 1, 1, 2, 3])):
            self.values.append(y)
            y = self.pointwise(y)
        results = [x for x in self.values if x is not y and draw.random() < 0.3] + [y]
        if draw.random() < 0.15:
            results.append(self.apply(COPY, y, to="f32"))
        if draw.random() < 0.1:
            results.append(self.positive(y))
        results = [self.view(x) if draw.random() < 0.2 else x for x in results]
        if draw.random() < 0.3:
            rank = len(y.shape)
            total = self.reduce(y, draw.choice([[rank - 1], [rank - 2], range(rank)]))
            results = [*results[: draw.choice([0, 9, 9])], total]
        draw.shuffle(results)
        return results

    def siblings(self, batch, m, n, k):
        """Products that share one factor."""
        shapes = [(*batch, m, k), (*batch, k, n)]
        side, tf32 = self.draw.randrange(2), self.draw.random() < 0.7
        kinds = self.draw.choices(["plain"] * 5 + ["widened", "scaled", "scaled", "shifted"], k=2)
        shared = self.factor(shapes[1 - side], 1 - side, kinds[0])
        products, states = [], (self.draw.getstate(), self.vary.getstate())
        for _ in range(self.draw.choice([1, 1, 1, 2, 2, 3])):
            self.draw.setstate(states[0])
            self.vary.setstate(states[1])
            own = self.factor(shapes[side], side, kinds[1])
            lhs, rhs = (shared, own) if side else (own, shared)
            ir = self.f.matmul(lhs.ir, rhs.ir, self.element, "tf32" if tf32 else "")
            products.append(self.rounded(ir, lhs.data @ rhs.data, k * lhs.bound * rhs.bound))
        return products

    def factor(self, shape, side, kind):
        if kind == "plain":
            return self.argument(shape)
        if kind == "shifted":
            return self.apply(FORMULAS[1], self.argument(shape), self.argument(shape[-1:]))
        # Weights mostly lie along K, and have a scale for each row of the result or each column.
        codes = self.argument(shape, self.draw.choice(self.narrow), ["rows", "columns"][side])
        if kind == "widened":
            return self.apply(COPY, codes)
        scale = self.argument(shape[-1:] if side else (shape[-2], 1))
        return self.apply(TIMES, codes, scale)

    def argument(self, shape, element=None, order=None):
        self.order = order if self.draw.random() < 0.8 else None
        return super().argument(shape, element)

    def lay_out(self, shape):
        if self.draw.random() < 0.1:
            return super().lay_out(shape)
        dims = list(range(len(shape)))
        if (self.order or self.draw.choice(["rows", "rows", "columns"])) == "columns":
            dims[-2:] = reversed(dims[-2:])
        strides, stride = [0] * len(shape), 1
        for dim in reversed(dims):
            strides[dim], stride = stride, stride * shape[dim]
        return strides, 0
