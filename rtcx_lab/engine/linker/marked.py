"""Links an image's inputs again, with marks in the local variables that are declared with no value."""

from __future__ import annotations

from dataclasses import replace

from rtcx_lab.engine.compiler.fragment import CompiledFragment
from rtcx_lab.engine.compiler.marks import needs_marks, with_marks
from rtcx_lab.engine.linker.image import LinkedImage, link_ptx
from rtcx_lab.engine.linker.inputs.units import translation_units
from rtcx_lab.engine.linker.plan import plan_link
from rtcx_lab.engine.record import view
from rtcx_lab.errors import CompileError, LinkError
from rtcx_lab.formats.ptx.marks import MARK


@view
def marked_ptx(image: LinkedImage) -> list[str]:
    """As `ptx_modules`, or empty if no mark outlives the optimiser."""
    if not any(map(needs_marks, image.fragments)):
        return []
    plan = image.plan
    try:
        parts = tuple(
            with_marks(part) if isinstance(part, CompiledFragment) and needs_marks(part) else part
            for part in image.parts
        )
        pairs = zip(*(translation_units(each, plan.request.arch) for each in (image.parts, parts)), strict=True)
        renames = {new.key: plan.renames[old.key] for old, new in pairs if old.key in plan.renames}
        modules = link_ptx(plan_link(replace(plan.request, parts=parts), plan.adapters, renames))
    except (CompileError, LinkError):  # a macro made something else look like a declaration
        return []
    return modules if any(MARK in module for module in modules) else []
