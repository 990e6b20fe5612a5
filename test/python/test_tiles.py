"""Hand-written tile kernels, and the tile level of generated ones, on a GPU and without one."""

import pytest
import torch
from programs import ROOT, run_tool

import bmm_jit

ATTENTION, GATHERED = (
    (ROOT / f"examples/tiles/{name}.mlir").read_text() for name in ("attention", "gathered")
)


@pytest.fixture(
    params=["interpreter", pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.hopper])]
)
def run(request):
    def call(text, *arguments):
        if request.param == "cuda":
            return bmm_jit.compile(text)(*(x.cuda() for x in arguments)).cpu()
        return bmm_jit.compile(text, target="sm_90a", interpret=True)(*arguments)

    return call


def test_two_chained_products(run):
    q, k, v = (torch.randn(rows, 64, dtype=torch.float16) / 2 for rows in (200, 300, 300))
    expected = (q.double() @ k.double().T).softmax(1) @ v.double()
    torch.testing.assert_close(run(ATTENTION, q, k, v), expected.half(), rtol=1e-3, atol=1e-3)


def test_gathered_rows_and_scales_in_a_stage(run):
    x, w = (torch.randint(-4, 5, shape).half() for shape in [(50, 320), (320, 64)])
    rows, scales = torch.randint(-5, 55, (100,)).int(), torch.randint(-4, 5, (5, 64)).float()
    expected = x[rows.clamp(0, 49)].float() @ (w * scales.repeat_interleave(64, 0))
    assert torch.equal(run(GATHERED, x, rows, w, scales), expected)


@pytest.mark.parametrize("fields", ["", ", split = 2"])
def test_what_bmm_opt_prints_at_the_tile_level_runs(run, fields):
    text = """func.func @main(%a: !a, %b: !b) -> !c {
      %c = bmm.matmul %a, %b : !a, !b -> !c
      return %c : !c
    }"""
    text = "!a = tensor<72x200xf16> !b = tensor<200x136xf16> !c = tensor<72x136xf32>" + text
    fused = run_tool("bmm-opt", "--bmm-fuse", input=text).stdout
    schedule = f"#bmm.schedule<family = wgmma, tile = 64x64x64, stages = 4{fields}>"
    tiles = run_tool(
        *("bmm-opt", "--bmm-schedule=target=sm_90a", "--bmm-outline", "--bmm-to-tiles"),
        input=fused.replace(" maps [", f" schedule {schedule} maps ["),
    )
    assert "tile.dot_async" in tiles.stdout, tiles.stderr
    a, b = (torch.randint(-4, 5, shape).half() for shape in [(72, 200), (200, 136)])
    assert torch.equal(run(tiles.stdout, a, b), a.float() @ b.float())


def test_a_launch_refuses_arguments_of_another_layout(run):
    q, k = torch.ones(64, 200, dtype=torch.float16).T, torch.ones(300, 64, dtype=torch.float16)
    with pytest.raises(ValueError, match="argument 0 has the stride 1, but the code was compiled"):
        run(ATTENTION, q, k, k)
