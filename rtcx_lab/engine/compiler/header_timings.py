"""Measures what each header costs a compile. NVRTC's own time trace misses some and misplaces others."""

from __future__ import annotations

import secrets
from dataclasses import replace

from rtcx_lab.engine.compiler.builder import FragmentBuilder
from rtcx_lab.engine.compiler.fragment import CompiledFragment
from rtcx_lab.engine.compiler.run import CompilerCall
from rtcx_lab.engine.compiler.unit import resolve
from rtcx_lab.engine.record import view
from rtcx_lab.engine.toolchain.jobs import FRONT_END
from rtcx_lab.formats.logs import stage_seconds


@view
def header_timings(fragment: CompiledFragment) -> dict[str, float]:
    """Front-end seconds for each header that the user's files include, compiled alone. The costliest comes first."""
    if (builder := fragment.builder) is None:
        return {}
    includes = builder.unit.includes
    spellings = {
        site.name: f'"{includes.links[file][site]}"' if site in includes.links[file] else f"<{site.name}>"
        for file, text in includes.files.items()
        for site in text.sites
        if site.directive == "include" and site.form != "macro"
    }
    floor = _front_end_seconds(builder, "") or 0.0
    seconds = {name: _front_end_seconds(builder, f"#include {spelling}") for name, spelling in spellings.items()}
    costs = [(name, max(0.0, value - floor)) for name, value in seconds.items() if value is not None]
    return dict(sorted(costs, key=lambda cost: -cost[1]))


def _front_end_seconds(builder: FragmentBuilder, source: str) -> float | None:
    """Times the front end on `source`. Returns None if it does not compile."""
    request = builder.unit.request
    # A definition never seen before keeps precompiled headers out of it.
    options = request.options.plus("define-macro", f"RTCX_TIMING_{secrets.token_hex(8)}")
    unit = resolve(replace(request, source=source, options=options, instantiate=(), output="ltoir"), builder.cache)
    alone = replace(builder, unit=unit)
    outcome = alone.completing(lambda: CompilerCall(alone.unit, "timing.cu", alone.unit.texts, alone.limits).run())
    return None if outcome.data is None else stage_seconds(outcome.log).get(FRONT_END)
