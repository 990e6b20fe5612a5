"""A program as a custom call, in the form that python/native/XlaHandler.h describes."""

import warnings
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

import bmm_jit
from bmm_jit import _native

Options = dict[str, str]

PLATFORMS = ("cpu", "cuda")
_TARGET = "bmm_jit_run"
_DLPACK_CODES = {
    "int": 0,
    "uint": 1,
    "float": 2,
    "bfloat": 4,
    "bool": 6,
    "float8_e4m3fn": 10,
    "float8_e5m": 12,
}

for _platform, _handler in _native.xla_handlers().items():
    jax.ffi.register_ffi_target(_TARGET, _handler, platform=_platform)


def _first_gpu() -> int:
    try:
        return int(jax.local_devices(backend="cuda")[0].local_hardware_id)
    except RuntimeError as error:
        raise bmm_jit.Error(f"there is no GPU to schedule them for ({error})") from error


def call(
    source: str,
    operands: Sequence[Any],
    types: Sequence[Any],
    aliases: dict[int, int],
    platform: str,
    options: Options,
) -> Sequence[Any] | None:
    """Compiles `source` now, and calls it for results of `types`. None if it cannot run."""
    attributes = {"source": source, **options}
    signature = [
        (x.shape, _DLPACK_CODES[x.dtype.name.rstrip("0123456789")], 8 * x.dtype.itemsize)
        for x in map(jax.typeof, operands)
    ]
    try:
        gpu = _first_gpu() if platform == "cuda" else None
        workspace = _native.prepare_xla_call(attributes, signature, gpu)
    except bmm_jit.Error as error:
        if attributes.keys() & {"schedule", "target"}:
            raise
        warnings.warn(f"bmm_jit leaves these ops to XLA: {error}", stacklevel=1)
        return None
    results = [*types, *([jax.ShapeDtypeStruct((workspace,), jnp.int8)] if workspace else [])]
    return jax.ffi.ffi_call(_TARGET, results, input_output_aliases=aliases)(
        *operands, **attributes
    )[: len(types)]
