"""Slices, gathers, scatters and writes in place give eager's results, in few kernels."""

import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import bmm_jit

pytestmark = [
    pytest.mark.usefixtures("fresh_dynamo"),
    pytest.mark.filterwarnings("error:bmm_jit leaves these ops"),
]


def integers(shape, device, dtype=torch.float32):
    return torch.randint(-3, 4, shape).to(device, dtype)


def check(function, *inputs, **keywords):
    """Also that the inputs end up alike."""
    ours, theirs = ([x.clone() for x in inputs] for _ in range(2))
    results = torch.compile(function, backend="bmm", fullgraph=True, **keywords)(*ours)
    torch.testing.assert_close((results, ours), (function(*theirs), theirs), equal_nan=True)


def rotate(x):
    first, second = x.chunk(2, -1)
    return torch.cat([-second, first], -1)


def gate(y):
    first, second = y.chunk(2, -1)
    return first.relu() * second


def attend(q, k):
    return q @ k.repeat_interleave(3, 1).mT


def assign(x, *parts):
    y = x.new_zeros(x.shape)
    for number, columns in enumerate(parts):
        y[:, columns] = x[:, columns] * (number + 2)
    return y


# x is 24x32, w 32x32, and i has 10 indices below 24. Each has the number of its kernels.
FORMS = {
    "slices of factors": (1, lambda x, w, i: x[1:, ::2] @ w[16:, 3:]),
    "a slice of a product": (1, lambda x, w, i: (x @ w)[-1, :5] + 1),
    "flip": (1, lambda x, w, i: x.flip(0, 1) @ w),
    "a gate on halves": (1, lambda x, w, i: gate(x @ w)),
    "products in their places": (2, lambda x, w, i: torch.cat([x @ w, x[:5] @ w.T])),
    "stack": (2, lambda x, w, i: torch.stack([x * 2, x[:1] + x[1:2] + x.T.T.flip(0)], 1)),
    "rotary": (2, lambda x, w, i: (y := x @ w) * w[0] + rotate(y) * w[1]),
    "a token in front": (1, lambda x, w, i: F.layer_norm(torch.cat([w[:1], x]), [32])),
    "pad": (1, lambda x, w, i: F.pad(x, (3, -1, 0, 2), value=1) * 2),
    "reflect": (1, lambda x, w, i: F.pad(x[None], (3, 1, 2, 2), "reflect") * 2),
    "grouped heads": (1, lambda x, w, i: attend(x.view(2, 6, 2, 32), w.view(2, 2, 8, 32))),
    "embeddings and a norm": (1, lambda x, w, i: F.layer_norm(F.embedding(i, x) + w[i + 2], [32])),
    "gather": (1, lambda x, w, i: x.gather(1, i.view(5, 2)) * 2),
    "two indices": (1, lambda x, w, i: w[i[:, None], -i] + 1),
    "index_select": (1, lambda x, w, i: x.index_select(1, i.int()) + 1),
    "a causal mask": (1, lambda x, w, i: (x @ w).tril(1)),
    "positions": (1, lambda x, w, i: (torch.arange(5, 37, device=x.device) * x).cos()),
    "argmax": (1, lambda x, w, i: (x * 2).argmax(-1)),
    "var": (1, lambda x, w, i: (x + 1).var(-1)),
    "logsumexp": (1, lambda x, w, i: (x * 2).logsumexp(1)),
    "any": (1, lambda x, w, i: (x > 2).any(0)),
    "bits": (1, lambda x, w, i: ((i << 3 | 5) >> 1) % 7 - i // 3 + i.byte()),
    "a 1x1 convolution": (
        1,
        lambda x, w, i: F.conv2d(x.view(2, 32, 3, 4), w[..., None, None], w[0]),
    ),
    "patches": (
        2,
        lambda x, w, i: F.conv2d(x.view(1, 4, 12, 16), w[:32, :32].reshape(16, 4, 4, 4), stride=4),
    ),
    "index_copy_": (1, lambda x, w, i: x.index_copy_(0, i, w[:10] * 2).shape),
    "index_add_": (1, lambda x, w, i: x.index_add_(1, i // 2, w[:24, :10]).shape),
    "index_put_": (1, lambda x, w, i: x.index_put_((-i,), w[:10] + 1, accumulate=True).shape),
    # Work on a value that is repeated is done once, before.
    "one row put often": (2, lambda x, w, i: x.index_put_((-i,), w[0] + 1, accumulate=True).shape),
    "a product into a slice": (1, lambda x, w, i: x[8:].copy_(w[:16] @ w).shape),
    "a step in place": (1, lambda x, w, i: x.mul_(2).add_(w[:24]).shape),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", FORMS)
def test_a_form_takes_so_many_kernels(device, name, dynamic, counted):
    kernels, function = FORMS[name]
    x, w = integers((24, 32), device), integers((32, 32), device)
    indices = torch.randperm(24, device=device)[:10]
    check(function, x, w, indices, dynamic=dynamic)
    assert counted()["fallback_ops"] == 0
    assert dynamic or counted()["generated_calls"] == kernels


@pytest.mark.parametrize("length", [1, 5])
def test_a_cache_write_touches_only_its_rows(device, length):
    rows = 1 << 20
    storage = torch.zeros(rows, 2, 8, device=device)

    def step(cache, positions, x, w):
        cache.index_copy_(1, positions, (x @ w).view(-1, 2, 8).transpose(0, 1) * 2)
        return cache[:, :16].sum(1)

    cache = storage.transpose(0, 1)
    inputs = (
        torch.arange(3, 3 + length, device=device),
        integers((length, 4), device),
        integers((4, 16), device),
    )
    expected, version = step(cache.clone(), *inputs), cache._version
    explanation = bmm_jit.explain(step, cache, *inputs)
    (native,) = explanation.graphs[0].steps
    assert all(
        kernel.sizes[0] * kernel.sizes[1] * kernel.sizes[2] < 100 for kernel in native.kernels
    )
    torch.testing.assert_close(torch.compile(step, backend="bmm")(cache, *inputs), expected)
    assert cache._version > version


def test_an_op_of_pytorch_reads_the_cache_where_it_lies(device):
    def step(cache, positions, x):
        before = cache[0].clone()
        cache.index_copy_(0, positions, x + 1)
        return before, cache.sort(0).values * 2, cache[0] * 2

    inputs = (
        integers((64, 8), device),
        torch.tensor([0, 9], device=device),
        integers((2, 8), device),
    )
    check(step, *inputs)
    steps = bmm_jit.explain(step, *inputs).graphs[0].steps
    assert not any("copy" in step.ops[0] for step in steps if step.reason)


WRITES = {
    "shifted": lambda x, y: x[1:].copy_(x[:-1] * 1),
    "transposed": lambda x, y: x.copy_(x.T + 0),
    "its own product": lambda x, y: x.copy_(x @ x),
    "its own rows": lambda x, y: x.index_copy_(
        0, torch.arange(39, 19, -1, device=x.device), x[10:30].clone()
    ),
    "its own total": lambda x, y: x.sub_(x.amax(1, keepdim=True)),
    "swapped": lambda x, y: (kept := x.clone(), x.copy_(y), y.copy_(kept)),
    "read before and after": lambda x, y: (x * 2, x.add_(y), x * 3, y.mul_(x), y.T @ x),
    "a row of a repeat": lambda x, y: (z := (-x[:1]).expand(2, 40)).slice_scatter(
        z[1:].index_add(0, torch.zeros(2, dtype=torch.int64, device=x.device), y[:2]), 0, 1
    ),
    "twice": lambda x, y: (x[:9].zero_(), y.copy_(x), x[5:].add_(y[:35])),
}


@pytest.mark.parametrize("name", WRITES)
def test_a_write_that_meets_its_own_source(device, name):
    check(WRITES[name], integers((40, 40), device), integers((40, 40), device))


def test_of_equal_indices_the_last_wins_and_sums_keep_their_order(device):
    def function(x, i, v):
        return (x * 1).index_put((i,), v), (x * 1).index_add(0, i, v)

    x, i, v = torch.randn(9, 64), torch.randint(0, 9, (700,)), torch.randn(700, 64)
    last, total = x.clone(), x.clone()
    for place, row in zip(i, v, strict=True):
        last[place] = row
        total[place] += row
    results = torch.compile(function, backend="bmm")(x.to(device), i.to(device), v.to(device))
    torch.testing.assert_close(results, (last, total), rtol=0, atol=0, check_device=False)


def test_an_embeddings_gradient_is_summed_in_f32(device, counted):
    weight = torch.zeros(5, 32, device=device, dtype=torch.bfloat16, requires_grad=True)
    ids = torch.tensor([1] * 900 + [0] * 9, device=device)
    torch.compile(
        lambda: F.embedding(ids, weight, padding_idx=0) * 1, backend="bmm"
    )().sum().backward()
    assert weight.grad[:, 0].tolist() == [0, 900, 0, 0, 0]
    assert counted()["fallback_ops"] == 0


BAD = {
    "embedding": lambda x, i: F.embedding(i, x) * 2,
    "gather": lambda x, i: x.gather(0, i[:, None]) * 2,
    "index": lambda x, i: x[i * 7] * 2,
    "index_copy_": lambda x, i: x.index_copy_(0, i, x[:3] * 2),
    "scatter_add": lambda x, i: x.scatter_add(0, i[:, None], x * 2),
}


@pytest.mark.parametrize("index", [-1, 6, 1 << 40])
@pytest.mark.parametrize("name", BAD)
def test_an_index_out_of_range_raises_eagers_error(name, index):
    memory, indices = torch.ones(18, 4), torch.tensor([0, index, 0])
    with pytest.raises((IndexError, RuntimeError)) as expected:
        BAD[name](memory[6:12].clone(), indices)
    with pytest.raises(expected.type):
        torch.compile(BAD[name], backend="bmm")(memory[6:12], indices)
    assert memory[:6].eq(1).all()
    assert memory[12:].eq(1).all()


@pytest.mark.gpu
def test_an_index_out_of_range_fails_an_assertion_on_a_gpu():
    code = """if True:
        import torch
        x, i = torch.ones(6, 4, device="cuda"), torch.tensor([0, 6], device="cuda")
        print(torch.compile(lambda x, i: x[i] * 2, backend="bmm")(x, i))"""
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "device-side assert triggered" in process.stderr
    assert "index is in range" in process.stderr


@pytest.mark.gpu
def test_rows_past_2_to_the_31_are_right():
    def function(table, i, row):
        table.index_copy_(0, i[:1], row + 1)
        return table[i] * 2

    table = torch.zeros((1 << 22) + 3, 1024, device="cuda", dtype=torch.int8)
    i, row = (
        torch.tensor([len(table) - 1, 2], device="cuda"),
        integers((1, 1024), "cuda", torch.int8),
    )
    result = torch.compile(function, backend="bmm")(table, i, row)
    torch.testing.assert_close((result[:1], table[-1:]), (row * 2 + 2, row + 1))
    assert not table[:-1].any()


def test_a_mask_that_each_layer_builds_is_built_once(device):
    def function(x, padding):
        for _ in range(3):
            mask = padding[:, None] & torch.ones(8, 8, dtype=torch.bool, device=x.device).tril()
            x = x.masked_fill(~mask, 0).sort(-1).values
        return x

    inputs = integers((2, 8, 8), device), integers((2, 8), device) > 0
    check(function, *inputs)
    steps = bmm_jit.explain(function, *inputs).graphs[0].steps
    assert sum(step.ops.count("tril") for step in steps) == 1


def test_branches_and_nested_regions_are_compiled(device, counted):
    @torch.compiler.nested_compile_region
    def layer(x, w):
        return (x @ w).relu()

    def function(flag, x, w):
        return torch.cond(
            flag, lambda x: x @ w + 1, lambda x: x @ w.t() * 2, (layer(layer(x, w), w),)
        )

    for flag in True, False:
        check(function, torch.tensor(flag, device=device), *integers((2, 8, 8), device))
    assert (counted()["generated_calls"], counted()["fallback_ops"]) == (6, 0)


def test_all_lengths_share_a_few_plans_and_kernels(device, counted):
    def function(x, w):
        positions = torch.arange(x.shape[0], device=x.device)
        y = F.layer_norm(x @ w, [16])
        return (y @ y[-3:].T).T.masked_fill(positions % 5 == 4, -9).softmax(-1) / x.shape[0]

    compiled, w = torch.compile(function, backend="bmm", dynamic=True), integers((8, 16), device)
    for length in range(4, 4097, 31):
        x = integers((length, 8), device)
        torch.testing.assert_close(compiled(x, w), function(x, w))
    assert counted()["fallback_ops"] == 0
    assert counted()["compiles"] + counted()["disk_hits"] <= (20 if device == "cpu" else 60)


@pytest.mark.gpu
def test_nearby_classes_are_compiled_with_the_first(counted):
    def function(x, w):
        return (x @ w).softmax(0)

    compiled, w = torch.compile(function, backend="bmm"), integers((24, 40), "cuda")
    for length in 70, 90, 128, 50:
        x, before = integers((length, 24), "cuda"), counted()
        torch.testing.assert_close(compiled(x, w), function(x, w))
        assert length in (70, 90) or counted()["compiles"] == before["compiles"]


@pytest.mark.parametrize("width", [(), (1,), (3,), (8,), (40,)])
@pytest.mark.parametrize(("rows", "updates"), [(1300, 16011), (5000, 4999), (40, 300)])
def test_many_updates_keep_their_order(device, rows, updates, width, counted):
    """A third of them go to one row."""
    places = torch.randint(rows, (updates,)).masked_fill(torch.rand(updates) < 0.3, 7)
    table, values = torch.randn(rows, *width), torch.randn(updates, *width)
    added, replaced = table.numpy().copy(), table.numpy().copy()
    np.add.at(added, places.numpy(), values.numpy())
    replaced[places.numpy()] = values.numpy()

    def update(table, places, values):
        return table.index_add(0, places, values), table.index_put([places], values)

    results = torch.compile(update, backend="bmm")(*(x.to(device) for x in (table, places, values)))
    assert np.array_equal(results[0].cpu(), added)
    assert np.array_equal(results[1].cpu(), replaced)
    assert counted()["fallback_ops"] == 0


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "parts",
    [
        np.s_[1::2, ::2],
        np.s_[:5, 20:, 5:20],
        np.s_[::4, 1::4, 3::4],
        np.s_[::2, ::2],
        np.s_[:20, 12:],
        np.s_[::2, 1:16:2],
        np.s_[:16, 16::2, 17::2],
    ],
    ids=str,
)
def test_slices_that_are_assigned(device, parts, dynamic, counted):
    """They may cover all, leave some, or overlap."""
    with torch._dynamo.config.patch(specialize_int=True):
        check(lambda x: assign(x, *parts) + 1, integers((24, 32), device), dynamic=dynamic)
    assert counted()["fallback_ops"] == 0


def test_no_size_is_read_off_a_stride(device, counted):
    """Dynamo gives the first stride of `scale` the symbol of the size that equals it."""

    def function(x, scale):
        lower, square, gate = x.tril(), scale @ scale.mT, scale.sigmoid()
        y = (scale / (lower * lower + 2)).unsqueeze(1)
        return square, y, y.lerp(x, 0.25), gate.tanh()

    x = torch.randn(4, 4, dtype=torch.float64, device=device).T.requires_grad_()
    scale = x.new_ones(1).as_strided((1, 1, 1), (4, 2, 1)).requires_grad_()
    ours, eager = (
        torch.autograd.grad(sum(y.sin().sum() for y in f(x, scale)), (x, scale))
        for f in (torch.compile(function, backend="bmm", dynamic=True), function)
    )
    torch.testing.assert_close(ours, eager)
    assert counted()["fallback_ops"] == 0
