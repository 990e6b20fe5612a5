"""Runs a function through one target's kernels, and holds its error against eager's."""

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves

import bmm_jit
from bmm_jit.torch._graph import CompiledGraph
from bmm_jit.torch._settings import Settings

# Only f32 has so many bits that the order of a sum shows.
REORDERED = 8 * torch.finfo(torch.float32).eps


class Runner:
    """The `target` is "cpu", "cuda", or the name of a GPU, whose kernels are interpreted."""

    def __init__(self, target, monkeypatch, figures="cores = 4"):
        self.device, self.options = "cuda", {}
        if target == "cpu":
            self.device = "cpu"
        elif target != "cuda":
            self.device, self.options = "cpu", {"target": target, "interpret": "true"}
            # On so small a GPU, blocks take several jobs.
            gpu, compile_ = f'#bmm.target<name = "{target}", {figures}>', bmm_jit.compile
            monkeypatch.setattr(
                bmm_jit,
                "compile",
                lambda text, **given: compile_(
                    f"module attributes {{bmm.target = {gpu}}} {{{text}}}", **given
                ),
            )

    def load(self, function, inputs):
        self.function = function
        self.inputs = [
            x.new_empty_strided(x.shape, x.stride(), device=self.device).copy_(x) for x in inputs
        ]

    def run(self, **options):
        """The result, and the fused ops."""
        (result,), ops = self.run_all(**options)
        return result, ops

    def run_all(self, **options):
        trace = make_fx(lambda *xs: tree_leaves(self.function(*xs)), tracing_mode="fake")
        graph = CompiledGraph(trace(*self.inputs), Settings(self.options | options), None)
        results = graph.make_function(boxed=False)(*self.inputs)
        self.regions = len(graph.regions)
        variants = [x for region in graph.regions.values() for x in region.variants.values()]
        return results, [op for variant in variants for op in variant.describe()]

    def check(self, **options):
        got, ops = self.run(**options)
        exact = self.function(*(x.double() if x.is_floating_point() else x for x in self.inputs))
        eager = self.function(*self.inputs)
        assert got.dtype == eager.dtype
        # Where two lowest numbers are added, only the types' range decides on NaN.
        settled = eager.isnan() == exact.isnan()
        assert torch.equal(got.isnan()[settled], exact.isnan()[settled]), options
        error, allowed, size = (
            x.where(settled, 0).nan_to_num() for x in (got - exact, eager - exact, exact)
        )
        eps = max(torch.finfo(got.dtype).eps, REORDERED)
        assert error.norm() <= 1.5 * allowed.norm() + eps / 2 * size.norm(), options
        assert error.abs().max() <= 3 * allowed.abs().max() + 2 * eps * size.abs().max(), options
        return ops

    def list_candidates(self, part, **options):
        """Those of the one op that has `part` in its schedule."""
        (op,) = (op for op in self.check(**options) if part in op["schedule"])
        return [candidate["schedule"] for candidate in op["candidates"]]
