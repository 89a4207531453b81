"""Joins what the cubin knows of a kernel's parameters (sizes, offsets) with what the compiler said (types, names)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rtcx_lab.cxx.type_text import parse_function, template_parts
from rtcx_lab.cxx.types import CType
from rtcx_lab.engine.compiler.fragment import CompiledFragment
from rtcx_lab.engine.compiler.views import debug_interface
from rtcx_lab.formats.cubin import KernelCode
from rtcx_lab.formats.demangle import demangle
from rtcx_lab.launch.arguments import Signature, Slot

_Params = tuple[Sequence[CType], Sequence[str]]


def kernel_signature(code: KernelCode, fragments: Sequence[CompiledFragment], layouts: bool = True) -> Signature:
    """Finds a kernel's parameter types. Without `layouts` it never compiles, and a class may have only its name."""
    identity = demangle(code.symbol)
    types: Sequence[CType] = ()
    names: Sequence[str] = ()
    for found_types, found_names in _candidate_signatures(identity, len(code.params), fragments, layouts):
        if len(found_types) == len(code.params):
            types, names = found_types, found_names or names
            if all(ctype.resolved for ctype in types):
                break
    slots = []
    for number, (offset, size) in enumerate(code.params):
        ctype = types[number] if types else CType("opaque", f"<{size} bytes>")
        if ctype.size != size:
            ctype = replace(CType("opaque", ctype.spelling), size=size)
        slots.append(Slot(names[number] if number < len(names) else "", ctype, offset, size))
    return Signature(parse_function(identity).name, tuple(slots))


def _candidate_signatures(
    identity: str, count: int, fragments: Sequence[CompiledFragment], layouts: bool
) -> Iterator[_Params]:
    """Yields parameter types and names from each place that may know them, the cheapest first."""
    name, mangled_types = parse_function(identity)
    base = template_parts(name)[0]
    homes = [fragment for fragment in fragments if _defines(fragment, identity)]
    for fragment in homes[:1]:
        declaration = fragment.interface.by_identity[identity]
        yield declaration.type.params, declaration.param_names
    if not homes:
        written = [names for f in fragments for names in f.interface.kernel_params.get(base, ()) if len(names) == count]
        # Among overloads, the text alone does not say whose names are whose.
        unambiguous = bool(written) and all(names == written[0] for names in written)
        if mangled_types is not None and (unambiguous or not layouts or not fragments):
            yield mangled_types, written[0] if unambiguous else ()
        homes = [f for f in fragments if not f.interface.complete or base in f.interface.kernel_params]
    for fragment in homes if layouts else ():
        if (found := debug_interface(fragment).by_identity.get(identity)) is not None and found.defined:
            yield found.type.params, found.param_names
            return
    if mangled_types is not None and not any(_defines(fragment, identity) for fragment in fragments):
        yield mangled_types, ()


def _defines(fragment: CompiledFragment, identity: str) -> bool:
    declaration = fragment.interface.by_identity.get(identity)
    return declaration is not None and declaration.defined
