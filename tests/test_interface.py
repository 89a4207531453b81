"""Pins what programs are written against. Lines may be added to interface.txt, but never changed or removed."""

import argparse
import dataclasses
import inspect
from pathlib import Path

import rtcx_lab as rtcx
from rtcx_lab._cli import _parser
from rtcx_lab.engine._options import _BY_NAME
from rtcx_lab.notebook._live import LiveFragment, LiveKernel
from rtcx_lab.notebook._magics import CudaMagics

PINNED = Path(__file__).parent / "interface.txt"


def arguments(owner, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        where = "keyword" if parameter.kind == parameter.KEYWORD_ONLY else position
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        if parameter.name != "self":
            yield f"{owner}({parameter.name}{default}) {where}"


def members(name, kind):
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    own = (base for base in kind.__mro__ if base.__module__.startswith("rtcx_lab"))
    for member in {*fields, *(member for base in own for member in vars(base))}:
        if not member.startswith("_") or member in ("__call__", "__getitem__"):
            yield f"{name}.{member}"
            if inspect.isroutine(value := getattr(kind, member, None)) and callable(value):
                yield from arguments(f"{name}.{member}", value)
    if issubclass(kind, BaseException):
        yield from (f"{name} is a {base.__name__}" for base in kind.__mro__[1:-3] if base.__name__[0] != "_")


def interface():
    for name in rtcx.__all__:
        yield name
        value = getattr(rtcx, name)
        if inspect.isfunction(value):
            yield from arguments(name, value)
        elif inspect.isclass(value):
            yield from members(name, value)
    yield from arguments("Cache", rtcx.Cache)
    for live in (LiveFragment, LiveKernel):
        yield from (f"live.{member}" for member in ("snapshot", "previous") if hasattr(live, member))
    yield from (f"setting {name}" for name in rtcx.settings.trait_names(config=True))
    yield from (f"{kind} magic {name}" for kind, names in CudaMagics.magics.items() for name in names)
    yield from (f"option {name}" for name in _BY_NAME)
    (commands,) = (action for action in _parser()._actions if isinstance(action, argparse._SubParsersAction))
    for name, command in commands.choices.items():
        yield from (f"rtcx-lab {name} {flag}" for action in command._actions for flag in action.option_strings)


def test_nothing_public_has_changed_and_nothing_is_public_by_accident():
    assert sorted(set(interface())) == PINNED.read_text().splitlines()
