"""Places for boxes, in rows, so that every arrow points down and passes between the boxes."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from statistics import fmean

from headrace._src.summary.outline import Box

_GAP = 16
_SWEEPS = 4


@dataclass(eq=False)
class Place:
    """That of a box, or of an arrow as it crosses a row."""

    row: int
    width: float = 0
    x: float = 0
    """Its middle."""
    above: list[Place] = field(default_factory=list)
    below: list[Place] = field(default_factory=list)


def arrange(
    boxes: Sequence[Box], width_of: Callable[[Box], float]
) -> tuple[dict[Box, Place], list[list[Place]]]:
    """The place of each box, and those along each arrow. The leftmost starts at zero."""
    rows = _rows(boxes)
    places = {box: Place(rows[box], width_of(box)) for box in boxes}
    arrows = [_route(places[source], places[box]) for box in boxes for source in box.sources]
    every = dict.fromkeys([*places.values(), *itertools.chain(*arrows)])
    by_row: dict[int, list[Place]] = defaultdict(list)
    for place in sorted(every, key=lambda place: place.row):
        by_row[place.row].append(place)
    for _ in range(_SWEEPS):
        for row in by_row.values():
            _spread(row, lambda place: place.above or place.below)
        for row in reversed(by_row.values()):
            _spread(row, lambda place: place.below or place.above)
    left = min((place.x - place.width / 2 for place in every), default=0)
    for place in every:
        place.x -= left
    return places, arrows


def _rows(boxes: Sequence[Box]) -> dict[Box, int]:
    """A box goes beneath its sources, and then as far down as its users let it."""
    order = list(TopologicalSorter({box: box.sources for box in boxes}).static_order())
    rows: dict[Box, int] = {}
    for box in order:
        rows[box] = max((rows[source] + 1 for source in box.sources), default=0)
    lowest: dict[Box, int] = {}
    for box in reversed(order):
        rows[box] = lowest.get(box, rows[box])
        for source in box.sources:
            lowest[source] = min(lowest.get(source, rows[box]), rows[box] - 1)
    return rows


def _route(start: Place, end: Place) -> list[Place]:
    route = [start, *map(Place, range(start.row + 1, end.row)), end]
    for upper, lower in itertools.pairwise(route):
        upper.below.append(lower)
        lower.above.append(upper)
    return route


def _spread(row: list[Place], neighbours: Callable[[Place], list[Place]]) -> None:
    """Puts each place as near the middle of its neighbours as the others in its row allow."""
    wanted = {place: fmean(other.x for other in neighbours(place)) for place in row}
    row.sort(key=wanted.__getitem__)
    edge = float("-inf")
    for place in row:
        place.x = max(wanted[place], edge + _GAP + place.width / 2)
        edge = place.x + place.width / 2
    shift = fmean(place.x - wanted[place] for place in row)
    for place in row:
        place.x -= shift
