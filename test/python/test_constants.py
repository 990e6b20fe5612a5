"""A function's constant tensors are weights of its program, and of its artifact."""

import numpy as np
import pytest
import torch
from programs import run_tool

import bmm_jit

W = np.random.default_rng(0).integers(0, 256, (64, 256), np.uint8)
LAYER = f"""!x = tensor<?x64xf32> !y = tensor<?x256xf32>
func.func @main(%x: !x) -> !y {{
  %bytes = arith.constant dense<"0x{W.tobytes().hex()}"> : tensor<64x256xi8>
  %w = bmm.pointwise(%bytes) : (tensor<64x256xi8>) -> tensor<64x256xf32> {{
  ^bb0(%byte: i8):
    %wide = arith.uitofp %byte : i8 to f32
    bmm.yield %wide : f32
  }}
  %y = bmm.matmul %x, %w : !x, tensor<64x256xf32> -> !y
  return %y : !y
}}"""


def check(program, device):
    for rows in 1, 33:
        x = torch.randint(-3, 4, (rows, 64)).float()
        expected, out = x @ torch.from_numpy(W).float(), torch.empty(rows, 256, device=device)
        assert torch.equal(program(x.to(device)).cpu(), expected)
        program(x.to(device), out=out)
        assert torch.equal(out.cpu(), expected)
    with pytest.raises(bmm_jit.ArgumentError, match="takes 1 arguments, but got 2"):
        program(out, out)


@pytest.mark.parametrize("size_classes", [False, True])
def test_in_the_jit(size_classes, device):
    check(bmm_jit.compile(LAYER, size_classes=size_classes), device)


def test_an_artifact_has_them_once_for_all_targets(tmp_path, device):
    source, path = tmp_path / "layer.mlir", tmp_path / "layer.bmm"
    source.write_text(LAYER)
    assert "matches the interpreter" in run_tool("bmm-run", source, "--check").stdout
    run_tool("bmm-run", source, "--target=cpu,sm_80", "--emit=artifact", "-o", path)
    assert path.read_bytes().count(W.tobytes()) == 1
    check(bmm_jit.load(path), device)
    assert run_tool("bmm-run", path, "--input=3x64").stdout == "result 0: tensor<3x256xf32>\n"
