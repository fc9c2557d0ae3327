"""LLVM, through llvmlite: text to object code, and object code into this process."""

from __future__ import annotations

import hashlib
import importlib
import os
import weakref
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

from headrace._src.backends.llvm import code_cache
from headrace._src.backends.llvm.target import Target
from headrace._src.core import activity, locks, settings

CACHE_LOOKUP, CACHE_MISS = "reading and writing the cache", "making machine code"
"""The names of the spans that a profile counts modules by."""
UNNAMED = "@kernel("

lock = locks.compiling


@cache
def llvm() -> Any:
    """llvmlite's bindings. They take a while to load, so they wait for the first compile."""
    binding = importlib.import_module("llvmlite.binding")
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding


def host_target() -> Target:
    """This CPU, or the lesser one that HEADRACE_CPU names, such as "x86-64-v3"."""
    return _host_target(os.environ.get("HEADRACE_CPU", ""))


_X86_LEVELS = {
    "x86-64-v2": "+sse4.2",
    "x86-64-v3": "+avx,+avx2,+fma,+f16c",
    "x86-64-v4": "+avx,+avx2,+fma,+f16c,+avx512f,+avx512vl,+avx512bw,+avx512dq",
}


@cache
def _host_target(level: str) -> Target:
    binding = llvm()
    features = binding.get_host_cpu_features().flatten()
    host = Target(binding.get_process_triple(), binding.get_host_cpu_name(), features)
    if not level:
        return host
    usable = [
        k for k, needs in _X86_LEVELS.items() if all(host.has(f[1:]) for f in needs.split(","))
    ]
    if level not in usable:
        raise settings.SettingError(
            f"HEADRACE_CPU is {level!r}, but this CPU can stand in only for {usable}."
        )
    return Target(host.triple, level, _X86_LEVELS[level])


@cache
def _machine(target: Target) -> Any:
    factory = llvm().Target.from_triple(target.triple)
    return factory.create_target_machine(target.cpu, target.features, 2, "pic", "small")


def digest(text: str) -> str:
    """What tells a module from others, in its name."""
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def named_kernel(text: str) -> tuple[str, str]:
    """A name that depends on the module alone, and the module with that in place of `UNNAMED`."""
    name = f"kernel_{digest(text)}"
    return name, text.replace(UNNAMED, f"@{name}(")


def assembly(text: str, target: Target) -> str:
    return str(_machine(target).emit_assembly(_parse(text, target)))


def object_code(text: str, target: Target) -> bytes:
    """For a GPU it is PTX, which the driver finishes compiling."""
    level = settings.debug_level()
    if level >= 3:
        settings.debug(text if level == 3 else text + assembly(text, target))
    key = hashlib.sha256(f"{llvm().llvm_version_info} {target}\n{text}".encode()).hexdigest()
    with activity.span(activity.Kind.COMPILE, CACHE_LOOKUP):
        return code_cache.get(key, lambda: _compile(text, target))


def _compile(text: str, target: Target) -> bytes:
    with activity.span(activity.Kind.COMPILE, CACHE_MISS):
        if target.is_gpu:
            return assembly(text, target).encode()
        return _machine(target).emit_object(_parse(text, target))


def whole_object(modules: Sequence[str], target: Target, exports: Collection[str]) -> bytes:
    """One object file, with global symbols only for `exports`."""
    context = llvm().create_context()
    whole, *others = (_parse(text, target, context) for text in modules)
    for module in others:
        whole.link_in(module)
    for value in (*whole.functions, *whole.global_variables):
        is_outer = value.is_declaration or value.name in exports or value.name.startswith("llvm.")
        if not is_outer:
            value.linkage = "internal"
    if target.is_x86:
        llvm().initialize_native_asmparser()  # For inline assembly.
    return _machine(target).emit_object(whole)


def _parse(text: str, target: Target, context: Any = None) -> Any:
    # A context of its own, since LLVM frees types and constants only with their context.
    module = llvm().parse_assembly(text, context or llvm().create_context())
    module.triple, module.data_layout = target.triple, str(_machine(target).target_data)
    module.verify()
    return module


class Library(dict[str, int]):
    """The addresses of some loaded code, by name. The code lasts as long as this does."""


def link(
    modules: Sequence[str], target: Target, exports: Sequence[str], imports: Mapping[str, int]
) -> Library:
    """Loads modules into this process."""
    builder = llvm().JITLibraryBuilder().add_current_process()
    for text in modules:
        builder.add_object_img(object_code(text, target))
    for name in exports:
        builder.export_symbol(name)
    for name, address in imports.items():
        builder.import_symbol(name, address)
    # A linker of its own, since one that lived on would keep some memory for every library.
    # JITLink keeps each object's code and constants within reach of each other. The older linker
    # can scatter them in a process that has mapped gigabytes.
    linker = llvm().create_lljit_compiler(use_jit_link=True)
    try:
        code = builder.link(linker, "library")
        library = Library({name: code[name] for name in exports})
        # Not at exit, when a daemon thread may still be running it.
        weakref.finalize(library, _unload, code, linker).atexit = False
    except BaseException:
        linker.detach()  # Code that an interrupt has stranded still refers to it.
        raise
    return library


def _unload(code: Any, linker: Any) -> None:
    with lock:
        code.close()
        linker.close()
