"""Every tensor that eager takes gives eager's result, in our kernels or else in ATen."""

import pytest
import torch
import torch.nn.functional as F
import transformers as hf
from programs import integers, product

import bmm_jit

pytestmark = pytest.mark.usefixtures("fresh_dynamo")

FRONT_ENDS = {
    "bmm": lambda f: torch.compile(f, backend="bmm"),
    "bmm_inductor": lambda f: torch.compile(f, backend="bmm_inductor"),
    "jit": bmm_jit.jit,
}
front_ends = pytest.mark.parametrize("wrap", FRONT_ENDS.values(), ids=FRONT_ENDS)


def misalign(x, offset):
    """As safetensors maps a weight."""
    memory = bytearray(offset) + bytes(x.contiguous().view(torch.uint8).numpy())
    return torch.frombuffer(memory, dtype=x.dtype, offset=offset).view(x.shape)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=str)
@pytest.mark.parametrize("rows", [1, 5, 200])
def test_weights_at_odd_addresses_are_read_in_place(dtype, rows, counted):
    def layer(x, w, bias):
        return (x @ w + bias).relu(), F.linear(x, w, bias), (w - bias).amax(0), (x * bias).sum(-1)

    compiled = torch.compile(layer, backend="bmm")
    x, w = (integers((n, 72), dtype, "cpu").clamp(-1, 1) for n in (rows, 72))
    for offset in (0, 1, 3, 6):
        inputs = [misalign(y, offset) for y in (x, w, w[0])]
        torch.testing.assert_close(compiled(*inputs), layer(x, w, w[0]), rtol=0, atol=0)
    assert counted()["fallback_ops"] == 0


def test_odd_addresses_through_the_api():
    a = integers((2, 9, 9), torch.float32, "cpu")
    assert torch.equal(bmm_jit.compile(product(a.dtype))(misalign(a, 1), misalign(a, 2)), a @ a)


LAZY = {
    "negated": torch._neg_view,
    "imaginary_part_of_a_conjugate": lambda x: torch.complex(x, x).conj().imag,
    "zero": lambda x: torch._efficientzerotensor(x.shape, dtype=x.dtype, device=x.device),
}


@front_ends
@pytest.mark.parametrize("name", LAZY)
def test_lazy_inputs(device, wrap, name):
    def layer(x, w):
        return (x @ w + x).relu()

    x, compiled = integers((8, 8), torch.float32, device), wrap(layer)
    for inputs in [(x, x), (LAZY[name](x), x), (x, LAZY[name](x)), (x, x)]:
        assert torch.equal(compiled(*inputs), layer(*inputs))


@front_ends
def test_a_lazy_tensor_that_the_graph_makes(device, wrap):
    def layer(z, w):
        return (z.conj().imag @ w).relu()

    x = integers((8, 8), torch.float32, device)
    assert torch.equal(wrap(layer)(torch.complex(x, x), x), layer(torch.complex(x, x), x))


@front_ends
@pytest.mark.parametrize("name", [*LAZY, "sgn"])
def test_lazy_gradients(device, wrap, name):
    def differentiate(function):
        y = function(x)
        if name == "sgn":
            return torch.autograd.grad(y.sgn().sum(), x)
        return torch.autograd.grad(y, x, LAZY[name](x.detach()))

    def layer(x):
        return (x @ x).relu() * 2

    x = integers((8, 8), torch.float32, device).requires_grad_()
    torch.testing.assert_close(differentiate(wrap(layer)), differentiate(layer), rtol=0, atol=0)


def test_the_api_refuses_a_tensor_with_no_memory():
    a, program = torch.ones(1, 4, 4), bmm_jit.compile(product(torch.float32))
    freed = a.clone()
    freed.untyped_storage().resize_(0)
    for empty in (LAZY["zero"](a), freed):
        with pytest.raises(bmm_jit.ArgumentError, match="argument 1 has no data"):
            program(a, empty)


@pytest.fixture(scope="module")
def gpt2():
    name = "openai-community/gpt2"
    try:
        return hf.AutoTokenizer.from_pretrained(name), hf.AutoModelForCausalLM.from_pretrained(name)
    except OSError:
        pytest.skip("the weights cannot be downloaded")


def test_pretrained_gpt2_generates_eagers_tokens(gpt2, monkeypatch, counted):
    tokenizer, model = gpt2
    prompt = tokenizer("A compiler is a program that", return_tensors="pt")
    settings = {"max_new_tokens": 12, "do_sample": False, "pad_token_id": tokenizer.eos_token_id}
    expected = model.generate(**prompt, **settings)
    monkeypatch.setattr(model, "forward", torch.compile(model.forward, backend="bmm"))
    assert torch.equal(model.generate(**prompt, **settings), expected)
    assert counted()["generated_calls"] >= 12 * 2 * model.config.n_layer
