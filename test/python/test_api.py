"""bmm_jit.compile, as a user of NumPy, PyTorch or CuPy meets it."""

import ctypes
import importlib.util
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from programs import integers, layer, product

import bmm_jit

PRODUCT = product(torch.float32)
A = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
B = np.arange(40, dtype=np.float32).reshape(2, 4, 5)

# Runs one product, and prints stats() as its last line.
JOB = f"""
import json, numpy, bmm_jit
ones = numpy.ones((2, 3, 3), numpy.float32)
assert (bmm_jit.compile({PRODUCT!r})(ones, ones) == 3).all()
print(json.dumps(bmm_jit.stats()))
"""


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_numpy_arrays_in_any_layout():
    program = bmm_jit.compile(PRODUCT)
    frozen = A.copy()
    frozen.flags.writeable = False
    for a in (A, np.asfortranarray(A), A[::-1, :, ::-1], np.broadcast_to(A[0, 0], A.shape), frozen):
        np.testing.assert_array_equal(program(a, B), a @ B, strict=True)


def test_results_come_from_the_first_arguments_library():
    program = bmm_jit.compile(PRODUCT)
    assert isinstance(program(A, torch.from_numpy(B)), np.ndarray)
    assert torch.equal(program(torch.from_numpy(A), B), torch.from_numpy(A @ B))


def test_several_results_are_a_tuple(device):
    a, b = (integers((2, 8, 8), torch.bfloat16, device) for _ in range(2))
    y, positive = bmm_jit.compile(layer(torch.bfloat16))(a, b, b[0, 0], a)
    assert (y.device.type, positive.dtype) == (device, torch.bool)
    assert torch.equal(y, a @ b + b[0, 0] + a)


@pytest.mark.gpu
def test_cupy_on_its_current_stream():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        result = bmm_jit.compile(PRODUCT)(cupy.asarray(A), cupy.asarray(B))
        assert isinstance(result, cupy.ndarray)
        np.testing.assert_array_equal(result.get(), A @ B)


@pytest.mark.gpu
def test_a_call_waits_for_the_stream_of_a_second_library():
    cupy = pytest.importorskip("cupy")
    program, a, b = bmm_jit.compile(PRODUCT), cupy.asarray(A), torch.zeros(B.shape, device="cuda")
    source = torch.from_numpy(B).cuda()
    program(a, source)
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        np.testing.assert_array_equal(program(a, b.copy_(source)).get(), A @ B)


def test_a_later_major_version_of_dlpack_is_refused():
    class Future:
        __dlpack_device__ = A.__dlpack_device__

        def __dlpack__(self, **request):
            capsule = A.__dlpack__(**request)
            prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
            unwrap = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
            ctypes.c_uint32.from_address(unwrap(capsule, b"dltensor_versioned")).value = 2
            return capsule

    with pytest.raises(bmm_jit.ArgumentError, match=r"argument 0 .* it is of DLPack 2"):
        bmm_jit.compile(PRODUCT)(Future(), B)


def test_prepare_compiles_and_describe_does_not(counted):
    program = bmm_jit.compile(
        PRODUCT.replace("bmm.batch_matmul %a", "bmm.batch_matmul transposed %a")
    )
    (op,) = program.describe(B, B)
    assert op["schedule"] in [candidate["schedule"] for candidate in op["candidates"]]
    assert (op["m"], op["n"], op["k"]) == (5, 5, 4)
    assert not any(counted().values())
    program.prepare(B, B)
    before = counted()
    program(B, B)
    assert counted() == {**before, "memory_hits": before["memory_hits"] + 1, "generated_calls": 1}


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("func.func @f(", {"name": "mine.mlir"}, r"mine\.mlir:1:\d+: error: expected"),
        (b"\xff\x00", {}, "error: unexpected character"),
        ("", {}, "there is no function @main"),
        (PRODUCT.replace("?x?x?", "2x3x4"), {}, r":3:12: error: .* K mismatch"),
        (PRODUCT, {"entry": "other"}, "there is no function @other"),
        (PRODUCT, {"target": "tpu"}, "unknown target 'tpu'"),
        (PRODUCT, {"exact_rounding": 2}, "exact_rounding is true or false, not '2'"),
        (PRODUCT, {"speed": "high"}, "unknown option 'speed'"),
    ],
    ids=range(8),
)
def test_a_bad_program_is_a_compile_error(source, options, message):
    with pytest.raises(bmm_jit.CompileError, match=message):
        bmm_jit.compile(source, **options)


def test_a_path_is_not_taken_for_source(tmp_path):
    with pytest.raises(TypeError, match="must be the IR itself, not a PosixPath"):
        bmm_jit.compile(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((A,), "takes 2 arguments, but got 1"),
        ((A, [1.0]), "argument 1 is a list, not a DLPack tensor"),
        ((None, B), "argument 0 is a NoneType, not a DLPack tensor"),
        ((A, B.astype(np.float64)), r"argument 1 has the wrong dtype: it is a tensor<2x4x5xf64>"),
        ((A[0], B), r"argument 0 has the wrong shape: .* must be a tensor<\?x\?x\?xf32>"),
        ((A, A), "K mismatch: dimension 2 of operand 0 is 4, but dimension 1 of operand 1 is 3"),
        ((A, B.astype(">f4")), "argument 1 cannot be passed through DLPack: .*byte order"),
        ((A, torch.empty(2, 4, 5, device="meta")), "argument 1 has no data"),
        ((A, torch.from_numpy(B).to_sparse()), "argument 1 cannot be passed through DLPack"),
        ((A, torch._neg_view(torch.from_numpy(B))), r"argument 1 .* resolve_neg\(\)"),
    ],
    ids=range(10),
)
def test_a_bad_call_is_an_argument_error_and_the_next_one_works(arguments, message):
    program = bmm_jit.compile(PRODUCT)
    with pytest.raises(bmm_jit.ArgumentError, match=message):
        program(*arguments)
    np.testing.assert_array_equal(program(A, B), A @ B)


def test_a_target_must_suit_the_arguments():
    with pytest.raises(bmm_jit.ArgumentError, match=r"target is sm_90a, but .* are on cpu"):
        bmm_jit.compile(PRODUCT, target="sm_90a")(A, B)


@pytest.mark.gpu
def test_arguments_must_share_a_device():
    with pytest.raises(bmm_jit.ArgumentError, match="1 is on cpu, but argument 0 is on cuda:0"):
        bmm_jit.compile(PRODUCT)(torch.from_numpy(A).cuda(), B)


def test_out_of_memory_is_the_librarys_own_error():
    program = bmm_jit.compile(PRODUCT)
    column = np.broadcast_to(np.float32(1), (1, 1 << 23, 1))
    with pytest.raises(MemoryError):
        program(column, column.mT)
    np.testing.assert_array_equal(program(A, B), A @ B)


def test_threads_share_a_program(device):
    program = bmm_jit.compile(PRODUCT)
    pairs = [[integers((2, 9 + i % 4, 9 + i % 4), torch.float32, device)] * 2 for i in range(64)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda pair: program(*pair), pairs))
    assert all(torch.equal(c, a @ b) for c, (a, b) in zip(results, pairs, strict=True))


def test_processes_compile_once_between_them(tmp_path, monkeypatch):
    monkeypatch.setenv("BMM_CACHE_DIR", str(tmp_path))
    with ThreadPoolExecutor(4) as pool:
        racers = list(pool.map(lambda _: json.loads(python("-c", JOB)), range(4)))
    assert sorted(stats["compiles"] for stats in racers) == [0, 0, 0, 1]
    later = json.loads(python("-c", JOB))
    assert (later["compiles"], later["disk_hits"]) == (0, 1)


def test_no_framework_is_imported():
    python("-c", JOB + "import sys; assert not {'torch', 'jax'} & sys.modules.keys()")


# Each of these holds an LLVM of its own, and is made to use it.
NEIGHBOURS = {
    "torch": "import torch; torch.ones(2, 2) @ torch.ones(2, 2)",
    "triton": "from triton._C import libtriton; libtriton.llvm.init_targets()",
    "jax": "import jax; jax.jit(lambda x: x * x + 1)(2.0).block_until_ready()",
    "llvmlite": "import llvmlite.binding as llvm; llvm.initialize_native_target()",
}


@pytest.mark.parametrize("first", ["ours", "theirs"])
def test_any_import_order_beside_other_llvms(first, tmp_path, monkeypatch):
    monkeypatch.setenv("BMM_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    theirs = "\n".join(use for name, use in NEIGHBOURS.items() if importlib.util.find_spec(name))
    output = python("-c", f"{JOB}\n{theirs}" if first == "ours" else f"{theirs}\n{JOB}")
    assert json.loads(output)["compiles"] == 1


def test_the_cache_is_shown_pruned_and_cleared(tmp_path, monkeypatch):
    monkeypatch.setenv("BMM_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("BMM_CACHE_SIZE", "2M")
    python("-c", JOB)
    (old,) = tmp_path.glob("*.bmm")
    python("-c", JOB.replace("f32", "f64").replace("float32", "float64"))
    (new,) = set(tmp_path.glob("*.bmm")) - {old}
    total = old.stat().st_size + new.stat().st_size
    expected = {"folder": tmp_path, "usable": True, "entries": 2, "bytes": total, "limit": 2 << 20}
    expected["build"] = bmm_jit.cache.info().build
    assert bmm_jit.cache.info() == bmm_jit.cache.prune() == bmm_jit.cache.Info(**expected)
    assert "2, which take 0.0 of at most 2.0 MiB" in python("-m", "bmm_jit", "cache", "show")

    python("-m", "bmm_jit", "cache", "prune", str(total - 1))
    assert list(tmp_path.glob("*.bmm")) == [new]
    (tmp_path / "model.bmm").write_text("not the cache's")
    assert "entries:     0," in python("-m", "bmm_jit", "cache", "clear")
    assert list(tmp_path.glob("*.bmm")) == [tmp_path / "model.bmm"]
    with pytest.raises(ValueError, match="not -1"):
        bmm_jit.cache.prune(-1)


def test_the_report_for_a_bug(tmp_path, monkeypatch):
    monkeypatch.setenv("BMM_CACHE_DIR", str(tmp_path))
    rows = dict(line.split(": ", 1) for line in python("-m", "bmm_jit").splitlines())
    rows = {name: value.strip() for name, value in rows.items()}
    assert (rows["bmm-jit"], rows["cache"]) == (bmm_jit.__version__, str(tmp_path))
    assert "ptxas" in rows["assembler"]
    if torch.cuda.is_available():
        assert torch.cuda.get_device_name(0) in rows["cuda:0"]
    assert rows["driver"].startswith("CUDA") == torch.cuda.is_available()
