"""Runs the matrix products of a JAX function, and their epilogues, in generated kernels."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax

import bmm_jit
from bmm_jit._program import format_options
from bmm_jit.jax import _derivatives, _lowering

__all__ = ["jit"]

_lowering.install()


def jit(
    fn: Callable[..., Any] | None = None,
    /,
    *,
    options: Mapping[str, object] | None = None,
    **jit_arguments: Any,
) -> Any:
    """Like `jax.jit`, which gets `jit_arguments`, and also usable as a decorator.

    Each `dot_general`, with the pointwise ops that follow it, becomes a call of our kernels,
    and so do those that `grad` and `vmap` derive from it. XLA runs the rest.

    `options` are those of `bmm_jit.compile`.
    """
    if fn is None:
        return functools.partial(jit, options=options, **jit_arguments)
    chosen = format_options(options or {})
    bmm_jit.compile("func.func @main() { return }", **chosen)  # Checks the options.

    @functools.wraps(fn)
    def marked(*args: Any, **kwargs: Any) -> Any:
        return _derivatives.call(lambda: fn(*args, **kwargs), chosen)

    return jax.jit(marked, **jit_arguments)
