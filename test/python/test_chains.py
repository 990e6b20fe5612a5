"""Chains of two products are one kernel, and are as near to the result in f64 as eager is.

BMM_SEEDS=FIRST:END chooses the random ones. Without a GPU the interpreter runs their kernels.
"""

import os
import random
import re

import pytest
import torch
from chains import Chain
from torch.fx.experimental.proxy_tensor import make_fx

import bmm_jit
from bmm_jit.torch._graph import CompiledGraph
from bmm_jit.torch._settings import Settings

SEEDS = range(*map(int, os.environ.get("BMM_SEEDS", "0:24").split(":")))


class Runner:
    """Runs a function with the kernels of `target`, which are interpreted if there is no GPU."""

    def __init__(self, target, monkeypatch):
        self.device, self.options = "cuda", {}
        if target != "cuda":
            self.device, self.options = "cpu", {"target": target, "interpret": "true"}
            # On so small a GPU, blocks take several jobs.
            gpu, compile_ = f'#bmm.target<name = "{target}", cores = 4>', bmm_jit.compile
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
        module = make_fx(lambda *xs: [self.function(*xs)], tracing_mode="fake")(*self.inputs)
        graph = CompiledGraph(module, Settings(self.options | options), None)
        (result,) = graph.make_function(boxed=False)(*self.inputs)
        variants = [x for region in graph.regions.values() for x in region.variants.values()]
        return result, [op for variant in variants for op in variant.describe()]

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
        eps = torch.finfo(got.dtype).eps
        assert error.norm() <= 1.5 * allowed.norm() + eps / 2 * size.norm(), options
        assert error.abs().max() <= 3 * allowed.abs().max() + 2 * eps * size.abs().max(), options
        return ops

    def list_candidates(self):
        """Those of the one chain, even if the model would take it apart."""
        ops = self.check(schedule=SMALLEST.format(width=self.find_width()))
        (chain,) = (op for op in ops if "chain" in op["schedule"])
        return [candidate["schedule"] for candidate in chain["candidates"]]

    def find_width(self):
        width = self.inputs[2].shape[-1]
        return 16 if width <= 16 else width + -width % 32


SMALLEST = "#bmm.schedule<family = mma_chain, tile = 64x{width}x16, workers = 4x1x1, stages = 2>"


@pytest.fixture(params=["interpreter", pytest.param("cuda", marks=pytest.mark.gpu)])
def runner(request, monkeypatch):
    return Runner("sm_90a" if request.param == "interpreter" else "cuda", monkeypatch)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_chain(runner, seed, record_property):
    chain = Chain(seed, scale=8 if runner.device == "cuda" and seed % 2 else 1)
    runner.load(chain, chain.inputs)
    runner.check()
    draw, candidates = random.Random(seed), runner.list_candidates()
    hopper = [x for x in candidates if "wgmma" in x] or candidates
    drawn = [draw.choice(candidates), draw.choice(hopper)]
    drawn.append(
        re.sub(r"(, split = \d+)?>", f", split = {draw.randint(2, 5)}>", drawn[-1], count=1)
    )
    for schedule in drawn:
        runner.check(schedule=schedule)
    record_property("cases", 2 + len(drawn))
