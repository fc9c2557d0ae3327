"""The layers of Inception 1, 2 and 3, by the name of each stage.

A stage is one layer, or branches with `|` between them, whose results are joined. In a branch,
layers follow each other, and two with `+` between them take the same input and are joined.
A layer is its scope, less "Conv2d_", and then with colons, any of: its depth; its window, if that
is not the end of its name; "s2" for a stride of 2; "valid" for no padding; "separable"; and "~0.1"
for the deviation that its weights start with.
"""


def _first(a: int, b: int, c: int, d: int, e: int, f: int, third: str = "0b") -> str:
    return (
        f"0a_1x1:{a} | 0a_1x1:{b} 0b_3x3:{c} | 0a_1x1:{d} {third}_3x3:{e} | "
        f"MaxPool_0a_3x3 0b_1x1:{f}"
    )


def _second(a: int, b: int, c: int, d: int, e: int, f: int, pool: str = "Avg") -> str:
    return (
        f"0a_1x1:{a} | 0a_1x1:{b}:~0.09 0b_3x3:{c} | 0a_1x1:{d}:~0.09 0b_3x3:{e} 0c_3x3:{e} | "
        f"{pool}Pool_0a_3x3 0b_1x1:{f}:~0.1"
    )


def _second_halving(a: int, b: int, c: int, d: int) -> str:
    return (
        f"0a_1x1:{a}:~0.09 1a_3x3:{b}:s2 | 0a_1x1:{c}:~0.09 0b_3x3:{d} 1a_3x3:{d}:s2 | "
        "MaxPool_1a_3x3:s2"
    )


def _five_wide(pooled: int, first: str = "0a_1x1", second: str = "0b_5x5") -> str:
    return (
        f"0a_1x1:64 | {first}:48 {second}:64 | 0a_1x1:64 0b_3x3:96 0c_3x3:96 | "
        f"AvgPool_0a_3x3 0b_1x1:{pooled}"
    )


def _seven_wide(n: int) -> str:
    return (
        f"0a_1x1:192 | 0a_1x1:{n} 0b_1x7:{n} 0c_7x1:192 | "
        f"0a_1x1:{n} 0b_7x1:{n} 0c_1x7:{n} 0d_7x1:{n} 0e_1x7:192 | AvgPool_0a_3x3 0b_1x1:192"
    )


def _forked(second: str) -> str:
    return (
        f"0a_1x1:320 | 0a_1x1:384 0b_1x3:384+{second}_3x1:384 | "
        "0a_1x1:448 0b_3x3:384 0c_1x3:384+0d_3x1:384 | AvgPool_0a_3x3 0b_1x1:192"
    )


FIRST = {
    "Conv2d_1a_7x7": "64:s2",
    "MaxPool_2a_3x3": "s2",
    "Conv2d_2b_1x1": "64",
    "Conv2d_2c_3x3": "192",
    "MaxPool_3a_3x3": "s2",
    "Mixed_3b": _first(64, 96, 128, 16, 32, 32),
    "Mixed_3c": _first(128, 128, 192, 32, 96, 64),
    "MaxPool_4a_3x3": "s2",
    "Mixed_4b": _first(192, 96, 208, 16, 48, 64),
    "Mixed_4c": _first(160, 112, 224, 24, 64, 64),
    "Mixed_4d": _first(128, 128, 256, 24, 64, 64),
    "Mixed_4e": _first(112, 144, 288, 32, 64, 64),
    "Mixed_4f": _first(256, 160, 320, 32, 128, 128),
    "MaxPool_5a_2x2": "s2",
    "Mixed_5b": _first(256, 160, 320, 32, 128, 128, third="0a"),
    "Mixed_5c": _first(384, 192, 384, 48, 128, 128),
}

SECOND = {
    "Conv2d_1a_7x7": "64:s2:separable:~1.0",
    "MaxPool_2a_3x3": "s2",
    "Conv2d_2b_1x1": "64:~0.1",
    "Conv2d_2c_3x3": "192",
    "MaxPool_3a_3x3": "s2",
    "Mixed_3b": _second(64, 64, 64, 64, 96, 32),
    "Mixed_3c": _second(64, 64, 96, 64, 96, 64),
    "Mixed_4a": _second_halving(128, 160, 64, 96),
    "Mixed_4b": _second(224, 64, 96, 96, 128, 128),
    "Mixed_4c": _second(192, 96, 128, 96, 128, 128),
    "Mixed_4d": _second(160, 128, 160, 128, 160, 96),
    "Mixed_4e": _second(96, 128, 192, 160, 192, 96),
    "Mixed_5a": _second_halving(128, 192, 192, 256),
    "Mixed_5b": _second(352, 192, 320, 160, 224, 128),
    "Mixed_5c": _second(352, 192, 320, 192, 224, 128, pool="Max"),
}

THIRD = {
    "Conv2d_1a_3x3": "32:s2:valid",
    "Conv2d_2a_3x3": "32:valid",
    "Conv2d_2b_3x3": "64",
    "MaxPool_3a_3x3": "s2:valid",
    "Conv2d_3b_1x1": "80:valid",
    "Conv2d_4a_3x3": "192:valid",
    "MaxPool_5a_3x3": "s2:valid",
    "Mixed_5b": _five_wide(32),
    "Mixed_5c": _five_wide(64, "0b_1x1", "Conv_1_0c_5x5"),
    "Mixed_5d": _five_wide(64),
    "Mixed_6a": "1a_1x1:384:3x3:s2:valid | 0a_1x1:64 0b_3x3:96 1a_1x1:96:3x3:s2:valid | "
    "MaxPool_1a_3x3:s2:valid",
    "Mixed_6b": _seven_wide(128),
    "Mixed_6c": _seven_wide(160),
    "Mixed_6d": _seven_wide(160),
    "Mixed_6e": _seven_wide(192),
    "Mixed_7a": "0a_1x1:192 1a_3x3:320:s2:valid | "
    "0a_1x1:192 0b_1x7:192 0c_7x1:192 1a_3x3:192:s2:valid | MaxPool_1a_3x3:s2:valid",
    "Mixed_7b": _forked("0b"),
    "Mixed_7c": _forked("0c"),
}
