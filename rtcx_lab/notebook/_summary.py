"""The few lines of text under a cell."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from rtcx_lab._fragment import Fragment
from rtcx_lab._kernel import Kernel
from rtcx_lab._library import Library
from rtcx_lab.errors import Diagnostic, LinkError

_MAX_ROWS = 8


def fragment_summary(fragment: Fragment) -> str:
    interface = fragment._interface
    declarations = interface.declarations
    needs = [d.signature for d in declarations if not d.defined and d.exported]
    kernels = [
        f"kernel    {d.signature.removeprefix('void ')}" for d in declarations if d.kind == "kernel" and d.defined
    ]
    messages = list(fragment.diagnostics)
    if not needs and (kernels or not interface.complete):
        try:
            kernels = list(_kernel_rows(fragment._library))
            messages += fragment._library.diagnostics
        except LinkError as error:
            messages += error.diagnostics if interface.complete else ()
    provides = [d.signature for d in declarations if d.defined and d.exported and d.kind != "kernel"]
    templates = [f'template  {name}: build one with {fragment.name}["{name}<...>"]' for name in interface.templates]
    if templates and not kernels and not provides:
        templates.insert(0, "only templates, so no code yet: name an instance, or add --instantiate")
    rows = [
        *_few(kernels),
        *_few(templates),
        *_few(f"provides  {signature}" for signature in provides),
        *_few(f"needs     {signature}" for signature in needs),
    ]
    return _joined(_heading(fragment.name, fragment.arch, "compiled", fragment), rows, messages)


def library_summary(library: Library) -> str:
    heading = _heading(library._builder.name, str(library._code.arch), "linked", library)
    return _joined(heading, _few(_kernel_rows(library)) or ["no kernels"], library.diagnostics)


def messages_only(build: Fragment | Library) -> str:
    messages = build._messages if isinstance(build, Library) else build.diagnostics
    return "\n".join(map(str, messages)) if any(message.severity == "warning" for message in messages) else ""


def _heading(name: str, arch: str, verb: str, build: Fragment | Library) -> str:
    seconds = build.timings["total"]
    duration = f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"
    if build.cache_state != "miss":
        return f"{name} · {arch} · from the {build.cache_state} cache"
    heading = f"{name} · {arch} · {verb} in {duration} ({build._built.reason})"
    stages = (f"{stage} {part:.1f} s" for stage, part in build.timings.items() if stage != "total" and part >= 0.1)
    return " · ".join([heading, *stages]) if seconds >= 1 else heading


def _kernel_rows(library: Library) -> Iterator[str]:
    for kernel in library._table.kernels:
        yield f"kernel    {kernel._quick_signature} · {_resources(kernel)}"


def _resources(kernel: Kernel) -> str:
    amounts = {"shared": kernel.shared_bytes, "stack": kernel.stack_bytes, "spilled": kernel.spill_bytes}
    return ", ".join([f"{kernel.registers} registers", *(f"{size} B {what}" for what, size in amounts.items() if size)])


def _few(rows: Iterable[str]) -> list[str]:
    listed = list(rows)
    return (
        listed if len(listed) <= _MAX_ROWS else [*listed[: _MAX_ROWS - 1], f"… and {len(listed) - _MAX_ROWS + 1} more"]
    )


def _joined(heading: str, rows: list[str], messages: Iterable[Diagnostic]) -> str:
    return "\n".join([heading, *(f"  {row}" for row in rows), *map(str, dict.fromkeys(messages))])
