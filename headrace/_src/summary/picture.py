"""A graph as SVG, which is how it displays itself in a notebook."""

from __future__ import annotations

import html
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from headrace._src.core import shapes
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect
from headrace._src.summary import layout
from headrace._src.summary.outline import Box, Outline, outline

_MARGIN, _TOP, _HEIGHT, _ROW = 12, 36, 38, 62
_LETTER_WIDTH, _MAX_LETTERS = 7.3, 32
_ASIDE_ROWS = 8
"""The fewest in a column, where the drawing beside it is shorter than that."""
_INK, _FAINT = "#202124", "#5f6368"
_SCOPE, _VARIABLE, _INPUT, _OP = "#dce9fb", "#fdeccd", "#dcf2e0", "#f4f4f4"


def svg(graph: Graph) -> str:
    """Styles are attributes, and nothing has an id, so pictures on one page cannot clash."""
    drawn = outline(graph)
    places, arrows = layout.arrange(drawn.linked, _width)
    places |= _aside(drawn.aside, [*places.values(), *itertools.chain(*arrows)])
    caption = _caption(graph, drawn)
    every = [*places.values(), *itertools.chain(*arrows)]
    right = max([len(caption) * _LETTER_WIDTH, *(x.x + x.width / 2 for x in every)])
    width = round(right + 2 * _MARGIN)
    height = max((_top(place) + _HEIGHT for place in every), default=_TOP - _MARGIN) + _MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="{-_MARGIN} 0 {width} {height}" font-family="monospace" font-size="12">',
        f'<rect x="{-_MARGIN}" width="{width}" height="{height}" fill="white"/>',
        f'<text y="22" fill="{_FAINT}">{html.escape(caption)}</text>',
        *map(_arrow, arrows),
        *(_box(box, place) for box, place in places.items()),
    ]
    return "\n".join([*parts, "</svg>"])


def _caption(graph: Graph, drawn: Outline) -> str:
    name = _shortened(getattr(graph, "name", "Graph"))
    caption = f"{name}: {_count(graph.version, 'op')}"
    caption += f" in {_shortened(drawn.scope)}" if drawn.scope else ""
    return caption + (f", of which {drawn.left_out:,} are not drawn" if drawn.left_out else "")


def _aside(boxes: Sequence[Box], taken: Sequence[layout.Place]) -> dict[Box, layout.Place]:
    """Places in columns, to the right of those that are taken."""
    rows = max([_ASIDE_ROWS, *(place.row + 1 for place in taken)])
    left = max((place.x + place.width / 2 + 4 * _MARGIN for place in taken), default=0)
    places: dict[Box, layout.Place] = {}
    for start in range(0, len(boxes), rows):
        column = boxes[start : start + rows]
        width = max(map(_width, column))
        places |= {x: layout.Place(row, width, left + width / 2) for row, x in enumerate(column)}
        left += width + _MARGIN
    return places


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _shortened(text: str) -> str:
    """XML has no way to hold a control character."""
    text = "".join(letter if letter.isprintable() else "?" for letter in text)
    return text if len(text) <= _MAX_LETTERS else text[: _MAX_LETTERS - 1] + "…"


def _subject(box: Box) -> Operation | None:
    """The op that the box is about: its only one, or the variable that the others serve."""
    own = [op for op in box.ops if op.type != "ReadVariableOp"] or box.ops
    if len(own) == 1:
        return own[0]
    named = (op for op in box.ops if op.name.rpartition("/")[2] == box.name)
    return next((op for op in named if op.definition.effect is Effect.VARIABLE), None)


def _lines(box: Box) -> list[str]:
    op = _subject(box)
    detail = _count(len(box.ops), "op") if op is None else op.type
    if op is not None and op.outputs:
        spec = op.outputs[0].spec
        kind = "Variable" if op.type in ("VariableV2", "VarHandleOp") else op.type
        detail = f"{kind} {shapes.describe((spec.held or spec).shape)}"
    return [_shortened(box.name), _shortened(detail)]


def _width(box: Box) -> float:
    return max(map(len, _lines(box))) * _LETTER_WIDTH + 16


def _top(place: layout.Place) -> int:
    return _TOP + place.row * _ROW


def _fill(op: Operation | None) -> str:
    if op is None:
        return _SCOPE
    if op.definition.effect is Effect.VARIABLE:
        return _VARIABLE
    return _INPUT if op.type.startswith("Placeholder") else _OP


def _box(box: Box, place: layout.Place) -> str:
    (name, detail), top = map(html.escape, _lines(box)), _top(place)
    common = Counter(op.type for op in box.ops).most_common(8)
    kinds = (f"{count:,} {_shortened(kind)}" for kind, count in common)
    tip = html.escape("\n".join([*kinds, f"{_count(box.links, 'link')} to other boxes"]))
    return (
        f'<g text-anchor="middle"><title>{tip}</title>'
        f'<rect x="{place.x - place.width / 2:.1f}" y="{top}" width="{place.width:.1f}" '
        f'height="{_HEIGHT}" rx="8" fill="{_fill(_subject(box))}" stroke="#9aa0a6"/>'
        f'<text x="{place.x:.1f}" y="{top + 16}" fill="{_INK}" font-weight="bold">{name}</text>'
        f'<text x="{place.x:.1f}" y="{top + 31}" fill="{_FAINT}">{detail}</text></g>'
    )


def _arrow(route: Sequence[layout.Place]) -> str:
    end = route[-1]
    line = f"M{route[0].x:.1f} {_top(route[0]) + _HEIGHT}" + "".join(_curves(route))
    return (
        f'<path d="{line}" fill="none" stroke="{_FAINT}"/>'
        f'<path d="M{end.x:.1f} {_top(end)}l-4 -6h8z" fill="{_FAINT}"/>'
    )


def _curves(route: Sequence[layout.Place]) -> Iterator[str]:
    for upper, lower in itertools.pairwise(route):
        start, end = _top(upper) + _HEIGHT, _top(lower) - 6
        middle = (start + end) // 2
        yield f"V{start}C{upper.x:.1f} {middle} {lower.x:.1f} {middle} {lower.x:.1f} {end}"
