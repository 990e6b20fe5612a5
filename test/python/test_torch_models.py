"""Small models match eager, forward and backward, and leave no product to ATen."""

import copy
import functools
import re

import pytest
import torch
import torchvision
import transformers as hf
from runner import Runner
from torch.nn.attention import SDPBackend, sdpa_kernel

from bmm_jit.torch._backend import Backend
from bmm_jit.torch._settings import Settings

pytestmark = pytest.mark.usefixtures("fresh_dynamo")

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
TEXT = {**SIZES, "vocab_size": 96, "bos_token_id": 0, "eos_token_id": 0, "use_cache": False}


def tokens():
    return torch.randint(1, 96, (2, 12))


def images():
    return torch.randn(4, 3, 32, 32)


MODELS = {
    "bert": (lambda: hf.BertModel(hf.BertConfig(**TEXT, intermediate_size=64)), tokens),
    "gpt2": (lambda: hf.GPT2LMHeadModel(hf.GPT2Config(**TEXT)), tokens),
    "llama": (
        lambda: hf.LlamaForCausalLM(
            hf.LlamaConfig(**TEXT, intermediate_size=48, num_key_value_heads=2)
        ),
        tokens,
    ),
    "vit": (
        lambda: hf.ViTModel(
            hf.ViTConfig(**SIZES, intermediate_size=64, image_size=32, patch_size=8)
        ),
        images,
    ),
    "resnet18": (lambda: torchvision.models.resnet18(num_classes=10), images),
}


def build(name, device):
    make, draw = MODELS[name]
    return make().to(device).eval(), draw().to(device)


def first(output):
    return output if torch.is_tensor(output) else output[0]


class Watched:
    """The backend, and the ops that it has left to PyTorch."""

    def __init__(self, options=()):
        self.graphs = []
        self.backend = Backend(
            lambda phase, graph: self.graphs.append(graph), Settings(dict(options))
        )

    @property
    def left(self):
        return {name.split(".")[1] for graph in self.graphs for name, _ in graph.left.values()}


def differentiate(model, function, x):
    y = first(function(x))
    seed = torch.arange(y.numel()).sin().view(y.shape).to(y) / y.numel() ** 0.5
    return y, torch.autograd.grad(y, list(model.parameters()), seed, materialize_grads=True)


@pytest.mark.parametrize("name", MODELS)
def test_forward_and_backward(name, device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    (model, x), watched = build(name, device), Watched()
    compiled = torch.compile(model, backend=watched.backend, fullgraph=True)
    torch.testing.assert_close(differentiate(model, compiled, x), differentiate(model, model, x))
    assert len(watched.graphs) == 2
    assert not watched.left & {"mm", "addmm", "bmm", "native_layer_norm", "gelu", "gelu_backward"}


TRAINED = {
    "bert": lambda: hf.BertForMaskedLM(hf.BertConfig(**TEXT, intermediate_size=64)),
    "gpt2": lambda: hf.GPT2LMHeadModel(hf.GPT2Config(**TEXT, n_positions=16)),
    "neox": lambda: hf.GPTNeoXForCausalLM(hf.GPTNeoXConfig(**TEXT, intermediate_size=48)),
    "reward": lambda: hf.LlamaForSequenceClassification(
        hf.LlamaConfig(**TEXT, intermediate_size=48, pad_token_id=0)
    ),
}


@pytest.mark.parametrize("name", TRAINED)
@pytest.mark.parametrize("target", ["sm_90a", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_no_kernel_of_a_training_step_only_fills(name, target, monkeypatch, list_kernels):
    runner = Runner(target, monkeypatch)
    model, x = TRAINED[name]().to(runner.device).eval(), tokens().to(runner.device)
    model.set_attn_implementation("eager")
    watched, twin = Watched(runner.options), copy.deepcopy(model)
    labels = x[:, 0] % 2 if name == "reward" else x

    def train(model, compile_):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        compile_(model)(x, labels=labels).loss.backward()
        compile_(optimizer.step)()
        return [(weight, weight.grad) for weight in model.parameters()]

    ours = train(model, functools.partial(torch.compile, backend=watched.backend))
    torch.testing.assert_close(ours, train(twin, lambda function: function))
    assert not [kernel for kernel in list_kernels() if kernel.startswith("bmm_fill")]
    assert not [op for op in watched.left if re.search("zero|full|fill|backward", op)]


def build_unfused(name, device):
    model, x = build(name, device)
    model.set_attn_implementation("eager")
    return model.requires_grad_(False), x


@pytest.mark.parametrize("name", ["bert", "vit"])
def test_an_encoder_is_one_native_call(name, device, counted, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    (model, x), watched = build_unfused(name, device), Watched()
    masks = {"attention_mask": x % 5 != 0} if name == "bert" else {}
    compiled = torch.compile(model, backend=watched.backend, fullgraph=True)
    torch.testing.assert_close(compiled(x, **masks)[:2], model(x, **masks)[:2])
    assert ([len(graph.regions) for graph in watched.graphs], counted()["fallback_ops"]) == ([1], 0)


@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_a_decode_step_is_one_native_call(name, device, counted):
    (model, x), watched = build_unfused(name, device), Watched()

    def decode(step):
        cache = hf.StaticCache(model.config, max_cache_len=24)
        logits = [model(x, past_key_values=cache, use_cache=True).logits[:, -1:]]
        for _ in range(4):
            logits.append(step(logits[-1].argmax(-1), past_key_values=cache, use_cache=True).logits)
        return logits, [(layer.keys, layer.values) for layer in cache.layers]

    compiled = torch.compile(model, backend=watched.backend, fullgraph=True)
    torch.testing.assert_close(decode(compiled), decode(model))
    assert ([len(graph.regions) for graph in watched.graphs], counted()["fallback_ops"]) == ([1], 0)


@pytest.mark.parametrize(("name", "cache"), [("gpt2", "static"), ("llama", "dynamic")])
def test_generate_gives_eagers_tokens(name, cache, device, counted):
    model, x = build_unfused(name, device)
    keywords = {"max_new_tokens": 8, "min_new_tokens": 8, "pad_token_id": 0, "use_cache": True}
    keywords |= {"cache_implementation": cache, "disable_compile": True}
    expected = model.generate(x, **keywords)
    model.forward = torch.compile(model.forward, backend="bmm")
    assert torch.equal(model.generate(x, **keywords), expected)
    # Each layer of a static cache moves its length from the CPU, once.
    moves = model.config.num_hidden_layers if (cache, device) == ("static", "cuda") else 0
    assert counted()["fallback_ops"] == moves < counted()["generated_calls"]


def test_bert_under_autocast_is_as_near_to_f32_as_eager(device):
    (model, x), watched = build("bert", device), Watched()
    with torch.no_grad():
        exact = first(model(x))
        with torch.autocast(device, torch.bfloat16):
            eager, ours = first(model(x)), first(torch.compile(model, backend=watched.backend)(x))
    assert ours.dtype == eager.dtype
    assert (ours - exact).norm() <= 1.1 * (eager - exact).norm()
    assert not watched.left & {"addmm", "native_layer_norm"}


def test_equal_layers_are_compiled_once():
    def count_regions(layers):
        config = hf.BertConfig(**{**TEXT, "num_hidden_layers": layers}, intermediate_size=64)
        watched = Watched()
        # PyTorch's attention ends each layer's region.
        with torch.inference_mode(), sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            torch.compile(hf.BertModel(config).eval(), backend=watched.backend)(tokens())
        (graph,) = watched.graphs
        return len(graph.regions), len(set(graph.regions.values()))

    (calls, distinct), (more_calls, more_distinct) = count_regions(2), count_regions(4)
    assert (more_calls, more_distinct) == (calls + 2, distinct)


def test_training_with_dropout_batch_statistics_and_a_graph_break(device):
    nn = torch.nn

    class Break(nn.Module):
        def forward(self, x):
            return x * 2 if x.sum().item() > 0 else x

    layers = [nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU(True), Break(), nn.Dropout()]
    model = nn.Sequential(*layers, nn.Linear(16, 4)).to(device)
    twin, x = copy.deepcopy(model), torch.randn(12, 8, device=device)
    for module, function in [(model, torch.compile(model, backend="bmm")), (twin, twin)]:
        torch.manual_seed(1)
        optimizer = torch.optim.SGD(module.parameters(), lr=0.01)
        for _ in range(3):
            function(x).square().mean().backward()
            optimizer.step()
    torch.testing.assert_close(model.state_dict(), twin.state_dict())
