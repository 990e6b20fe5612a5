"""Evaluates a jaxpr, with each of its regions as one custom call.

A region opens at a product, and takes further products and the pointwise ops and views that
read its values. It closes when an op of XLA's needs one of them. Views and constants that lead
into a region cost it nothing: it gets its own copy, and XLA drops originals that go unused.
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
from bmm_jit.jax._ops import Kind, Translator, classify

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
            if kind == Kind.PRODUCT or (
                kind and any(type_of(var).size == type_of(eqn.outvars[0]).size for var in read)
            ):
                self._members[eqn.outvars[0]] = eqn
                continue
            if read:
                self._close()
            if kind and self._constants.issuperset(operands):
                self._constants.add(eqn.outvars[0])
            if kind and (kind == Kind.VIEW or eqn.outvars[0] in self._constants):
                self._free[eqn.outvars[0]] = eqn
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
        return [eqns[var] for var in sorted(eqns, key=self._positions.__getitem__)], list(inputs)

    def _close(self) -> None:
        eqns, inputs = self._collect()
        members, self._members = self._members, {}
        inside = collections.Counter(var for e in members.values() for var in variables(e.invars))
        outputs = [var for var in members if self._uses[var] > inside[var]]
        results = None
        if inputs and outputs:  # With no inputs, XLA folds it all.
            source = Translator(inputs, eqns, self._platform).finish(outputs)
            operands, types = self._values.read(inputs), [var.aval for var in outputs]
            with scope_of(next(iter(members.values()))):
                results = _call.call(source, operands, types, self._platform, self._options)
        if results is not None:
            self._values.write(outputs, results)
            return
        for eqn in members.values():
            self._values.evaluate(eqn)


def evaluate(jaxpr: Any, platform: str, options: Options, *arguments: Any) -> list[Any]:
    flat, operands = trace(lambda: _inline(jaxpr, arguments, options))
    flat, _ = partial_eval.dce_jaxpr(flat, [True] * len(flat.outvars), instantiate=True)
    return _Partitioner(flat, Values.start(flat, operands), platform, options).run()
