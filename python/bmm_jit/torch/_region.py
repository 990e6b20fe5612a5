"""A part of an ATen graph that runs as one native call."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensorMode

import bmm_jit
from bmm_jit import _frameworks, _stats
from bmm_jit.torch._ops import Kind, Translator, classify, value_of

Runner = Callable[[tuple[Any, ...]], Sequence[torch.Tensor]]


def _is_symbolic(value: Any) -> bool:
    if not isinstance(value, torch.Tensor):
        return True
    return not all(isinstance(extent, int) for extent in (*value.shape, *value.stride()))


def _dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    strides = [1] * len(shape)
    for dim in reversed(range(1, len(shape))):
        strides[dim - 1] = strides[dim] * max(shape[dim], 1)
    return tuple(strides)


class Region:
    """Has a program for each set of sizes that it meets, and each setting of TF32."""

    def __init__(
        self,
        nodes: Sequence[fx.Node],
        inputs: Sequence[fx.Node],
        outputs: Sequence[fx.Node],
        options: dict[str, object],
    ) -> None:
        graph, copies = fx.Graph(), dict[fx.Node, fx.Node]()
        for node in inputs:
            copies[node] = graph.placeholder(node.name)
            copies[node].meta = node.meta
        for node in nodes:
            copies[node] = graph.node_copy(node, copies.__getitem__)
        self._outputs = [copies[node] for node in outputs]
        graph.output(self._outputs)
        self._module = fx.GraphModule({}, graph)
        self._options = options
        self._symbolic = any(_is_symbolic(value_of(node)) for node in copies)
        self._heeds_tf32 = any(
            classify(node) == Kind.PRODUCT
            and value_of(node).is_cuda
            and value_of(node).dtype == torch.float32
            for node in nodes
        )
        self._runners: dict[Any, Runner] = {}

    def run(self, *inputs: Any) -> Sequence[torch.Tensor]:
        tf32 = self._heeds_tf32 and torch.backends.cuda.matmul.fp32_precision == "tf32"
        key: Any = tf32
        if self._symbolic:
            key = (tf32, *((x.shape, x.stride()) if torch.is_tensor(x) else x for x in inputs))
        runner = self._runners.get(key)
        if not runner:
            runner = self._runners[key] = self._compile(inputs, tf32)
        return runner(inputs)

    def _trace(self, inputs: Sequence[Any]) -> dict[fx.Node, Any]:
        """The value of each node, with the sizes and strides that eager would give it."""
        if not self._symbolic:
            return {node: value_of(node) for node in self._module.graph.nodes}
        interpreter = fx.Interpreter(self._module, garbage_collect_values=False)
        with FakeTensorMode(), torch.no_grad(), torch._C._DisableAutocast():
            interpreter.run(
                *(
                    torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=x.device)
                    if torch.is_tensor(x)
                    else x
                    for x in inputs
                )
            )
        return dict(interpreter.env)

    def _compile(self, inputs: Sequence[Any], tf32: bool) -> Runner:
        values = self._trace(inputs)
        shapes = {node: tuple(x.shape) for node, x in values.items() if torch.is_tensor(x)}
        translator = Translator(shapes, tf32=tf32)
        for node in shapes:
            translator.add(node)

        # A program's results are row-major, so each is returned in eager's memory order.
        results, layouts = [], []
        for index, node in enumerate(self._outputs):
            shape, strides = shapes[node], values[node].stride()
            result = translator.tensors[node]
            if strides != _dense_strides(shape):
                order = sorted(range(len(shape)), key=strides.__getitem__, reverse=True)
                result = translator.function.transpose(result, order)
                layouts.append((index, shape, strides))
            results.append(result)

        text = translator.function.finish(results)
        native = bmm_jit.compile(text, name="<torch.compile>", **self._options)._native
        positions = [position for position, x in enumerate(inputs) if torch.is_tensor(x)]
        framework = _frameworks.get(_frameworks.Torch)

        def run(arguments: tuple[Any, ...]) -> Sequence[torch.Tensor]:
            if len(positions) != len(arguments):
                arguments = tuple(arguments[position] for position in positions)
            outputs = native.run(arguments, framework)
            for index, shape, strides in layouts:
                outputs[index].as_strided_(shape, strides)
            return outputs

        if not positions:  # All factors are fills, and so nothing names the device.
            return self._run_in_torch
        try:
            native.prepare(tuple(inputs[position] for position in positions), framework)
        except bmm_jit.Error as error:
            if isinstance(error, bmm_jit.CompileError) or self._options.keys() & {
                "schedule",
                "target",
            }:
                raise
            warnings.warn(f"bmm_jit leaves these ops to PyTorch: {error}", stacklevel=2)
            return self._run_in_torch
        return run

    @functools.cached_property
    def _op_count(self) -> int:
        return sum(classify(node) not in (None, Kind.VIEW) for node in self._module.graph.nodes)

    def _run_in_torch(self, inputs: tuple[Any, ...]) -> Sequence[torch.Tensor]:
        _stats.count_fallbacks(self._op_count)
        return list(self._module.forward(*inputs))
