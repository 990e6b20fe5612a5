"""Every core of the cpu family computes exactly the integer product, on every target."""

import importlib
import itertools
import os
import platform
import random
import re
import subprocess

import pytest
import torch
from hosts import beside_a_guard_page, runs_here
from programs import ROOT, check_layer, check_product, integers, product, run_tool
from schedules import schedule

import bmm_jit

f16, bf16, f32, f64 = torch.float16, torch.bfloat16, torch.float32, torch.float64
ORDERS = list(itertools.product(["", "transposed"], repeat=2))


@pytest.fixture(params=["cpu", "cpu_avx2", "cpu_avx512"])
def target(request):
    if not runs_here(request.param):
        pytest.skip(f"this CPU cannot run {request.param}")
    return request.param


def operands(sizes, dtype, lhs="", rhs=""):
    batch, m, n, k = sizes
    return integers((batch, m, k), dtype, "cpu", lhs), integers((batch, k, n), dtype, "cpu", rhs)


def candidates(a, b, target):
    program = bmm_jit.compile(product(a.dtype), target=target)
    return [candidate["schedule"] for candidate in program.describe(a, b)[0]["candidates"]]


@pytest.mark.parametrize("dtype", [f32, bf16, f16, f64], ids=str)
@pytest.mark.parametrize(
    ("fields", "lhs", "rhs"),
    [
        ("tile = 2x16x1, block = 48x32x32", "transposed", "padded"),
        ("tile = 2x16x1, block = 48x32x32, pack = both", "transposed", "transposed"),
        ("tile = 2x8x1, block = 16x24x48, pack = rhs, swap = true", "offset", "strided"),
        ("tile = 2x2x8, block = 16x4x64, split = 2", "padded", "transposed offset"),
        ("tile = 3x2x8, block = 48x6x32, pack = both, swap = true", "strided", ""),
    ],
)
def test_many_bands_passes_and_panels(target, fields, lhs, rhs, dtype):
    a, b = operands((2, 101, 77, 139), dtype, lhs, rhs)
    check_layer(a, b, rhs, schedule=schedule("cpu", fields), target=target)


@pytest.mark.parametrize(("lhs", "rhs"), [*ORDERS, ("strided", "strided")])
def test_bf16_pairs_with_an_odd_k(lhs, rhs):
    if not runs_here("cpu_avx512_bf16"):
        pytest.skip("this CPU has no bf16 dot instruction")
    for pack in ["both", "rhs"][: 1 if lhs else 2]:
        chosen = schedule("cpu", f"tile = 4x32x2, block = 16x64x64, pack = {pack}")
        for k in (2, 131, 192):
            a, b = operands((2, 37, 83, k), bf16, f"{lhs} padded", f"{rhs} padded")
            check_product(a, b, schedule=chosen)


@pytest.mark.parametrize(
    ("sizes", "dtype", "lhs", "rhs"),
    [
        ((37, 3, 3, 3), f32, "", ""),
        ((37, 2, 5, 4), bf16, "transposed", "offset"),
        ((37, 4, 1, 4), f64, "", ""),
        ((37, 1, 1, 7), f16, "strided", ""),
        ((1, 1003, 3, 3), f32, "", "transposed"),
        ((3, 45, 2, 5), f32, "offset", ""),
    ],
    ids=str,
)
def test_tiny_matrices_across_the_batch(target, sizes, dtype, lhs, rhs):
    chosen = schedule("cpu", "tile = 1x1x1, stages = 8")
    a, b = operands(sizes, dtype, lhs, rhs)
    check_product(a, b, schedule=chosen, target=target)
    check_layer(a, b, schedule=chosen, target=target)


@pytest.mark.parametrize("seed", range(15))
def test_random_candidates(target, seed):
    draw = random.Random(f"{target}{seed}")
    extents = [1, 2, 3, 5, 12, 16, 17, 33, 48, 70, 129, 300]
    sizes = (draw.choice([1, 3, 19]), *draw.choices(extents, k=2), draw.choice([*extents, 2100]))
    layouts = draw.choices(["", "", "transposed", "transposed offset", "padded", "strided"], k=2)
    a, b = operands(sizes, draw.choice([f32, f32, bf16, f16, f64]), *layouts)
    check_layer(a, b, draw.choice(["", "transposed", "offset"]), target=target)
    for chosen in draw.choices(candidates(a, b, target), k=2):
        check_product(a, b, schedule=chosen, target=target)


def test_single_bf16_elements_need_no_library(target):
    a, b = operands((1, 17, 1, 40), bf16, "strided", "padded")
    check_layer(a, b, "transposed", target=target)
    a, b = operands((3, 17, 12, 40), bf16)
    check_layer(a, b[:, :, :1].expand_as(b), "strided", target=target)


@pytest.mark.parametrize("dtype", [f32, bf16], ids=str)
@pytest.mark.parametrize("sizes", [(2, 13, 35, 37), (1, 50, 3, 131), (21, 3, 3, 3)], ids=str)
def test_tails_read_nothing_past_the_end(target, sizes, dtype):
    for order in ("", "transposed"):
        a, b = map(beside_a_guard_page, operands(sizes, dtype, "", order))
        check_product(a, b, target=target)


def test_an_infinity_stays_in_its_row_and_column(target):
    for dtype, sizes in itertools.product([f32, bf16], [(2, 9, 21, 35), (20, 3, 3, 3)]):
        a, b = (x.abs() + 1 for x in operands(sizes, dtype))
        a[0, -1, -1] = b[1, -1, -1] = torch.inf
        check_product(a, b, target=target)


def test_new_sizes_need_few_new_binaries(counted):
    program, weights = bmm_jit.compile(product(f32)), torch.ones(1, 1024, 512).mT
    for m in random.Random(0).sample(range(64, 4096), 40):
        program.prepare(torch.empty(1, m, 512), weights)
    assert counted()["compiles"] <= 8


def test_the_cache_is_keyed_on_features(tmp_path):
    if not runs_here("cpu_avx512"):
        pytest.skip("this CPU cannot run both targets")
    source = tmp_path / "product.mlir"
    source.write_text(product(f32).replace("?", "40"))
    environment = {"BMM_CACHE_DIR": str(tmp_path / "cache"), "BMM_LOG": "1"}

    def compiles(target):
        flags = [f"--target={target}", "--check", "--schedule=" + schedule("cpu", "tile = 2x8x1")]
        done = run_tool("bmm-run", source, *flags, env=environment)
        assert done.returncode == 0, done.stderr
        return "compiled" in done.stderr

    assert [compiles(target) for target in ["cpu_avx512", "cpu_avx2"] * 2] == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("tile = 4x16x1, workers = 2x1x1", "no workers"),
        ("tile = 4x16x3", "K is a power of two"),
        ("tile = 4x12x1, pack = rhs", "a power of two or whole vectors"),
        ("tile = 1x9x8, pack = rhs", "at most the lanes"),
        ("tile = 4x16x2, pack = both", "only for whole vectors of bf16"),
        ("tile = 8x16x1", "needs 19 vector registers, but cpu_avx2 has 16"),
        ("tile = 2x2x8", "cannot read the rhs in place"),
        ("tile = 4x16x1, block = 4096x4096x64", "more than 16 MiB"),
        ("stages = 4", "tiny matrices of static sizes"),
    ],
)
def test_an_illegal_schedule_is_refused(fields, message):
    program = bmm_jit.compile(product(f32), schedule=schedule("cpu", fields), target="cpu_avx2")
    with pytest.raises(bmm_jit.CompileError, match=message):
        program.describe(*operands((2, 40, 40, 40), f32))


def test_tiny_matrices_cannot_be_split():
    program = bmm_jit.compile(product(f32), schedule=schedule("cpu", "stages = 4, split = 2"))
    with pytest.raises(bmm_jit.CompileError, match="no split"):
        program.describe(*operands((40, 3, 3, 8), f32))


def test_another_architecture_is_refused():
    foreign = "cpu_neon" if platform.machine() == "x86_64" else "cpu_avx2"
    with pytest.raises(bmm_jit.CompileError, match="not this machine's architecture"):
        bmm_jit.compile(product(f32), target=foreign)(*operands((1, 4, 4, 4), f32))


def list_inner_loops(path):
    """The instructions of each loop of an object that holds no other."""
    listing = subprocess.check_output(
        ["llvm-objdump-22", "-d", "--no-show-raw-insn", path], text=True
    )
    code = [
        (int(at, 16), text) for at, text in re.findall(r"^ *([0-9a-f]+):\s+(.*)", listing, re.M)
    ]
    jumps = ((at, re.match(r"(j|b\.|cb|tb)\w+\s.*0x([0-9a-f]+)", text)) for at, text in code)
    loops = [(int(jump[2], 16), at) for at, jump in jumps if jump and int(jump[2], 16) <= at]
    for first, last in loops:
        if not any(first <= a and b < last for a, b in loops):
            yield [text for at, text in code if first <= at <= last]


def multiplies(instruction):
    return "fm" in instruction or "dpbf16" in instruction


@pytest.mark.parametrize(
    "isa", ["cpu_avx2", "cpu_avx512_bf16"] if platform.machine() == "x86_64" else ["cpu_neon"]
)
@pytest.mark.parametrize("layout", ["nn", "nt", "tn"])
@pytest.mark.parametrize("sizes", ["1x385x390x384:f32", "1x385x12x384:f32", "3x50x390x384:bf16"])
def test_no_tile_that_may_be_chosen_spills_in_its_main_loop(
    isa, sizes, layout, tmp_path, monkeypatch
):
    """Each tile that is rated near the best, with each choice of what is packed."""
    monkeypatch.syspath_prepend(ROOT / "tools/bench")
    problem = importlib.import_module("problems").parse(f"{sizes}:{layout}")
    row = {"problem": str(problem), "target": f'#bmm.target<name = "{isa}">', "us": {}}
    text = importlib.import_module("fit").describe(row)["text"]
    (op,) = bmm_jit.compile(problem.text(), target=isa).describe(*problem.inputs("cpu"))
    kinds = {
        re.sub(r"(block|split) = \w+,? ?", "", x["schedule"]): x["schedule"]
        for x in op["candidates"][::-1]
        if x["estimate_us"] < 1.1 * op["candidates"][0]["estimate_us"]
    }
    for number, chosen in enumerate(kinds.values()):
        (folder := tmp_path / str(number)).mkdir()
        settings = {"BMM_DUMP_DIR": str(folder), "BMM_CACHE_DIR": str(folder / "cache")}
        flags = f"--target={isa}", f"--schedule={chosen}", "--emit=artifact", "-o", folder / "out"
        assert not run_tool("bmm-run", "-", *flags, input=text, env=os.environ | settings).stderr
        loops = [loop for kernel in folder.glob("*.o") for loop in list_inner_loops(kernel)]
        main = max(loops, key=lambda loop: (sum(map(multiplies, loop)), -len(loop)))
        assert any(map(multiplies, main)), chosen
        assert not [
            x for x in main if re.search(r"[yz]mm.*\(%rsp\)|\(%rsp\).*[yz]mm|q\d.*\[sp", x)
        ], chosen


@pytest.mark.parametrize("depth", [689, 2000])
def test_the_error_of_a_product_does_not_grow_with_its_pass(depth):
    chosen = schedule("cpu", "tile = 4x16x1, block = 768x64x2048")
    program = bmm_jit.compile(product(f32), schedule=chosen)

    def measure(k):
        a, b = torch.randn(1, 64, k), torch.randn(1, k, 64)
        exact = a.double() @ b.double()
        return (program(a, b) - exact).norm() / exact.norm()

    assert measure(depth) < 1.2 * measure(256)
