"""A graph that was traced and partitioned is found again in AOTAutograd's cache."""

import pytest
import torch
import torch.nn.functional as F
import transformers as hf
from torch._dynamo.utils import counters
from torch._inductor.utils import fresh_cache
from torch.nn.attention import SDPBackend, sdpa_kernel

from bmm_jit.torch import _graph


@pytest.fixture
def run(monkeypatch):
    """Compiles a function as a new process would. Gives its result, and whether it was reused."""
    partitions, partition = [], _graph.replace_regions
    monkeypatch.setattr(_graph, "replace_regions", lambda *x: partitions.append(x) or partition(*x))

    def run(function, *inputs, mode=None, options=None, dynamic=None, **keywords):
        torch.compiler.reset()
        counters.clear()
        partitions.clear()
        compiled = torch.compile(
            function, backend="bmm", fullgraph=True, mode=mode, options=options, dynamic=dynamic
        )
        run.compiled, result = compiled, compiled(*inputs, **keywords)
        hit = counters["aot_autograd"]["autograd_cache_hit"] == 1
        assert hit != bool(partitions)
        return result, hit

    with fresh_cache(), torch.no_grad():
        yield run


def deep(x, w):
    for _ in range(15):
        x = F.scaled_dot_product_attention(x @ w, x, x).flip(0).sort(-1)[0]
        x = x * torch.tensor([0.5, 1.0] * 8).to(x)
    return x


def draw(device):
    return torch.randn(2, 2, 5, 16, device=device), torch.randn(16, 16, device=device) / 4


def test_ops_that_are_left_to_pytorch_and_constants(run, device, counted):
    x, w = draw(device)
    (first, hit), fallbacks = run(deep, x, w), counted()["fallback_ops"]
    second, next_hit = run(deep, x, w)
    assert (hit, next_hit, counted()["fallback_ops"]) == (False, True, 2 * fallbacks)
    assert torch.equal(first, second)
    torch.testing.assert_close(second, deep(x, w))


def test_what_a_trace_depends_on_is_in_the_key(run, device):
    x, w = draw(device)
    for dtype in [torch.bfloat16, torch.float16] * 2:
        with torch.autocast(device, dtype):
            assert run(deep, x, w)[0].dtype == deep(x, w).dtype
    assert not run(deep, x, w)[1]
    assert not run(deep, x, w, options={"exact_rounding": True})[1]
    assert not run(deep, x, w.T)[1]
    with sdpa_kernel(SDPBackend.MATH):
        assert not run(deep, x, w)[1]
    assert run(deep, x, w)[1]


def test_inputs_that_share_memory_are_traced_again(run):
    def function(x, y, w):
        x.mul_(2)
        return deep(y, w)

    x, w = draw("cpu")
    for shares in [False, True, False]:
        ours, eager = x.clone(), x.clone()
        pairs = [(each, each[:] if shares else x) for each in (ours, eager)]
        result, _ = run(function, *pairs[0], w)
        torch.testing.assert_close((result, ours), (function(*pairs[1], w), eager))


def test_a_custom_op_may_have_changed(run):
    x, w = draw("cpu")
    for factor in [2, 3]:
        with torch.library._scoped_library("changing", "DEF") as library:
            library.define("scale(Tensor x) -> Tensor")
            library.impl("scale", lambda x, by=factor: x * by, "CompositeImplicitAutograd")
            result, _ = run(lambda x, w: torch.ops.changing.scale(deep(x, w)), x, w)
        torch.testing.assert_close(result, deep(x, w) * factor)


def test_a_mask_that_is_dropped(run):
    config = hf.LlamaConfig(hidden_size=32, num_attention_heads=4, num_hidden_layers=2)
    model, x = hf.LlamaModel(config), torch.randint(96, (1, 20))
    for reused in [False, True]:
        output, hit = run(model, x, use_cache=False)
        assert hit == reused
        torch.testing.assert_close(output[0], model(x)[0])


@pytest.mark.parametrize("mode", [None, "reduce-overhead"])
def test_a_decode_step_still_writes_its_cache(run, device, mode):
    sizes = {"hidden_size": 32, "num_attention_heads": 4, "intermediate_size": 48}
    config = hf.LlamaConfig(**sizes, num_hidden_layers=2, vocab_size=96)
    model, x = hf.LlamaForCausalLM(config).to(device), torch.randint(96, (1, 6), device=device)

    def decode(step):
        cache = hf.StaticCache(config, max_cache_len=8)
        model(x[:, :-1], past_key_values=cache)
        output, hit = step(x[:, -1:].clone(), past_key_values=cache)
        return (output.logits.clone(), [layer.keys for layer in cache.layers]), hit

    expected, _ = decode(lambda *x, **y: (model(*x, **y), None))
    for reused in [False, True]:
        got, hit = decode(lambda *x, **y: run(model, *x, mode=mode, **y))
        assert hit == reused
        torch.testing.assert_close(got, expected)


@pytest.mark.parametrize("mode", [None, "reduce-overhead"])
def test_a_training_step_gives_the_same_gradients(run, device, mode):
    config = hf.GPT2Config(n_embd=32, n_head=4, n_layer=2, vocab_size=96, use_cache=False)
    model, x = hf.GPT2LMHeadModel(config).to(device), torch.randint(96, (2, 20), device=device)
    steps = []
    with torch.enable_grad():
        for reused in [False, True]:
            torch.manual_seed(1)
            loss, hit = run(lambda x: model(x).logits.square().mean(), x, mode=mode)
            assert hit == reused
            loss.backward()
            steps.append([loss.clone(), *(x.grad.clone() for x in model.parameters())])
            model.zero_grad()
    assert all(map(torch.equal, *steps))


def test_dynamic_sizes_keep_the_guards_of_their_trace(run, device):
    def function(x, w):
        # Only the trace asks whether this slice is cut short.
        return deep(x, w)[:, :, :7].relu() + 1

    w = draw(device)[1]
    for length, reused in [(5, False), (6, True), (9, False), (11, True)]:
        x = torch.randn(2, 3, length, 16, device=device)
        result, hit = run(function, x, w, dynamic=True)
        assert hit == reused
        torch.testing.assert_close(result, function(x, w))
    for length in (12, 40, 4):
        x = torch.randn(2, 3, length, 16, device=device)
        torch.testing.assert_close(run.compiled(x, w), function(x, w))


def test_a_training_step_with_dynamic_sizes(run, device):
    sizes = {"hidden_size": 32, "num_attention_heads": 4, "intermediate_size": 48}
    config = hf.LlamaConfig(**sizes, num_hidden_layers=2, vocab_size=96, use_cache=False)
    model = hf.LlamaForCausalLM(config).to(device)

    def find_loss(x):
        return model(x, labels=x).loss

    def check(loss, x):
        got, expected = (torch.autograd.grad(y, model.parameters()) for y in (loss, find_loss(x)))
        torch.testing.assert_close(got, expected)

    with torch.enable_grad():
        for length, reused in [(20, False), (23, True)]:
            x = torch.randint(96, (3, length), device=device)
            torch._dynamo.mark_dynamic(x, 1)
            loss, hit = run(find_loss, x)
            assert hit == reused
            check(loss, x)
        x = torch.randint(96, (3, 70), device=device)
        check(run.compiled(x), x)
