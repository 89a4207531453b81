"""Reads a fragment's struct layouts, and the symbols that macros hide, from a second, debug compile."""

from __future__ import annotations

from rtcx_lab._attempts import Form
from rtcx_lab._fragment_builder import FragmentBuilder
from rtcx_lab._tracing import span
from rtcx_lab.analysis._interface import Interface
from rtcx_lab.analysis._layouts import (
    class_expressions,
    sample_expression_for,
    sample_expressions,
    with_layouts,
    with_samples,
)
from rtcx_lab.engine._includes import MAIN
from rtcx_lab.engine._jobs import Outcome
from rtcx_lab.engine._options import without_forced_inlining
from rtcx_lab.engine._store import Artifact

_MAX_POINTER_DEPTH = 8
_DEBUG_MACRO = "__CUDACC_DEBUG__"


def debug_interface(builder: FragmentBuilder, interface: Interface) -> Interface:
    debug, name = as_debug_ptx(builder), builder.unit.request.name

    def build() -> Artifact:
        with span("compile", name, "layouts"):
            return _read_layouts(debug, interface)

    return Interface.from_json(debug.cached("views", build, output="layouts").artifact.meta)


def as_debug_ptx(builder: FragmentBuilder) -> FragmentBuilder:
    builder = builder.as_ptx()
    options = builder.unit.request.options
    # A struct may have other members in a debug build, and the layout must be that of this one.
    is_optimised = options.has("dopt") or not options.has("device-debug")
    if is_optimised and any(_DEBUG_MACRO in file.text for file in builder.unit.includes.files.values()):
        # The macro may be all that keeps a debug build from inlining for minutes.
        options = without_forced_inlining(options.plus("undefine-macro", _DEBUG_MACRO))
    return builder.with_request(options=options.without("dopt", "device-debug").plus("device-debug"))


def without_inlining(builder: FragmentBuilder) -> FragmentBuilder:
    """A compile to PTX that has the same definitions as the fragment, each still a function of its own."""
    options = builder.unit.request.options
    if options.has("dopt") or not options.has("device-debug"):
        options = options.plus("undefine-macro", _DEBUG_MACRO)
    options = without_forced_inlining(options.without("dopt", "device-debug").plus("device-debug"))
    return builder.with_request(options=options).as_ptx()


def _read_layouts(builder: FragmentBuilder, interface: Interface) -> Artifact:
    def run(form: Form, probed: bool) -> Outcome:
        probes, asked = form.probes, len(form.probes.sites)
        if not (probed and probes.possible):
            return builder.run(form, probes.originals, ())
        # Function bodies cost the most, and matter only if they may use symbols that the scan missed.
        questions = [*probes.expressions()[:asked], *sample_expressions(asked)]
        return builder.run(form, probes.texts(without_bodies=interface.complete), questions, may_be_minimal=True)

    result, data = builder.compile(run)
    probes, samples = result.form.probes, []
    if result.probed and probes.possible:
        lowered, asked = result.outcome.lowered[len(result.form.unit.request.instantiate) :], len(probes.sites)
        samples = list(zip(probes.declarations(lowered[:asked]), lowered[asked:], strict=True))
    places = builder.places(builder.file)

    def user_file(path: str) -> str | None:
        name = places.file_name(path)
        is_header = name != MAIN and name in builder.unit.includes.files
        return name if is_header or name == builder.unit.request.name else None

    found = with_layouts(interface, data.decode(), samples, user_file)
    if not (result.probed and probes.possible):
        return Artifact(b"", found.to_json())
    # Now that their names are known, it can ask for what macros declare and for structs that members point to.
    hidden = [item for item in found.declarations if not item.is_typed]
    asked_again = [*(declaration for declaration, _ in samples), *hidden]
    questions = [*sample_expressions(len(samples)), *map(sample_expression_for, hidden)]
    classes: list[str] = []
    tried: set[str] = set()
    for depth in range(_MAX_POINTER_DEPTH):  # each answer may show members that point further
        choices = [fresh for way in class_expressions(found) if (fresh := [c for c in way if c not in tried])]
        tried.update(*choices)
        for more in [*choices, []] if hidden and not depth else choices:
            outcome = builder.run(result.form, probes.texts(), [*classes, *more, *questions])
            if outcome.data is not None:
                classes += more
                samples = list(zip(asked_again, outcome.lowered[-len(questions) :], strict=False))
                found = with_samples(found, outcome.data.decode(), samples)
                break
        else:
            break
    return Artifact(b"", found.to_json())
