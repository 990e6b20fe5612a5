"""The partitioner that the front ends share, on graphs that are written out."""

import json

import pytest

import bmm_jit
from bmm_jit import _native


def cut(host, *nodes):
    """Each node is a kind, its operands, and maybe further fields. Node 0 is an input."""
    listed = [
        {"kind": kind, "operands": operands, **dict(*more)} for kind, operands, *more in nodes
    ]
    graph = {"host": host, "nodes": [{"kind": "input"}, *listed]}
    return json.loads(_native.partition(json.dumps(graph)))


def list_members(host, *nodes):
    return [region["members"] for region in cut(host, *nodes)]


def test_a_region_runs_before_its_first_foreign_reader_and_copies_its_views():
    nodes = ("view", [0]), ("product", [0, 1]), ("foreign", [1]), ("pointwise", [2, 3])
    (region,) = cut("eager", *nodes, ("view", [4]), ("foreign", [5]), ("output", [6]))
    assert region == {
        "nodes": [1, 2, 4],
        "members": [2, 4],
        "inputs": [0, 3],
        "outputs": [4],
        "before": 6,
        "waiting": [5],
    }


@pytest.mark.parametrize("between", [("foreign", [], {"effects": True}), ("foreign", [1])])
def test_no_op_moves_past_an_effect_or_a_reader(between):
    nodes = ("product", [0]), between, ("product", [1]), ("output", [3])
    assert list_members("eager", *nodes) == [[1], [3]]


@pytest.mark.parametrize(
    ("host", "expected"), [("eager", [[1, 2, 3]]), ("compiler", [[1, 2]]), ("products", [[1]])]
)
def test_a_host_keeps_the_last_ops_that_it_would_do_as_it_loads(host, expected):
    nodes = [
        ("product", [0], {"elements": "8", "width": 2}),
        ("pointwise", [1], {"elements": "8", "width": 4}),
        ("pointwise", [2, 0], {"elements": "64", "width": 4}),
    ]
    assert list_members(host, *nodes, ("output", [3])) == expected


def test_a_region_is_cut_where_it_would_hold_more_than_eager():
    def list_nodes(size):
        for layer in range(3):
            yield "foreign", [0], {"bytes": [size]}
            yield "product", [2 * layer, 2 * layer + 1], {"bytes": [64]}
        yield "output", [6]

    assert list_members("eager", *list_nodes(1000)) == [[2, 4, 6]]
    assert list_members("eager", *list_nodes(1 << 20)) == [[2], [4], [6]]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([("product", [0])], "last node must be the output"),
        ([("product", [1]), ("output", [1])], "node 1 lacks an operand, or reads one"),
        ([("part", []), ("output", [1])], "node 1 lacks an operand"),
        ([("product", [0], {"chain": 0}), ("output", [1])], "node 1 does not end at it or after"),
        ([("matmul", [0])], r"unknown name at graph.nodes\[1\].kind"),
    ],
)
def test_a_bad_graph_is_refused(nodes, message):
    with pytest.raises(bmm_jit.CompileError, match=message):
        cut("eager", *nodes)


def list_chain(size, **link):
    """Two products with large scores between them, of which eager holds two copies at most."""
    small, large = {"bytes": [size // 4]}, {"bytes": [size], **link}
    yield "product", [0], large
    yield "composite", [1], large
    yield "product", [2, 0], small | link
    yield "output", [3]


def test_what_a_chain_never_stores_is_no_reason_to_cut():
    assert len(list_members("eager", *list_chain(1 << 20))) > 1
    assert list_members("eager", *list_chain(1 << 20, chain=3)) == [[1, 2, 3]]
