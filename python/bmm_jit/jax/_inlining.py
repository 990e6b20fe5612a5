"""The ops that hold jaxprs: calls, which are inlined, and those whose bodies are rewritten."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, JaxprEqn

from bmm_jit.jax import _linear, _mark
from bmm_jit.jax._call import Options
from bmm_jit.jax._jaxpr import Values, instructs_xla, open_jaxpr, scope_of

PLAIN_CALLS = ("closed_call", "eval_jaxpr", "jit")
# Calls that mean nothing once derivatives are taken.
_CALLS = (*PLAIN_CALLS, "custom_jvp_call", "custom_vjp_call", _linear.NAME)

# Ops that stay, and the parameters that hold their bodies.
_BODIES = {
    "cond": ("branches",),
    "remat2": ("jaxpr",),
    "scan": ("jaxpr",),
    "while": ("cond_jaxpr", "body_jaxpr"),
}


def _is_neutral(eqn: JaxprEqn, options: Options) -> bool:
    """Whether a call does no more than its callee's ops would do in its place."""
    params = eqn.params
    shardings = (*params.get("in_shardings", ()), *params.get("out_shardings", ()))
    return (
        _mark.read(params.get("name") or "") in (None, options)
        and not any(isinstance(sharding, jax.sharding.Sharding) for sharding in shardings)
        and not any((*params.get("in_layouts", ()), *params.get("out_layouts", ())))
        and not instructs_xla(eqn)
    )


def inline(
    jaxpr: Any, operands: Sequence[Any], options: Options, calls: Collection[str] = _CALLS
) -> list[Any]:
    values, jaxpr = Values.start(jaxpr, operands), open_jaxpr(jaxpr)
    for eqn in jaxpr.eqns:
        if eqn.primitive.name not in calls or not _is_neutral(eqn, options):
            values.evaluate(eqn)
            continue
        callee = eqn.params.get("call_jaxpr") or eqn.params["jaxpr"]
        with scope_of(eqn):
            values.write(eqn.outvars, inline(callee, values.read(eqn.invars), options, calls))
    return values.read(jaxpr.outvars)


def rewrite_bodies(eqn: JaxprEqn, evaluate: Callable[..., Sequence[Any]]) -> JaxprEqn:
    """`evaluate` takes a body and its arguments."""

    def rewrite(body: Any) -> Any:
        function = functools.partial(evaluate, body)
        closed = jax.make_jaxpr(function)(*(var.aval for var in open_jaxpr(body).invars))
        if closed.consts:  # These ops take their constants as operands.
            return body
        return closed if isinstance(body, ClosedJaxpr) else closed.jaxpr

    names = _BODIES.get(eqn.primitive.name, ())
    bodies = {name: jax.tree.map(rewrite, eqn.params[name]) for name in names}
    rewritten: JaxprEqn = eqn.replace(params={**eqn.params, **bodies})
    return rewritten
