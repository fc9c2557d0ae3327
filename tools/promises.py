"""Checks the public names and the commands' flags against tests/promises, and adds the new ones.

It writes nothing if a promise is broken. To break one on purpose, first edit it out of its file.

In names.txt, under each [namespace]:

    name(a, b=1)        a function or a class, where `...` is a default that has no plain spelling
    name name           other things, such as constants and modules
    .member             of the class above; `< path` means all the members of that class too
    name = tf.x.y       it keeps the promises of that other name
    = tf.x: name name   these keep the promises of the same names in another namespace
"""

import argparse
import ast
import enum
import functools
import inspect
import itertools
import re
import sys
import textwrap
from pathlib import Path

import headrace
from headrace._src.cli import compile as compile_command, export, main
from headrace._src.cli.serve import flags
from headrace._src.core import module_paths

FOLDER = Path(__file__).parent.parent / "tests" / "promises"
NOT_ENTERED = {"flags", "keras", *module_paths.IN_BOTH_APIS}
"""The names of other packages, and TensorFlow's private paths."""
INTERNAL = """
    add_op area_method capture capture_variable colocate colocated_with gradient_of has_started_in
    is_handle is_lock_free learned_order ops_since owner reserve_name run_before_rest_of_scope
""".split()
"""Members of TensorFlow's classes that only our own code uses."""
Parameter = inspect.Parameter
VARIADIC = Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD


def is_ours(value):
    name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    return str(name).startswith("headrace")


@functools.cache
def resolve(path):
    parent, _, name = path.rpartition(".")
    return getattr(resolve(parent), name) if parent else headrace


def namespaces():
    """The names in each public module, by its shortest path."""
    found, seen = {}, {headrace}
    for path in (queue := ["tf"]):
        found[path] = [x for x in resolve(path).__all__ if x not in module_paths.IN_BOTH_APIS]
        for name in sorted({*found[path]} - NOT_ENTERED):
            value = resolve(f"{path}.{name}")
            if inspect.ismodule(value) and is_ours(value) and value not in seen:
                seen.add(value)
                queue.append(f"{path}.{name}")
    return found


# Signatures


def spelled(default):
    if isinstance(default, (enum.Enum, headrace.DType)):
        return default.name
    if isinstance(default, (tuple, list)):
        return f"[{', '.join(map(spelled, default))}]"
    return repr(default) if type(default) in (type(None), bool, int, float, str, bytes) else "..."


class Spelling(str):
    __repr__ = str.__str__


def signature_of(value):
    """With no annotations, and with text for defaults. None unless its parameters are ours."""
    if inspect.isclass(value):
        is_made_here = is_ours(value.__init__) or is_ours(value.__new__) or hasattr(value, "_make")
        if not is_made_here or issubclass(value, enum.Enum):
            return None
    if not callable(value) or not is_ours(value):
        return None
    parameters = [
        Parameter(x.name, x.kind, default=x.default)
        if x.default is x.empty
        else Parameter(x.name, x.kind, default=Spelling(spelled(x.default)))
        for x in inspect.signature(value).parameters.values()
        if x.name not in ("self", "cls")
    ]
    return inspect.Signature(parameters)


def parsed(text):
    """The signature that `str` gave this text for."""
    given = ast.parse(f"def f{text}: ...").body[0].args

    def parameter(argument, kind, default=None):
        spelling = Spelling(ast.unparse(default)) if default else Parameter.empty
        return Parameter(argument.arg, kind, default=spelling)

    ordered = [(x, Parameter.POSITIONAL_ONLY) for x in given.posonlyargs]
    ordered += [(x, Parameter.POSITIONAL_OR_KEYWORD) for x in given.args]
    defaults = [None] * (len(ordered) - len(given.defaults)) + given.defaults
    found = [parameter(*x, default) for x, default in zip(ordered, defaults, strict=True)]
    found += [parameter(given.vararg, Parameter.VAR_POSITIONAL)] if given.vararg else []
    for x, default in zip(given.kwonlyargs, given.kw_defaults, strict=True):
        found.append(parameter(x, Parameter.KEYWORD_ONLY, default))
    found += [parameter(given.kwarg, Parameter.VAR_KEYWORD)] if given.kwarg else []
    return inspect.Signature(found)


def accepts_all_calls(new, old):
    """Whether each call that `old` took means the same to `new`."""
    ours, matched = list(new.parameters.values()), set()
    for position, before in enumerate(old.parameters.values()):
        if before.kind in VARIADIC:
            candidates = [x for x in ours if x.kind == before.kind]
        elif before.kind == Parameter.KEYWORD_ONLY:
            candidates = [x for x in ours if x.kind != Parameter.POSITIONAL_ONLY]
        else:
            kinds = before.kind, Parameter.POSITIONAL_OR_KEYWORD
            candidates = [x for x in ours[position : position + 1] if x.kind in kinds]
        if before.kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY):
            candidates = [x for x in candidates if x.name == before.name]
        if not candidates or before.default not in (before.empty, candidates[0].default):
            return False
        matched.add(candidates[0].name)
    return all(x.name in matched or x.kind in VARIADIC or x.default is not x.empty for x in ours)


# names.txt


def wrapped(words, start=""):
    return textwrap.wrap(" ".join(words), 100, initial_indent=start, subsequent_indent=start)


def members(cls):
    """Those that our own code defines, special methods among them."""
    own = {name: x for base in cls.__mro__[::-1] if is_ours(base) for name, x in vars(base).items()}
    is_special = re.compile(r"__(?!init|new|del_|post_|rep|str|\w+(state|attr|copy))\w+__").match
    return {
        name: x
        for name, x in sorted(own.items())
        if name not in INTERNAL
        and (name[0] != "_" or (is_special(name) and inspect.isfunction(x) and is_ours(x)))
    }


def class_lines(cls, paths):
    base = next((x for x in cls.__mro__[1:] if id(x) in paths), None)
    inherited = members(base) if base else {}
    if base:
        yield f"    < {paths[id(base)]}"
    plain = []
    for name, member in members(cls).items():
        if name not in inherited or inherited[name] is not member:
            is_method = isinstance(member, (classmethod, staticmethod)) or inspect.isfunction(
                member
            )
            if is_method and (name[0] != "_" or name == "__call__") and id(member) not in paths:
                paths[id(member)] = ""  # Other classes that have this very method only name it.
                yield f"    .{name}{signature_of(getattr(cls, name)) or ''}"
            elif hasattr(cls, name):
                plain.append(f".{name}")
    yield from wrapped(plain, "    ")


def namespace_lines(path, names, paths):
    """`paths` has where each function and class was first written, by its id."""
    plain, repeated, lines = [], {}, []
    for name in names:
        # The parameters of raw ops are those of the file format.
        value = None if name in NOT_ENTERED or path == "tf.raw_ops" else resolve(f"{path}.{name}")
        first, _, first_name = paths.get(id(value), "").rpartition(".")
        if first_name == name:
            repeated.setdefault(first, []).append(name)
        elif first:
            lines.append(f"{name} = {first}.{first_name}")
        elif not (callable(value) and is_ours(value)) or hasattr(value, "DESCRIPTOR"):
            plain.append(name)
        else:
            lines.append(f"{name}{signature_of(value) or ''}")
            lines += class_lines(value, paths) if inspect.isclass(value) else ()
            paths[id(value)] = f"{path}.{name}"
    yield f"\n[{path}]"
    yield from wrapped(plain)
    for first, group in repeated.items():
        yield from wrapped(group, f"= {first}: ")
    yield from lines


def names_text():
    paths = {}
    listed = {x: names for x, names in namespaces().items() if x != "tf.compat.v1.raw_ops"}
    lines = (namespace_lines(*item, paths) for item in listed.items())
    return "\n".join(itertools.chain.from_iterable(lines)).lstrip() + "\n"


def promised_names(text):
    """For each path: its signature's text or "", and the same for each of its members."""
    found, latest = {}, {}
    for line in filter(None, text.splitlines()):
        if line[0] == "[":
            namespace = line.strip("[]")
        elif line[0] == "=":
            other, names = line[2:].split(": ")
            found |= {
                f"{namespace}.{x}": found.get(f"{other}.{x}", {"": ""}) for x in names.split()
            }
        elif " = " in line:
            name, other = line.split(" = ")
            found[f"{namespace}.{name}"] = found.get(other, {"": ""})
        elif line.startswith("    <"):
            latest |= {x: y for x, y in found.get(line[6:], {}).items() if x}
        else:
            names, bracket, rest = line.partition("(")
            for name in names.split():
                if name[0] != ".":
                    latest = found[f"{namespace}.{name}"] = {}
                latest[name if name[0] == "." else ""] = bracket + rest
    return found


def broken_names(text):
    for path, parts in promised_names(text).items():
        if path.rpartition(".")[2] in NOT_ENTERED:
            continue
        for member, promised in parts.items():
            try:
                value = resolve(path + member)
            except AttributeError:
                yield f"{path}{member} is gone."
                continue
            if promised and str(now := signature_of(value)) != promised:
                if now is None or not accepts_all_calls(parsed(str(now)), parsed(promised)):
                    yield f"{path}{member}{promised} has become {now}."


# commands.txt


def parsers():
    top = main._parser()
    [commands] = [x.choices for x in top._actions if x.dest == "command"]
    own = [flags.make_parser(), export._parser(), compile_command._parser()]
    named = {f"headrace {name}": parser for name, parser in commands.items()}
    return {"headrace": top} | named | {parser.prog: parser for parser in own}


def facts(action):
    """What a command line may count on. More of them break nothing."""
    yield "required" if action.required else "optional"
    yield "switch" if action.nargs == 0 else "value"
    if action.default not in (None, argparse.SUPPRESS) and action.nargs != 0:
        yield f"default={action.default!r}".replace(" ", "")
    yield from (f"choice={x}" for x in action.choices or ())


def commands_text():
    return "".join(
        f"{command} {flag}: {' '.join(facts(action))}\n"
        for command, parser in parsers().items()
        for action in parser._actions
        for flag in action.option_strings or [action.metavar]
        if action.dest != "help"
    )


def broken_commands(text, current):
    def read(lines):
        rows = (line.split(": ", 1) for line in lines.splitlines())
        return {flag: {*words.split()} for flag, words in rows}

    old, new = read(text), read(current)
    commands = {flag.rpartition(" ")[0] for flag in old}
    for flag, promised in old.items():
        if flag not in new:
            yield f"{flag} is gone."
        elif lost := promised - new[flag] - {"required"}:
            yield f"{flag} is no longer {' or '.join(sorted(lost))}."
    for flag in new.keys() - old.keys():
        if "required" in new[flag] and flag.rpartition(" ")[0] in commands:
            yield f"{flag} is new, and required."


def run():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--check", action="store_true", help="write nothing")
    is_check = parser.parse_args().check
    names, commands = FOLDER / "names.txt", FOLDER / "commands.txt"
    broken = [
        *broken_names(names.read_text()),
        *broken_commands(commands.read_text(), commands_text()),
    ]
    if broken:
        sys.exit("\n".join(broken))
    if not is_check:
        names.write_text(names_text())
        commands.write_text(commands_text())


if __name__ == "__main__":
    run()
