"""Exports a sentence encoder, and times it beside AOTInductor and ONNX Runtime."""

import argparse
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
from lengths import ENCODER

import bmm_jit

Call = Callable[[torch.Tensor], Any]
SIZES = [(1, 16), (5, 33), (16, 128)]


class Encoder(torch.nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = transformers.AutoModel.from_pretrained(name)

    def forward(self, ids: torch.Tensor) -> Any:
        return self.model(ids).last_hidden_state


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--model", default=ENCODER, help="the encoder's name or folder")
    parser.add_argument("--contenders", default=",".join(EXPORTERS))
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    model = Encoder(args.model).to(args.device)
    inputs = [torch.randint(1000, 20000, size, device=args.device) for size in SIZES]
    sizes = [{0: torch.export.Dim("batch", max=256), 1: torch.export.Dim("length", max=512)}]
    program = torch.export.export(model, (inputs[1],), dynamic_shapes=sizes)

    heads = "".join(f"{f'{batch}x{length}, ms':>12}" for batch, length in SIZES)
    print(f"{'':12}{'export, s':>10}{'MB':>7}{'load, s':>9}{heads}")
    for name in args.contenders.split(","):
        with tempfile.TemporaryDirectory() as caches, tempfile.TemporaryDirectory() as folder:
            os.environ["BMM_CACHE_DIR"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = caches
            start = time.perf_counter()
            load = EXPORTERS[name](program, Path(folder), args.device)
            written = time.perf_counter()
            call = load()
            row = f"{name:12}{written - start:10.1f}"
            row += f"{sum(x.stat().st_size for x in Path(folder).iterdir()) / 1e6:7.1f}"
            row += f"{time.perf_counter() - written:9.2f}"
            for ids in inputs:
                torch.testing.assert_close(call(ids), model(ids), rtol=1e-3, atol=1e-3)
                us = statistics.median(timing.wall_us(call, [[ids]], 3) for _ in range(9))
                row += f"{us / 1e3:12.2f}"
            print(row)


if __name__ == "__main__":
    main()
