"""The fitter of the cost model."""

import importlib
import random

import numpy as np
import pytest
from programs import ROOT

import bmm_jit

pytestmark = pytest.mark.skipif(
    not (ROOT / "build/bin/bmm-estimate").exists(), reason="needs the build folder"
)


@pytest.fixture
def fit(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools/bench")
    return importlib.import_module("fit")


def pretend_to_time(problem, target="sm_90a", slowdown=1):
    """A row of sweep.py whose times are the estimates."""
    program = bmm_jit.compile(problem.text(), target=target, interpret=target == "sm_90a")
    candidates = program.describe(*problem.inputs("cpu"))[0]["candidates"]
    sample = random.Random(0).sample(candidates, 30)
    return {
        "problem": str(problem),
        "file": f"{slowdown}.jsonl.xz",
        "target": f'#bmm.target<name = "{target}">',
        "us": {each["schedule"]: slowdown * each["estimate_us"] for each in sample},
    }


def test_it_finds_the_weights_behind_the_times(fit):
    names = ["1x800x1400x520:bf16:nt:swiglu", "8x300x264x1000:f16:tn:linear", "1x7x999x4096:f32:nn"]
    model = fit.Model([pretend_to_time(fit.parse(name)) for name in names])
    np.testing.assert_allclose(model.estimate(model.weights), model.times, atol=1e-4)

    model.times = model.estimate(model.weights * np.resize([0.7, 1.4, 1], len(model.weights)))
    before, after = (
        abs(model.estimate(x) - model.times).mean() for x in (model.weights, model.fit())
    )
    assert after < before / 2


def test_the_clock_of_a_cpu_changes_no_weight(fit):
    problem = fit.parse("1x300x200x500:f32:nn")
    model = fit.Model([pretend_to_time(problem, "cpu", slowdown) for slowdown in (2, 5)])
    np.testing.assert_allclose(model.fit("cpu/"), model.weights, rtol=0.01)


def test_it_rewrites_each_weight_in_its_own_file(fit, monkeypatch, tmp_path):
    for file in (ROOT / "passes").rglob("*Weights.inc"):
        copy = tmp_path / file.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(file.read_text())
    model = fit.Model([pretend_to_time(fit.parse("1x64x64x64:f16:nn"))])
    monkeypatch.setattr(fit, "ROOT", tmp_path)
    model.write(np.arange(len(model.weights), dtype=float))
    lines = [x for file in tmp_path.rglob("*.inc") for x in file.read_text().splitlines()]
    values = [int(x.split()[1].rstrip(")")) for x in lines if x.startswith("BMM_WEIGHT")]
    assert sorted(values) == list(range(len(model.weights)))
