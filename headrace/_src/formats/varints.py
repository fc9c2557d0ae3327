"""Unsigned integers of up to 64 bits, stored seven bits to a byte with the lowest first."""

from __future__ import annotations


def encode(number: int) -> bytes:
    data = bytearray()
    while number > 127:
        data.append(number & 127 | 128)
        number >>= 7
    data.append(number)
    return bytes(data)


def decode(data: bytes | bytearray, at: int, count: int) -> tuple[list[int], int]:
    """The `count` numbers that start at a position, and the position after them."""
    numbers: list[int] = []
    number = shift = 0
    while len(numbers) < count:
        if at >= len(data) or shift > 63:
            raise ValueError("a number does not end")
        byte = data[at]
        at += 1
        number |= (byte & 127) << shift
        shift += 7
        if byte < 128:
            numbers.append(number)
            number = shift = 0
    return numbers, at
