"""Takes this machine's folders out of a compile, so that the same sources give the same bytes wherever they lie."""

from __future__ import annotations

import os
from dataclasses import replace

from rtcx_lab.engine.compiler.unit import Unit
from rtcx_lab.engine.headers.includes import MAIN

# No header of the toolkit includes a name under it.
_FOLDER = "source"


def portable(unit: Unit) -> Unit:
    """Turns header files into in-memory headers with relative names, unless a macro or the toolkit names one."""
    request, includes = unit.request, unit.includes
    if includes.computed or includes.aliases or includes.snapshot.named or includes.cccl:
        return unit
    paths = [name for name in includes.files if name != MAIN and name not in includes.search.memory]
    root = os.path.commonpath([os.path.dirname(path) for path in paths] or ["/"])
    names = {path: f"{_FOLDER}/{os.path.relpath(path, root)}" for path in paths}
    if not includes.search.memory.keys().isdisjoint(names.values()):
        return unit

    def renamed(name: str) -> str:
        return names.get(name, name)

    added = {name: includes.files[path].text for path, name in names.items()}
    includes = replace(
        includes,
        search=replace(includes.search, memory={**includes.search.memory, **added}),
        files={renamed(name): file for name, file in includes.files.items()},
        links={renamed(name): {s: renamed(to) for s, to in links.items()} for name, links in includes.links.items()},
        system_sites={(renamed(name), site) for name, site in includes.system_sites},
        unlinked=set(map(renamed, includes.unlinked)),
    )
    request = replace(
        request,
        path=os.path.basename(request.path or f"{request.name}.cu"),
        options=request.options.without("include-path"),
        headers={**request.headers, **added},
    )
    return replace(unit, request=request, includes=includes)
