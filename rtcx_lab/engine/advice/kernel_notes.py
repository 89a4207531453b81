"""Collects the performance notes on a kernel. PTX is made only if the cubin gives a reason to read it."""

from __future__ import annotations

import functools

from rtcx_lab.engine.advice.code_advice import Advice, CodeAdvice, resource_advice
from rtcx_lab.engine.linker.image import LinkedImage, ptx_modules
from rtcx_lab.errors import Diagnostic, RtcxError
from rtcx_lab.formats.cubin import KernelCode
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.formats.ptx.parser import parse_module

_parsed = functools.lru_cache(maxsize=4)(parse_module)
_MAX_NOTES = 6


def kernel_notes(image: LinkedImage, code: KernelCode, name: str, signature: str) -> tuple[Diagnostic, ...]:
    # Unoptimised code keeps everything in memory, on purpose.
    if image.request.options.has("device-debug") or any(f.options.has("device-debug") for f in image.fragments):
        return ()
    declarations = (f.interface.by_identity.get(demangle(code.symbol)) for f in image.fragments)
    own = next(((d.file, d.line) for d in declarations if d and d.defined and d.file and d.line), None)
    found: list[Advice] = [(text, own) for text in resource_advice(code, image.arch, image.spill_bytes(code) or 0)]
    notes = []
    for message, line in [*found, *_code_advice(image, code, signature)][:_MAX_NOTES]:
        file, number = line or (None, None)
        lines = (fragment.source_line(file, number) for fragment in image.fragments)
        shown = next(filter(None, lines), None) if line != own else None
        notes.append(Diagnostic("note", f"{name} {message}.", file, number, None, shown))
    return image.source_map.shown(notes)


def _code_advice(image: LinkedImage, code: KernelCode, signature: str) -> list[Advice]:
    texts = {name: text for fragment in image.fragments for name, text in fragment.texts.items()}
    needs = {d.identity for f in image.fragments for d in f.interface.declarations if not d.defined and d.exported}
    has_arrays = code.stack_bytes > (image.spill_bytes(code) or 0)
    has_doubles = code.uses_doubles and "double" not in signature
    has_calls = any(demangle(name) in needs for name in image.code.functions)
    if not texts or not (has_arrays or has_doubles or has_calls):
        return []
    try:
        modules = (module for module in map(_parsed, ptx_modules(image)) if code.symbol in module.functions)
        module = next(module for module in modules if module.functions[code.symbol].body)
        advice = CodeAdvice(module, code.symbol, texts, image.source_map.file_name)
    except (RtcxError, StopIteration):  # an input has no PTX
        return []
    return [
        *(advice.local_arrays(code.stack_bytes) if has_arrays else ()),
        *(advice.double_precision() if has_doubles else ()),
        *(advice.calls(needs) if has_calls else ()),
    ]
