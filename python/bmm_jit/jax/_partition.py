"""Evaluates a jaxpr, with each of its regions as one custom call.

A region takes each op that we can compile, and closes when an op of XLA's needs one of its
values. Views and constants that lead into a region cost it nothing: it gets its own copy, and
XLA drops originals that go unused.
"""

import collections
import functools
from collections.abc import Sequence
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Var
from jax.interpreters import partial_eval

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
from bmm_jit.jax._rule import Kind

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


def _inline(jaxpr: Any, operands: Sequence[Any], options: Options) -> list[Any]:
    values, jaxpr = Values.start(jaxpr, operands), open_jaxpr(jaxpr)
    for eqn in jaxpr.eqns:
        if not _is_plain_call(eqn, options):
            values.evaluate(eqn)
            continue
        callee = eqn.params.get("call_jaxpr") or eqn.params["jaxpr"]
        with scope_of(eqn):
            values.write(eqn.outvars, _inline(callee, values.read(eqn.invars), options))
    return values.read(jaxpr.outvars)


class _Partitioner:
    def __init__(self, jaxpr: Jaxpr, values: Values, platform: str, options: Options) -> None:
        self._jaxpr, self._values = jaxpr, values
        self._platform, self._options = platform, options
        readers = [*(atom for eqn in jaxpr.eqns for atom in eqn.invars), *jaxpr.outvars]
        self._uses = collections.Counter(variables(readers))
        self._positions = {var: at for at, eqn in enumerate(jaxpr.eqns) for var in eqn.outvars}
        # By their results: the open region's ops, and those that a region may copy.
        self._members: dict[Var, JaxprEqn] = {}
        self._free: dict[Var, JaxprEqn] = {}
        self._constants: set[Var] = set()

    def run(self) -> list[Any]:
        for eqn in self._jaxpr.eqns:
            kind, operands = classify(eqn, self._platform), variables(eqn.invars)
            read = [var for var in operands if var in self._members]
            constant = kind in (Kind.VIEW, Kind.POINTWISE) and self._constants.issuperset(operands)
            if kind and (read or not (constant or kind == Kind.VIEW)):
                self._members |= dict.fromkeys(eqn.outvars, eqn)
                continue
            if read:
                self._close()
            if constant:
                self._constants.update(eqn.outvars)
            if kind:
                self._free |= dict.fromkeys(eqn.outvars, eqn)
            self._values.evaluate(self._rewrite_bodies(eqn))
        self._close()
        return self._values.read(self._jaxpr.outvars)

    def _rewrite_bodies(self, eqn: JaxprEqn) -> JaxprEqn:
        def rewrite(body: Any) -> Any:
            function = functools.partial(evaluate, body, self._platform, self._options)
            closed = jax.make_jaxpr(function)(*(var.aval for var in open_jaxpr(body).invars))
            if closed.consts:  # These ops take their constants as operands.
                return body
            return closed if isinstance(body, ClosedJaxpr) else closed.jaxpr

        names = _BODIES.get(eqn.primitive.name, ())
        bodies = {name: jax.tree.map(rewrite, eqn.params[name]) for name in names}
        rewritten: JaxprEqn = eqn.replace(params={**eqn.params, **bodies})
        return rewritten

    def _collect(self) -> tuple[list[JaxprEqn], list[Var]]:
        """The members with the free ops that lead to them, and what all of these read."""
        eqns, inputs = dict(self._members), dict[Var, None]()
        pending = list(eqns.values())
        for eqn in pending:
            for var in variables(eqn.invars):
                if var in self._free and var not in eqns:
                    eqns[var] = self._free[var]
                    pending.append(eqns[var])
                elif var not in eqns:
                    inputs[var] = None
        return self._order(eqns), list(inputs)

    def _order(self, eqns: dict[Var, JaxprEqn]) -> list[JaxprEqn]:
        return [self._jaxpr.eqns[at] for at in sorted({self._positions[var] for var in eqns})]

    def _trim(self) -> None:
        """Leaves out the ops that XLA does as well or better, and that no member needs."""
        needed: set[Var] = set()
        for eqn in reversed(self._order(self._members)):
            kind, operands = classify(eqn, self._platform), variables(eqn.invars)
            size = max((type_of(var).size for var in operands if var in self._members), default=0)
            light = kind in (Kind.VIEW, Kind.POINTWISE) and type_of(eqn.outvars[0]).size != size
            if light and needed.isdisjoint(eqn.outvars):
                for var in eqn.outvars:
                    del self._members[var]
            else:
                needed.update(operands)

    def _pays(self) -> bool:
        """XLA fuses pointwise ops into its own."""
        kinds = [classify(eqn, self._platform) for eqn in self._order(self._members)]
        work = [kind for kind in kinds if kind != Kind.VIEW]
        return Kind.PRODUCT in work or (len(work) > 1 and set(work) != {Kind.POINTWISE})

    def _call(self) -> None:
        eqns, inputs = self._collect()
        inside = collections.Counter(
            var for e in self._order(self._members) for var in variables(e.invars)
        )
        outputs = [var for var in self._members if self._uses[var] > inside[var]]
        results = None
        if inputs and outputs and self._pays():  # With no inputs, XLA folds it all.
            source, aliases = translate(inputs, eqns, outputs, self._platform)
            operands, types = self._values.read(inputs), [var.aval for var in outputs]
            with scope_of(next(iter(self._members.values()))):
                results = _call.call(
                    source, operands, types, aliases, self._platform, self._options
                )
        if results is None:
            self._members = {}
        else:
            self._values.write(outputs, results)

    def _close(self) -> None:
        eqns = self._order(self._members)
        self._trim()
        self._call()
        for eqn in eqns:
            if eqn.outvars[0] not in self._members:
                self._values.evaluate(eqn)
        self._members = {}


def evaluate(jaxpr: Any, platform: str, options: Options, *arguments: Any) -> list[Any]:
    flat, operands = trace(lambda: _inline(jaxpr, arguments, options))
    flat, _ = partial_eval.dce_jaxpr(flat, [True] * len(flat.outvars), instantiate=True)
    return _Partitioner(flat, Values.start(flat, operands), platform, options).run()
