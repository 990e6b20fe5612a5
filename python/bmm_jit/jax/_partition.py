"""Evaluates a jaxpr, with each of its regions as one custom call."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn
from jax.interpreters import partial_eval

from bmm_jit._partition import Cut, Kind, partition
from bmm_jit.jax import _call, _mark
from bmm_jit.jax._call import Options
from bmm_jit.jax._jaxpr import (
    Values,
    instructs_xla,
    open_jaxpr,
    scope_of,
    trace,
    type_of,
    variables,
)
from bmm_jit.jax._ops import classify, translate

# Calls that mean nothing once derivatives are taken.
_CALLS = {"closed_call", "custom_jvp_call", "custom_vjp_call", "eval_jaxpr", "jit"}

# Ops that stay, and the parameters that hold the bodies in which regions are sought.
_BODIES = {
    "cond": ("branches",),
    "remat2": ("jaxpr",),
    "scan": ("jaxpr",),
    "while": ("cond_jaxpr", "body_jaxpr"),
}


def _is_plain_call(eqn: JaxprEqn, options: Options) -> bool:
    """Whether it does no more than its callee's ops would do in its place."""
    params = eqn.params
    shardings = (*params.get("in_shardings", ()), *params.get("out_shardings", ()))
    return (
        eqn.primitive.name in _CALLS
        and _mark.read(params.get("name") or "") in (None, options)
        and not any(isinstance(sharding, jax.sharding.Sharding) for sharding in shardings)
        and not any((*params.get("in_layouts", ()), *params.get("out_layouts", ())))
        and not instructs_xla(eqn)
    )


def inline(jaxpr: Any, operands: Sequence[Any], options: Options) -> list[Any]:
    values, jaxpr = Values.start(jaxpr, operands), open_jaxpr(jaxpr)
    for eqn in jaxpr.eqns:
        if not _is_plain_call(eqn, options):
            values.evaluate(eqn)
            continue
        callee = eqn.params.get("call_jaxpr") or eqn.params["jaxpr"]
        with scope_of(eqn):
            values.write(eqn.outvars, inline(callee, values.read(eqn.invars), options))
    return values.read(jaxpr.outvars)


def _rewrite_bodies(eqn: JaxprEqn, platform: str, options: Options) -> JaxprEqn:
    def rewrite(body: Any) -> Any:
        function = functools.partial(evaluate, body, platform, options)
        closed = jax.make_jaxpr(function)(*(var.aval for var in open_jaxpr(body).invars))
        if closed.consts:  # These ops take their constants as operands.
            return body
        return closed if isinstance(body, ClosedJaxpr) else closed.jaxpr

    names = _BODIES.get(eqn.primitive.name, ())
    bodies = {name: jax.tree.map(rewrite, eqn.params[name]) for name in names}
    rewritten: JaxprEqn = eqn.replace(params={**eqn.params, **bodies})
    return rewritten


def _find_regions(jaxpr: Jaxpr, platform: str) -> list[Cut[int]]:
    """A node is the number of an equation, or -1 for all the arguments."""
    ids = {var: at for at, eqn in enumerate(jaxpr.eqns, 1) for var in eqn.outvars}

    def list_operands(atoms: Sequence[Any]) -> list[int]:
        return list(dict.fromkeys(ids.get(var, 0) for var in variables(atoms)))

    outline: list[dict[str, Any]] = [{"kind": "input"}]
    for eqn in jaxpr.eqns:
        kind, operands = classify(eqn, platform), list_operands(eqn.invars)
        size = type_of(eqn.outvars[0]).size if kind else None
        alike = kind == Kind.VIEW and operands and type_of(eqn.invars[0]).size == size
        fields = {"operands": operands, "elements": str(size), "rearranges": bool(alike)}
        outline.append({"kind": kind or "foreign", **fields})
    outline.append({"kind": "output", "operands": list_operands(jaxpr.outvars)})
    return partition("compiler", range(-1, len(jaxpr.eqns) + 1), outline)


def _run(jaxpr: Jaxpr, cut: Cut[int], values: Values, platform: str, options: Options) -> bool:
    """False if XLA is to run the region, as it is one with no inputs, which XLA folds."""
    eqns = [jaxpr.eqns[at] for at in cut.nodes]
    own = {var for eqn in eqns for var in eqn.outvars}
    inputs = list(dict.fromkeys(x for eqn in eqns for x in variables(eqn.invars) if x not in own))
    outputs = [var for at in cut.outputs for var in jaxpr.eqns[at].outvars]
    if not inputs or not outputs:
        return False
    source, aliases = translate(inputs, eqns, outputs, platform)
    operands, types = values.read(inputs), [var.aval for var in outputs]
    with scope_of(jaxpr.eqns[cut.members[0]]):
        results = _call.call(source, operands, types, aliases, platform, options)
    if results is not None:
        values.write(outputs, results)
    return results is not None


def evaluate(jaxpr: Any, platform: str, options: Options, *arguments: Any) -> list[Any]:
    flat, operands = trace(lambda: inline(jaxpr, arguments, options))
    flat, _ = partial_eval.dce_jaxpr(flat, [True] * len(flat.outvars), instantiate=True)
    values = Values.start(flat, operands)

    def leave_to_xla(positions: Iterable[int]) -> None:
        for eqn in (flat.eqns[at] for at in sorted(positions)):
            # A view of a value that a region keeps to itself has no other reader.
            if all(var in values for var in variables(eqn.invars)):
                values.evaluate(_rewrite_bodies(eqn, platform, options))

    start = 0
    for cut in _find_regions(flat, platform):
        leave_to_xla(set(range(start, cut.before)) - {*cut.members, *cut.waiting})
        leave_to_xla(
            cut.waiting + ([] if _run(flat, cut, values, platform, options) else cut.members)
        )
        start = cut.before
    leave_to_xla(range(start, len(flat.eqns)))
    return values.read(flat.outvars)
