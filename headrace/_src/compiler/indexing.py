"""Index arithmetic: sums of loop variables, their quotients, and indices looked up in memory.

A remainder is written `a - d * (a // d)`, so splitting a flat index into coordinates and
flattening them again cancels to nothing.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

LONGEST_INDEX = 256
"""Each reshape between transposes multiplies an index's length, so somewhere it must be cut."""


@dataclass(frozen=True)
class Var:
    """A loop variable, which runs from 0 up to `extent`."""

    name: str
    extent: int

    @property
    def bounds(self) -> tuple[int, int]:
        return 0, self.extent - 1

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Quotient:
    """`dividend // divisor`. The dividend is never negative."""

    dividend: Index
    divisor: int

    @property
    def bounds(self) -> tuple[int, int]:
        low, high = self.dividend.bounds
        return low // self.divisor, high // self.divisor

    def __str__(self) -> str:
        return f"({self.dividend})//{self.divisor}"


@dataclass(frozen=True)
class Lookup:
    """The integer that a `loops.Load` gives, clamped to [0, limit)."""

    load: Any
    limit: int
    name: str

    @property
    def bounds(self) -> tuple[int, int]:
        return 0, self.limit - 1

    def __str__(self) -> str:
        return self.name


Atom = Var | Quotient | Lookup


@dataclass(frozen=True)
class Index:
    """`offset + sum(coefficient * atom)`, in a canonical form."""

    terms: tuple[tuple[Atom, int], ...] = ()
    offset: int = 0

    @staticmethod
    def of(atom: Atom) -> Index:
        return Index() if atom.bounds == (0, 0) else Index(((atom, 1),))

    @cached_property
    def bounds(self) -> tuple[int, int]:
        ends = [sorted(c * end for end in atom.bounds) for atom, c in self.terms]
        return self.offset + sum(e[0] for e in ends), self.offset + sum(e[1] for e in ends)

    @cached_property
    def length(self) -> int:
        """The terms that it has when it is written out in full."""
        return sum(a.dividend.length if isinstance(a, Quotient) else 1 for a, _ in self.terms)

    @cached_property
    def _hash(self) -> int:
        return hash((self.terms, self.offset))

    def __hash__(self) -> int:
        return self._hash

    def coefficient(self, var: Var) -> int:
        return next((c for atom, c in self.terms if atom == var), 0)

    def parts(self) -> Iterator[Index]:
        """This index and every dividend within it."""
        yield self
        for atom, _ in self.terms:
            if isinstance(atom, Quotient):
                yield from atom.dividend.parts()

    def atoms(self) -> Iterator[Atom]:
        return (atom for part in self.parts() for atom, _ in part.terms)

    @cached_property
    def is_linear(self) -> bool:
        return all(isinstance(atom, Var) for atom, _ in self.terms)

    def shifted(self, amount: int) -> Index:
        return Index(self.terms, self.offset + amount)

    def substitute(self, values: Mapping[Var, Index]) -> Index:
        def replaced(atom: Atom) -> Index:
            if isinstance(atom, Quotient):
                return atom.dividend.substitute(values) // atom.divisor
            return values[atom] if isinstance(atom, Var) and atom in values else Index.of(atom)

        return weighted(((replaced(atom), c) for atom, c in self.terms), self.offset)

    def __floordiv__(self, divisor: int) -> Index:
        whole = Index(tuple((atom, c // divisor) for atom, c in self.terms if c % divisor == 0))
        rest = Index(tuple((atom, c) for atom, c in self.terms if c % divisor), self.offset)
        carry = rest.bounds[0] // divisor
        return weighted(
            [(whole, 1), (_quotient(rest.shifted(-carry * divisor), divisor), 1)], carry
        )

    def __str__(self) -> str:
        words = [str(atom) if c == 1 else f"{c}*{atom}" for atom, c in self.terms]
        return " + ".join([*words, str(self.offset)] if self.offset or not words else words)


def _quotient(dividend: Index, divisor: int) -> Index:
    if dividend.bounds[1] < divisor:
        return Index()
    # (g*u + v) // (g*d) is u // d when 0 <= v < g, which takes inner loops out of the division.
    for factor in sorted({math.gcd(c, divisor) for _, c in dividend.terms} - {1}, reverse=True):
        if _low_terms_fit(dividend, factor):
            return dividend // factor // (divisor // factor)
    return Index.of(Quotient(dividend, divisor))


def _low_terms_fit(index: Index, factor: int) -> bool:
    low, high = Index(tuple((a, c) for a, c in index.terms if c % factor), index.offset).bounds
    return low // factor == high // factor


def weighted(parts: Iterable[tuple[Index, int]], offset: int = 0) -> Index:
    """`offset + sum(weight * index)`."""
    totals: dict[Atom, int] = {}
    for index, weight in parts:
        offset += weight * index.offset
        for atom, coefficient in index.terms if weight else ():
            totals[atom] = totals.get(atom, 0) + weight * coefficient
    terms = [term for term in totals.items() if term[1]]
    if len(terms) > 1:
        terms.sort(key=lambda term: str(term[0]))
    return Index(tuple(terms), offset)


def strides_of(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def flatten(coordinates: Sequence[Index], shape: Sequence[int]) -> Index:
    """The row-major position of an element."""
    return weighted(zip(coordinates, strides_of(shape), strict=True))


def unflatten(position: Index, shape: Sequence[int]) -> tuple[Index, ...]:
    """The coordinates of the element at a row-major position."""
    coordinates, outer = [], Index()
    for extent, stride in zip(shape, strides_of(shape), strict=True):
        inner = outer if extent == 1 else position // stride
        coordinates.append(weighted([(inner, 1), (outer, -extent)]))
        outer = inner
    return tuple(coordinates)


def variables_for(prefix: str, shape: Sequence[int]) -> tuple[list[Var], tuple[Index, ...]]:
    """Loop variables that cover a shape, and the coordinates that they make."""
    every = [Var(f"{prefix}{axis}", extent) for axis, extent in enumerate(shape)]
    return [var for var in every if var.extent > 1], tuple(map(Index.of, every))
