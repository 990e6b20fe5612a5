"""Marks a function as ours, in a way that no transformation of JAX's can tell from a plain call.

A custom call can be neither differentiated nor batched, and a primitive of our own would hide its
ops from `checkify`, from the policies of `checkpoint` and from every other reader of jaxprs. So
the mark is the name of an inner `jax.jit`. Each transformation has a rule for that, and gives the
name to the calls that it derives. Regions are cut last, from the final program.
"""

import json
from collections.abc import Callable
from typing import Any

import jax

from bmm_jit.jax._call import Options

NAME = "bmm_jit"


def wrap(function: Callable[[], Any], options: Options) -> Callable[[], Any]:
    def marked() -> Any:
        return function()

    marked.__name__ = NAME + json.dumps(options, sort_keys=True)
    return jax.jit(marked)


def read(name: str) -> Options | None:
    """The options of the `jit` of this name; None if it is not marked."""
    return json.loads(name.removeprefix(NAME)) if name.startswith(NAME + "{") else None
