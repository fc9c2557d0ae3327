"""The option and the progress lines that the examples share."""

import argparse

REPORTS = 10


def positive(text):
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 up, but is {text!r}")
    return int(text)


def parser(docstring, steps):
    """A parser with a --steps option, described by the first line of `docstring`."""
    result = argparse.ArgumentParser(description=docstring.splitlines()[0])
    result.add_argument("--steps", type=positive, default=steps, help=f"default: {steps}")
    return result


def report(step, steps, name, value):
    """Prints `value` at evenly spaced steps, the last among them. Steps count from 1."""
    if step * REPORTS // steps > (step - 1) * REPORTS // steps:
        print(f"Step {step:,}/{steps:,}: {name} {float(value):.3f}", flush=True)
