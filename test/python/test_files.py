"""The tools read .npy and .mlir files as people save them."""

import io

import numpy as np
import pytest
import torch
from programs import product, run_tool

import bmm_jit

PRODUCT = product(torch.float32)
A = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
B = np.arange(40, dtype=np.float32).reshape(2, 4, 5)


def saved(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def multiply(folder, a, b=None, source=None, name="product.mlir"):
    """Has bmm-run write the product of the bytes `a` and `b` to c.npy."""
    (folder / name).write_bytes(source or PRODUCT.encode())
    (folder / "a.npy").write_bytes(a)
    (folder / "b.npy").write_bytes(b or saved(B))
    flags = ("--target=cpu", "--input=a.npy", "--input=b.npy", "-o", "c.npy")
    return run_tool("bmm-run", name, *flags, cwd=folder)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_npy_in_any_order(dtype, order, version, tmp_path):
    done = multiply(tmp_path, saved(A.astype(dtype, order), version))
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "c.npy"), A @ B, strict=True)


@pytest.mark.parametrize(
    ("dtype", "stored"),
    [(torch.float16, ">f2"), (torch.bfloat16, ">f4"), (torch.float64, ">f8")],
)
def test_npy_of_other_types(dtype, stored, tmp_path):
    a, b = (saved((x % 3).astype(stored)) for x in (A, B))
    assert multiply(tmp_path, a, b, product(dtype).encode()).returncode == 0
    expected = ((A % 3) @ (B % 3)).astype(stored[1:])
    np.testing.assert_array_equal(np.load(tmp_path / "c.npy"), expected, strict=True)


def widen(element):
    return f"""
    func.func @main(%x: tensor<4x{element}>) -> (tensor<4xf32>, tensor<4x{element}>) {{
      %y = bmm.pointwise(%x) : (tensor<4x{element}>) -> tensor<4xf32> {{
      ^bb0(%a: {element}):
        %r = arith.extf %a : {element} to f32
        bmm.yield %r : f32
      }}
      return %y, %x : tensor<4xf32>, tensor<4x{element}>
    }}"""


NARROW = {"f8E4M3FN": "float8_e4m3fn", "f8E5M2": "float8_e5m2", "bf16": "bfloat16"}


@pytest.mark.parametrize("element", NARROW)
@pytest.mark.parametrize("stored", [*NARROW.values(), "float32"])
def test_npy_of_types_that_numpy_lacks(element, stored, tmp_path):
    ml_dtypes = pytest.importorskip("ml_dtypes")
    x = np.float32([1.5, -0.25, 48, 0])
    np.save(tmp_path / "x.npy", x.astype(getattr(ml_dtypes, stored, stored)))
    flags = ("--target=cpu", "--input=x.npy", "-o", "wide.npy", "-o", "same.npy")
    done = run_tool("bmm-run", "-", *flags, input=widen(element), cwd=tmp_path)
    if stored not in (NARROW[element], "float32"):
        assert (done.returncode, f"but {element} needs" in done.stderr) == (1, True)
        return
    assert done.returncode == 0, done.stderr
    for name in ("wide.npy", "same.npy"):
        np.testing.assert_array_equal(np.load(tmp_path / name), x, strict=True)


def with_shape(text):
    return saved(A).replace(b"(2, 3, 4), }".ljust(len(text) + 3), text + b", }")


BAD_NPY = {
    "not a .npy file": b"PK\x03\x04",
    "truncated in its header": saved(A)[:40],
    "truncated: its shape needs 96 bytes, but it has 95": saved(A)[:-1],
    "it holds '<f8', but f32 needs '<f4'": saved(A.astype(np.float64)),
    "it holds '|O'": saved(A).replace(b"'<f4'", b"'|O' "),
    "the header is malformed": with_shape(b"(2, -3, 4)"),
    "its shape is too large": with_shape(b"(0, 4611686018427387904, 4611686018427387904)"),
    "format version 4": saved(A).replace(b"NUMPY\x01", b"NUMPY\x04"),
}


@pytest.mark.parametrize("message", BAD_NPY)
def test_a_bad_npy_is_named_and_no_output_is_lost(message, tmp_path):
    (tmp_path / "c.npy").write_text("earlier")
    done = multiply(tmp_path, BAD_NPY[message])
    assert (done.returncode, "'a.npy': " in done.stderr) == (1, True), done.stderr
    assert message in done.stderr
    assert (tmp_path / "c.npy").read_text() == "earlier"


HABITS = {
    "crlf": lambda text: (f"// A comment\n{text}\n").replace("\n", "\r\n"),
    "byte_order_mark": lambda text: "\ufeff" + text,
    "cr": lambda text: f"// A comment\n{text}".replace("\n", "\r"),
    "tabs": lambda text: text.replace("  ", "\t"),
    "comment_with_no_last_newline": lambda text: f"// größe 行列\n{text} // конец",
}


@pytest.mark.parametrize("habit", HABITS)
def test_mlir_as_editors_save_it(habit, tmp_path):
    source, name = HABITS[habit](PRODUCT), "größe 行列.mlir"
    done = multiply(tmp_path, saved(A), source=source.encode(), name=name)
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "c.npy"), A @ B)
    np.testing.assert_array_equal(bmm_jit.compile(source)(A, B), A @ B)
    printed = run_tool("bmm-opt", tmp_path / name).stdout
    assert "bmm.batch_matmul" in printed
    assert printed == run_tool("bmm-opt", input=PRODUCT).stdout


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_mlir_as_powershell_redirects_it(encoding, tmp_path):
    source = f"\ufeff// größe\n{PRODUCT}\n".replace("\n", "\r\n").encode(encoding)
    assert multiply(tmp_path, saved(A), source=source).returncode == 0
    np.testing.assert_array_equal(np.load(tmp_path / "c.npy"), A @ B)
    np.testing.assert_array_equal(bmm_jit.compile(source)(A, B), A @ B)
    with pytest.raises(bmm_jit.CompileError, match="begins as UTF-16 does, but is not that"):
        bmm_jit.compile(source[:-1])
