"""Draws a column of boxes, with arrows between them in the left margin."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

_COLUMNS, _LINE, _GAP, _MARGIN, _WIDTH = 110, 16, 12, 120, 820


class Box(NamedTuple):
    lines: Sequence[str]
    fill: str
    # The earlier boxes that point to it.
    sources: Sequence[int]
    # The length of the bar at its foot, from 0 to 1.
    share: float


def _add(parent: ElementTree.Element, tag: str, **attributes: object) -> ElementTree.Element:
    named = {name.replace("_", "-"): str(value) for name, value in attributes.items()}
    return ElementTree.SubElement(parent, tag, named)


def draw(boxes: Sequence[Box]) -> str:
    root = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg")
    root.set("style", "font: 12px monospace; background: white")
    marker = _add(root, "marker", id="head", markerWidth=6, markerHeight=6, refX=6, refY=3)
    marker.set("orient", "auto")
    _add(marker, "path", d="M0 0 L6 3 L0 6 z")
    top, bottoms = _GAP, list[int]()
    for index, box in enumerate(boxes):
        lines = [part for line in box.lines for part in textwrap.wrap(line, _COLUMNS)]
        height = _LINE * len(lines) + _GAP
        _add(root, "rect", x=_MARGIN, y=top, width=_WIDTH, height=height, rx=4, fill=box.fill)
        _add(
            root,
            "rect",
            x=_MARGIN,
            y=top + height - 3,
            width=_WIDTH * box.share,
            height=3,
            fill="#c0392b",
        )
        for number, line in enumerate(lines, 1):
            _add(root, "text", x=_MARGIN + _GAP, y=top + number * _LINE).text = line
        for source in box.sources:
            start, end = bottoms[source] - _LINE // 2, top + _LINE // 2
            bend = max(0, _MARGIN - 24 * (index - source))
            path = f"M{_MARGIN} {start} C{bend} {start} {bend} {end} {_MARGIN} {end}"
            _add(root, "path", d=path, fill="none", stroke="black", marker_end="url(#head)")
        bottoms.append(top + height)
        top += height + _GAP
    root.set("width", str(_MARGIN + _WIDTH + _GAP))
    root.set("height", str(top))
    return ElementTree.tostring(root, encoding="unicode")
