"""Has the backward pass of attention compute its scores again, as a function is traced.

Attention gets a derivative of ours, for the transformations that are to come. Where the function
has taken the gradients itself, ours take their place.
"""

import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Jaxpr, JaxprEqn, Var, jaxprs_in_params

from bmm_jit._partition import OLDEST_GPU
from bmm_jit.jax import _linear, _mark
from bmm_jit.jax._attention import Attention, find_attention
from bmm_jit.jax._call import Options
from bmm_jit.jax._gradients import Gradients, Matcher
from bmm_jit.jax._inlining import PLAIN_CALLS, inline, rewrite_bodies
from bmm_jit.jax._jaxpr import Values, open_jaxpr, trace, variables
from bmm_jit.jax._passes import Passes


def _has_braids(options: Options) -> bool:
    """A function is traced before its device is known. On another, it merely does more work."""
    target = options.get("target")
    if not target:
        device = jax.config.values["jax_default_device"]
        device = device if isinstance(device, jax.Device) else jax.local_devices(backend=device)[0]
        target = "sm_" + str(getattr(device, "compute_capability", "")).replace(".", "")
    version = target.removeprefix("sm_").rstrip("af")
    return (
        version.isdigit()
        and int(version) >= OLDEST_GPU
        and options.get("matmul", os.environ.get("BMM_MATMUL")) != "cublas"
        and options.get("exact_rounding") != "true"
    )


def _may_attend(eqn: JaxprEqn) -> bool:
    inner = (x for body in jaxprs_in_params(eqn.params) for x in open_jaxpr(body).eqns)
    return eqn.primitive.name == "reduce_max" or any(map(_may_attend, inner))


def _differentiate(attention: Attention, inputs: Sequence[Any], tangents: Sequence[Any]) -> Any:
    """Reverse mode runs our backward pass, and forward mode JAX's own derivative."""
    passes, count = Passes(attention), len(inputs)
    wanted = [at for at, x in enumerate(tangents) if not isinstance(x, SymbolicZero)]

    def push(*operands: Any) -> Any:
        function = attention.restrict(operands[:count], wanted)
        return jax.jvp(function, [operands[at] for at in wanted], list(operands[-len(wanted) :]))[1]

    def pull(saved: Sequence[Any], grad: Any) -> Sequence[Any]:
        return passes.run_backward(saved[:count], saved[count:], grad, wanted)

    results = passes.run_forward(inputs)
    moving = [tangents[at] for at in wanted]
    return results[0], _linear.call(push, pull, [*inputs, *results], moving)


def _list_reads(attention: Attention, gradients: Gradients | None) -> dict[Var, list[Var]]:
    """For each value that we would compute, what we would read."""
    reads = {attention.result: list(attention.inputs.values())}
    if gradients:
        reads |= {var: [attention.result, gradients.cotangent] for var in gradients.inputs}
    return reads


def _find_live(jaxpr: Jaxpr, reads: Mapping[Var, list[Var]]) -> set[Var]:
    live = set(variables(jaxpr.outvars))
    for eqn in reversed(jaxpr.eqns):
        if eqn.effects or not live.isdisjoint(eqn.outvars):
            live.update(reads.get(_get_result(eqn), variables(eqn.invars)))
    return live


def _get_result(eqn: JaxprEqn) -> Any:
    return next(iter(eqn.outvars), None)


def _choose(jaxpr: Jaxpr) -> Iterator[tuple[Attention, Gradients | None]]:
    """Those whose scores no other op would then read."""
    get_matcher = functools.cache(lambda: Matcher(jaxpr))

    def list_choices(attention: Attention) -> Iterator[Gradients | None]:
        yield None
        yield from get_matcher().find(attention)

    for attention in find_attention(jaxpr):
        for gradients in list_choices(attention):
            if attention.own.isdisjoint(_find_live(jaxpr, _list_reads(attention, gradients))):
                yield attention, gradients
                break


def _evaluate(options: Options, jaxpr: Any, *arguments: Any) -> list[Any]:
    flat, operands = trace(lambda: inline(jaxpr, arguments, options, PLAIN_CALLS))
    chosen, values = list(_choose(flat)), Values.start(flat, operands)
    live = _find_live(flat, {x: y for each in chosen for x, y in _list_reads(*each).items()})
    owners = {var: each for each in chosen for var in _list_reads(*each)}
    saved: dict[Var, Sequence[Any]] = {}

    def replace(var: Var, attention: Attention, gradients: Gradients | None) -> None:
        inputs, result = values.read(attention.inputs.values()), attention.result
        if not gradients:
            function = jax.custom_jvp(attention.evaluate)
            function.defjvp(functools.partial(_differentiate, attention), symbolic_zeros=True)
            values[result] = function(*inputs)
        elif var is result:
            saved[result] = Passes(attention).run_forward(inputs)
            values[result] = saved[result][0]
        else:
            needed = {x: at for x, at in gradients.inputs.items() if x in live}
            wanted, grad = sorted({*needed.values()}), values[gradients.cotangent]
            grads = Passes(attention).run_backward(inputs, saved[result], grad, wanted)
            values.update({x: grads[wanted.index(at)] for x, at in needed.items()})

    for eqn in flat.eqns:
        var = _get_result(eqn)
        if var in values or (live.isdisjoint(eqn.outvars) and not eqn.effects):
            continue
        if var in owners:
            replace(var, *owners[var])
        elif _may_attend(eqn):
            values.evaluate(rewrite_bodies(eqn, functools.partial(_evaluate, options)))
        else:
            values.evaluate(eqn)
    return values.read(flat.outvars)


def call(function: Callable[[], Any], options: Options) -> Any:
    """Calls `function` with our mark. It is traced once, since `jit` keeps its traces."""
    marked = _mark.wrap(function, options)
    if not _has_braids(options):
        return marked()
    # The softmax is then plain ops, and not a call with a derivative of its own.
    with jax.softmax_custom_jvp(False):
        closed, shapes = jax.make_jaxpr(marked, return_shape=True)()
        if not any(map(_may_attend, closed.eqns)):
            return marked()
        results = _mark.wrap(lambda: _evaluate(options, closed), options)()
    return jax.tree.unflatten(jax.tree.structure(shapes), results)
