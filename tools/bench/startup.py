"""Times a decoder's first call in a new process, with empty caches and then with those it left."""

import argparse
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch
import transformers


def time_first_call(backend: str, device: str, layers: int, *, trains: bool) -> float:
    """With the sizes of SmolLM-135M, and 32 tokens."""
    config = transformers.LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=layers,
        num_attention_heads=9,
        num_key_value_heads=3,
        use_cache=False,
    )
    with torch.device(device):
        model: Any = transformers.LlamaForCausalLM(config).train(trains)
        tokens = torch.randint(config.vocab_size, (1, 32))
    start = time.perf_counter()
    with torch.set_grad_enabled(trains):
        loss = torch.compile(model, backend=backend)(tokens, labels=tokens).loss
    if trains:
        loss.backward()
    loss.item()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--backends", default="inductor,bmm")
    parser.add_argument("--layers", type=int, default=30)
    parser.add_argument("--train", action="store_true", help="run the backward pass too")
    args = parser.parse_args()
    spawn = multiprocessing.get_context("spawn")
    print("| Backend | Cold, s | Warm, s |\n| --- | ---: | ---: |")
    for backend in args.backends.split(","):
        with (
            tempfile.TemporaryDirectory() as caches,
            ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool,
        ):
            os.environ["BMM_CACHE_DIR"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = caches
            cold, warm = (
                pool.submit(
                    time_first_call, backend, args.device, args.layers, trains=args.train
                ).result()
                for _ in range(2)
            )
        print(f"| {backend} | {cold:.1f} | {warm:.1f} |", flush=True)


if __name__ == "__main__":
    main()
