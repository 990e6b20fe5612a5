"""Random chains of two products, as PyTorch code with random masks and score code."""

import random

import torch
import torch.nn.functional as F

INF = torch.inf


class Chain:
    """Each of `steps` takes the scores and the inputs. An input is drawn where a step needs it."""

    def __init__(self, seed, scale=1, dtypes=(torch.float16, torch.bfloat16)):
        self.draw = draw = random.Random(seed)
        self.generator = torch.Generator().manual_seed(seed)
        self.dtype = draw.choice(dtypes)
        self.b, self.h, self.g = (draw.choice(x) for x in ([1, 2], [1, 2, 3], [1, 1, 1, 3]))
        self.m = draw.choice([1, 5, 64, draw.randint(2, 200 * scale)])
        self.n = draw.choice([8 * draw.randint(1, 40 * scale), draw.randint(2, 300 * scale)])
        d = draw.choice([16, 32, 64, 8 * draw.randint(1, 32), draw.randint(2, 40)])
        e = draw.choice([d, d, 8 * draw.randint(1, 32)])
        self.inputs, self.steps = [], []
        for group, length, size in (self.g, self.m, d), (1, self.n, d), (1, self.n, e):
            self.add(self.draw_factor(group, length, size))
        self.before, self.einsum = draw.choice([1, 1, d**-0.5]), draw.random() < 0.25
        self.steps.append(lambda s, _: s * (d**-0.5 / self.before))

        self.kind = draw.choice(["softmax"] * 4 + ["late", "wide", "sigmoid", "relu", "share"])
        changes = [self.cap, self.bias, self.slope, self.widen]
        masks = [self.hide, self.hide, self.hide, self.add_mask]
        for make in draw.sample(changes, draw.choice([0, 0, 1, 2])):
            self.steps.append(make())
        for make in draw.choices(masks, k=draw.choice([0, 1, 1, 1, 2])):
            self.steps.append(make())
        self.residual = draw.random() < 0.3 and self.add(self.randn(self.m, e))
        self.merges = draw.random() < 0.5
        self.table = draw.random() < 0.2 and self.cut_into_pages()
        self.tails, self.width = [], e
        for _ in range(draw.choice([0, 0, 0, 0, 1, 2])):
            width = draw.choice([self.width, 8 * draw.randint(1, 16), draw.randint(2, 70)])
            weight = self.add(self.randn(width, self.width) * self.width**-0.5)
            self.tails.append((weight, draw.random() < 0.5 and self.add(self.randn(width))))
            self.width = width

    def add(self, x):
        self.inputs.append(x)
        return len(self.inputs) - 1

    def randn(self, *shape):
        return torch.randn(shape, generator=self.generator).to(self.dtype)

    def draw_factor(self, group, length, size):
        shape = self.b, self.h, group, length, size
        order = self.draw.choice([(0, 1, 2, 3, 4), (0, 3, 1, 2, 4)] * 3 + [(0, 1, 2, 4, 3)])
        sizes = [shape[dim] for dim in order]
        spare = self.draw.choice([0, 0, 0, 8])
        x = self.randn(*sizes[:-1], sizes[-1] + spare)
        x[..., sizes[-1] :] = torch.nan
        return x[..., : sizes[-1]].permute([order.index(dim) for dim in range(5)])

    def cut_into_pages(self):
        """Shuffles the keys and the values into caches, whose first page is unused."""
        size = self.draw.choice([x for x in range(1, 33) if self.n % x == 0])
        table = torch.randperm(self.b * self.n // size, generator=self.generator) + 1
        for number in 1, 2:
            pages = (
                self.inputs[number][:, :, 0].transpose(1, 2).flatten(0, 1).unflatten(0, (-1, size))
            )
            self.inputs[number] = pages.new_full((len(pages) + 1, *pages.shape[1:]), torch.nan)
            self.inputs[number][table] = pages
        return self.add(table.view(self.b, -1).to(self.draw.choice([torch.int32, torch.int64])))

    def count(self, s):
        return torch.arange(self.m, device=s.device)[:, None], torch.arange(self.n, device=s.device)

    def cap(self):
        return lambda s, _: torch.tanh(s / 5) * 5

    def widen(self):
        return lambda s, _: s.to(torch.promote_types(s.dtype, torch.float32))

    def bias(self):
        shapes = [(self.h, 1, self.m, self.n), (self.m, self.n), (self.h, self.g, 1, self.n)]
        bias = self.add(self.randn(*self.draw.choice(shapes)))
        return lambda s, x: s + x[bias]

    def slope(self):
        slopes = self.add(self.randn(self.h, 1, 1, 1).abs() / 64)
        return lambda s, x: s - x[slopes] * torch.sub(*self.count(s)).abs().to(x[0].dtype)

    def draw_condition(self):
        """A function of the two indices and the inputs, which is true where a score shows."""
        draw, b, m, n = self.draw, self.b, self.m, self.n
        shift, width = draw.choice([0, n - m, draw.randint(-m, n)]), draw.randint(1, n)
        kind = draw.choice(["index"] * 3 + ["length", "padding", "documents", "scattered"])
        if kind == "index":
            return draw.choice(
                [
                    lambda i, j, _: i + shift >= j,
                    lambda i, j, _: ~(j - i > shift),
                    lambda i, j, _: (i + shift - j >= 0) & (i + shift - j < width),
                    lambda i, j, _: ~((j < i) | (j >= width)),
                    lambda i, j, _: (j <= i) | (j < width // 4),
                    lambda i, j, _: i // 32 == j // 32,
                    lambda i, j, _: j == i + shift,
                ]
            )
        lengths = torch.randint(n + 1, (b, 1, 1, 1, 1), generator=self.generator)
        if kind == "length":
            given = self.add(lengths)
            return lambda i, j, x: j < x[given]
        if kind == "documents":
            ends = torch.rand(b, 1, 1, max(m, n), generator=self.generator) < 0.02
            given = self.add(ends.cumsum(-1))
            return lambda i, j, x: x[given][..., :m, None] == x[given][..., None, :n]
        kept = torch.arange(n) < lengths
        if kind == "scattered":
            kept = kept & (torch.rand(m, n, generator=self.generator) < 0.9)
        given = self.add(kept.flip(-1) if draw.random() < 0.5 else kept)
        return lambda i, j, x: x[given]

    def draw_fill(self):
        return self.draw.choice([-INF, -INF, torch.finfo(self.dtype).min, -1e4])

    def hide(self):
        shows, fill = self.draw_condition(), self.draw_fill()
        if self.draw.random() < 0.5:
            return lambda s, x: torch.where(shows(*self.count(s), x), s, fill)
        return lambda s, x: s.masked_fill(~shows(*self.count(s), x), fill)

    def add_mask(self):
        shows = self.draw_condition()(*self.count(self.inputs[0]), self.inputs)
        fill = self.draw.choice([-INF, torch.finfo(torch.bfloat16).min])
        mask = self.add(torch.where(shows, 0.0, fill).to(self.dtype))
        return lambda s, x: s + x[mask]

    def __call__(self, *x):
        q, k, v = x[0] * self.before, x[1], x[2]
        if self.table:
            k, v = (
                cache[x[self.table]].flatten(1, 2).transpose(1, 2)[:, :, None] for cache in (k, v)
            )
        s = torch.einsum("bhgmd,bhnd->bhgmn", q, k[:, :, 0]) if self.einsum else q @ k.mT
        for step in self.steps:
            s = step(s, x)
        wide = torch.promote_types(s.dtype, torch.float32)
        if self.kind == "late":
            powers = (s - s.amax(-1, keepdim=True)).exp()
            y = (powers.to(v.dtype) @ v / powers.sum(-1, keepdim=True)).to(v.dtype)
        elif self.kind == "share":
            y = (s.sigmoid().to(v.dtype) @ v / (s.sigmoid().sum(-1, True) + 1)).to(v.dtype)
        else:
            weights = {
                "softmax": lambda: s.softmax(-1),
                "wide": lambda: s.softmax(-1, dtype=wide),
                "sigmoid": s.sigmoid,
                "relu": lambda: s.relu() / 16,
            }[self.kind]()
            y = weights.to(v.dtype) @ v
        if self.residual:
            y = y + x[self.residual]
        for weight, bias in self.tails:
            y = F.linear(y.relu(), x[weight], x[bias] if bias else None)
        return y.permute(0, 3, 1, 2, 4).reshape(self.b, self.m, -1) if self.merges else y
