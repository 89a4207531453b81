"""Writes fragments and headers to a bundle."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping

from rtcx_lab.cxx.unstable_types import advice
from rtcx_lab.engine.bundles.archive import ArchiveWriter
from rtcx_lab.engine.bundles.reading import Variant, is_plain_path
from rtcx_lab.engine.bundles.saved_fragment import index_row, stored_parts
from rtcx_lab.engine.compiler.fragment import CompiledFragment
from rtcx_lab.engine.linker.abi.check import unstable_exports
from rtcx_lab.engine.parallel import map_over_cores
from rtcx_lab.errors import BundleError, RtcxWarning
from rtcx_lab.util.text import header_text


def write_bundle(
    path: str | os.PathLike[str], fragments: Iterable[CompiledFragment], headers: Mapping[str, str], with_texts: bool
) -> None:
    if not isinstance(headers, Mapping):
        raise TypeError(f"headers maps include names to text, and cannot be a {type(headers).__name__}.")
    writer = ArchiveWriter(os.path.expanduser(path))
    texts = {name: _checked_header(name, text) for name, text in headers.items()}
    chosen = _distinct(fragments)
    rows = []
    for fragment, parts in zip(chosen, map_over_cores(lambda f: stored_parts(f, with_texts), chosen), strict=True):
        for declaration, name in unstable_exports(fragment):
            warnings.warn(f"'{fragment.name}': {advice(declaration.name, name)}", RtcxWarning, stacklevel=3)
        rows.append({**index_row(fragment), "parts": {part: writer.add(content) for part, content in parts.items()}})
    writer.write({"fragments": rows, "headers": {name: writer.add(texts[name].encode()) for name in sorted(texts)}})


def _distinct(fragments: Iterable[CompiledFragment]) -> list[CompiledFragment]:
    """Drops repeats and sorts, so that the order in which they were given changes no byte."""
    found: dict[tuple[str, Variant], CompiledFragment] = {}
    for fragment in fragments:
        if found.setdefault((fragment.name, Variant.of(index_row(fragment))), fragment).key != fragment.key:
            raise BundleError(f"Two fragments are named '{fragment.name}' and built for {fragment.arch}. Rename one.")
    return [found[place] for place in sorted(found)]


def _checked_header(name: str, text: str) -> str:
    if not isinstance(name, str) or not is_plain_path(name):
        raise BundleError(f"{name!r} cannot name a header in a bundle: use a plain relative path, such as 'lib/a.cuh'.")
    return header_text(name, text)
