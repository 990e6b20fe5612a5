"""Every GPU family assembles cleanly. This needs ptxas, but no GPU."""

import importlib
import os
import re
import subprocess

import pytest
import torch
from fusions import FUSIONS, SCHEDULES, folded_rows, layer_norm, reduced_runs, softmax
from indexings import Indexing
from programs import ROOT, layer, product, run_tool
from schedules import MMA, SIMT, STREAM, WGMMA, schedule

from bmm_jit import _assemblers, _ir

f16, bf16, f32, f64 = torch.float16, torch.bfloat16, torch.float32, torch.float64
GELU = (ROOT / "examples/bias_gelu.mlir").read_text()


def sized_layer(dtype, size):
    return layer(dtype).replace("?", str(size))


def softmax_of_columns(length):
    f = _ir.Function()
    x = f.argument((length, 4099), "bf16")
    return f.finish([f.convert(*f.composite("softmax", [x], [0], [(x.shape, "f32")]), "bf16")])


CASES = [
    *(("sm_90a", "wgmma", fields, GELU) for fields in WGMMA),
    *(("sm_90a", "wgmma", fields, sized_layer(f16, 512)) for fields in WGMMA),
    *(("sm_80", "mma", fields, sized_layer(f16, n)) for fields in MMA for n in (512, 511)),
    *(("sm_90a", "simt", fields, sized_layer(f32, n)) for fields in SIMT for n in (512, 511)),
    *(("sm_90a", "stream", fields, layer(f32)) for fields in STREAM),
    ("sm_90a", "mma", MMA[0] + ", cluster = 1x1x2", GELU),
    *(
        (
            "sm_90a",
            *fields.removeprefix("family = ").split(", ", 1),
            FUSIONS[name].text(bf16, 256, 256, 256),
        )
        for name, schedules in SCHEDULES.items()
        for fields in schedules
        if "cpu" not in fields
    ),
    ("sm_90a", "row", "tile = 4x768x1, workers = 4x32x1", layer_norm((64, 768), "f16")),
    (
        "sm_90a",
        "row",
        "tile = 1x8192x1, workers = 1x256x1, cluster = 1x4x1",
        softmax((64, 32000), "f32"),
    ),
    (
        "sm_90a",
        "row",
        "tile = 1x8192x1, workers = 1x256x1, cluster = 1x7x1",
        softmax((64, 50257), "bf16"),
    ),
    ("sm_90a", "wgmma", WGMMA[0], product(bf16).replace("?", "512")),
    ("sm_75", "row", "tile = 1x8192x1, workers = 1x512x1", softmax((64, 50257), "f32")),
    ("sm_90a", "row", "tile = 1x32768x1, workers = 1x1024x1", softmax((64, 30522), "f16")),
    ("sm_90a", "row", "tile = 1x6144x1, workers = 1x128x1", softmax((64, 4099), "f16")),
    *(
        ("sm_90a", "row", fields, softmax_of_columns(length))
        for length, fields in [
            (200, "tile = 32x200x1, workers = 32x8x1"),
            (1000, "tile = 32x1024x1, workers = 32x32x1"),
            (2000, "tile = 16x2016x1, workers = 16x32x1"),
            (2000, "tile = 32x128x1, workers = 32x8x1"),
        ]
    ),
    ("sm_75", "simt", SIMT[0], GELU),
    ("sm_120", "simt", SIMT[2], layer(f64)),
]


@pytest.mark.parametrize(
    ("target", "family", "fields", "text"), CASES, ids=lambda x: "ir" if "\n" in x else x
)
def test_no_spills_and_no_warnings(target, family, fields, text, tmp_path):
    ptxas = dict(zip(["BMM_PTXAS"], map(str, _assemblers.find()), strict=False))
    done = run_tool(
        *("bmm-run", "-", f"--target={target}", f"--schedule={schedule(family, fields)}"),
        *("--emit=cubin", "-o", tmp_path / "out"),
        input=text,
        env={**os.environ, "BMM_LOG": "1", **ptxas},
    )
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "out").read_bytes().startswith(b"\x7fELF")
    assert set(re.findall(r"(\d+) bytes (?:spill|stack)", done.stderr)) == {"0"}, done.stderr
    assert not re.search("serialized|ignored|warning", done.stderr, re.IGNORECASE), done.stderr


def test_the_fence_before_a_cluster_sum_is_the_one_that_ptx_prescribes(tmp_path):
    """ClusterSum.cpp relies on this, so as not to need PTX 8.6."""
    ptxas = next(iter(_assemblers.find()), "ptxas")

    def assemble(fence):
        (tmp_path / "in").write_text(f"""
            .version 8.6 .target sm_90a .address_size 64
            .visible .entry fence() {{ {fence}; barrier.cluster.arrive.relaxed; ret; }}""")
        command = [ptxas, "-arch=sm_90a", tmp_path / "in", "-o", tmp_path / "out"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if "Unsupported .version" in done.stderr:
            pytest.skip("ptxas is older than PTX 8.6")
        assert done.returncode == 0, done.stderr
        return (tmp_path / "out").read_bytes()

    prescribed = assemble("fence.release.sync_restrict::shared::cta.cluster")
    assert assemble("fence.proxy.async.shared::cta") == prescribed
    assert assemble("fence.acq_rel.cta") != prescribed


@pytest.mark.parametrize(
    ("dtype", "family", "fields"),
    [
        (f64, "simt", "tile = 64x32x16, workers = 16x8x1, stages = 2"),
        (f32, "simt", "tile = 64x32x16, workers = 16x8x1, stages = 2"),
        (f16, "mma", "tile = 64x64x32, workers = 2x2x1, stages = 3"),
        (f16, "wgmma", "tile = 64x64x64, stages = 4"),
    ],
)
def test_a_block_lets_its_peers_exit_only_after_all_its_reads(dtype, family, fields):
    text = product(dtype).replace("?", "256")
    chosen = schedule(family, f"{fields}, cluster = 1x1x3")
    done = run_tool(
        "bmm-run", "-", "--target=sm_90a", f"--schedule={chosen}", "--emit=ptx", input=text
    )
    assert done.returncode == 0, done.stderr
    before, _, after = done.stdout.rpartition("barrier.cluster.arrive")
    assert "ld.shared::cluster" not in after

    # The last store before the arrival must need a result of each load.
    body, _, store = before.rpartition("st.shared")
    needed, loads = set(re.findall(r"%\w+", store.partition(";")[0])), []
    for op, written, read in re.findall(r"(\S+)\s+(\{[^;}]*\}|%\w+),([^;]*);", body)[::-1]:
        if is_needed := not needed.isdisjoint(re.findall(r"%\w+", written)):
            needed.update(re.findall(r"%\w+", read))
        if op.startswith("ld.shared::cluster"):
            loads.append(is_needed)
    assert loads and all(loads)


@pytest.mark.parametrize("sizes", [(64, 64, 64), (64, 64, 8192)], ids=str)
def test_the_ptx_of_several_kernels_is_one_module(sizes, tmp_path):
    m, n, k = sizes
    f = _ir.Function()
    x = f.matmul(f.argument((m, k), "f16"), f.argument((k, n), "f16"), "f16")
    text = f.finish([f.matmul(f.transpose(x, [1, 0]), x, "f16"), f.matmul(x, x, "f16")])
    flags = ["--target=sm_90a", "--emit=ptx", "-o", tmp_path / "all.ptx"]
    assert run_tool("bmm-run", "-", *flags, input=text).returncode == 0
    assert (tmp_path / "all.ptx").read_text().count(".entry") >= 2
    ptxas = next(iter(_assemblers.find()), "ptxas")
    subprocess.run([ptxas, "-arch=sm_90a", "all.ptx"], cwd=tmp_path, check=True)


def assemble(text, target, folder):
    """What ptxas says of all its kernels."""
    ptxas = dict(zip(["BMM_PTXAS"], map(str, _assemblers.find()), strict=False))
    flags = [f"--target={target}", "--emit=artifact", "-o", folder / "out"]
    environment = {**os.environ, "BMM_LOG": "1", "BMM_CACHE_DIR": str(folder), **ptxas}
    done = run_tool("bmm-run", "-", *flags, input=text, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.parametrize("seed", range(12))
def test_indexing_assembles_without_spills(seed, tmp_path):
    log = assemble(Indexing(seed).text, ["sm_90a", "sm_80"][seed % 2], tmp_path)
    assert set(re.findall(r"(\d+) bytes spill", log)) <= {"0"}, log


@pytest.mark.parametrize("target", ["sm_90a", "sm_80"])
@pytest.mark.parametrize("side", ["queries", "keys"])
@pytest.mark.parametrize(
    "sizes", ["16x12x1x640x640x64:f16:bias", "1x8x4x4096x4096x128:bf16:causal"]
)
def test_braids_assemble_without_spills(sizes, side, target, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools/bench")
    text = importlib.import_module("problems").parse(f"{sizes}:{side}").text()
    log = assemble(text, target, tmp_path)
    assert "_braid" in log
    assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}, log
    assert "Potential Performance Loss" not in log


def sum_rows():
    f = _ir.Function()
    rows, ids = f.argument((4096, 768), "f32"), f.argument((4096, 1), "i64")
    return f.finish([f.scatter(rows, f.argument((50257, 768), "f32"), [ids], "add")])


def update_many():
    f = _ir.Function()
    xs = [f.argument([4096 * n], "f32") for n in range(1, 9)]
    return f.finish([f.map(lambda x: x * x + 1, x) for x in xs], xs)


@pytest.mark.parametrize("target", ["sm_90a", "sm_75"])
@pytest.mark.parametrize(("write", "name"), [(sum_rows, "_scatter"), (update_many, "_convoy")])
def test_row_sums_and_convoys_need_no_local_memory(write, name, target, tmp_path):
    log = assemble(write(), target, tmp_path)
    assert name in log
    assert set(re.findall(r"(\d+) bytes (?:spill|stack)", log)) == {"0"}, log


@pytest.mark.parametrize(
    "text",
    [
        *(folded_rows((4, 4096, width)) for width in (96, 768, 4096)),
        *(reduced_runs(4096, 4096, k, n, "f8E4M3FN") for k in (0, 2048) for n in (32, 128)),
    ],
    ids=range(7),
)
def test_folds_and_runs_need_no_local_memory(text, tmp_path):
    log = assemble(text, "sm_90a", tmp_path)
    assert set(re.findall(r"(\d+) bytes (?:spill|stack)", log)) == {"0"}, log
    assert "Potential Performance Loss" not in log
