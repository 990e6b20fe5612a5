"""Artifacts: written with no GPU, and run with no compiler."""

import json
import math

import pytest
import torch
from programs import ROOT, integers, product, run_tool

import bmm_jit
from bmm_jit import _native

KEPT = ROOT / "test/artifacts"
VERSION = json.loads(_native.describe_system())["artifact_version"]


def emit(path, source, targets="cpu,sm_80,sm_90a"):
    flags = (f"--target={targets}", "--emit=artifact", "-o", path)
    done = run_tool("bmm-run", "-", *flags, input=source)
    assert done.returncode == 0, done.stderr
    return path


def check_layer(program, rows, device):
    x, w = (integers(shape, torch.float16, device) for shape in ((rows, 256), (256, 128)))
    bias = integers((1, 128), torch.float32, device)[0]
    assert torch.equal(program(x, w, bias), (x.double() @ w.double() + bias).relu().float())


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    return emit(tmp_path_factory.mktemp("artifact") / "product.bmm", product(torch.float16))


def test_dynamic_sizes_run_with_no_compile(artifact, device, counted):
    program = bmm_jit.load(artifact)
    for batch, m, n, k in [(1, 1, 1, 1), (3, 17, 5, 33), (2, 256, 128, 64), (1, 130, 257, 100)]:
        a = integers((batch, m, k), torch.float16, device)
        b = integers((batch, k, n), torch.float16, device)
        assert torch.equal(program(a, b), (a.double() @ b.double()).half())
    assert counted()["compiles"] == counted()["disk_hits"] == 0


@pytest.mark.gpu
def test_code_for_an_older_gpu_runs(tmp_path):
    source = (ROOT / "examples/layer.mlir").read_text()
    check_layer(bmm_jit.load(emit(tmp_path / "old.bmm", source, "sm_75")), 100, "cuda")


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_an_artifact_of_each_version_still_runs(version, device):
    """`tools/dev keep-artifact` writes the file of a new version."""
    program = bmm_jit.load(KEPT / f"v{version}.bmm")
    for rows in (1, 100, 1024):
        check_layer(program, rows, device)


def test_a_model_that_version_2_exported_still_runs(device):
    table, weight, bias = (
        torch.arange(math.prod(shape)).view(shape) % 5 - 2.0 for shape in [(7, 8), (3, 8), (3,)]
    )
    model, ids = bmm_jit.load(KEPT / "v2-model.bmm"), torch.arange(30) % 7
    assert model.input_names == ("input",)
    assert torch.equal(model(ids.to(device)).cpu(), table[ids] @ weight.T + bias)


@pytest.mark.hopper
def test_a_result_that_version_1_aimed_at_an_argument_is_put_right():
    w = torch.randint(-2, 3, (256, 128), dtype=torch.int8, device="cuda")
    s, x = (integers(shape, torch.bfloat16, "cuda") for shape in [(256, 1), (128, 64)])
    before = s.clone()
    result = bmm_jit.load(KEPT / "v1-dequantized.bmm")(w, s, x)
    assert torch.equal(result, ((w * before).double() @ x.double()).bfloat16())
    assert torch.equal(s, before)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda _: b"", "not a bmm-jit artifact"),
        (lambda data: data.replace(b"\r\n", b"\n"), "not a bmm-jit artifact"),
        (lambda data: data[:20], "is truncated"),
        (lambda data: data[:-1], "is truncated"),
        (lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:], "is damaged: its checksum"),
        (lambda data: data[:8] + b"\x63" + data[9:], "has format version 99, but this bmm-jit"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_refused_with_its_cause(artifact, damage, message, tmp_path):
    (tmp_path / "bad.bmm").write_bytes(damage(artifact.read_bytes()))
    with pytest.raises(bmm_jit.CompileError, match=rf"bad\.bmm: .*{message}"):
        bmm_jit.load(tmp_path / "bad.bmm")


def test_calls_that_the_code_does_not_cover_are_refused(artifact):
    program = bmm_jit.load(artifact)
    a = torch.ones(2, 8, 8, dtype=torch.float16)
    for b, message in [
        (a[:, :4].contiguous(), "needs equal sizes, but has 8 and 4"),
        (a.mT, "dimension 1 of argument 1 has the stride 1, but the code was compiled for 8"),
        (a[..., :0], "dynamic sizes must be positive"),
        (a.float(), "wrong dtype"),
    ]:
        with pytest.raises(bmm_jit.ArgumentError, match=message):
            program(a, b)


def test_only_code_for_a_gpu_needs_aligned_arguments(artifact, device):
    program = bmm_jit.load(artifact)
    a = torch.ones(129, dtype=torch.float16, device=device)[1:].view(2, 8, 8)
    if device == "cpu":
        assert program(a, a).eq(8).all()
    else:
        with pytest.raises(bmm_jit.ArgumentError, match="is aligned to 2 bytes"):
            program(a, a)


def test_a_missing_target_is_named(tmp_path):
    program = bmm_jit.load(emit(tmp_path / "gpu.bmm", product(torch.float32), "sm_80,sm_90a"))
    with pytest.raises(bmm_jit.ArgumentError, match=r"on cpu, but .* has code for sm_90a, sm_80"):
        program(torch.ones(1, 1, 1), torch.ones(1, 1, 1))
