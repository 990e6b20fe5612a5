"""Models of transformers with random weights, each as a step that its users take."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import Tensor

hf: Any = transformers
bf16 = torch.bfloat16


@dataclass(frozen=True)
class Contender:
    backend: str
    mode: str | None

    def compile(self, model: Any) -> Any:
        if self.backend == "eager":
            return model
        return torch.compile(model, backend=self.backend, mode=self.mode, dynamic=False)


@dataclass(frozen=True)
class Step:
    run: Callable[[], Tensor]
    least_bytes: int = 0
    """Of a decode step: the weights, keys and values that it must read."""


def infer(model: Any, contender: Contender, least_bytes: int = 0, **inputs: Any) -> Step:
    compiled = contender.compile(model.eval())
    return Step(torch.no_grad()(lambda: compiled(**inputs)[0]), least_bytes)


def train(model: Any, contender: Contender, tokens: Tensor, *, autocast: bool) -> Step:
    """It gives the gradient of a weight in the first layer."""
    compiled, watched = contender.compile(model.train()), list(model.parameters())[2]

    def run() -> Any:
        model.zero_grad()
        with torch.autocast(tokens.device.type, bf16, enabled=autocast):
            loss = compiled(tokens, labels=tokens).loss
        loss.backward()
        return watched.grad

    return Step(run)


# The sizes of TinyLlama, which has 1.1B parameters, and of Llama 3 with 8B.
SMALL = {"hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 22}
SMALL |= {"num_key_value_heads": 4}
LARGE = {"intermediate_size": 14336, "num_key_value_heads": 8, "vocab_size": 128256}


def llama(sizes: dict[str, int]) -> Any:
    config = hf.LlamaConfig(**sizes, use_cache=False)
    return hf.AutoModelForCausalLM.from_config(config, dtype=bf16)


def draw_tokens(*shape: int) -> Tensor:
    return torch.randint(30000, shape)


def decode(contender: Contender, sizes: dict[str, int], batch: int) -> Step:
    """The next token after 1024 or a few more, in a static cache of 2048."""
    model, tokens = llama(sizes).eval(), draw_tokens(batch, 1025)
    cache = hf.StaticCache(config=model.config, max_cache_len=2048)
    with torch.no_grad():
        model.model(tokens[:, :-1], past_key_values=cache, use_cache=True)
    weights = sum(x.nbytes for x in model.parameters()) - model.model.embed_tokens.weight.nbytes
    past = sum(layer.keys.nbytes + layer.values.nbytes for layer in cache.layers) // 2
    inputs = {"input_ids": tokens[:, -1:].clone(), "past_key_values": cache, "use_cache": True}
    return infer(model, contender, weights + past, **inputs)


def generate(contender: Contender) -> Step:
    """128 tokens after a prompt that runs eagerly. It gives the prompt: ties decide the rest."""
    model, prompt = llama(SMALL).eval(), draw_tokens(1, 32)
    config = hf.CompileConfig(backend=contender.backend, mode=contender.mode)
    keywords = {"compile_config": config, "disable_compile": contender.backend == "eager"}
    keywords |= {"max_new_tokens": 128, "min_new_tokens": 128, "pad_token_id": 0}
    keywords |= {"cache_implementation": "static", "use_cache": True}
    return Step(lambda: model.generate(prompt, **keywords)[:, :32])


def bert(contender: Contender, batch: int, length: int) -> Step:
    """The rows of a batch are padded, from 64 tokens up."""
    kept = torch.arange(length) < torch.linspace(64, length, batch)[:, None]
    masks = {"attention_mask": kept.long()} if batch > 1 else {}
    model = hf.BertModel(hf.BertConfig()).half()
    return infer(model, contender, 0, input_ids=draw_tokens(batch, length), **masks)


def vit(contender: Contender) -> Step:
    images = torch.randn(64, 3, 224, 224, dtype=bf16)
    return infer(hf.ViTModel(hf.ViTConfig()).to(bf16), contender, pixel_values=images)


def experts(contender: Contender) -> Step:
    config = hf.Qwen3MoeConfig(num_hidden_layers=2, num_experts=64, use_cache=False)
    model = hf.AutoModel.from_config(config, dtype=bf16, experts_implementation="grouped_mm")
    return infer(model, contender, input_ids=draw_tokens(4, 1024))


def train_gpt2(contender: Contender) -> Step:
    config = hf.GPT2Config(use_cache=False, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0)
    return train(hf.GPT2LMHeadModel(config), contender, draw_tokens(4, 1024), autocast=True)


def train_llama(contender: Contender) -> Step:
    model = llama(SMALL | {"num_hidden_layers": 8})
    return train(model, contender, draw_tokens(2, 2048), autocast=False)


MODELS: dict[str, Callable[[Contender], Step]] = {
    "bert_1x128": lambda c: bert(c, 1, 128),
    "bert_padded_32x512": lambda c: bert(c, 32, 512),
    "vit_64": vit,
    "llama_prefill_2048": lambda c: infer(llama(SMALL), c, input_ids=draw_tokens(1, 2048)),
    "llama_decode": lambda c: decode(c, SMALL, 1),
    "experts_4x1024": experts,
    "gpt2_training_4x1024": train_gpt2,
    "llama_training_2x2048": train_llama,
    "llama_decode_16": lambda c: decode(c, SMALL, 16),
    "llama_8b_decode": lambda c: decode(c, LARGE, 1),
    "llama_8b_decode_16": lambda c: decode(c, LARGE, 16),
    "llama_generate": generate,
}
