"""Random graphs, layouts and schedules give eager's result exactly, and write nothing else.

A *case* is one run of one graph with its own sizes and data. BMM_SEEDS=FIRST:END chooses the
graphs; each gives about 30 cases. The interpreter runs the GPU's kernels where there is none, and
also fails at a race, a deadlock or a stray access.
"""

import functools
import itertools
import os
import random

import pytest
import torch
from arena import Call
from crossings import Crossing
from graphs import Graph
from indexings import Indexing
from schedules import draw_schedules

import bmm_jit

SEEDS = range(*map(int, os.environ.get("BMM_SEEDS", "0:24").split(":")))
SCHEDULES, VARIANTS = 3, 10
CPU_TARGETS = ["cpu", "cpu", "cpu_avx2"] if torch.cpu._is_avx2_supported() else ["cpu"]


@pytest.fixture(autouse=True)
def one_thread_for_eager():
    """Kernels still get several, whose shares of the work must meet."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    bmm_jit.set_num_threads(3)
    yield
    bmm_jit.set_num_threads(None)
    torch.set_num_threads(before)


@pytest.fixture(params=["cpu", "interpreter", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, seed):
    """A device of PyTorch, or the target to interpret."""
    if request.param == "interpreter":
        return "sm_90a" if seed % 4 else "sm_80"
    return request.param


def prepare(graph, device, **options):
    if not device.startswith("sm_"):
        return Call(graph.text, graph.arguments, device, **options)
    # On so small a GPU, blocks take several tiles of a small product.
    gpu = f'#bmm.target<name = "{device}", cores = 8>'
    text = f"module attributes {{bmm.target = {gpu}}} {{{graph.text}}}"
    return Call(text, graph.arguments, "cpu", target=device, interpret="true", **options)


def is_affordable(graph, device):
    """The interpreter does about 200 million multiply-adds a second, those of padding too."""
    ops = prepare(graph, device).describe() if device.startswith("sm_") else []
    return sum(x["batch"] * max(x["m"], 64) * max(x["n"], 64) * x["k"] for x in ops) < 1e8


def find_seed(kind, first, device):
    return next(x for x in itertools.count(first, 10007) if is_affordable(kind(x), device))


def check(graph, device, **options):
    """Whether the case ran: a schedule need not suit every op and variant of a graph."""
    expected = [x.stored() for x in graph.results]
    try:
        results = prepare(graph, device, **options).run(expected, graph.homes)
        torch.testing.assert_close(results, expected, rtol=0, atol=0, equal_nan=True)
    except (AssertionError, RuntimeError) as error:
        if "has an illegal schedule" in str(error) and "schedule" in options:
            return False
        layouts = [(x.offset, x.strides) for x in graph.arguments]
        error.add_note(f"{options}\n{layouts}\n{graph.text}")
        raise
    return True


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph(device, seed, record_property):
    seed = find_seed(Graph, seed, device)
    draw, graphs = random.Random(seed), [Graph(seed, variant) for variant in range(VARIANTS)]
    options = {"target": draw.choice(CPU_TARGETS)} if device == "cpu" else {}
    assert check(graphs[0], device, **options)
    ops = prepare(graphs[0], device, matmul="auto", **options).describe()
    drawn = draw_schedules(ops, draw, 12)
    legal = (x for x in drawn if check(graphs[0], device, schedule=x, **options))
    cases = 1
    for schedule in itertools.islice(legal, SCHEDULES):
        cases += 1 + sum(check(x, device, schedule=schedule, **options) for x in graphs[1:])
    record_property("cases", cases)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_crossing_of_fusion_features(device, seed, record_property):
    seed = find_seed(Crossing, seed, device)
    graph = Crossing(seed, scale=24 if device == "cuda" and seed % 3 == 0 else 1)
    assert check(graph, device)
    ops = prepare(graph, device).describe()
    drawn = draw_schedules(ops, random.Random(seed), 12)
    legal = (x for x in drawn if check(graph, device, schedule=x))
    record_property("cases", 1 + len(list(itertools.islice(legal, SCHEDULES))))


@pytest.mark.parametrize("seed", SEEDS)
def test_indexing_and_writes_in_place(device, seed, record_property):
    cases = 0
    for first in range(4 * seed, 4 * seed + 4):
        graph = Indexing(find_seed(Indexing, first, device))
        assert check(graph, device)
        drawn = draw_schedules(prepare(graph, device).describe(), random.Random(first), 2)
        cases += 1 + sum(check(graph, device, schedule=x) for x in drawn)
    record_property("cases", cases)


@functools.cache
def find_lone_product(number, device):
    """A graph that is one fused op, and all of that op's candidates."""
    for seed in itertools.count(1000 * number):
        graph = Graph(seed, steps=seed % 2)
        ops = prepare(graph, device, matmul="auto").describe()
        if len(ops) == 1 and ops[0]["product"] and min(ops[0][size] for size in "mnk") > 1:
            return graph, [candidate["schedule"] for candidate in ops[0]["candidates"]]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_candidate(device, seed, record_property):
    """So many seeds in a row take one product through all its candidates."""
    shares = 200 if device == "cpu" else 25
    graph, candidates = find_lone_product(seed // shares, device)
    share = candidates[seed % shares :: shares] or candidates[:1]
    assert [x for x in share if not check(graph, device, schedule=x)] == []
    record_property("cases", len(share))
