"""Past a limit of fusion a graph is split; past one of input it is refused. See docs/limits.md."""

import random
import resource
import subprocess
import sys

import numpy as np
import pytest
import torch
from programs import integers, product, run_tool

import bmm_jit
from bmm_jit import _ir

MIB = 1 << 20
PRODUCT = product(torch.float32)


def add(f, *inputs):
    return f.pointwise(inputs, inputs[0].shape, lambda _, values: sum(values[1:], values[0]))


def run(f, results, *arguments):
    """The results, and the number of fused ops. The code must assemble for Hopper too."""
    text = f.finish(results)
    done = run_tool("bmm-run", "-", "--target=sm_90a", "--emit=cubin", input=text, errors="replace")
    assert done.returncode == 0, done.stderr
    program = bmm_jit.compile(text)
    return program(*arguments), len(program.describe(*arguments))


def test_a_long_epilogue_is_split(device):
    f, a = _ir.Function(), integers((40, 40), torch.float32, device)
    x = f.argument(a.shape, "f32")
    y = f.matmul(x, x, "f32")
    for _ in range(1100):
        y = add(f, y, x)
    result, ops = run(f, [y], a)
    assert torch.equal(result, a @ a + 1100 * a)
    assert ops >= 3


def test_many_inputs_are_split(device):
    f, arguments = _ir.Function(), integers((40, 24, 24), torch.float32, device)
    x, *others = (f.argument((24, 24), "f32") for _ in arguments)
    y = f.matmul(x, x, "f32")
    for other in others:
        y = add(f, y, other)
    result, ops = run(f, [y], *arguments)
    assert torch.equal(result, arguments[0] @ arguments[0] + arguments[1:].sum(0))
    assert ops >= 3


def test_many_outputs_are_split(device):
    f, a = _ir.Function(), integers((512, 512), torch.float16, device).clamp(-1, 1)
    x = f.argument(a.shape, "f16")
    y = f.matmul(x, x, "f16")
    outputs = [f.pointwise([y], y.shape, lambda _, v, i=i: v[0] + i) for i in range(1, 41)]
    results, ops = run(f, outputs, a)
    exact = (a.float() @ a.float()).half()
    assert all(torch.equal(result, exact + i) for i, result in enumerate(results, 1))
    assert ops > 1


def shuffled_sum(count, rank, together):
    """Each term has another order of dimensions, so that no two loops can be merged."""
    f, draw = _ir.Function(), random.Random(0)
    orders = [draw.sample(range(rank), rank) for _ in range(count)]
    x = f.argument((2,) * rank, "f32")
    terms = [f.transpose(x, order) for order in orders]
    while len(terms) > 1:
        terms[:together] = [add(f, *terms[:together])]
    return f, terms, orders


def test_many_strides_are_split(device):
    f, results, orders = shuffled_sum(14, 16, together=2)
    x = torch.randint(8, (2,) * 16).float()
    result, ops = run(f, results, x.to(device))
    assert torch.equal(result.cpu(), sum(x.permute(order) for order in orders))
    assert ops == 1

    f, results, _ = shuffled_sum(14, 36, together=2)
    done = run_tool("bmm-run", "-", "--target=sm_90a", "--emit=ptx", input=f.finish(results))
    assert (done.returncode, done.stdout.count(".entry")) == (0, 2), done.stderr


def test_one_op_with_too_many_strides_is_refused_for_a_gpu():
    f, results, _ = shuffled_sum(16, 36, together=16)
    done = run_tool("bmm-run", "-", "--target=sm_90a", "--emit=ptx", input=f.finish(results))
    assert done.returncode == 1
    assert "but a GPU kernel's parameters may take 4096" in done.stderr


def dimensions(f, x, count):
    return f.reshape(add(f, *[f.reshape(x, (2, *[1] * (count - 2), 2))] * 2), x.shape), 2


def tensors(f, x, count):
    return add(f, *[x] * (count - 1)), count - 1


def scalar_ops(f, x, count):
    return f.pointwise([x], x.shape, lambda _, v: sum(v * count, v[0])), count + 1


def views(f, x, count):
    for _ in range(count):
        x = f.transpose(x, [1, 0])
    return x, 1


@pytest.mark.parametrize(
    ("build", "limit", "what"),
    [
        (dimensions, 64, "dimensions of a tensor"),
        (tensors, 64, "operands and results of one op"),
        (scalar_ops, 2048, "scalar ops in one op"),
        (views, 256, "views and index ops in a row"),
    ],
)
def test_a_limit_can_be_reached_and_not_passed(device, build, limit, what):
    """`build` gives a multiple of its argument, and the factor."""
    f, x = _ir.Function(), integers((2, 2), torch.float32, device)
    result, factor = build(f, f.argument(x.shape, "f32"), limit)
    assert torch.equal(run(f, [result], x)[0], x * factor)

    f = _ir.Function()
    result, _ = build(f, f.argument(x.shape, "f32"), limit + 1)
    with pytest.raises(bmm_jit.CompileError, match=f"{what} are too many; the limit is {limit}"):
        bmm_jit.compile(f.finish([result]))


def test_the_most_scalar_ops_may_all_be_long_functions(device):
    def power(_, values):
        x, exponent = values
        for _ in range(2000):
            x = x.apply("math.powf", exponent)
        return x

    f, x = _ir.Function(), torch.rand(2, 40, 40, device=device)
    x[1] = 1 - x[1] / 2000
    result = f.pointwise([f.argument((40, 40), "f32") for _ in x], (40, 40), power)
    expected = x[0].double() ** x[1].double() ** 2000
    torch.testing.assert_close(run(f, [result], *x)[0].double(), expected, rtol=2e-4, atol=0)


@pytest.mark.parametrize("tool", ["bmm-opt", "bmm-run"])
def test_a_huge_rank_is_refused_before_it_is_parsed(tool):
    t = f"tensor<{'1x' * 100_000}f32>"
    done = run_tool(tool, "-", input=f"func.func @main(%x: {t}) -> {t} {{ nonsense }}")
    assert "100000 dimensions of a tensor are too many; the limit is 64" in done.stderr


def test_an_op_that_no_kernel_holds_is_an_error_in_bmm_opt():
    f = _ir.Function()
    text = f.finish([add(f, *(f.argument((8, 8), "f64") for _ in range(200)))])
    done = run_tool("bmm-opt", "--bmm-pipeline=target=sm_90a", input=text)
    assert done.returncode == 1
    assert "201 operands and results of one op are too many" in done.stderr


NESTS = {
    "attributes": lambda n: f"module attributes {{a.b = {'[' * n}{']' * n}}} {{ {PRODUCT} }}",
    "types": lambda n: f"module attributes {{a.b = {'tuple<' * n}f32{'>' * n}}} {{ {PRODUCT} }}",
    "regions": lambda n: f"{PRODUCT} {'module {' * n}{'}' * n}",
}


@pytest.mark.parametrize("kind", NESTS)
def test_deep_nesting_is_refused(kind):
    a = np.ones((1, 2, 2), np.float32)
    assert (bmm_jit.compile(NESTS[kind](255))(a, a) == 2).all()
    message = "error: brackets are nested more than 256 deep"
    with pytest.raises(bmm_jit.CompileError, match=message):
        bmm_jit.compile(NESTS[kind](100_000))
    for tool in ("bmm-opt", "bmm-run"):
        done = run_tool(tool, "-", input=NESTS[kind](100_000))
        assert (done.returncode, message in done.stderr) == (1, True)


def test_brackets_in_comments_and_strings_do_not_nest():
    text = f'// {"(" * 300}\nmodule attributes {{a.b = "\\"{"[" * 300}"}} {{ {PRODUCT} }}'
    a = np.ones((1, 2, 2), np.float32)
    assert (bmm_jit.compile(text)(a, a) == 2).all()


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (512 * MIB, 512 * MIB))


@pytest.mark.parametrize("tool", ["bmm-opt", "bmm-run"])
def test_a_long_source_is_refused_under_a_memory_cap(tool, tmp_path):
    with (tmp_path / "huge.mlir").open("wb") as file:
        file.truncate(8 << 30)
    with subprocess.Popen(["yes", "// and so on"], stdout=subprocess.PIPE) as endless:
        for source in (tmp_path / "huge.mlir", "-"):
            done = run_tool(tool, source, stdin=endless.stdout, preexec_fn=cap_memory)
            assert done.returncode == 1
            assert "the source is longer than 64 MiB" in done.stderr


def test_the_longest_source():
    a = np.ones((1, 2, 2), np.float32)
    longest = (PRODUCT + "//").ljust(64 * MIB)
    assert (bmm_jit.compile(longest)(a, a) == 2).all()
    with pytest.raises(bmm_jit.CompileError, match="the source is longer than 64 MiB"):
        bmm_jit.compile(longest + " ")


def test_data_beyond_a_memory_cap_are_an_error_in_bmm_run():
    flags = ["--target=cpu", "--input=1x16384x8192", "--input=1x8192x8"]
    done = run_tool("bmm-run", "-", *flags, input=PRODUCT, preexec_fn=cap_memory)
    assert (done.returncode, "memory" in done.stderr, "bug" in done.stderr) == (1, True, False)


CAPPED = f"""
import resource, numpy as np, bmm_jit
bmm_jit.set_num_threads(64)
program, a = bmm_jit.compile({PRODUCT!r}), np.ones((1, 1024, 1024), np.float32)
program.prepare(a, a)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (16 << 20), -1))
try:
    program(a, a)
except bmm_jit.Error as error:
    print(error)
resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
assert (program(a, a) == 1024).all()
"""


def test_no_memory_for_scratch_is_an_error_and_the_next_call_works():
    done = subprocess.run([sys.executable, "-c", CAPPED], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "bytes of scratch memory" in done.stdout


@pytest.mark.gpu
def test_a_full_gpu_is_pytorchs_error_and_the_next_call_works():
    program, column = bmm_jit.compile(PRODUCT), torch.ones(1, 1 << 19, 1, device="cuda")
    with pytest.raises(torch.OutOfMemoryError):
        program(column, column.mT)
    assert program(column.mT, column).item() == 1 << 19


@pytest.fixture(scope="module", params=["jit", "artifact"])
def build(request, tmp_path_factory):
    def ahead_of_time(text):
        path = tmp_path_factory.mktemp("artifact") / "program.bmm"
        done = run_tool("bmm-run", "-", "--target=cpu", "--emit=artifact", "-o", path, input=text)
        assert done.returncode == 0, done.stderr
        return bmm_jit.load(path)

    return bmm_jit.compile if request.param == "jit" else ahead_of_time


def claim(shape, strides=None):
    """An array that says it is larger than its memory. Nothing may read it."""
    strides = strides or [4 * int(np.prod(shape[dim + 1 :])) for dim in range(len(shape))]
    return np.lib.stride_tricks.as_strided(np.ones(4, np.float32), shape, strides)


def test_sizes_that_overflow_are_refused(build):
    program, small = build(PRODUCT), claim((1, 2, 2))
    for a, b, message in [
        (claim((1, 1 << 50, 2)), small, r"argument 0 has or spans more than 2\^48 elements"),
        (small, claim((1, 2, 2), (0, -(1 << 62), 4)), "argument 1 has or spans more than"),
        (claim((1, 1 << 31, 1)), claim((1, 1, 1 << 31)), r"overflow|more than 2\^48 elements"),
    ]:
        with pytest.raises(bmm_jit.ArgumentError, match=message):
            program(a, b)


def resized(op, change):
    t = "tensor<?xf32>"
    return f"""
    func.func @main(%x: {t}, %y: {t}) -> {t} {{
      %zero = arith.constant 0 : index
      %change = arith.constant {change} : index
      %length = tensor.dim %y, %zero : {t}
      %size = arith.addi %length, %change : index
      %z = {op}
      return %z : {t}
    }}"""


@pytest.mark.parametrize("view", ["broadcast %x [0]", "reshape %x"])
def test_a_view_that_folds_away_still_checks_its_size(build, view):
    program = build(resized(f"bmm.{view} sizes(%size) : tensor<?xf32> -> tensor<?xf32>", 1))
    x = np.arange(5, dtype=np.float32)
    np.testing.assert_array_equal(program(x, x[:4]), x)
    with pytest.raises(bmm_jit.ArgumentError, match=r"5\D+6"):
        program(x, x)


def test_a_negative_size_is_refused(build):
    program = build(resized("tensor.empty(%size) : tensor<?xf32>", -9))
    with pytest.raises(bmm_jit.ArgumentError, match="is negative"):
        program(*[np.ones(5, np.float32)] * 2)
