"""Exports a sentence encoder, and times it beside AOTInductor and ONNX Runtime."""

import argparse
import copy
import functools
import importlib
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timing
import torch
import transformers

import bmm_jit

Call = Callable[[torch.Tensor], Any]
SIZES = [(1, 16), (5, 33), (16, 128)]


class Encoder(torch.nn.Module):
    """all-MiniLM-L6-v2, with random weights."""

    def __init__(self) -> None:
        super().__init__()
        sizes: Any = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
        self.model = transformers.BertModel(transformers.BertConfig(**sizes))

    def forward(self, ids: torch.Tensor) -> Any:
        return self.model(ids).last_hidden_state


def trace(model: Encoder, device: str) -> Any:
    sizes = [{0: torch.export.Dim("batch", max=256), 1: torch.export.Dim("length", max=512)}]
    example = torch.ones(SIZES[1], dtype=torch.long, device=device)
    return torch.export.export(copy.deepcopy(model).to(device), (example,), dynamic_shapes=sizes)


def export_ours(program: Any, folder: Path, device: str) -> Callable[[], Call]:
    """Each of these writes to `folder`, and returns what loads from there."""
    bmm_jit.export(program, folder / "model.bmm", ["cpu" if device == "cpu" else "sm_90a"])
    return functools.partial(bmm_jit.load, folder / "model.bmm")


def export_inductor(program: Any, folder: Path, _device: str) -> Callable[[], Call]:
    path = torch._inductor.aoti_compile_and_package(program, package_path=str(folder / "model.pt2"))
    return functools.partial(torch._inductor.aoti_load_package, path)


def export_onnx(program: Any, folder: Path, _device: str) -> Callable[[], Call]:
    runtime = importlib.import_module("onnxruntime")
    torch.onnx.export(program, f=folder / "model.onnx", verbose=False)

    def load() -> Call:
        session = runtime.InferenceSession(folder / "model.onnx")
        return lambda ids: torch.from_numpy(session.run(None, {"ids": ids.numpy()})[0])

    return load


EXPORTERS = {"bmm": export_ours, "aotinductor": export_inductor, "onnxruntime": export_onnx}


def measure(name: str, model: Encoder, device: str) -> list[float]:
    """A row of the table. Our first call is what brings the weights to a GPU."""
    program = trace(model, "cpu" if name == "bmm" else device)
    inputs = [torch.randint(1000, 20000, size, device=device) for size in SIZES]
    expected = [model(ids) for ids in inputs]
    with tempfile.TemporaryDirectory() as caches, tempfile.TemporaryDirectory() as folder:
        os.environ["BMM_CACHE_DIR"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = caches
        start = time.perf_counter()
        load = EXPORTERS[name](program, Path(folder), device)
        written = time.perf_counter()
        call = load()
        loaded = time.perf_counter()
        first = timing.wall_us(call, [inputs[:1]], 1) / 1e6
        size = sum(x.stat().st_size for x in Path(folder).iterdir())
        row = [written - start, size / 1e6, loaded - written, first]
        for ids, wanted in zip(inputs, expected, strict=True):
            tolerance = 1e-3 if wanted.dtype == torch.float32 else 5e-2
            torch.testing.assert_close(call(ids), wanted, rtol=tolerance, atol=tolerance)
            calls = 3 if device == "cpu" else 50
            row.append(
                statistics.median(timing.wall_us(call, [[ids]], calls) for _ in range(9)) / 1e3
            )
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--dtype", default="float32", choices=["float32", "float16"])
    parser.add_argument("--contenders", help="by default all; ONNX Runtime runs only on the CPU")
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    model = Encoder().eval().to(args.device, getattr(torch, args.dtype))
    names = [name for name in EXPORTERS if args.device == "cpu" or name != "onnxruntime"]

    heads = ["export, s", "MB", "load, s", "1st call, s", *(f"{m}x{n}, ms" for m, n in SIZES)]
    print(" " * 12 + "".join(f"{head:>12}" for head in heads))
    rows = {}
    for name in args.contenders.split(",") if args.contenders else names:
        rows[name] = measure(name, model, args.device)
        print(f"{name:12}" + "".join(f"{x:12.3f}" for x in rows[name]), flush=True)
    if rows.keys() >= {"bmm", "aotinductor"}:
        ours, *others = rows.pop("bmm"), *rows.values()
        calls = [x / min(peers) for x, *peers in zip(ours, *others, strict=True)][-len(SIZES) :]
        print(f"export over AOTInductor's: {ours[0] / rows['aotinductor'][0]:.2f} (target 0.5)")
        print(f"calls over the fastest peer's: {' '.join(f'{x:.2f}' for x in calls)} (target 1)")


if __name__ == "__main__":
    main()
