"""Evaluates a jaxpr, with each of its regions as one custom call."""

from collections.abc import Iterable, Sequence
from typing import Any

from jax.extend.core import Jaxpr
from jax.interpreters import partial_eval

from bmm_jit._partition import Cut, Kind, partition
from bmm_jit.jax import _call
from bmm_jit.jax._call import Options
from bmm_jit.jax._inlining import inline, rewrite_bodies
from bmm_jit.jax._jaxpr import Values, scope_of, trace, type_of, variables
from bmm_jit.jax._ops import classify, translate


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
                values.evaluate(
                    rewrite_bodies(eqn, lambda body, *xs: evaluate(body, platform, options, *xs))
                )

    start = 0
    for cut in _find_regions(flat, platform):
        leave_to_xla(set(range(start, cut.before)) - {*cut.members, *cut.waiting})
        leave_to_xla(
            cut.waiting + ([] if _run(flat, cut, values, platform, options) else cut.members)
        )
        start = cut.before
    leave_to_xla(range(start, len(flat.eqns)))
    return values.read(flat.outvars)
