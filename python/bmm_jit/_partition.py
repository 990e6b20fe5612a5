"""The partitioner that all front ends share. docs/c-api.md explains a node's fields."""

import enum
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from bmm_jit import _native

Host = Literal["eager", "compiler", "products"]
T = TypeVar("T")

# What an op is that we can compile.
Kind = enum.Enum("Kind", "PRODUCT REDUCTION COMPOSITE POINTWISE INDEXING COPY VIEW FILL WRITE")

# Two products are chained only if the first one's sum and the second one's rows are no longer.
WIDEST_HEAD = 256
# A job of a braid takes all its keys, and there are at most so many for each row of the batch.
MOST_KEYS_PER_ROW = 16
# The oldest GPU that runs chains.
OLDEST_GPU = 80
# The most groups that a product has.
MOST_GROUPS = 2048


@dataclass
class Cut(Generic[T]):
    """A region of a graph."""

    before: T
    nodes: list[T]
    members: list[T]
    inputs: list[T]
    outputs: list[T]
    waiting: list[T]


def partition(host: Host, nodes: Sequence[T], outline: list[dict[str, Any]]) -> list[Cut[T]]:
    """`outline` has the fields of each of `nodes`."""
    text = json.dumps({"host": host, "nodes": outline}, default=lambda kind: kind.name.lower())
    return [
        Cut(nodes[fields.pop("before")], **{k: [nodes[x] for x in v] for k, v in fields.items()})
        for fields in json.loads(_native.partition(text))
    ]
