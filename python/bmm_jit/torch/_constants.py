"""Finds the tensors of Dynamo's graph that have one value, whenever they are read.

That graph is not functional, and no version counter sees every write: not one through `.data`,
nor a Triton kernel's. So a tensor is constant only if all that could reach its memory is known
to be a mere reader.
"""

import operator
import types
from typing import Any

import torch
from torch import fx
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

_OPERATORS = """add sub mul truediv floordiv mod pow neg pos abs and_ or_ xor invert lshift rshift
    eq ne lt le gt ge getitem""".split()  # noqa: SIM905

# The readers that have no ATen schema to say so.
_READERS = {
    *(getattr(operator, name) for name in _OPERATORS),
    *(f"__{name.rstrip('_')}__" for name in _OPERATORS),
    *("bool", "byte", "char", "short", "int", "long", "half", "bfloat16", "float", "double"),
    *("cpu", "cuda", getattr, torch.nn.functional.embedding, torch.nn.functional.pad),
}


def get_example(node: fx.Node) -> Any:
    return node.meta.get("example_value")


def _find_schemas(node: fx.Node) -> list[Any]:
    """Of the ATen ops that `node` may call, if it does nothing else."""
    target: Any = node.target
    if node.op == "call_method":
        name = target
    elif isinstance(target, types.BuiltinFunctionType) and any(
        getattr(home, target.__name__, None) is target
        for home in (torch._C._VariableFunctions, torch._C._nn)
    ):
        name = target.__name__
    elif isinstance(target, torch._ops.OpOverload) and target.namespace == "aten":
        return [target._schema]
    else:
        return []
    return list(torch._C._jit_get_schemas_for_operator(f"aten::{name}"))


def _only_reads(node: fx.Node) -> bool:
    if node.op not in ("call_function", "call_method") or "out" in node.kwargs:
        return False
    if node.target in _READERS:
        return True
    schemas = _find_schemas(node)
    return bool(schemas) and not any(
        x.is_write and (not x.kwarg_only or x.name in node.kwargs)
        for schema in schemas
        for x in schema.arguments
    )


def _has_floats(node: fx.Node) -> bool:
    value = get_example(node)
    return torch.is_tensor(value) and (value.is_floating_point() or value.is_complex())


def _may_be_written(tensors: set[fx.Node]) -> bool:
    """Of tensors with no floats. Any integers that are made from them may be their aliases."""
    pending, seen = list(tensors), set(tensors)
    for node in pending:
        for user in node.users.keys() - seen:
            if user.op == "output":
                continue
            if not _only_reads(user):
                return True
            if not _has_floats(user):
                pending.append(user)
            elif any(schema.name == "aten::view" for schema in _find_schemas(user)):
                return True  # This alone gives the same memory another type.
            seen.add(user)
    return False


class _Repeatable(TorchDispatchMode):
    """Stops at an op that may give another result next time."""

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.Tag.nondeterministic_seeded in op.tags or "empty" in op.__name__:
            raise RuntimeError(f"the result of {op} varies")
        return op(*args, **(kwargs or {}))


def evaluate(module: fx.GraphModule, tensor: fx.Node) -> torch.Tensor | None:
    """The value of a boolean or integer `tensor`, if it is proved to be constant."""
    sources = {tensor}
    for node in reversed(module.graph.nodes):
        if node in sources:
            # Floats would depend on autocast and the like, which we do not replay.
            if not _only_reads(node) or _has_floats(node):
                return None
            sources.update(node.all_input_nodes)
    if _may_be_written(sources):
        return None
    interpreter = fx.Interpreter(module)
    try:
        with _disable_current_modes(), _Repeatable():  # type: ignore[no-untyped-call]
            for node in filter(sources.__contains__, module.graph.nodes):
                interpreter.env[node] = interpreter.run_node(node)
    except Exception:  # If an op is at fault, it raises again when the graph runs.
        return None
    value: Any = interpreter.env[tensor]
    return None if value.is_meta else torch.as_tensor(value)
