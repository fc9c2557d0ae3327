"""`headrace devices`."""

from __future__ import annotations

from collections.abc import Iterator

from headrace._src.backends.cpu.cores import usable_cores
from headrace._src.backends.cuda import discovery
from headrace._src.backends.cuda.gpu import Card
from headrace._src.backends.llvm import jit


def show() -> int:
    print("\n".join(_lines()))
    return 0


def _lines() -> Iterator[str]:
    target, survey = jit.host_target(), discovery.survey()
    yield f"CPU:0  {target.cpu}, {usable_cores()} threads, {8 * target.registers.bytes}-bit vectors"
    faults = {card: discovery.fault_of(card) for card in survey.cards} | dict(survey.rejected)
    working = [card for card, fault in faults.items() if not fault]
    for number, card in enumerate(working):
        yield f"GPU:{number}  {_described(card)}"
    for card, fault in faults.items():
        if fault:
            yield f"Not in use: {_described(card)}, because {fault}."
    if working:
        yield discovery.UNPROVEN
    elif not faults:
        yield f"No GPU is in use, because {survey.cause}."


def _described(card: Card) -> str:
    major, minor = card.capability
    return f"{card.name}, compute capability {major}.{minor}, {card.memory / 2**30:.1f} GiB"
