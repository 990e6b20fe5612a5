"""What is written over a constant, as in the gradient of a gather or a slice, needs no fill.

BMM_SEEDS=FIRST:END chooses the random ones.
"""

import itertools
import os
import random

import pytest
import torch
from programs import run_tool
from runner import Runner
from trainer import Trainer

import bmm_jit
from bmm_jit import _ir
from bmm_jit.torch._values import ELEMENTS

SEEDS = range(*map(int, os.environ.get("BMM_SEEDS", "0:24").split(":")))


@pytest.fixture(params=["cpu", "sm_90a", pytest.param("cuda", marks=pytest.mark.gpu)])
def runner(request, monkeypatch):
    return Runner(request.param, monkeypatch)


def scatter_over(background, shape, updates, ids, flags, order=None):
    f = _ir.Function()
    values, *indices = (f.argument(x.shape, ELEMENTS[x.dtype]) for x in (updates, *ids))
    table = f.fill(shape, lambda region: region.constant(background, ELEMENTS[updates.dtype]))
    table = f.scatter(values, table, indices, *flags)
    return f.finish([f.transpose(table, order) if order else table])


class Scatter:
    """A random one over a constant. Its sums are exact in any of the types."""

    TYPES = (torch.float64, torch.bfloat16, torch.int32, torch.int8, torch.float8_e4m3fn)

    def __init__(self, draw):
        dtype = draw.choice([torch.float32, torch.float32, *self.TYPES])
        rows, count = draw.choice([(1,), (5,), (300,), (3, 70)]), draw.choice([1, 2, 8, 9, 200])
        row = draw.choice([(), (1,), (3,), (7,), (3, 40), (1100,)])
        if len(row) < 2 and row < (8,) and draw.random() < 0.4:
            rows, count = draw.choice([(700,), (9, 2000), (600_000,)]), draw.choice([40, 1100])
        background, mode = draw.choice([0, 0, 0, 3]), draw.choice([[], ["wrap"], ["skip"]])
        adds = draw.random() < 0.5 and dtype != torch.float8_e4m3fn
        varying = draw.choice([0, 0, 1, len(row)])
        shape = count, *row[:varying], *[1] * len(row[varying:])
        ids = [torch.randint(size, shape) for size in rows]
        kept = torch.rand(shape) < (0.7 if mode else 2)
        named = ids[-1].where(kept, ids[-1] + (-rows[-1] if mode == ["wrap"] else rows[-1]))
        updates = torch.randint(-1, 2, (count, *row)).double()
        self.inputs = [updates.to(dtype), *ids[:-1], named]

        table = torch.full((*rows, *row), background, dtype=torch.float64)
        columns = torch.meshgrid(*map(torch.arange, row), indexing="ij") if row else ()
        for k, counts in enumerate(kept | (mode != ["skip"])):
            at = *(x[k] for x in ids), *columns
            table[at] = (table[at] * adds + updates[k]).where(counts, table[at])
        order = list(range(table.dim()))
        if draw.random() < 0.4:
            draw.shuffle(order)
        self.expected = table.permute(order)
        flags = ["add"] * adds + mode
        self.text = scatter_over(
            background, table.shape, self.inputs[0], self.inputs[1:], flags, order
        )

    def check(self, device, **options):
        got = bmm_jit.compile(self.text, **options)(*(x.to(device) for x in self.inputs))
        assert torch.equal(got.cpu().double(), self.expected), options


@pytest.mark.parametrize("seed", SEEDS)
def test_random_scatters(runner, seed, list_kernels):
    Scatter(random.Random(seed)).check(runner.device, **runner.options)
    if runner.options or runner.device == "cuda":
        assert not [name for name in list_kernels() if name.startswith(("bmm_fill", "bmm_copy"))]


@pytest.mark.gpu
@pytest.mark.parametrize("seed", SEEDS)
def test_any_owners_write_all_of_a_table(seed):
    draw = random.Random(-seed)
    scatter = Scatter(draw)
    kinds = [(1, 1, 1), (8, 1, 1), (1, 4, 1), (1, 32, 1), (1, 4, 8), (1, 8, 16)]
    for run, (rows, depth, block) in itertools.product([1, 4], kinds):
        across = draw.choice([1, 3]) if block == 8 else 1
        fields = (
            f"tile = {rows}x{run}x{depth}, workers = {block}x{across}x{draw.choice([1, 2, 64])}"
        )
        try:
            scatter.check("cuda", schedule=f"#bmm.schedule<family = scatter, {fields}>")
        except bmm_jit.CompileError as error:
            assert "schedule" in str(error)


def pad(x, draw):
    """Puts `x` in a constant, with margins and gaps."""
    shape, window = [], []
    for size in x.shape:
        before, after, step = draw.choice([(0, 0, 1)] * 4 + [(0, 1, 1), (2, 1, 1), (1, 9, 3)])
        shape.append(before + size * step + after)
        window.append(slice(before, before + size * step, step))
    for dim, part in enumerate(window):
        padded = x.new_full([*shape[: dim + 1], *x.shape[dim + 1 :]], draw.choice([0, 0, 2]))
        x = padded.slice_scatter(x, dim, part.start, part.stop, part.step)
    return x


WRITERS = [
    lambda x, w, ids: x,
    lambda x, w, ids: x.sin() * w[0],
    lambda x, w, ids: (x * x[..., :1]).softmax(-1),
    lambda x, w, ids: x.softmax(1),
    lambda x, w, ids: x + w[ids],
    lambda x, w, ids: x * x.gather(2, ids[..., None] - 1),
    lambda x, w, ids: x.transpose(0, 1) / ids.T[..., None],
    lambda x, w, ids: x @ w,
    lambda x, w, ids: x.sum(0).cos(),
]
READERS = [
    lambda y: y,
    lambda y: y.float() * 3,
    lambda y: y.log_softmax(-1),
    lambda y: y.flatten(0, -2).cos(),
    lambda y: y @ y.mT,
    lambda y: y.amax(1),
]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_pads(runner, seed, list_kernels):
    draw = random.Random(seed)
    write, read = WRITERS[seed % len(WRITERS)], draw.choice(READERS)
    dtype = draw.choice([torch.float32, torch.bfloat16])
    *outer, length = draw.choice([1, 3]), draw.choice([1, 6, 21]), draw.choice([8, 13, 264])
    floats = [torch.randn(shape).to(dtype) for shape in [(*outer, length), (length, length)]]
    runner.load(
        lambda *xs: read(pad(write(*xs), random.Random(seed))),
        [*floats, torch.randint(1, length, outer)],
    )
    runner.check()
    assert not [name for name in list_kernels() if name.startswith("bmm_fill")]


@pytest.mark.parametrize("wrong", [-1, 5])
def test_an_index_that_no_element_equals_still_fails(wrong):
    updates, ids = torch.ones(2, 3), torch.tensor([[0, 1, 2], [3, wrong, 4]])
    with pytest.raises(bmm_jit.IndexRangeError):
        bmm_jit.compile(scatter_over(0, (5, 3), updates, [ids], ["add"]))(updates, ids)


@pytest.mark.parametrize("margin", [0, 1])
def test_the_gradient_of_chosen_log_probabilities_is_one_kernel(runner, margin):
    def gradient(grad, labels, logs):
        spread = torch.zeros_like(logs).scatter_add(1, labels, grad)
        spread = spread - logs.exp() * spread.sum(1, keepdim=True)
        return logs.new_zeros(20 + margin, 900).slice_scatter(spread, 0, 0, 20)

    runner.load(
        gradient,
        [torch.randn(20, 1), torch.randint(900, (20, 1)), torch.randn(20, 900).log_softmax(1)],
    )
    assert len(runner.check()) == 1


@pytest.mark.parametrize("dim", [0, 1, 2])
@pytest.mark.parametrize(("start", "end"), [(0, 1), (3, 6), (11, 12), (1, 12)])
def test_a_slice_is_padded(runner, dim, start, end):
    shape = [5, 4, 6]
    shape[dim] = end - start
    whole = [12 if each == dim else size for each, size in enumerate(shape)]
    runner.load(
        lambda x: (x.new_full(whole, 2).slice_scatter(x, dim, start, end) * 3).sin(),
        [torch.randn(shape)],
    )
    assert len(runner.check()) == 1


@pytest.mark.parametrize("sizes", [(8, 8), (8, 3, 5), (4, 4, 4, 4, 4, 4)])
@pytest.mark.parametrize("dim", [0, 1])
def test_the_gradient_of_unused_parts_is_not_filled(runner, sizes, dim, list_kernels):
    def gradient(x, w):
        parts = [x.narrow(dim, 0, size) * (number + 1) for number, size in enumerate(sizes)]
        return (
            torch.cat([y if n % 2 else torch.zeros_like(y) for n, y in enumerate(parts)], dim) @ w
        )

    runner.load(gradient, [torch.randn(8, 8), torch.randn(sum(sizes) if dim else 8, 6)])
    runner.check()
    assert not [name for name in list_kernels() if name.startswith("bmm_fill")]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, ids: x[:, 1:].softmax(-1) @ x[0, 2:10].T,
        lambda x, ids: x[1:, ::3].sin(),
        lambda x, ids: x.split([1, x.shape[1] - 3, 2], 1)[1].cos(),
        lambda x, ids: x.gather(1, ids[..., None].expand(-1, -1, 8)).tanh(),
        lambda x, ids: x.flatten(1).gather(1, ids).tanh(),
        lambda x, ids: x[torch.arange(len(x), device=x.device), ids[:, 0]].square(),
    ],
)
@pytest.mark.parametrize("target", ["sm_90a", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_gradients_of_dynamic_sizes_are_not_filled(function, target, monkeypatch, list_kernels):
    trainer = Trainer(target, monkeypatch)
    trainer.load(function, [torch.randn(5, 21, 8).bfloat16(), torch.randint(21, (5, 12))])
    trainer.check(dynamic=True)
    assert not [name for name in list_kernels() if name.startswith("bmm_fill")]


@pytest.mark.gpu
def test_a_lone_slices_gradient_is_ours(monkeypatch):
    runner = Runner("cuda", monkeypatch)
    runner.load(lambda x: torch.ops.aten.slice_backward(x, [9, 8], 0, 2, 7, 1), [torch.randn(5, 8)])
    assert len(runner.check()) == 1


def test_a_pad_checks_the_indices_of_what_it_computes():
    def function(table, ids):
        return table.new_zeros(4, 8).slice_scatter(table.index_select(0, ids) * 2, 0, 1)

    with pytest.raises(IndexError):
        bmm_jit.jit(function)(torch.ones(5, 8), torch.tensor([0, 5, 1]))


@pytest.mark.parametrize("count", [2, 2000])
@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.bool, torch.int8, torch.float16])
def test_any_type_can_be_written_over_zeros(dtype, count):
    updates, ids = torch.randint(2, (count, 64)).to(dtype), torch.randperm(3000)[:count, None]
    text = scatter_over(0, (3000, 64), updates, [ids], [])
    expected = torch.zeros(3000, 64).index_put((ids[:, 0],), updates.float())
    assert torch.equal(bmm_jit.compile(text)(updates, ids).float(), expected)
    done = run_tool("bmm-run", "-", "--target=sm_90a", "--emit=ptx", input=text)
    assert done.returncode == 0, done.stderr
