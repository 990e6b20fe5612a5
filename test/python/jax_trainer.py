"""Differentiates a JAX function for a GPU, and holds its errors against those of JAX's own ops."""

import math
import re

import jax
import jax.numpy as jnp
import numpy as np

import bmm_jit.jax
from bmm_jit.jax import _call


def normal(*shapes, dtype=jnp.bfloat16, seed=0):
    random = np.random.default_rng(seed)
    return [jnp.asarray(random.normal(size=shape), dtype) for shape in shapes]


def pull(function, fixed=()):
    """The result, and the gradients of the floats whose numbers are not among `fixed`."""

    def run(*inputs):
        moving = {n: x for n, x in enumerate(inputs) if n not in fixed and x.dtype != bool}
        y, pull_back = jax.vjp(
            lambda xs: function(*map(xs.get, range(len(inputs)), inputs)), moving
        )
        (grad,) = normal(y.shape, seed=1)
        return y, *pull_back(grad.astype(y.dtype))[0].values()

    return run


class Trainer:
    """With no GPU, kernels are interpreted. A transformation is `inside` our jit, or not."""

    def __init__(self, device, place, folder, monkeypatch):
        self.options = {"target": "sm_90a", "interpret": True} if device == "cpu" else {}
        self.place, self.folder = place, folder
        monkeypatch.setenv("BMM_DUMP_DIR", str(folder))
        call = _call.call  # A program that an earlier test has compiled would not be dumped.
        monkeypatch.setattr(_call, "call", lambda text, *rest: call(f"{text}// {folder}", *rest))

    def build(self, function, transform=pull):
        if self.place == "inside":
            return bmm_jit.jax.jit(transform(function), options=self.options)
        return jax.jit(transform(bmm_jit.jax.jit(function, options=self.options)))

    def check(self, function, *inputs, transform=pull):
        wide = [x if x.dtype == bool else x.astype(jnp.float32) for x in inputs]
        self.compiled, self.inputs = self.build(function, transform), inputs
        results = [self.compiled(*inputs)]
        # Op by op, XLA takes minutes to compile for a GPU.
        with jax.default_device(jax.devices("cpu")[0]):
            for given in inputs, wide:
                results.append(transform(function)(*(jnp.asarray(np.asarray(x)) for x in given)))
        for number, arrays in enumerate(zip(*map(jax.tree.leaves, results), strict=True)):
            assert (arrays[0].dtype, arrays[0].shape) == (arrays[1].dtype, arrays[1].shape)
            ours, theirs, exact = (np.asarray(x, np.float64) for x in arrays)
            eps, norm = float(jnp.finfo(inputs[0].dtype).eps), np.linalg.norm
            # These are the bounds of `trainer.Trainer`.
            floor = eps * norm(exact) / 2 + 1e-3 * eps * ours.size**0.5
            ratio = 1.5 if ours.size > 16 else 4
            assert norm(ours - exact) <= ratio * norm(theirs - exact) + floor, number

    def read(self):
        return "".join(path.read_text() for path in self.folder.glob("*-scheduled.mlir"))

    def list_families(self):
        """Of the kernels that ran on tensor cores."""
        return sorted(re.findall(r"family = \w*mma_?(\w*)", self.read()))

    def count_largest(self):
        """The elements of the largest tensor that a kernel writes, or that XLA computes."""
        text = self.compiled.lower(*self.inputs).compile().as_text()
        shapes = re.findall(r"(?:f16|f32|pred)\[([\d,]+)\]", text)
        written = "".join(re.findall(r"bmm\.fused .*\) -> (.*)", self.read()))
        shapes += re.findall(r"tensor<([\dx]+)x", written)
        return max(math.prod(map(int, re.split("[x,]", shape))) for shape in shapes)
