"""Writes a model with its weights as an artifact."""

import itertools
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from bmm_jit import _frameworks, _native
from bmm_jit._ir import Function, Size, Tensor
from bmm_jit._program import format_options

UNBOUNDED = (1 << 63) - 1
# The first two dynamic sizes get plans for sizes up to each of these, and one for any. A GPU's
# tiles leave most of it idle if the sizes are far below those that they were chosen for.
_CPU_BOUNDS, _GPU_BOUNDS = (4, 64), (4, 16, 64, 256)


@dataclass
class Translation:
    """The function takes the inputs and then the weights. It gives the model's results, then the
    inputs that it writes, and then the weights that it writes."""

    function: Function = field(default_factory=Function)
    inputs: dict[str, Tensor] = field(default_factory=dict)
    ranges: dict[Size, tuple[int, int]] = field(default_factory=dict)
    """For each dynamic size of an input."""
    weights: dict[str, Any] = field(default_factory=dict)
    """As NumPy arrays of bytes."""
    results: dict[str, Tensor] = field(default_factory=dict)
    writes: dict[Tensor, Tensor] = field(default_factory=dict)
    """The new value of each argument that is written."""
    parameters: list[str] = field(default_factory=list)
    """The names of the inputs and `constants`, in the order of a call."""
    constants: dict[str, Any] = field(default_factory=dict)
    single: bool = False
    """Whether the one result is returned as it is."""


def _state_bounds(x: Tensor, bounds: dict[Size, int]) -> str:
    """As `bmm.extents` has them."""
    symbols = [f"s{dim}" for dim in range(x.rank)]
    sizes = [
        f"{name} mod {bounds[size] + 1}" if bounds.get(size, UNBOUNDED) < 1 << 31 else name
        for name, size in zip(symbols, x.shape, strict=True)
    ]
    strides = [" * ".join(["1", *symbols[dim + 1 :]]) for dim in range(x.rank)]
    return f"bmm.extents = affine_map<()[{', '.join(symbols)}] -> ({', '.join(sizes + strides)})>"


def _check_shared_sizes(model: Translation) -> None:
    """A dynamic size is read off the first input that has it, even if no op joins the others."""
    first: dict[Size, str] = {}
    for name, x in model.inputs.items():
        for dim, size in enumerate(x.shape):
            place = f"dimension {dim} of {name}"
            if size in model.ranges and first.setdefault(size, place) != place:
                model.function.check_size(x, dim, f"{first[size]} and {place}")


def _write(
    model: Translation, path: bytes, targets: Sequence[str], options: dict[str, str]
) -> None:
    _check_shared_sizes(model)
    inputs = list(model.inputs.values())
    homes = sorted(model.writes, key=lambda home: home not in inputs)
    results = [*model.results.values(), *(model.writes[home] for home in homes)]
    steps = _GPU_BOUNDS if any(name.startswith("sm_") for name in targets) else _CPU_BOUNDS
    choices = [
        [*(bound for bound in steps if least <= bound < most and number < 2), most]
        for number, (least, most) in enumerate(model.ranges.values())
    ]

    def finish(choice: Sequence[int]) -> str:
        bounds = dict(zip(model.ranges, choice, strict=True))
        stated = {x: _state_bounds(x, bounds) for x in inputs if bounds.keys() & x.shape}
        return model.function.finish(results, [None] * len(model.results) + homes, stated)

    def describe(name: str, x: Tensor) -> dict[str, Any]:
        ranges = [model.ranges.get(size, (size, size)) for size in x.shape]
        return {"name": name, "least": [n for n, _ in ranges], "most": [n for _, n in ranges]}

    notes = {
        "parameters": model.parameters,
        "constants": model.constants,
        "single": model.single,
        "unsigned": [x.element.startswith("u") for x in model.results.values()],
    }
    request = {
        "sources": [finish(choice) for choice in itertools.product(*choices)],
        "targets": list(targets),
        "options": options,
        "inputs": [describe(*each) for each in model.inputs.items()],
        "results": [
            *model.results,
            *(name for x in homes for name, y in model.inputs.items() if x == y),
        ],
        "weights": list(model.weights),
        "notes": json.dumps(notes),
    }
    numpy = _frameworks.get(_frameworks.Framework)
    _native.export(json.dumps(request), tuple(model.weights.values()), numpy, path)


def export(
    program: Any,
    path: str | os.PathLike[str],
    targets: Sequence[str] = ("cpu",),
    *,
    example_inputs: Sequence[Any] | None = None,
    **options: object,
) -> None:
    """Writes one file that `load`, `bmm-run` and the C runtime run with no compiler.

    `program` is what `torch.export.export` returns, or a JAX function with its `example_inputs`.
    No GPU is needed for any of the `targets`. `options` are those of `compile`.
    """
    torch = sys.modules.get("torch")
    if torch and isinstance(program, torch.export.ExportedProgram):
        from bmm_jit.torch._export import translate_program

        model = translate_program(program)
    elif example_inputs is not None and not (torch and isinstance(program, torch.nn.Module)):
        from bmm_jit.jax._export import translate_function

        model = translate_function(program, example_inputs)
    else:
        raise TypeError(
            "export takes what torch.export.export returns, or a JAX function with its "
            f"example_inputs, and not a {type(program).__name__} alone"
        )
    names = [targets] if isinstance(targets, str) else targets
    _write(model, os.fsencode(path), names, format_options(options))
