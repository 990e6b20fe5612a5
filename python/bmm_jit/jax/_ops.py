"""Which equations we take, and the IR for each."""

import functools
from collections.abc import Callable, Collection, Sequence

import jax
from jax.extend.core import JaxprEqn, Literal, Var

from bmm_jit._ir import Function, Tensor
from bmm_jit._partition import Kind
from bmm_jit._scalars import compute_type, is_float
from bmm_jit.jax import _layouts, _pointwise, _products
from bmm_jit.jax._call import PLATFORMS
from bmm_jit.jax._chains import find_turns
from bmm_jit.jax._jaxpr import Atom, instructs_xla, type_of, variables
from bmm_jit.jax._pointwise import Formula
from bmm_jit.jax._rule import ELEMENTS, Call, Rule, element_of


def _is_plain(atom: Atom, *, dynamic: bool) -> bool:
    """Whether it is an array that we have a type for, of a known size, in one device's memory."""
    aval = type_of(atom)
    return (
        getattr(getattr(aval, "dtype", None), "name", None) in ELEMENTS
        and all(size > 0 if isinstance(size, int) else dynamic for size in aval.shape)
        and aval.sharding.spec == jax.P(*[None] * aval.ndim)
        and aval.memory_space == jax.memory.Space.Device
    )


def _find_formula(call: Call) -> Formula | None:
    """From the elements of the operands to that of the result."""
    name, operands, result = call.eqn.primitive.name, call.operands, call.element
    if name == "convert_element_type":
        return lambda x: x.to(result)
    if name == "select_n" and len(operands) == 3 and operands[0] == "i1":
        return lambda which, if_false, if_true: which.select(if_true, if_false)
    if len(set(operands)) != 1 or result not in (operands[0], "i1"):
        return None
    if is_float(operands[0]):
        formula = _pointwise.OF_FLOATS.get(name)
    else:
        formula = (_pointwise.OF_BOOLEANS if operands[0] == "i1" else _pointwise.OF_INTEGERS).get(
            name
        )
    if not formula or (name in _pointwise.LACKS_F64 and result == "f64"):
        return None
    if name == "integer_pow":
        formula = functools.partial(formula, y=call.params["y"])
    wide = compute_type(operands[0])
    return lambda *xs: formula(*(x.to(wide) for x in xs)).to(result, optional=not call.rounds)


def _apply(call: Call, *inputs: Tensor) -> Tensor:
    formula = _find_formula(call)
    assert formula
    return call.f.pointwise(inputs, call.shape, lambda _, values: formula(*values))


def _widen(call: Call, x: Tensor) -> Tensor:
    return x if is_float(x.element) else call.f.convert(x, "i64")


def _reduce(name: str, call: Call, x: Tensor) -> Tensor:
    x = x if name in ("any", "all") else _widen(call, x)
    return call.f.convert(call.f.reduce(name, x, call.get_dims("axes"), x.element), call.element)


def _find(name: str, call: Call, x: Tensor) -> Tensor:
    x, dims = _widen(call, x), call.get_dims("axes")
    kept = [1 if dim in dims else size for dim, size in enumerate(x.shape)]
    place, _ = call.f.composite(name, [x], dims, [(kept, "i64"), (kept, compute_type(x.element))])
    return call.f.convert(call.f.reshape(place, call.shape), call.element)


def _reduction(build: object, name: str, *params: str) -> Rule:
    def serves(call: Call) -> bool:
        return call.element == "i1" if name in ("any", "all") else call.operands != ["u64"]

    assert callable(build)
    return Rule(Kind.REDUCTION, functools.partial(build, name), ("axes", *params), serves)


_POINTWISE = Rule(
    Kind.POINTWISE,
    _apply,
    ("new_dtype", "sharding", "weak_type", "y"),
    lambda call: bool(_find_formula(call)),
)
_RULES = {
    **_layouts.RULES,
    **_products.RULES,
    **{f"reduce_{name}": _reduction(_reduce, name) for name in ("sum", "max", "min")},
    "reduce_and": _reduction(_reduce, "all"),
    "reduce_or": _reduction(_reduce, "any"),
    **{name: _reduction(_find, name, "index_dtype") for name in ("argmax", "argmin")},
}


def _get_rule(eqn: JaxprEqn) -> Rule:
    return _RULES.get(eqn.primitive.name, _POINTWISE)


def _takes_fp8(call: Call, rule: Rule) -> bool:
    """Those are only viewed, multiplied, and cast to and from other floats but f64."""
    casts = call.eqn.primitive.name == "convert_element_type" and is_float(call.element)
    if call.element.startswith("f8"):
        casts = casts and call.operands[0] in ("f16", "bf16", "f32")
    return rule.kind in (Kind.VIEW, Kind.PRODUCT) or casts


def classify(eqn: JaxprEqn, platform: str, *, dynamic: bool = False) -> Kind | None:
    """What `eqn` is to us; None if it stays with XLA."""
    rule = _get_rule(eqn)
    given = {param for param, value in eqn.params.items() if value is not None}
    if (
        platform not in PLATFORMS
        or not eqn.outvars
        or not given.issubset(rule.params)
        or not all(_is_plain(x, dynamic=dynamic) for x in (*eqn.invars, *eqn.outvars))
        or instructs_xla(eqn)
        or any(isinstance(x, Literal) and element_of(x).startswith("f8") for x in eqn.invars)
    ):
        return None
    call = Call(eqn, platform)
    if any(x.startswith("f8") for x in (*call.operands, call.element)) and not _takes_fp8(
        call, rule
    ):
        return None
    return rule.kind if rule.serves(call) else None


def _find_home(var: Var, eqns: dict[Var, JaxprEqn]) -> Atom:
    """What `var` is an update of."""
    source: Atom = var
    while isinstance(source, Var) and source in eqns and eqns[source].primitive.name in _UPDATES:
        source = eqns[source].invars[0]
    return source


_UPDATES = ("dynamic_update_slice", "scatter", "scatter-add")


def build(
    f: Function,
    eqns: Sequence[JaxprEqn],
    values: dict[Var, Tensor],
    platform: str,
    rounded: Collection[Var] = (),
) -> Callable[[Atom], Tensor]:
    """Adds classified equations to `f` and `values`. Returns what reads their results."""

    def read(atom: Atom) -> Tensor:
        if not isinstance(atom, Literal):
            return values[atom]
        number = float(atom.val) if is_float(element_of(atom)) else int(atom.val)
        return f.fill((), lambda region: region.constant(number, element_of(atom)))

    rules = [(eqn, _get_rule(eqn)) for eqn in eqns]
    turns = find_turns([(eqn, rule.kind) for eqn, rule in rules], on_cpu=platform == "cpu")
    for eqn, rule in rules:
        call = Call(eqn, platform, f)
        call.rounds = eqn.outvars[0] in rounded
        call.turn = turns.get(eqn.outvars[0], call.turn)
        results = rule.build(call, *map(read, eqn.invars))
        values.update(
            zip(eqn.outvars, results if isinstance(results, list) else [results], strict=True)
        )

    return read


def _find_rounded(eqns: Sequence[JaxprEqn], outputs: Sequence[Var]) -> set[Var]:
    """The factors of products that are stored too. Or a product could skip their last rounding."""
    views = {x: eqn for eqn in eqns if _get_rule(eqn).kind == Kind.VIEW for x in eqn.outvars}

    def find_base(x: Atom) -> Atom:
        return find_base(views[x].invars[0]) if isinstance(x, Var) and x in views else x

    factors = [x for eqn in eqns if _get_rule(eqn).kind == Kind.PRODUCT for x in eqn.invars]
    return {*variables(map(find_base, factors))} & {*variables(map(find_base, outputs))}


def translate(
    inputs: Sequence[Var], eqns: Sequence[JaxprEqn], outputs: Sequence[Var], platform: str
) -> tuple[str, dict[int, int]]:
    """The IR of classified equations, and the output that each updated input is written with."""
    f = Function()
    values = {var: f.argument(type_of(var).shape, element_of(var)) for var in inputs}
    build(f, eqns, values, platform, _find_rounded(eqns, outputs))
    sources = {eqn.outvars[0]: eqn for eqn in eqns}
    homes = [_find_home(var, sources) for var in outputs]
    aliases = {number: homes.index(var) for number, var in enumerate(inputs) if var in homes}
    tied = {output: values[inputs[number]] for number, output in aliases.items()}
    return f.finish(
        [values[var] for var in outputs], [tied.get(n) for n in range(len(outputs))]
    ), aliases
