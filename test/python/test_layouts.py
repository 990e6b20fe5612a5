"""The benchmark's random programs are right. They are large enough for every rule on layouts."""

import os
import random
import sys

import pytest
import torch
from programs import ROOT

import bmm_jit
from bmm_jit import _ir
from bmm_jit.torch._values import ELEMENTS

sys.path.append(str(ROOT / "tools/bench"))
from formulas import KNOWN, draw_program

pytestmark = pytest.mark.usefixtures("fresh_dynamo")
SEEDS = range(*map(int, os.environ.get("BMM_SEEDS", "0:32").split(":")))


@pytest.mark.parametrize("program", [*KNOWN, *(draw_program(x, "cpu") for x in SEEDS)], ids=str)
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_program_is_as_near_to_f64_as_eager(program, device, dynamic):
    function, inputs = program.build(), [x.draw(program.dtype, device) for x in program.inputs]
    exact, eager = function(*(x.double() for x in inputs)), function(*inputs)
    ours = torch.compile(function, backend="bmm", dynamic=dynamic)(*inputs)
    assert (ours.dtype, ours.stride()) == (eager.dtype, eager.stride())
    assert (ours - exact).abs().max() <= 2 * (eager - exact).abs().max() + 4e-6 * exact.abs().max()


@pytest.mark.gpu
@pytest.mark.parametrize("seed", SEEDS)
def test_any_schedule_transposes_exactly(seed):
    draw, f = random.Random(seed), _ir.Function()
    dtype = draw.choice([torch.int8, torch.float16, torch.bfloat16, torch.float32, torch.float64])
    shape = [draw.choice([1, 2, 4, 8]) * draw.randint(1, 25) for _ in range(3)]
    orders = [draw.sample(range(3), 3) for _ in range(draw.randint(1, 3))]
    inputs = [
        torch.empty_permuted(shape, order, dtype=dtype, device="cuda").random_(0, 40)
        for order in orders
    ]
    arguments = [f.argument(shape, ELEMENTS[dtype]) for _ in inputs]
    text = f.finish([f.map(lambda *xs: sum(xs[1:], xs[0]), *arguments)])
    (op,) = bmm_jit.compile(text).describe(*inputs)
    for each in [op, *draw.sample(op["candidates"], min(len(op["candidates"]), 8))]:
        got = bmm_jit.compile(text, schedule=each["schedule"])(*inputs)
        assert torch.equal(got, sum(inputs)), each["schedule"]
