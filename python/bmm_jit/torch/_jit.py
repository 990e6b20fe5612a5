"""`bmm_jit.jit`: Dynamo's traces and guards, and little else in a call."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from torch._C import _are_functorch_transforms_active, _is_tracing, _len_torch_dispatch_stack
from torch._C._dynamo.eval_frame import set_eval_frame
from torch._dynamo.eval_frame import _callback_from_stance
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling
from torch.fx._symbolic_trace import is_fx_symbolic_tracing

from bmm_jit.torch._backend import Backend
from bmm_jit.torch._settings import Settings
from bmm_jit.torch._tracer import Tracer

# One for each set of options, so that the frames in which the graph breaks share their traces.
_backends: dict[str, Backend] = {}


def jit(
    fn: Callable[..., Any] | None = None, /, *, options: Mapping[str, object] | None = None
) -> Any:
    """Compiles a function of PyTorch tensors, or a module. It is also usable as a decorator.

    Dynamo traces `fn`, and each call checks all that the trace depends on. Unlike with
    `torch.compile(fn, backend="bmm")`, a call costs little more than those checks, traces
    are for fixed sizes, and their number has no limit.

    `options` are those of that backend, but for `cudagraphs`.
    """
    if fn is None:
        return functools.partial(jit, options=options)
    if not callable(fn):
        raise TypeError(f"jit takes a function or a module, not a {type(fn).__name__}")
    settings = Settings.parse(None, options)
    if settings.cudagraphs:
        raise ValueError("jit has no option cudagraphs; capture its calls with torch.cuda.graph")
    tracer: Any = Tracer(fn, _backends.setdefault(repr(settings), Backend(settings=settings)))
    entry = tracer.entry

    def call(*args: Any, **kwargs: Any) -> Any:
        if (  # Another tracer or transform must see the ops.
            is_dynamo_compiling()
            or _len_torch_dispatch_stack()
            or _are_functorch_transforms_active()
            or forward_ad._current_level >= 0
            or _is_tracing()
            or is_fx_symbolic_tracing()
        ):
            return fn(*args, **kwargs)
        prior = set_eval_frame(_callback_from_stance(tracer))
        try:
            return entry(args, kwargs)
        finally:
            set_eval_frame(prior)

    call.__code__ = call.__code__.replace()  # `torch.compile(call)` keeps its traces here.
    return functools.update_wrapper(call, fn, updated=())
