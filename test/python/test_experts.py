"""Grouped products and quantized factors are as near to the result in f64 as eager is.

BMM_SEEDS=FIRST:END chooses the random ones. Without a GPU the interpreter runs their kernels.
"""

import itertools
import os
import platform
import random

import pytest
from experts import Grouped, Quantized, Scaled
from runner import Runner
from schedules import draw_schedules, schedule

import bmm_jit

SEEDS = range(*map(int, os.environ.get("BMM_SEEDS", "0:16").split(":")))


@pytest.fixture(params=["cpu", "sm_80", "sm_90a", pytest.param("cuda", marks=pytest.mark.gpu)])
def runner(request, monkeypatch):
    return Runner(request.param, monkeypatch)


def try_schedule(runner, text):
    """The fused ops, or none if the schedule is illegal."""
    try:
        return runner.check(schedule=text)
    except bmm_jit.CompileError as error:
        if "illegal schedule" not in str(error):
            raise
        return []


def keep_whole(runner):
    """The fused ops, even if the model would take a small product apart."""
    texts = [
        schedule("cpu", "tile = 1x8x1, block = 16x16x16, pack = both"),
        schedule("simt", "tile = 32x32x16, workers = 8x16x1, stages = 2"),
        schedule("wgmma", "tile = 64x32x64, stages = 2"),
    ]
    return next(filter(None, (try_schedule(runner, text) for text in texts)), [])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", [Grouped, Quantized, Scaled])
def test_a_random_layer(runner, kind, seed, record_property):
    layer = kind(seed, scale=8 if runner.device == "cuda" and seed % 2 else 1)
    if not runner.options and runner.device == "cpu" and seed % 3 == 1:
        runner.options["target"] = "cpu_avx2" if platform.machine() == "x86_64" else "cpu"
    runner.load(layer, layer.inputs)
    ops = runner.check()
    assert runner.regions == 1
    drawn = draw_schedules(keep_whole(runner) or ops, random.Random(seed), 8)
    legal = (text for text in drawn if try_schedule(runner, text))
    record_property("cases", 2 + len(list(itertools.islice(legal, 3))))
