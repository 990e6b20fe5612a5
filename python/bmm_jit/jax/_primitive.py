"""A primitive that marks a jaxpr as ours, and keeps it whole until it is lowered.

A custom call can be neither differentiated nor batched. So each transformation is applied to
the jaxpr inside, and marks what comes out. Regions are cut last, from the final program.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, JaxprEqn, Primitive, Var
from jax.interpreters import ad, batching, mlir, partial_eval

from bmm_jit.jax import _partition
from bmm_jit.jax._call import Options, Platform
from bmm_jit.jax._jaxpr import Values, find_dependents, trace, type_of, variables

marked_p = Primitive("bmm_jit")
marked_p.multiple_results = True


def mark(function: Callable[[], Any], options: Options) -> Any:
    """Calls `function`. Ops with effects stay outside the primitive, in their order."""
    jaxpr, operands, tree = trace(function)
    values = Values.start(jaxpr, operands)
    runs = [list(run) for _, run in itertools.groupby(jaxpr.eqns, lambda eqn: not eqn.effects)]
    last_reader = {
        var: number for number, run in enumerate(runs) for e in run for var in variables(e.invars)
    }
    last_reader.update(dict.fromkeys(variables(jaxpr.outvars), len(runs)))

    def evaluate(run: list[JaxprEqn], results: list[Var]) -> list[Any]:
        inner = Values(values)
        for eqn in run:
            inner.evaluate(eqn)
        return inner.read(results)

    for number, run in enumerate(runs):
        results = [var for eqn in run for var in eqn.outvars if last_reader.get(var, 0) > number]
        call = functools.partial(evaluate, run, results)
        values.write(results, call() if run[0].effects else _bind(call, options))
    return jax.tree.unflatten(tree, values.read(jaxpr.outvars))


def _bind(function: Callable[[], Any], options: Options) -> Any:
    """Calls `function`, which has no effects, inside the primitive."""
    jaxpr, operands, tree = trace(function)
    # Operands that are only passed on, as weights are to a backward pass, go round it.
    values = Values.start(jaxpr, operands)
    computed = [var for var in dict.fromkeys(variables(jaxpr.outvars)) if var not in values]
    inner = jaxpr.replace(outvars=computed)
    values.write(computed, marked_p.bind(*operands, jaxpr=inner, options=options))
    return jax.tree.unflatten(tree, values.read(jaxpr.outvars))


def _evaluate(jaxpr: Jaxpr, operands: Sequence[Any]) -> list[Any]:
    return list(jax.core.eval_jaxpr(jaxpr, [], *operands))


def _pick(items: Sequence[Any], flags: Sequence[bool]) -> list[Any]:
    return list(itertools.compress(items, flags))


def _merge(items: Sequence[Any], flags: Sequence[bool], picked: Sequence[Any]) -> list[Any]:
    """`items`, with `picked` in the flagged places."""
    rest = iter(picked)
    return [next(rest) if flag else item for item, flag in zip(items, flags, strict=True)]


def _jvp(
    primals: Sequence[Any], tangents: Sequence[Any], *, jaxpr: Jaxpr, options: Options
) -> tuple[list[Any], list[Any]]:
    """One call for the values and one that is linear, which reverse mode can transpose."""
    active = [not isinstance(tangent, ad.Zero) for tangent in tangents]
    varying = [
        depends and jnp.issubdtype(type_of(atom).dtype, jnp.inexact)
        for atom, depends in zip(jaxpr.outvars, find_dependents(jaxpr, active), strict=True)
    ]

    def forward(*picked: Any) -> tuple[list[Any], list[Any]]:
        results = _evaluate(jaxpr, _merge(primals, active, picked))
        return _pick(results, varying), results

    _, linear, results = _bind(
        lambda: jax.linearize(forward, *_pick(primals, active), has_aux=True), options
    )
    slopes = _bind(lambda: linear(*_pick(tangents, active)), options)
    zeros = [ad.Zero(atom.aval.to_tangent_aval()) for atom in jaxpr.outvars]
    return results, _merge(zeros, varying, slopes)


def _transpose(
    cotangents: Sequence[Any], *operands: Any, jaxpr: Jaxpr, options: Options
) -> list[Any]:
    linear = [ad.is_undefined_primal(operand) for operand in operands]
    given = [not isinstance(cotangent, ad.Zero) for cotangent in cotangents]

    def forward(*picked: Any) -> list[Any]:
        return _pick(_evaluate(jaxpr, _merge(operands, linear, picked)), given)

    def backward() -> Any:
        types = [operand.aval for operand in _pick(operands, linear)]
        return jax.linear_transpose(forward, *types)(_pick(cotangents, given))

    return _merge([None] * len(operands), linear, _bind(backward, options))


def _batch(
    operands: Sequence[Any], axes: Sequence[int | None], *, jaxpr: Jaxpr, options: Options
) -> tuple[list[Any], list[int | None]]:
    batched = find_dependents(jaxpr, [axis is not None for axis in axes])
    out_axes = [0 if flag else None for flag in batched]
    function: Any = jax.vmap(lambda *xs: tuple(_evaluate(jaxpr, xs)), tuple(axes), tuple(out_axes))
    return list(_bind(lambda: function(*operands), options)), out_axes


def _drop_unused(used: list[bool], eqn: JaxprEqn) -> tuple[list[bool], JaxprEqn | None]:
    """XLA cannot remove one result of a custom call, so they must go before lowering."""
    if not any(used):
        return [False] * len(eqn.invars), None
    jaxpr, read = partial_eval.dce_jaxpr(eqn.params["jaxpr"], used)
    params = {**eqn.params, "jaxpr": jaxpr}
    return read, eqn.replace(_pick(eqn.invars, read), _pick(eqn.outvars, used), params=params)


def _lower(platform: Platform | None, *operands: Any, jaxpr: Jaxpr, options: Options) -> list[Any]:
    if platform is None:
        return _evaluate(jaxpr, operands)
    return _partition.evaluate(jaxpr, operands, platform, options)


# Only jax.disable_jit, and the like, run the primitive on concrete arrays.
marked_p.def_impl(lambda *operands, jaxpr, options: _evaluate(jaxpr, operands))
marked_p.def_abstract_eval(lambda *_, jaxpr, options: [atom.aval for atom in jaxpr.outvars])
ad.primitive_jvps[marked_p] = _jvp
ad.primitive_transposes[marked_p] = _transpose
batching.primitive_batchers[marked_p] = _batch
partial_eval.dce_rules[marked_p] = _drop_unused
for _platform in (None, "cpu", "cuda"):
    mlir.register_lowering(
        marked_p, mlir.lower_fun(functools.partial(_lower, _platform)), platform=_platform
    )
