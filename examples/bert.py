"""Fills in a masked word with a pretrained BERT, and explains how it was compiled.

python examples/bert.py [--model NAME] ["A sentence with a [MASK]."]
"""

import argparse

import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

import bmm_jit

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("text", nargs="?", default="The capital of France is [MASK].")
parser.add_argument("--model", default="google-bert/bert-base-uncased", help="a name or a folder")
arguments = parser.parse_args()

device, dtype = ("cuda", torch.float16) if torch.cuda.is_available() else ("cpu", torch.float32)
tokenizer = AutoTokenizer.from_pretrained(arguments.model)
tokens = tokenizer(arguments.text, return_tensors="pt").input_ids.to(device)
masked = tokens == tokenizer.mask_token_id
if not masked.any():
    parser.error(f"the text has no {tokenizer.mask_token}")
model = AutoModelForMaskedLM.from_pretrained(arguments.model, dtype=dtype).to(device)

with torch.no_grad():
    print(bmm_jit.explain(model, tokens))
    for name, function in [("eager", model), ("bmm", torch.compile(model, backend="bmm"))]:
        chances, words = function(tokens).logits[masked].softmax(-1).max(-1)
        print(f"{name}: {tokenizer.decode(words)} ({chances.prod():.4f})")
