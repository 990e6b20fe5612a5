"""Times what serving a model needs: a write to a cache, and calls with lengths that are new."""

import argparse
import random
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers

import bmm_jit

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def take_time(call: Callable[..., Any], *arguments: Any, repeats: int = 1) -> float:
    """The wall time of a call, in ms, with that of the device."""
    wait: Callable[[], None]
    wait = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        call(*arguments)
    wait()
    return (time.perf_counter() - start) / repeats * 1e3


def cache(device: str) -> None:
    """One token goes into a cache of 32 MiB."""

    def write(keys: torch.Tensor, position: torch.Tensor, new: torch.Tensor) -> None:
        keys.index_copy_(2, position, new * 2)

    keys = torch.zeros(1, 32, 2048, 128, device=device)
    inputs = keys, torch.tensor([7], device=device), torch.ones(1, 32, 1, 128, device=device)
    ways = {"eager": write, "bmm": torch.compile(write, backend="bmm"), "jit": bmm_jit.jit(write)}
    rounds = [[take_time(f, *inputs, repeats=200) for f in ways.values()] for _ in range(15)]
    for name, times in zip(ways, zip(*rounds, strict=True), strict=True):
        print(f"cache write, {name}: {statistics.median(times) * 1e3:.1f} us")


def plans(device: str) -> None:
    """What the first call with a length takes beyond a later one, for a decoder of four layers."""
    sizes: dict[str, Any] = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
    sizes |= {"num_hidden_layers": 4, "vocab_size": 256, "attn_implementation": "eager"}
    config = transformers.LlamaConfig(**sizes, use_cache=False)
    model: Any = transformers.LlamaModel(config)
    compiled = torch.compile(model.to(device), backend="bmm", dynamic=True)
    before, extras, slow = bmm_jit.stats()["compiles"], [], 0
    for length in random.Random(0).sample(range(2, 256), 100):
        tokens = torch.zeros(1, length, dtype=torch.long, device=device)
        extras.append(take_time(compiled, tokens) - take_time(compiled, tokens))
        slow += extras[-1] > 10
    compiles = bmm_jit.stats()["compiles"] - before
    print(f"a new length: {statistics.median(extras):.2f} ms more in the median")
    print(f"{slow} of {len(extras)} began a class, and compiled {compiles} kernels")


def kernels(device: str) -> None:
    """How many kernels a softmax and a norm take for all lengths up to 4096."""
    norm = torch.nn.functional.layer_norm
    functions = {"softmax": lambda x: x.softmax(-1), "layer_norm": lambda x: norm(x, x.shape[1:])}
    for name, function in functions.items():
        compiled, before = torch.compile(function, backend="bmm", dynamic=True), bmm_jit.stats()
        for length in range(2, 4097):
            compiled(torch.zeros(24, length, device=device))
        count = sum(bmm_jit.stats()[x] - before[x] for x in ("compiles", "disk_hits"))
        print(f"{name}: {count} kernels")


def encoder(device: str, name: str) -> None:
    """A pretrained model gets 40 padded batches, each of a new length."""
    model = transformers.AutoModel.from_pretrained(name, attn_implementation="eager").to(device)
    ways = {"eager": model, "bmm": torch.compile(model, backend="bmm")}
    draw, rows = random.Random(0), []
    for length in draw.sample(range(16, 129), 40):
        tokens = torch.randint(1000, 20000, (16, length))
        ends = torch.tensor([length, *(draw.randint(4, length) for _ in range(15))])
        mask = (torch.arange(length) < ends[:, None]).long()
        batch = (tokens * mask).to(device), mask.to(device)
        rows.append([take_time(way, *batch) for way in ways.values()])
    torch.testing.assert_close(*(way(*batch)[0] for way in ways.values()), rtol=1e-3, atol=1e-4)
    for way, times in zip(ways, zip(*rows, strict=True), strict=True):
        print(
            f"encoder, {way}: {times[0]:.0f} and {times[1]:.0f} ms, then {sum(times[2:]):.0f} ms "
            f"for the other 38; the slowest of those {max(times[2:]):.0f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--model", default=ENCODER, help="the encoder's name or folder")
    parser.add_argument("--only", choices=["cache", "plans", "kernels", "encoder"])
    args = parser.parse_args()
    parts: dict[str, Callable[[str], None]] = {"cache": cache, "plans": plans, "kernels": kernels}
    parts["encoder"] = lambda device: encoder(device, args.model)
    with torch.no_grad():
        for name in [args.only] if args.only else parts:
            parts[name](args.device)


if __name__ == "__main__":
    main()
