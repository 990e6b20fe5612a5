"""PyTorch's own OpInfo samples give eager's results through the backend.

BMM_SAMPLES sets the most samples of each op and type; with `all`, every type is tried too.
"""

import functools
import itertools
import os
import random

import pytest
import torch
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten

import bmm_jit

pytest.importorskip("expecttest", reason="PyTorch's samples need it")

PRODUCTS = """mm bmm addmm baddbmm addbmm matmul __rmatmul__ nn.functional.linear einsum mv addmv
    dot inner tensordot"""
POINTWISE = """add sub rsub mul div addcmul neg reciprocal abs floor ceil round sqrt rsqrt exp log
    tanh erf pow square maximum minimum clamp clamp_min clamp_max sigmoid eq ne lt le gt ge isnan
    where masked_fill logical_and logical_or logical_xor logical_not half bfloat16 float double bool
    nn.functional.hardtanh nn.functional.relu nn.functional.relu6 nn.functional.leaky_relu
    nn.functional.silu nn.functional.gelu"""
ROWS = """sum mean amax amin softmax log_softmax nn.functional.layer_norm nn.functional.rms_norm"""
INDEXING = """narrow select split split_with_sizes chunk unbind cat stack constant_pad_nd
    nn.functional.pad flip roll repeat repeat_interleave tril triu slice_scatter select_scatter
    nn.functional.embedding gather index_select take_along_dim __getitem__ index_copy index_add
    index_fill index_put scatter scatter_add nn.functional.conv1d nn.functional.conv2d"""
NUMBERS = """sin cos lerp addcdiv sign isinf any all argmax argmin max min var std var_mean
    logsumexp linalg.vector_norm full_like new_ones byte char short int long"""
INTEGERS = """add sub mul neg abs sign maximum minimum clamp eq lt ge where masked_fill bitwise_and
    bitwise_or bitwise_xor bitwise_not bitwise_left_shift bitwise_right_shift sum amax amin argmax
    any all cumsum half float byte char int"""

LIMIT = os.environ.get("BMM_SAMPLES", "2")
DTYPES = [torch.float32, torch.bfloat16, torch.float16, torch.float64][: 4 if LIMIT == "all" else 1]
WHOLE = [torch.uint8, torch.int64, torch.int8, torch.int32][: len(DTYPES)]
CASES = [
    *itertools.product(f"{PRODUCTS} {POINTWISE} {ROWS} {INDEXING} {NUMBERS}".split(), DTYPES),
    *itertools.product(INTEGERS.split(), WHOLE),
]


@functools.cache
def find_ops(name):
    """The database takes seconds to import, and so is not asked while tests are collected."""
    with torch.backends.__allow_nonbracketed_mutation():
        from torch.testing._internal.common_methods_invocations import op_db

    return [op for op in op_db if op.name == name]


def round_to_halves(x):
    """With these, sums are exact in any order. The strides and the offset stay."""
    if torch.is_tensor(x) and x.is_floating_point() and x.numel():
        whole = x.as_strided((x.untyped_storage().nbytes() // x.itemsize,), (1,), 0)
        whole.copy_((whole / 2).round() / 2)
    return x


def keep(y):
    """The backend leaves a lone pointwise op to PyTorch, so this gives each a neighbour."""
    return ~~y if y.dtype == torch.bool else y * 1


def check(op, sample):
    leaves, spec = tree_flatten((sample.input, sample.args, sample.kwargs))

    def function(*tensors):
        given = iter(tensors)
        x, args, kwargs = tree_unflatten(
            [next(given) if torch.is_tensor(leaf) else leaf for leaf in leaves], spec
        )
        return tree_map(keep, op.op(x, *args, **kwargs))

    tensors = list(filter(torch.is_tensor, leaves))
    expected = function(*tensors)
    torch.compiler.reset()
    result = torch.compile(function, backend="bmm", fullgraph=True)(*tensors)
    torch.testing.assert_close(
        result, expected, equal_nan=True, msg=lambda error: f"{sample.summary()}\n{error}"
    )


@pytest.mark.filterwarnings("error:bmm_jit leaves these ops")
@pytest.mark.parametrize(("name", "dtype"), CASES, ids=str)
def test_samples(device, name, dtype, record_property):
    samples = [
        (op, sample)
        for op in find_ops(name)
        if op.supports_dtype(dtype, device)
        for sample in op.sample_inputs(device, dtype)
    ]
    assert samples
    if LIMIT != "all":
        samples = random.Random(0).sample(samples, min(int(LIMIT), len(samples)))
    ours = 0
    for op, sample in samples:
        if name not in POINTWISE.split():
            tree_map(round_to_halves, (sample.input, sample.args, sample.kwargs))
        before = bmm_jit.stats()
        check(op, sample)
        after = bmm_jit.stats()
        ours += (
            after["generated_calls"] > before["generated_calls"]
            and after["fallback_ops"] == before["fallback_ops"]
        )
    record_property("samples", len(samples))
    record_property("samples that ran in our kernels alone", ours)
