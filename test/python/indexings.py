"""Random graphs in which slices, tables and writes in place meet all the other ops."""

import math

import torch
import torch.nn.functional as F
from graphs import COPY, FORMULAS, Argument, Graph, Value

from bmm_jit import _indexing


class Indexing(Graph):
    """Some results are written over arguments, which other steps may go on reading."""

    def build(self, _):
        draw = self.draw
        self.set_element(draw.choice(["f32", "f32", "f16", "bf16", "f64"]))
        self.sizes = {n: n for n in range(2000)}
        self.plain, self.states = False, {}
        shape = draw.choices([1, 2, 3], k=draw.choice([0, 0, 1, 2]))
        for _ in range(2):
            shape.append(self.size(math.prod(shape) * 8))
        self.values = [self.state(shape) if draw.random() < 0.5 else self.argument(shape)]
        steps = [self.cut, self.insert, self.join, self.take, self.put, self.pad, self.mask]
        steps += [
            self.gate,
            self.regroup,
            self.find,
            self.insert,
            self.put,
            self.spread,
            self.embed,
        ]
        steps += [self.product, self.pointwise, self.reduction, self.view] * 2
        for step in draw.choices(steps, k=draw.choice([1, 2, 3, 4, 6, 9])):
            x = self.values[-draw.choice([1, 1, 1, 2, 3]) :][0]
            fits = x.shape and 0 < x.data.numel() <= 1 << 16
            self.values.append(step(x) if fits else self.pointwise(x))

        results = [x for x in self.values[:-1] if draw.random() < 0.15] + [self.values[-1]]
        for number in self.states:
            like = [x for x in self.values if x.shape == self.inputs[number].shape]
            self.homes[len(results)] = number
            results.append(draw.choice([*like[-1:] * 3, *like, self.inputs[number]]))
        return results

    def lay_out(self, shape):
        if not self.plain:
            return super().lay_out(shape)
        order = self.draw.choice([range(len(shape))] * 2 + [range(len(shape))[::-1]])
        strides, stride = [0] * len(shape), 1
        for dim in reversed(order):
            strides[dim], stride = stride, stride * (shape[dim] + self.draw.choice([0, 0, 0, 8]))
        return strides, self.draw.choice([0, 0, 0, 1])

    def state(self, shape):
        """An argument that a result is written over."""
        self.plain, self.states[len(self.inputs)] = True, None
        x, self.plain = self.argument(shape), False
        return x

    def tensor(self, shape):
        """A value of `shape`, which may be one that is known, or a product."""
        like = [x for x in self.values if x.shape == tuple(shape)]
        kind = self.draw.choice(["known"] * 3 + ["argument", "state", "computed", "product"])
        if kind == "known" and like:
            return self.draw.choice(like)
        if kind == "product" and len(shape) > 1:
            lhs, rhs = self.argument([*shape[:-1], 24]), self.argument([*shape[:-2], 24, shape[-1]])
            return self.rounded(
                self.f.matmul(lhs.ir, rhs.ir, self.element), lhs.data @ rhs.data, 216
            )
        x = self.state(shape) if kind == "state" else self.argument(shape)
        self.values.append(self.pointwise(x) if kind == "computed" else x)
        return self.values[-1]

    def indices(self, shape, low, end):
        data = torch.randint(low, end, shape, generator=self.generator)
        self.arguments.append(Argument.of(data))
        self.inputs.append(Value(self.f.argument(shape, "i64"), data, end))
        return self.inputs[-1]

    def constant(self, shape, filling):
        ir = self.f.fill(shape, lambda region: region.constant(filling, self.element))
        return Value(ir, torch.full(shape, filling, dtype=torch.float64), filling)

    def window(self, shape):
        """Offsets, steps and sizes, and the indices that they stand for."""
        ranges = []
        for size in shape:
            start = self.draw.choice([0, 0, 8 * (size > 8), self.draw.randrange(size)])
            end = self.draw.choice([size, size, self.draw.randint(start + 1, size)])
            step = self.draw.choice([1] * 8 + [2, -1, -3])
            ranges.append(range(start, end)[::step] if self.draw.random() < 0.6 else range(size))
        indices = torch.meshgrid(*map(torch.tensor, ranges), indexing="ij")
        return [x.start for x in ranges], [x.step for x in ranges], list(map(len, ranges)), indices

    def cut(self, x):
        *window, indices = self.window(x.shape)
        return Value(self.f.slice(x.ir, *window), x.data[indices], x.bound)

    def insert(self, x):
        offsets, steps, sizes, indices = self.window(x.shape)
        if self.draw.random() < 0.4:  # As a view's update is written back.
            part = Value(self.f.slice(x.ir, offsets, steps, sizes), x.data[indices], x.bound)
            update = self.draw.choice([self.pointwise, self.put, self.insert])(part)
        else:
            update = self.tensor(sizes)
        ir = self.f.insert(update.ir, x.ir, offsets, steps)
        return Value(ir, x.data.index_put(indices, update.data), max(x.bound, update.bound))

    def spread(self, x):
        """Puts `x` in a few parts of a constant, side by side or interleaved."""
        dim, count = self.draw.randrange(len(x.shape)), self.draw.randint(2, 4)
        length, filling = x.shape[dim], self.draw.choice([0, 0, 2])
        shape = [size * (count if each == dim else 1) for each, size in enumerate(x.shape)]
        table, step = self.constant(shape, filling), self.draw.choice([1, 1, count])
        ir, data = table.ir, table.data
        for part in self.draw.choices(range(count), k=self.draw.randint(1, count)):
            offsets, steps = [0] * len(shape), [1] * len(shape)
            offsets[dim], steps[dim] = part * (length if step == 1 else 1), step
            ir = self.f.insert(x.ir, ir, offsets, steps)
            data = data.index_copy(dim, offsets[dim] + step * torch.arange(length), x.data)
        return self.pointwise(Value(ir, data, max(x.bound, filling)))

    def embed(self, x):
        """Writes over a constant: `x` as a slice, or rows like its own at indices."""
        offsets = [self.draw.choice([0, 0, 0, 1, 8]) for _ in x.shape]
        steps = [self.draw.choice([1] * 9 + [2, -1]) for _ in x.shape]
        shape = [at + size * abs(by) for at, by, size in zip(offsets, steps, x.shape, strict=True)]
        filling = self.draw.choice([0, 0, 2])
        if self.draw.random() < 0.4 or math.prod(shape) > 1 << 17:
            return self.put(self.constant(x.shape, filling))
        table = self.constant(shape, filling)
        ranges = [
            range(at, end)[::by][:size]
            for at, by, size, end in zip(offsets, steps, x.shape, shape, strict=True)
        ]
        ir = self.f.insert(x.ir, table.ir, [each.start for each in ranges], steps)
        indices = torch.meshgrid(*map(torch.tensor, ranges), indexing="ij")
        return Value(ir, table.data.index_put(indices, x.data), max(x.bound, filling))

    def join(self, x):
        dim, parts = self.draw.randrange(len(x.shape)), [x]
        for _ in range(self.draw.choice([1, 1, 2, 4])):
            size = self.draw.choice([x.shape[dim], x.shape[dim], 1, 5, 8])
            parts.append(self.tensor([*x.shape[:dim], size, *x.shape[dim + 1 :]]))
        self.draw.shuffle(parts)
        data = torch.cat([part.data for part in parts], dim)
        bound = max(part.bound for part in parts)
        return Value(self.f.concat([part.ir for part in parts], dim), data, bound)

    def choose(self, x, low):
        """A dimension of `x`, indices into it, and the shape of the elements that they name."""
        dim, shape = self.draw.randrange(len(x.shape)), list(x.shape)
        shape[dim] = self.draw.choice([1, 1, 2, 7, 70] if x.data.numel() < 9999 else [1, 2])
        rows = self.draw.random() < 0.6
        own = [1 if rows and each != dim else size for each, size in enumerate(shape)]
        index = self.indices(own, low * x.shape[dim], x.shape[dim])
        places = [index.ir if each == dim else each for each in range(len(shape))]
        return dim, index.data.expand(shape), places, shape

    def take(self, x):
        wrap, fill = self.draw.choice([(False, None), (True, None), (False, 2)])
        dim, index, places, shape = self.choose(x, -1 if wrap or fill else 0)
        if self.draw.random() < 0.1:  # The table is in no memory.
            along = self.draw.randrange(len(x.shape))
            table = self.f.broadcast(_indexing.count(self.f, x.shape, along, 3), x.shape)
            ir = _indexing.take(self.f, table, places, shape, wrap=True)
            data = torch.meshgrid(*map(torch.arange, x.shape), indexing="ij")[along] + 3
            data = data.gather(dim, index % x.shape[dim]) & 63
            return self.apply(COPY, Value(self.f.map(lambda n: n & 63, ir), data.double(), 63))
        data = x.data.gather(dim, index % x.shape[dim])
        ir = _indexing.take(self.f, x.ir, places, shape, wrap=wrap, fill=fill)
        return Value(ir, data.where(index >= 0, fill) if fill else data, x.bound + 2)

    def put(self, x):
        bounds, add = self.draw.choice(["", "wrap", "skip"]), self.draw.random() < 0.4
        dim, index, places, shape = self.choose(x, -1 if bounds else 0)
        updates = self.tensor(shape)
        if add and x.bound + shape[dim] * updates.bound > 256:
            add = False
        # A further line takes what is skipped.
        data = torch.cat([x.data, x.data.narrow(dim, 0, 1)], dim)
        index = index.where(index >= 0, x.shape[dim] + index * (bounds == "wrap"))
        for k in range(shape[dim]):
            step = dim, index.narrow(dim, k, 1), updates.data.narrow(dim, k, 1)
            data = data.scatter_add(*step) if add else data.scatter(*step)
        ir = _indexing.put(self.f, x.ir, places, updates.ir, bounds, "add" * add)
        bound = x.bound + shape[dim] * updates.bound if add else max(x.bound, updates.bound)
        return Value(ir, data.narrow(dim, 0, x.shape[dim]), bound)

    def pad(self, x):
        widths = [
            self.draw.choice([0, 0, 1, 8, -(size > 2)]) for size in x.shape[-2:] for _ in "ab"
        ]
        dims = range(len(x.shape))[-2:]
        pairs = {dim: (widths[2 * i], widths[2 * i + 1]) for i, dim in enumerate(dims)}
        value = self.f.fill((), lambda region: region.constant(-2, self.element))
        data = F.pad(x.data, [n for pair in reversed(pairs.values()) for n in pair], value=-2)
        return Value(_indexing.pad(self.f, x.ir, value, pairs), data, x.bound + 2)

    def mask(self, x):
        dims, start = self.draw.choices(range(len(x.shape)), k=2), self.draw.randint(-3, 3)
        a, b = (_indexing.count(self.f, x.shape, dim, start * i) for i, dim in enumerate(dims))
        ir = self.f.map(lambda x, a, b: (a / 2).compare("ole", b).select(x, 1), x.ir, a, b)
        grids = torch.meshgrid(*map(torch.arange, x.shape), indexing="ij")
        return Value(
            ir, x.data.where(grids[dims[0]] // 2 <= grids[dims[1]] + start, 1), x.bound + 1
        )

    def gate(self, x):
        *outer, length = x.shape
        if length < 2:
            return self.cut(x)
        halves = [
            Value(
                self.f.slice(
                    x.ir, [*[0] * len(outer), at], [1] * len(x.shape), [*outer, length // 2]
                ),
                x.data.narrow(-1, at, length // 2),
                x.bound,
            )
            for at in (0, length // 2)
        ]
        return self.apply(FORMULAS[0], *halves)

    def regroup(self, x):
        """As keys are repeated for grouped heads."""
        first, *rest = x.shape
        ir = self.f.broadcast(self.f.reshape(x.ir, [first, 1, *rest]), [first, 2, *rest])
        data = x.data.repeat_interleave(2, 0)
        return Value(self.f.reshape(ir, data.shape), data, x.bound)

    def find(self, x):
        dim, name = self.draw.randrange(len(x.shape)), self.draw.choice(["argmax", "argmin"])
        kept = [1 if each == dim else size for each, size in enumerate(x.shape)]
        types = [(kept, "i64"), (kept, "f64" if self.element == "f64" else "f32")]
        ir, _ = self.f.composite(name, [x.ir], [dim], types)
        data = getattr(x.data, name)(dim, keepdim=True)
        if self.draw.random() < 0.5:
            ir, data = self.f.reduce("sum", ir, [0], "i64"), data.sum(0)
        ir = self.f.map(lambda place: place & 63, ir)
        return self.apply(COPY, Value(ir, (data & 63).double(), 63))
