"""Random programs of `lax` primitives with random parameters, against jax.jit.

Every value is a small integer, so the results are exact. BMM_SEEDS=0:1000 runs more.
"""

import math
import os
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax_checks import assert_same, on_device  # noqa: F401

import bmm_jit.jax

pytestmark = pytest.mark.usefixtures("on_device")
SEEDS = range(*map(int, os.environ.get("BMM_SEEDS", "0:32").split(":")))
MAX_RANK = 4


class Program:
    """Draws ops as it is traced. The same seed gives the same ops."""

    def __init__(self, seed, pool, transposed):
        self.draw, self.pool, self.values = random.Random(seed), pool, []
        self.transposed = transposed

    def shuffled(self, count):
        return self.draw.sample(range(count), count)

    def sizes(self, count):
        return [self.draw.choice([1, 2, 3, 4]) for _ in range(count)]

    def operand(self, shape, dtype):
        """An earlier value of that shape, a constant, or a part of the argument."""
        earlier = [x for x in self.values if x.shape == tuple(shape)]
        if earlier and self.draw.random() < 0.5:
            return self.draw.choice(earlier).astype(dtype)
        size = math.prod(shape)
        if self.draw.random() < 0.2:
            return np.array(self.draw.choices(range(-2, 3), k=size), dtype).reshape(shape)
        start = self.draw.randrange(self.pool.size - size)
        return self.pool[start : start + size].reshape(shape).astype(dtype)

    def peer(self, x):
        """What a pointwise op may take beside `x`."""
        stretched = [self.draw.choice([1, size]) for size in x.shape]
        return self.operand(self.draw.choice([x.shape, stretched, ()]), x.dtype)

    def product(self, x):
        order, summed = self.shuffled(x.ndim), min(self.draw.randint(1, 2), x.ndim)
        shared = order[: self.draw.randint(summed, x.ndim)]
        if math.prod(x.shape[dim] for dim in order[:summed]) > 64:
            return x
        free = self.sizes(self.draw.randint(0, min(2, MAX_RANK - x.ndim + summed, 4 - len(shared))))
        sizes = [x.shape[dim] for dim in shared] + free
        places = self.shuffled(len(sizes))
        y = self.operand([sizes[places.index(dim)] for dim in range(len(sizes))], x.dtype)
        sides = [(x, shared), (y, places[: len(shared)])]
        self.draw.shuffle(sides)
        factors, dims = zip(*sides, strict=True)
        numbers = [side[:summed] for side in dims], [side[summed:] for side in dims]
        wide = self.draw.choice([None, jnp.float32])
        return lax.dot_general(*factors, numbers, preferred_element_type=wide)

    def broadcast(self, x):
        rank = self.draw.randint(x.ndim, MAX_RANK)
        places, shape = self.shuffled(rank)[: x.ndim], self.sizes(rank)
        if self.transposed:  # JAX itself has no gradient for a broadcast that reorders.
            places.sort()
        for place, size in zip(places, x.shape, strict=True):
            shape[place] = self.draw.choice([1, 3]) if size == 1 else size
        return lax.broadcast_in_dim(x, shape, places) if math.prod(shape) <= 256 else x

    def reshape(self, x):
        shape = [x.shape[dim] for dim in self.shuffled(x.ndim)]
        if len(shape) > 1 and self.draw.random() < 0.5:
            shape[:2] = [shape[0] * shape[1]]
        return lax.reshape(x, shape, self.draw.choice([None, self.shuffled(x.ndim)]))

    def view(self, x):
        ones = [dim for dim in range(x.ndim) if x.shape[dim] == 1 and self.draw.random() < 0.7]
        x = lax.squeeze(x, ones)
        return lax.transpose(x, self.shuffled(x.ndim))

    def arithmetic(self, x):
        op = self.draw.choice([lax.add, lax.sub, lax.mul, lax.max, lax.min])
        return op(*self.draw.sample([x, self.peer(x)], 2))

    def unary(self, x):
        power = self.draw.randint(0, 3)
        ops = [lax.neg, lax.abs, lax.square, lax.stop_gradient, jax.nn.relu, jnp.copy]
        return self.draw.choice([*ops, lambda x: x**power, lambda x: lax.floor(x / 2)])(x)

    def select(self, x):
        tests = [lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge]
        first, second = (self.draw.choice(tests)(x, self.peer(x)) for _ in range(2))
        logic = self.draw.choice([lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor])
        return lax.select_n(logic(first, ~second), x, self.operand(x.shape, x.dtype))

    def cast(self, x):
        types = [jnp.float32, jnp.float16, jnp.bfloat16, jnp.int8, jnp.int32, jnp.uint8, bool]
        return abs(x).astype(self.draw.choice(types)).astype(x.dtype)

    def foreign(self, x):
        return jnp.sort(x) if x.ndim else x

    def reduction(self, x):
        axes = tuple(self.shuffled(x.ndim)[: self.draw.randint(1, 2)])
        if axes and self.draw.random() < 0.4:
            find = self.draw.choice([jnp.argmax, jnp.argmin, jnp.any, jnp.all])
            return x + jnp.minimum(find(x, axes[0], keepdims=True), 3).astype(x.dtype)
        reduce = self.draw.choice([jnp.sum, jnp.max, jnp.min])
        if reduce is not jnp.sum or x.size > 100:  # The gradient among equals is a fraction.
            return x - lax.stop_gradient(
                self.draw.choice([jnp.max, jnp.min])(x, axes, keepdims=True)
            )
        return reduce(x, axes)

    def indices(self, shape):
        """Some are out of range."""
        return self.operand(shape, jnp.int32) * self.draw.choice([1, 2])

    def cut(self, x):
        if not x.ndim:
            return x
        axis, sizes = self.draw.randrange(x.ndim), [self.draw.randint(1, n) for n in x.shape]
        starts, mode = [self.indices(()) for _ in sizes], self.draw.choice(["clip", "fill"])
        fill = {"fill_value": 1} if mode == "fill" else {}
        places = [2 if dim == axis else size for dim, size in enumerate(x.shape)]
        widths = [(self.draw.randint(0, 1), self.draw.randint(-(n > 1), 1), 0) for n in x.shape]
        ops = [
            lambda: x[tuple(slice(n - 1, None, self.draw.choice([1, 2, -1])) for n in sizes)],
            lambda: jnp.split(x, [sizes[axis] - 1], axis)[1],
            lambda: jnp.concatenate([x, self.operand(places, x.dtype)], axis),
            lambda: lax.pad(x, self.operand((), x.dtype), widths),
            lambda: x * lax.broadcasted_iota(x.dtype, x.shape, axis),
            lambda: lax.dynamic_slice(x, starts, sizes),
            lambda: jnp.take(x, self.indices([3]), axis, mode=mode, **fill),
            lambda: jnp.take_along_axis(x, self.indices(places), axis, mode=mode, **fill),
            lambda: x.at[(self.indices([2]),) * min(x.ndim, 2)].get(mode=mode, **fill),
        ]
        return self.draw.choice(ops[: 2 if x.size > 100 else None])()

    def update(self, x):
        if not x.ndim:
            return x
        sizes = [self.draw.randint(1, n) for n in x.shape]
        if self.draw.random() < 0.4:
            starts = [self.indices(()) for _ in sizes]
            return lax.dynamic_update_slice(x, self.operand(sizes, x.dtype), starts)
        # XLA lets any of equal indices win.
        add = self.draw.random() < 0.5
        index = (*map(slice, sizes[: self.draw.randrange(x.ndim)]), self.indices([1 + 2 * add]))
        write = x.at[index].add if add else x.at[index].set
        return write(self.operand(x[index].shape, x.dtype), mode=self.draw.choice(["clip", "drop"]))

    def nested(self, x):
        w = self.operand((x.shape[-1],) * 2 if x.ndim else (), x.dtype)

        def step(x):
            return jnp.clip(jnp.dot(x, w), -2, 2)

        return (
            self.draw.choice(
                [
                    jax.jit(step),
                    jax.checkpoint(step, policy=jax.checkpoint_policies.dots_saveable),
                    lambda x: lax.fori_loop(0, 2, lambda _, x: step(x), x),
                    lambda x: lax.cond(x.max() > 1, step, lax.neg, x),
                ]
            )(x)
            if w.size <= 256
            else x
        )

    def run(self, dtype):
        views = [self.broadcast, self.reshape, self.view]
        grown = [self.product, self.product, self.arithmetic, self.unary, self.foreign]
        grown += [self.reduction, self.cut, self.cut, self.update]
        others = [self.select, self.cast, self.nested]
        self.values.append(self.operand(self.sizes(self.draw.randint(1, 3)), dtype))
        for step in range(self.draw.randint(4, 12)):
            op = self.draw.choice(2 * views + grown + others) if step else self.product
            x = op(jnp.asarray(self.draw.choice(self.values[-2:])))
            bound = jnp.asarray(2, x.dtype)
            self.values.append(lax.clamp(-bound, x, bound) if op in grown else x)
        return [self.values[1], *self.values[-2:]]


TRANSFORMS = {
    "jit": lambda f: f,
    "vmap": lambda f: lambda pool: jax.vmap(f, 1)(jnp.stack([pool, -pool], 1)),
    "jvp": lambda f: lambda pool: jax.jvp(f, [pool], [jnp.flip(pool)]),
    "grad": lambda f: jax.grad(lambda pool: sum(x.sum() for x in f(pool))),
}


@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs(seed):
    name = list(TRANSFORMS)[seed % len(TRANSFORMS)]
    # Derivatives grow past what 16 bits hold exactly.
    narrow = [] if name in ("jvp", "grad") else [jnp.float16, jnp.bfloat16]
    dtype = random.Random(seed).choice([jnp.float32, *narrow])

    def function(pool):
        return Program(seed, pool, name == "grad").run(dtype)

    pool = jnp.asarray(np.random.default_rng(seed).integers(-2, 3, 4096), jnp.float32)
    ours, theirs = (jax.jit(TRANSFORMS[name](jit(function))) for jit in (bmm_jit.jax.jit, jax.jit))
    print(jax.make_jaxpr(function)(pool))
    assert_same(ours(pool), theirs(pool))
