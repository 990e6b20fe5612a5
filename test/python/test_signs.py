"""A tensor is refused if the program would read its sign otherwise."""

import numpy as np
import pytest
from programs import run_tool

import bmm_jit

PRODUCT = """
func.func @main(%a: tensor<1x1xi8>, %b: tensor<1x1xi8>) -> tensor<1x1xi32> {
  %c = bmm.matmul %a, %b : tensor<1x1xi8>, tensor<1x1xi8> -> tensor<1x1xi32>
  return %c : tensor<1x1xi32>
}"""


def pointwise(body, element="i8"):
    return f"""
    func.func @main(%x: tensor<1x1x{element}>) -> tensor<1xf32> {{
      %flat = bmm.reshape %x : tensor<1x1x{element}> -> tensor<1x{element}>
      %y = bmm.pointwise(%flat) : (tensor<1x{element}>) -> tensor<1xf32> {{
      ^bb0(%a: {element}):
        {body}
        bmm.yield %r : f32
      }}
      return %y : tensor<1xf32>
    }}"""


@pytest.fixture(params=["jit", "artifact"])
def build(request, tmp_path):
    def ahead_of_time(text):
        flags = ["--target=cpu", "--emit=artifact", "-o", tmp_path / "program.bmm"]
        assert run_tool("bmm-run", "-", *flags, input=text).returncode == 0
        return bmm_jit.load(tmp_path / "program.bmm")

    return bmm_jit.compile if request.param == "jit" else ahead_of_time


def test_a_product_reads_signed_factors(build):
    program, one = build(PRODUCT), np.int8([[1]])
    with pytest.raises(bmm_jit.ArgumentError, match=r"argument 0 .* uint8, but .* as signed"):
        program(np.uint8([[200]]), one)
    assert program(np.int8([[-56]]), one) == -56


# Each has the results for the bits of 200 as unsigned and as signed, or None for a refusal.
READINGS = {
    "signed": ("%r = arith.sitofp %a : i8 to f32", None, -56),
    "unsigned": ("%r = arith.uitofp %a : i8 to f32", 200, None),
    "widened": ("%w = arith.extui %a : i8 to i32  %r = arith.sitofp %w : i32 to f32", 200, None),
    "low_nibble": (
        "%m = arith.constant 15 : i8 %n = arith.andi %a, %m : i8 %r = arith.sitofp %n : i8 to f32",
        8,
        8,
    ),
    "both_ways": (
        "%s = arith.sitofp %a : i8 to f32  %u = arith.uitofp %a : i8 to f32"
        "  %r = arith.addf %s, %u : f32",
        144,
        144,
    ),
}


@pytest.mark.parametrize("name", READINGS)
def test_only_a_sign_that_shows_in_the_result_is_checked(build, name):
    body, *results = READINGS[name]
    program = build(pointwise(body))
    for dtype, expected in zip([np.uint8, np.int8], results, strict=True):
        x = np.uint8([[200]]).view(dtype)
        if expected is None:
            with pytest.raises(bmm_jit.ArgumentError, match="has the wrong dtype"):
                program(x)
        else:
            assert program(x) == expected


def test_wider_integers_have_signs_too():
    program = bmm_jit.compile(pointwise("%r = arith.sitofp %a : i32 to f32", "i32"))
    with pytest.raises(bmm_jit.ArgumentError, match="uint32, but the program reads it as signed"):
        program(np.uint32([[1 << 31]]))


def test_bmm_run_checks_files_and_draws_what_the_program_reads(tmp_path):
    np.save(tmp_path / "a.npy", np.uint8([[200]]))
    done = run_tool("bmm-run", "-", "--target=cpu", f"--input={tmp_path}/a.npy", input=PRODUCT)
    assert (done.returncode, "reads it as signed" in done.stderr) == (1, True)
    unsigned = pointwise(READINGS["unsigned"][0])
    assert run_tool("bmm-run", "-", "--target=cpu", "--check", input=unsigned).returncode == 0
