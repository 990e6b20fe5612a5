"""`bmm_jit.jit`: one trace for each signature, and none of Dynamo's work in a call."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import fx
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree

from bmm_jit.torch._backend import Backend
from bmm_jit.torch._graph import CompiledGraph
from bmm_jit.torch._partition import has_effects
from bmm_jit.torch._settings import Settings

_guards: Any = torch._C._dynamo.guards
_backend = Backend()
_MAX_SIGNATURES = 1024


def _make_check(tensors: list[torch.Tensor]) -> Callable[..., bool]:
    """A native test that as many tensors have these types, sizes, strides and flags."""
    guards = _guards.TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None)
    check: Callable[..., bool] = guards.check
    return check


def _is_plain(x: torch.Tensor) -> bool:
    return (
        type(x) in (torch.Tensor, torch.nn.Parameter)
        and x.layout == torch.strided
        and not x.is_nested
        and not torch._C._functorch.is_functorch_wrapped_tensor(x)
    )


def _describe(x: Any) -> Any:
    if isinstance(x, torch.Tensor):
        return x.shape, x.stride(), x.dtype, x.device, x.requires_grad, x.is_neg(), x.is_conj()
    return type(x), repr(x) if isinstance(x, float) else x  # 0.0 equals -0.0


def _lift_constants(module: fx.GraphModule) -> list[torch.Tensor]:
    """Turns the tensors that the function closed over into its last arguments."""
    graph, lifted = module.graph, dict[int, tuple[torch.Tensor, fx.Node]]()
    for node in graph.find_nodes(op="get_attr"):
        tensor = operator.attrgetter(node.target)(module)
        if not isinstance(tensor, torch.Tensor):
            continue
        if id(tensor) not in lifted:
            with graph.inserting_before(next(x for x in graph.nodes if x.op != "placeholder")):
                lifted[id(tensor)] = tensor, graph.placeholder(f"constant{len(lifted)}")
            lifted[id(tensor)][1].meta = node.meta
        node.replace_all_uses_with(lifted[id(tensor)][1])
        graph.erase_node(node)
    module.recompile()
    return [tensor for tensor, _ in lifted.values()]


def _trace(function: Callable[..., Any], tensors: list[torch.Tensor]) -> fx.GraphModule:
    # Fresh objects, or a tensor that is passed twice would be taken for one argument.
    with torch.inference_mode(False), torch.no_grad():
        distinct = [x.detach() for x in tensors]
    tracer = make_fx(function, tracing_mode="fake", _allow_non_fake_inputs=True)
    grad = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.set_grad_enabled(grad):
        return tracer(*distinct)


class _Trace:
    """What serves one signature. `run` takes the tensors; it is None if Dynamo must."""

    def __init__(self, fn: Callable[..., Any], leaves: list[Any], spec: Any, settings: Settings):
        self.check_state = _guards.GlobalStateGuard().check
        self.constants: list[torch.Tensor] = []
        self.run = self._build(fn, leaves, spec, settings)
        self.check_constants = _make_check(self.constants)

    def _build(
        self, fn: Callable[..., Any], leaves: list[Any], spec: Any, settings: Settings
    ) -> Callable[..., Any] | None:
        result_specs = []

        def flat(*tensors: torch.Tensor) -> list[Any]:
            given = iter(tensors)
            filled = [next(given) if torch.is_tensor(x) else x for x in leaves]
            args, kwargs = pytree.tree_unflatten(filled, spec)
            results, result_spec = pytree.tree_flatten(fn(*args, **kwargs))
            result_specs.append(result_spec)
            return results

        tensors = [x for x in leaves if torch.is_tensor(x)]
        try:
            module = _trace(flat, tensors)
            self.constants = constants = _lift_constants(module)
            inputs = [*tensors, *constants]
            if torch.is_grad_enabled() and any(x.requires_grad for x in inputs):
                return None
            if any(map(has_effects, module.graph.nodes)):
                with torch._C._DisableAutocast():
                    module = _trace(torch.func.functionalize(module), inputs)
        except Exception:  # Dynamo breaks the graph there, or raises the function's own error.
            return None
        if any(map(has_effects, module.graph.nodes)):
            return None

        forward = CompiledGraph(module, settings).make_function(boxed=False)
        if torch._C._is_any_autocast_enabled():  # The trace has the casts.
            forward = functools.partial(_without_autocast, forward)
        if result_specs[0].is_leaf():
            return lambda *tensors: forward(*tensors, *constants)[0]
        return lambda *tensors: result_specs[0].unflatten(forward(*tensors, *constants))

    def holds(self) -> bool:
        return bool(self.check_state() and self.check_constants(*self.constants))


def _without_autocast(function: Callable[..., Any], *arguments: Any) -> Any:
    with torch._C._DisableAutocast():
        return function(*arguments)


def jit(
    fn: Callable[..., Any] | None = None, /, *, options: Mapping[str, object] | None = None
) -> Any:
    """Compiles a function of PyTorch tensors, or a module. It is also usable as a decorator.

    `fn` is traced once for each signature: the types, sizes and strides of its tensors, the
    values of its other arguments, and PyTorch's modes. Python code runs only then. Tensors
    that it closes over are read in each call. Calls that need gradients, write to an input
    or branch on data go through `torch.compile(fn, backend="bmm")`.

    `options` are those of that backend, but for `cudagraphs`.
    """
    if fn is None:
        return functools.partial(jit, options=options)
    if not callable(fn):
        raise TypeError(f"jit takes a function or a module, not a {type(fn).__name__}")
    settings = Settings.parse(None, options)
    if settings.cudagraphs:
        raise ValueError("jit has no option cudagraphs; capture its calls with torch.cuda.graph")
    traces: dict[Any, list[_Trace]] = {}
    # The number of arguments, their check and the trace of the last call on tensors alone.
    last: tuple[int, Any, Any] = (-1, None, None)

    @functools.cache
    def get_general() -> Callable[..., Any]:
        chosen: Any = dict(options or {})
        return torch.compile(fn, backend=_backend, options=chosen)

    def look_up(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        nonlocal last
        leaves, spec = pytree.tree_flatten((args, kwargs))
        tensors = [x for x in leaves if torch.is_tensor(x)]
        if forward_ad._current_level >= 0 or not all(map(_is_plain, tensors)):
            return fn(*args, **kwargs)
        try:
            known = traces.setdefault((spec, *map(_describe, leaves)), [])
        except TypeError as error:
            raise TypeError(f"arguments other than tensors must be hashable: {error}") from None
        trace = next(filter(_Trace.holds, known), None)
        if not trace:
            if len(traces) > _MAX_SIGNATURES:
                traces.clear()
            known.append(trace := _Trace(fn, leaves, spec, settings))
        if not trace.run:
            return get_general()(*args, **kwargs)
        if not kwargs and all(map(torch.is_tensor, args)):
            last = len(args), _make_check(tensors), trace
        return trace.run(*tensors)

    @functools.wraps(fn, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        count, check, trace = last
        same = len(args) == count and not kwargs and check(*args)
        if same and trace.holds() and forward_ad._current_level < 0:
            return trace.run(*args)
        return look_up(args, kwargs)

    return call
