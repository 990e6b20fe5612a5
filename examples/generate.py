"""Continues a text with a pretrained language model, eagerly and then through our backend.

python examples/generate.py [--model NAME] ["The start of a text"]
"""

import argparse
import time

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, CompileConfig

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("text", nargs="?", default="A matrix product is")
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="or a folder")
parser.add_argument("--tokens", type=int, default=64)
arguments = parser.parse_args()

device, dtype = ("cuda", torch.bfloat16) if torch.cuda.is_available() else ("cpu", torch.float32)
tokenizer = AutoTokenizer.from_pretrained(arguments.model)
prompt = tokenizer(arguments.text, return_tensors="pt").to(device)
model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=dtype).to(device)

# With a static cache, transformers compiles each step after the prompt, and replays it on a GPU.
config = CompileConfig(backend="bmm")
config._compile_all_devices = True  # Else it leaves a CPU in eager.
ways = {"eager": {}, "bmm": {"cache_implementation": "static", "compile_config": config}}
lengths = {"min_new_tokens": arguments.tokens, "max_new_tokens": arguments.tokens}

for name, keywords in ways.items():
    for _ in range(2):  # The first round compiles.
        start = time.perf_counter()
        text = tokenizer.decode(model.generate(**prompt, **lengths, **keywords, do_sample=False)[0])
    print(f"{name}, {arguments.tokens / (time.perf_counter() - start):.0f} tokens a second: {text}")
