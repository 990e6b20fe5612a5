"""Translates what `torch.export.export` returns."""

import copy
import functools
from typing import Any, cast

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind, TensorArgument
from torch.utils import _pytree

from bmm_jit._export import UNBOUNDED, Translation
from bmm_jit._ir import Tensor
from bmm_jit._partition import Kind
from bmm_jit.errors import CompileError
from bmm_jit.torch import _attention, _attention_ops, _flex
from bmm_jit.torch._ops import examine, find_rule
from bmm_jit.torch._products import CONV_PRECISION, MATMUL_PRECISION
from bmm_jit.torch._translation import build
from bmm_jit.torch._values import ELEMENTS, get_shape, get_size, is_part, value_of

aten = torch.ops.aten


def _decompose(program: ExportedProgram) -> ExportedProgram:
    """Down to the ops that we have rules for."""
    table = torch.export.default_decompositions().materialize()
    for op in [x for x in table if find_rule(x) and x != aten.reshape.default]:
        del table[op]
    table[_attention_ops.SDPA] = functools.partial(_attention.decompose, None)
    # A cache may be both an unused buffer and a constant, and PyTorch refuses a write to aliases.
    names = program.graph_signature.inputs_to_buffers
    unused = {names.get(x.name) for x in program.graph.find_nodes(op="placeholder") if not x.users}
    program = copy.copy(program)
    program._state_dict, program._constants = (
        {name: torch.empty_like(x) if name in unused else x for name, x in tensors.items()}
        for tensors in cast(list[dict[str, Any]], [program.state_dict, program.constants])
    )
    # Nor may a constant be written.
    program._graph_signature = copy.deepcopy(program.graph_signature)
    for spec in program.graph_signature.input_specs:
        if spec.kind == InputKind.CONSTANT_TENSOR:
            spec.kind, spec.persistent = InputKind.BUFFER, False
    program = program.run_decompositions(table)
    _flex.write_out(program.graph)
    return program


def _refuse(node: fx.Node, reason: str) -> str:
    places = [x.strip() for x in (node.meta.get("stack_trace") or "").splitlines() if 'File "' in x]
    return f"{node.target}: {reason}" + "".join(f"\n    {place}" for place in places[-1:])


def _list_ops(graph: fx.Graph, values: dict[fx.Node, Any]) -> list[fx.Node]:
    """Those to translate. Sizes go to `values`."""
    ops, refusals = [], dict[str, None]()
    for node in graph.nodes:
        if node.op != "call_function" or node.target == aten._assert_tensor_metadata.default:
            continue
        if (
            isinstance(value_of(node), torch.SymInt | int)
            and node.target != aten._local_scalar_dense.default
        ):
            values[node] = get_size(value_of(node))
        elif is_part(node):
            ops += [node] * bool(node.users)
        elif isinstance(verdict := examine(node), Kind):
            ops.append(node)
        else:
            refusals[_refuse(node, verdict)] = None
    if refusals:
        raise CompileError("\n  ".join(["these ops cannot be exported:", *refusals]))
    return ops


def _add_arguments(model: Translation, program: ExportedProgram) -> dict[fx.Node, Any]:
    nodes = program.graph.find_nodes(op="placeholder")
    specs = dict(zip(nodes, program.graph_signature.input_specs, strict=True))
    values: dict[fx.Node, Any] = {}
    written = {spec.target for spec in program.graph_signature.output_specs if spec.target}
    owners: dict[int, str] = {}
    for node, spec in sorted(specs.items(), key=lambda x: x[1].kind != InputKind.USER_INPUT):
        x, given = value_of(node), spec.kind == InputKind.USER_INPUT
        if not (given or node.users or spec.target in written):
            continue
        model.parameters += [node.name] * given
        if isinstance(spec.arg, ConstantArgument):
            model.constants[node.name] = values[node] = spec.arg.value
            continue
        if not isinstance(spec.arg, TensorArgument) or x.dtype not in ELEMENTS:
            raise CompileError(f"{spec.target or node.name} is no tensor of a type that we have")
        values[node] = model.function.argument(get_shape(x), ELEMENTS[x.dtype])
        if given:
            model.inputs[node.name] = values[node]
        else:
            weight = {**program.constants, **program.state_dict}[str(spec.target)]
            other = owners.setdefault(weight.untyped_storage().data_ptr(), str(spec.target))
            if other != spec.target and written & {other, spec.target}:
                raise CompileError(f"{other} and {spec.target} share memory that is written")
            flat = weight.detach().cpu().resolve_neg().contiguous().view(-1)
            model.weights[str(spec.target)] = flat.view(torch.uint8).numpy()
    for size in (n for x in model.inputs.values() for n in x.shape if not isinstance(n, int)):
        bounds = program.range_constraints.get(size)
        least, most = (bounds.lower, bounds.upper) if bounds else (0, UNBOUNDED)
        # PyTorch traces a size as if it were at least 2, and lets 1 pass all the same.
        model.ranges[size] = int(least) if least > 2 else 1, int(min(most, UNBOUNDED))
    return values


def _name_results(program: ExportedProgram, count: int) -> list[str]:
    """By their keys, if the model returns a mapping."""
    spec = program.call_spec.out_spec
    paths = _pytree.tree_flatten_with_path(_pytree.tree_unflatten([torch.empty(0)] * count, spec))[
        0
    ]
    keys = (
        [getattr(x, "key", getattr(x, "name", getattr(x, "idx", x))) for x in path]
        for path, _ in paths
    )
    return ["_".join(map(str, each)) or "result" for each in keys]


def translate_program(program: ExportedProgram) -> Translation:
    program, model = _decompose(program), Translation()
    values = _add_arguments(model, program)
    build(model.function, _list_ops(program.graph, values), values)
    if model.function.carried:
        sizes = ", ".join(map(str, model.function.carried))
        raise CompileError(
            f"these sizes are no sums, products or quotients of the inputs': {sizes}"
        )
    for mark in MATMUL_PRECISION, CONV_PRECISION:
        model.function.replace(mark, "full")

    signature, nodes = program.graph_signature, program.graph.find_nodes(op="placeholder")
    homes = {
        spec.target or node.name: values.get(node)
        for node, spec in zip(nodes, signature.input_specs, strict=True)
    }
    outputs: Any = program.graph.output_node().args[0]
    returned = []
    for node, spec in zip(outputs, signature.output_specs, strict=True):
        if spec.kind == OutputKind.USER_OUTPUT:
            returned.append(values[node] if isinstance(node, fx.Node) else node)
        elif home := homes.get(spec.target):
            model.writes[home] = model.function.convert(values[node], home.element)
        else:
            raise CompileError(f"a result of the kind {spec.kind.name} cannot be exported")
    for name, result in zip(_name_results(program, len(returned)), returned, strict=True):
        if isinstance(result, Tensor):
            model.results[name] = result
        elif result is not None:
            raise CompileError(f"the result {name} is no tensor")
    model.single = program.call_spec.out_spec.is_leaf()
    return model
