"""Attention loses its mask only where that is proved to change nothing."""

import pytest
import torch
import torch.nn.functional as F

from bmm_jit.torch._backend import Backend

pytestmark = pytest.mark.usefixtures("fresh_dynamo")

N = 16


def heads(device, *shape):
    """Of a type that PyTorch's own kernel keeps."""
    return torch.randn(shape, device=device, dtype=torch.float64 if device == "cpu" else None)


def ones(device):
    return torch.ones(N, N, dtype=torch.bool, device=device)


@torch.library.custom_op("bmm_test::hide", mutates_args=["mask"])
def hide(mask: torch.Tensor) -> None:
    mask[:, 2:] = False


def written(write):
    def make(device):
        write(mask := ones(device))
        return mask

    return make


def positions(device):
    return torch.arange(N, device=device)


# Each has what attention is then given: a mask, is_causal, or neither.
MASKS = {
    "full": (lambda d: (positions(d) >= 0).expand(2, 1, N, N), "neither"),
    "causal": (lambda d: positions(d)[:, None] >= positions(d), "causal"),
    "tril": (lambda d: ones(d).tril(), "causal"),
    "band": (lambda d: positions(d)[:, None] + 1 >= positions(d), "mask"),
    "broadcast": (lambda d: ones(d)[:1].tril(), "mask"),
    "random": (lambda d: torch.randint(1, 2, (N, N), device=d) > 0, "mask"),
    "written": (written(lambda m: m[0][1:].fill_(False)), "mask"),
    "written_through_data": (written(lambda m: m.data[:, 2:].fill_(False)), "mask"),
    "assigned_through_data": (written(lambda m: m.data.__setitem__((..., 3), False)), "mask"),
    "written_through_detach": (written(lambda m: m.detach().T[2:].zero_()), "mask"),
    "written_as_bytes": (written(lambda m: m.view(torch.uint8)[:, 2:].zero_()), "mask"),
    "written_as_floats": (written(lambda m: m.view(torch.float32)[:, 1:].zero_()), "mask"),
    "written_as_out": (written(lambda m: torch.tril(m.clone(), 1, out=m)), "mask"),
    "written_by_a_custom_op": (written(hide), "mask"),
}


def find_form(function, *inputs):
    graphs = []
    compiled = torch.compile(function, backend=Backend(lambda _, graph: graphs.append(graph)))
    torch.testing.assert_close(compiled(*inputs), function(*inputs), equal_nan=True)
    nodes = (x for graph in graphs for x, (op, _) in graph.left.items() if "attention" in op)
    arguments = [(*node.args[3:], *node.kwargs.values()) for node in nodes]
    if not arguments or any(isinstance(x, torch.fx.Node) for x in arguments[0]):
        return "mask"
    return "causal" if any(x is True for x in arguments[0][1:]) else "neither"


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_is_dropped_only_if_it_is_constant(device, name):
    make, expected = MASKS[name]
    q = heads(device, 2, 3, N, 8)
    form = find_form(lambda q: F.scaled_dot_product_attention(q, q, q, make(device)), q)
    assert form == expected


@pytest.mark.parametrize("backend", ["bmm", "bmm_inductor"])
@pytest.mark.parametrize("scale", [0.0, -1.0, 0.3])
def test_any_scale_under_a_triangular_mask(device, backend, scale):
    def attend(q):
        return F.scaled_dot_product_attention(q, q, q, ones(device).tril(), scale=scale)

    q = heads(device, 2, 3, N, 8)
    torch.testing.assert_close(torch.compile(attend, backend=backend)(q), attend(q))


def test_a_mask_that_is_written_between_two_uses(device):
    def attend(q):
        mask = ones(device)
        first = F.scaled_dot_product_attention(q, q, q, mask)
        mask.data[:, 2:] = False
        return first, F.scaled_dot_product_attention(q, q, q, mask)

    q = heads(device, 2, 3, N, 8)
    torch.testing.assert_close(torch.compile(attend, backend="bmm")(q), attend(q))


@pytest.mark.parametrize("length", [4, N])
def test_nan_scores_stay_nan(device, length):
    def attend(q):
        return F.scaled_dot_product_attention(q, q, q, ones(device)[:length, :length])

    q = heads(device, 2, 3, length, 8)
    q[0, 0, 1] = torch.nan
    torch.testing.assert_close(torch.compile(attend, backend="bmm")(q), attend(q), equal_nan=True)


@pytest.mark.gpu
def test_a_mask_that_a_triton_kernel_writes():
    triton = pytest.importorskip("triton")
    import triton.language as tl

    @triton.jit
    def clear_odd(pointer):
        tl.store(pointer + 2 * tl.arange(0, 128) + 1, False)

    def attend(q):
        clear_odd[(1,)](mask := ones("cuda"))
        return F.scaled_dot_product_attention(q, q, q, mask)

    q = torch.randn(2, 3, N, 8, device="cuda")
    torch.testing.assert_close(torch.compile(attend, backend="bmm")(q), attend(q))
