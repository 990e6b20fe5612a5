"""Translates a JAX function. The arrays that it closes over are its weights."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import source_info_util
from jax.interpreters import partial_eval

from bmm_jit._export import Translation
from bmm_jit.errors import CompileError
from bmm_jit.jax._inlining import inline
from bmm_jit.jax._jaxpr import type_of
from bmm_jit.jax._ops import build, classify
from bmm_jit.jax._rule import ELEMENTS, element_of
from bmm_jit.jax._sizes import SymbolicFunction, find_range

# The op that gives a dynamic size as a number.
_SIZE = "dim_as_value"


def _list_names(tree: Any, prefix: str) -> list[str]:
    paths = jax.tree.flatten_with_path(tree)[0]
    return [prefix + jax.tree_util.keystr(path, simple=True, separator="_") for path, _ in paths]


def translate_function(function: Callable[..., Any], examples: Sequence[Any]) -> Translation:
    traced, results = jax.make_jaxpr(function, return_shape=True)(*examples)
    closed = jax.make_jaxpr(lambda *inputs: inline(traced, inputs, {}))(*jax.tree.leaves(examples))
    opened = closed.jaxpr.replace(
        constvars=[], invars=[*closed.jaxpr.invars, *closed.jaxpr.constvars]
    )
    jaxpr, _ = partial_eval.dce_jaxpr(opened, [True] * len(opened.outvars), instantiate=True)
    refusals = [
        f"{eqn.primitive.name}\n    {source_info_util.summarize(eqn.source_info)}"
        for eqn in jaxpr.eqns
        if eqn.primitive.name != _SIZE and not classify(eqn, "cpu", dynamic=True)
    ]
    refusals += [
        f"an argument of {x.aval}" for x in jaxpr.invars if type_of(x).dtype.name not in ELEMENTS
    ]
    if refusals:
        raise CompileError("\n  ".join(["these ops cannot be exported:", *dict.fromkeys(refusals)]))

    model = Translation(SymbolicFunction(), parameters=_list_names(list(examples), "input"))
    values = {x: model.function.argument(type_of(x).shape, element_of(x)) for x in jaxpr.invars}
    model.inputs = dict(zip(model.parameters, values.values(), strict=False))
    sizes = (n for x in model.inputs.values() for n in x.shape if not isinstance(n, int))
    model.ranges = {size: find_range(size) for size in sizes}
    for number, array in enumerate(closed.consts):
        model.weights[f"weight{number}"] = np.array(array).reshape(-1).view(np.uint8)
    f = model.function
    for eqn in (x for x in jaxpr.eqns if x.primitive.name == _SIZE):
        size = f.reshape(f.iota(1, eqn.params["dim"]), [])
        values[eqn.outvars[0]] = f.convert(size, element_of(eqn.outvars[0]))
    read = build(f, [x for x in jaxpr.eqns if x.primitive.name != _SIZE], values, "cpu")
    names = [name or "result" for name in _list_names(results, "")]
    model.results = dict(zip(names, map(read, jaxpr.outvars), strict=True))
    model.single = isinstance(results, jax.ShapeDtypeStruct)
    return model
