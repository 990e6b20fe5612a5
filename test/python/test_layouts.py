"""The benchmark's random programs are right. They are large enough for every rule on layouts."""

import os
import sys

import pytest
import torch
from programs import ROOT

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
