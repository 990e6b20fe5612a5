"""Times whole models, with random weights, beside eager PyTorch and Inductor.

Each model and contender gets a process of its own with empty caches, so that its first call
is a cold one. A contender is a backend or "eager", and may end in ":MODE".
"""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timing
import torch

import bmm_jit

Row = dict[str, Any]
Compile = Callable[[Any], Any]
# From a way to compile and a device, to a step that returns a tensor.
Model = Callable[[Compile, str], Callable[[], torch.Tensor]]


def _half(device: str, dtype: torch.dtype) -> torch.dtype:
    return dtype if device == "cuda" else torch.float32


def _infer(model: Any, compile_: Compile, x: torch.Tensor) -> Callable[[], torch.Tensor]:
    compiled = compile_(model.eval())

    def step() -> Any:
        with torch.no_grad():
            y = compiled(x)
        return y if torch.is_tensor(y) else y[0]

    return step


def bert(batch: int, length: int) -> Model:
    def build(compile_: Compile, device: str) -> Callable[[], torch.Tensor]:
        import transformers

        model: Any = transformers.BertModel(transformers.BertConfig())
        tokens = torch.randint(30000, (batch, length))
        return _infer(model.to(_half(device, torch.float16)), compile_, tokens)

    return build


def llama(*, decode: bool) -> Model:
    """1.1B parameters and 512 tokens; with `decode`, the one token that follows them."""

    def build(compile_: Compile, device: str) -> Callable[[], torch.Tensor]:
        import transformers

        config = transformers.LlamaConfig(
            hidden_size=2048,
            intermediate_size=5632,
            num_hidden_layers=22,
            num_attention_heads=32,
            num_key_value_heads=4,
            use_cache=decode,
        )
        dtype = _half(device, torch.bfloat16)
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
        tokens = torch.randint(32000, (1, 513))
        if not decode:
            return _infer(model, compile_, tokens[:, :-1])
        with torch.no_grad():
            past = model(tokens[:, :-1]).past_key_values
        layers = [(layer, layer.keys, layer.values) for layer in past.layers]
        compiled, token = compile_(model), tokens[:, -1:].clone()

        def step() -> Any:
            for layer, keys, values in layers:  # Each step starts from the same past.
                layer.keys, layer.values = keys, values
            with torch.no_grad():
                return compiled(token, past_key_values=past).logits

        return step

    return build


def gpt2_training(compile_: Compile, device: str) -> Callable[[], torch.Tensor]:
    """Forward, backward and AdamW on 8 x 512 tokens, under autocast and with no dropout."""
    import transformers

    config = transformers.GPT2Config(use_cache=False, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0)
    model = transformers.GPT2LMHeadModel(config)
    compiled, tokens = compile_(model), torch.randint(50000, (8, 512))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

    def step() -> Any:
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            loss = compiled(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def resnet(compile_: Compile, _: str) -> Callable[[], torch.Tensor]:
    import torchvision

    return _infer(torchvision.models.resnet18(), compile_, torch.randn(1, 3, 64, 64))


MODELS: dict[str, Model] = {
    "bert-1x128": bert(1, 128),
    "bert-32x512": bert(32, 512),
    "llama-prefill": llama(decode=False),
    "llama-decode": llama(decode=True),
    "gpt2-training": gpt2_training,
    "resnet18": resnet,
}


def _wall_us(step: Callable[[], Any], device: str, calls: int) -> float:
    return timing.wall_us(lambda _: step(), [[torch.empty(0, device=device)]], calls)


def measure_model(name: str, contender: str, device: str, reference: Path) -> Row:
    backend, _, mode = contender.partition(":")

    def compile_(model: Any) -> Any:
        if backend == "eager":
            return model
        return torch.compile(model, backend=backend, mode=mode or None, dynamic=False)

    torch.manual_seed(0)
    with torch.device(device):
        step = MODELS[name](compile_, device)
    results = []
    row: Row = {"first_s": _wall_us(lambda: results.append(step()), device, 1) / 1e6}
    result = results.pop().float().cpu()
    if backend == "eager":
        torch.save(result, reference)
    elif reference.exists():
        expected = torch.load(reference)
        row["error"] = float((result - expected).norm() / expected.norm())

    _wall_us(step, device, 3)
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    calls = max(1, int(2e5 / _wall_us(step, device, 2)))
    row["wall_ms"] = statistics.median(_wall_us(step, device, calls) for _ in range(5)) / 1e3
    if backend.startswith("bmm"):
        row |= {count: bmm_jit.stats()[count] for count in ("compiles", "cublas_calls")}
    if device == "cuda" and not mode:  # The allocator does not count the pool of a replay.
        row["peak_mb"] = torch.cuda.max_memory_allocated() / 2**20
        if "training" not in name:
            try:
                timer = timing.make_timer(lambda _: step(), [[torch.empty(0, device=device)]], 1)
                row["graph_ms"] = statistics.median(timer() for _ in range(9)) / 1e3
            except RuntimeError as error:
                row["no_graph"] = str(error).splitlines()[0]
    return row


def measure_host(device: str) -> Row:
    """The microseconds of a call on matrices so small that the device keeps up."""
    a, b = torch.randn(2, 4, 16, 16, device=device).to(_half(device, torch.float16))
    kind = f"tensor<4x16x16x{'f16' if device == 'cuda' else 'f32'}>"
    program = f"""func.func @main(%a: {kind}, %b: {kind}) -> {kind} {{
      %c = bmm.batch_matmul %a, %b : {kind}, {kind} -> {kind}
      return %c : {kind}
    }}"""
    functions = {
        "eager_us": torch.bmm,
        "jit_us": bmm_jit.jit(torch.bmm),
        "compile_us": bmm_jit.compile(program),
        "backend_us": torch.compile(lambda a, b: torch.bmm(a, b), backend="bmm"),
    }
    rounds = [[timing.wall_us(f, [[a, b]], 2000) for f in functions.values()] for _ in range(8)]
    return dict(zip(functions, map(statistics.median, zip(*rounds[1:], strict=True)), strict=True))


def measure_dynamic(device: str) -> Row:
    """Rows from 1 to 4096 in random order, against kernels that are chosen for each size."""

    def layer(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.linear(x, w).relu()

    dtype, generator = _half(device, torch.float16), random.Random(0)
    w = torch.randn(2048, 1024, device=device, dtype=dtype)
    spreads = {
        "uniform": [generator.randint(1, 4096) for _ in range(16)],
        "logarithmic": [round(2 ** generator.uniform(0, 12)) for _ in range(16)],
    }
    others = [1, 4096, *(round(2 ** generator.uniform(0, 12)) for _ in range(200))]
    dynamic, static = torch.compile(layer, backend="bmm"), bmm_jit.jit(layer)

    def draw(rows: int) -> list[torch.Tensor]:
        x = torch.randn(rows, 1024, device=device, dtype=dtype)
        torch._dynamo.maybe_mark_dynamic(x, 0)
        return [x, w]

    for rows in [*others, *(rows for sizes in spreads.values() for rows in sizes)]:
        dynamic(*draw(rows))
    row: Row = {count: bmm_jit.stats()[count] for count in ("compiles", "cublas_calls")}

    def compare(rows: int) -> float:
        inputs = draw(rows)
        static(*inputs)
        timers = [timing.make_timer(function, [inputs], 10) for function in (dynamic, static)]
        return statistics.median(timers[0]() / timers[1]() for _ in range(5))

    for name, sizes in spreads.items():
        row[f"time_over_static_{name}"] = statistics.geometric_mean(map(compare, sizes))
    return row


OTHERS = {"host": measure_host, "dynamic": measure_dynamic}


def run_apart(name: str, contender: str, device: str, folder: Path) -> Row:
    with tempfile.TemporaryDirectory(dir=folder) as caches:
        names = ("BMM_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")
        done = subprocess.run(
            [sys.executable, __file__, "--device", device, "--one", name, contender, folder],
            env={**os.environ, **{name: f"{caches}/{name}" for name in names}},
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )
    return (
        {"failed": done.returncode} if done.returncode else json.loads(done.stdout.split("\n")[-2])
    )


def main() -> None:
    parts = [*MODELS, *OTHERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help=f"a regular expression for {', '.join(parts)}")
    parser.add_argument(
        "--contenders",
        default="eager,bmm",
        help="such as eager,bmm,bmm:reduce-overhead,bmm_inductor,inductor (default: %(default)s)",
    )
    default = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "cuda"], default=default)
    parser.add_argument("--out", type=Path, help="a file to append the rows to, as JSON lines")
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    device = arguments.device
    if arguments.one:
        name, contender, folder = arguments.one
        if name in OTHERS:
            return print(json.dumps(OTHERS[name](device)))
        return print(json.dumps(measure_model(name, contender, device, Path(folder, name))))

    chosen = [name for name in parts if re.search(arguments.only, name)]
    if not chosen:
        parser.error(f"--only matches none of {', '.join(parts)}")
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        for name in chosen:
            for contender in arguments.contenders.split(",") if name in MODELS else ["bmm"]:
                start = time.perf_counter()
                row = run_apart(name, contender, device, Path(folder))
                failed |= "failed" in row
                cells = (
                    f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v}" for k, v in row.items()
                )
                took = f"({time.perf_counter() - start:.0f} s)"
                print(f"{name:<14}{contender:<30}", *cells, took, flush=True)
                if arguments.out:
                    with arguments.out.open("a") as file:
                        print(json.dumps({"part": name, "contender": contender, **row}), file=file)
    sys.exit(failed)


if __name__ == "__main__":
    main()
