"""Runs a function and its backward pass, and holds their errors against eager's."""

import torch
from runner import REORDERED, Runner

from bmm_jit.torch._backend import Backend
from bmm_jit.torch._settings import Settings


def differentiate(function, inputs, between=lambda: None):
    y = function(*inputs)
    between()
    grad = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).bfloat16().to(y)
    return [y, *torch.autograd.grad(y, [x for x in inputs if x.requires_grad], grad)]


class Trainer(Runner):
    """An input is differentiated unless its number is among `fixed`."""

    def load(self, function, inputs, fixed=(), reference=None):
        super().load(function, inputs)
        for number, x in enumerate(self.inputs):
            x.requires_grad_(x.is_floating_point() and number not in fixed)
        wide = [
            x.detach().double().requires_grad_(x.requires_grad) if x.is_floating_point() else x
            for x in self.inputs
        ]
        self.exact = differentiate(reference or function, wide)
        self.eager = differentiate(reference or function, self.inputs)

    def compile(self, dynamic=False):
        torch.compiler.reset()
        self.graphs, self.settings = {}, Settings(dict(self.options))
        backend = Backend(self.graphs.__setitem__, self.settings)
        return torch.compile(self.function, backend=backend, dynamic=dynamic)

    def run(self, dynamic=False, **backward_options):
        self.compiled = self.compile(dynamic)
        graphs, options = self.graphs, self.settings.compiler
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x: sizes.append(x.untyped_storage().nbytes()) or x, lambda x: x
        ):
            got = differentiate(
                self.compiled, self.inputs, lambda: options.update(backward_options)
            )
        self.saved_bytes, self.left = (
            sum(sizes),
            [x for g in graphs.values() for x in g.left.values()],
        )
        ops = {
            phase: [
                op
                for region in graph.regions.values()
                for x in region.variants.values()
                for op in x.describe()
            ]
            for phase, graph in graphs.items()
        }
        self.ops = [*ops["forward"], *ops["backward"]]
        return got, ops["backward"]

    def check(self, products=(), **options):
        """Returns the fused ops of the backward pass that multiply.

        The results with the numbers in `products` have the bound that `Runner` gives a product.
        """
        got, ops = self.run(**options)
        for number, (ours, eager, exact) in enumerate(
            zip(got, self.eager, self.exact, strict=True)
        ):
            assert (ours.dtype, ours.shape) == (eager.dtype, eager.shape)
            # Eager spreads the NaN of a hidden row over all keys, and we only over those it reads.
            settled = eager.isfinite() & exact.isfinite()
            error, allowed, size = (
                x.where(settled, 0) for x in (ours - exact, eager - exact, exact)
            )
            eps = torch.finfo(ours.dtype).eps
            eps = max(eps, REORDERED) if number in products else eps
            # A gradient that cancels to 0 keeps the rounding of its terms.
            floor = eps * size.norm() / 2 + 1e-3 * eps * ours.numel() ** 0.5
            # The errors of a few elements are no mean, and eager's may happen to be small.
            ratio = 1.5 if ours.numel() > 16 else 4
            assert error.norm() <= ratio * allowed.norm() + floor, (number, options)
        return [op for op in ops if op["product"]]

    def check_braids(self, draw, count=2):
        """Also runs them, if they are all the products, under schedules that suit them all."""
        ops = self.check()
        lists = [
            {x["schedule"] for x in op["candidates"] if "_braid" in x["schedule"]} for op in ops
        ]
        common = sorted(set.intersection(*lists)) if lists else []
        for schedule in draw.sample(common, min(count, len(common))):
            self.check(schedule=schedule)
        return len(common) > 0
