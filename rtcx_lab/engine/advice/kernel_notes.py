"""The compile doctor's notes on a library's kernels. PTX is made only if the cubin gives a reason to look."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from rtcx_lab.engine.advice.code_advice import Advice, CodeAdvice, resource_advice
from rtcx_lab.errors import Diagnostic, RtcxError
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.formats.ptx.parser import parse_module

if TYPE_CHECKING:
    from rtcx_lab.api.kernel import Kernel

_parsed = functools.lru_cache(maxsize=4)(parse_module)
_MAX_NOTES = 6


def kernel_notes(kernel: Kernel) -> tuple[Diagnostic, ...]:
    library = kernel._library
    builder = library._builder
    # Unoptimised code keeps everything in memory, on purpose.
    if any(
        options.has("device-debug") for options in (builder.options, *(f._request.options for f in builder.fragments))
    ):
        return ()
    declarations = (f._interface.by_identity.get(kernel._identity) for f in builder.fragments)
    own = next(((d.file, d.line) for d in declarations if d and d.defined and d.file and d.line), None)
    found: list[Advice] = [
        (text, own) for text in resource_advice(kernel._code, library._code.arch, kernel.spill_bytes or 0)
    ]
    texts = {name: text for fragment in builder.fragments for name, text in fragment._texts.items()}
    notes = []
    for message, line in [*found, *_code_advice(kernel, texts)][:_MAX_NOTES]:
        file, number = line or (None, None)
        lines = (fragment._source_line(file, number) for fragment in builder.fragments)
        shown = next(filter(None, lines), None) if line != own else None
        notes.append(Diagnostic("note", f"{kernel.name} {message}.", file, number, None, shown))
    return builder.places.shown(notes)


def _code_advice(kernel: Kernel, texts: dict[str, str]) -> list[Advice]:
    library, code = kernel._library, kernel._code
    fragments = library._builder.fragments
    needs = {d.identity: f for f in fragments for d in f._interface.declarations if not d.defined and d.exported}
    has_arrays = code.stack_bytes > (kernel.spill_bytes or 0)
    has_doubles = code.uses_doubles and "double" not in str(kernel._quick_signature)
    has_calls = any(demangle(name) in needs for name in library._code.functions)
    if not texts or not (has_arrays or has_doubles or has_calls):
        return []
    try:
        modules = (module for module in map(_parsed, library._ptx_modules) if code.symbol in module.functions)
        module = next(module for module in modules if module.functions[code.symbol].body)
        advice = CodeAdvice(module, code.symbol, texts, library._builder.places.file_name)
    except (RtcxError, StopIteration):  # an input has no PTX
        return []
    return [
        *(advice.local_arrays(code.stack_bytes) if has_arrays else ()),
        *(advice.double_precision() if has_doubles else ()),
        *(advice.calls(needs.keys()) if has_calls else ()),
    ]
