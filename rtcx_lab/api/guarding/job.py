"""Checks a launch as an ordinary one is checked, and runs it in a guard process."""

from __future__ import annotations

import re
import sys
import warnings
import weakref
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rtcx_lab.backends.cuda import driver
from rtcx_lab.backends.cuda import faults as _faults
from rtcx_lab.backends.cuda.device_output import device_output
from rtcx_lab.backends.cuda.driver import Device, DriverError, enter_current_device
from rtcx_lab.backends.cuda.gpu_kernel import Placement
from rtcx_lab.backends.cuda.gpu_memory import GpuMemory
from rtcx_lab.backends.cuda.streams import is_capturing, stream_handle
from rtcx_lab.backends.guard.cargo import DeviceVariable
from rtcx_lab.backends.guard.launch import Job, Outcome, run
from rtcx_lab.backends.guard.layout import Span
from rtcx_lab.cxx.types import CType, types_within
from rtcx_lab.errors import LaunchError, LinkError, RtcxWarning
from rtcx_lab.launch.arrays import note_writes
from rtcx_lab.launch.records import LaunchShape

if TYPE_CHECKING:
    from rtcx_lab.api.kernel import Kernel
    from rtcx_lab.api.library import Library

_TEXTURE_PTX = re.compile(r"(?:^|[\s{;])(?:tex|tld4|txq|suld|sust|sured|suq)\.")
_TEXTURE_SASS = re.compile(r"\s(?:TEX|TLD4?|TXD|TXQ|SULD|SUST|SUATOM|SURED)[.\s]")

_uses_textures: weakref.WeakKeyDictionary[Kernel, bool] = weakref.WeakKeyDictionary()


def launch_apart(
    kernel: Kernel,
    shape: LaunchShape,
    stream: Any,
    args: Sequence[Any],
    seconds: float,
    tool: Sequence[str] = (),
    exact: bool = False,
) -> Outcome:
    with _faults.reported():
        device, handle = enter_current_device(), stream_handle(kernel.name, stream)
        if is_capturing(handle) or _faults.capture_in_progress():
            raise LaunchError(
                f"{kernel.name}: a guarded launch runs in another process, so a CUDA graph cannot capture it. "
                "Capture an ordinary launch, with rtcx.settings.guard = False."
            )
        loaded = kernel._gpu._load(device)
        memory = GpuMemory(device.index, handle)
        arguments = kernel._checked_signature.pack(args, memory)
        written = [*arguments.written, *(kernel._variable_arrays(memory) or ())]
        kernel._gpu._prepare(loaded, device, shape)
        variables = list(_variables(kernel, device, loaded.placement))
        _refuse_textures(kernel, variables)
        memory.before_launch()
        _faults.wait_for_stream(handle)
        # What earlier kernels printed comes first.
        sys.stdout.write(device_output.take_output())
        linked = kernel._library._on(device)[0]
        note_writes(written)
        outcome = run(
            Job(
                signature=kernel._signature,
                symbol=kernel._code.symbol,
                cubin=linked.cubin,
                key=linked._record.key,
                shape=shape,
                arguments=arguments,
                variables=variables,
                device=device.index,
                stream=handle,
                seconds=seconds,
                heap_in_use=bool(driver.heap_users),
                tool=tool,
                exact=exact,
            )
        )
    if outcome.strays:
        from rtcx_lab.backends.simulator.program import _user_stack_level

        message = (
            f"{kernel.name} left {', '.join(outcome.strays)} pointing to memory of the guard process, such as that of "
            "malloc or new. Only guarded launches without a check can use it, and only until one faults."
        )
        warnings.warn(message, RtcxWarning, stacklevel=_user_stack_level())
    return outcome


def _variables(kernel: Kernel, device: Device, placement: Placement) -> Iterator[DeviceVariable]:
    library = kernel._library
    linked = library._on(device)[0]
    # A template instance works on the variables of the library that it was asked of.
    borrowed = {ours: theirs for theirs, ours, _ in placement.borrowed}
    assigned = (library._owner or library).globals._arrays_in_use
    for variable in linked.globals._state:
        try:
            address, size = placement.module.variable(variable.symbol)
        except DriverError:
            if variable.can_change:
                raise
            continue
        address = borrowed.get(address, address)
        arrays = assigned.get(variable.name, ())
        span = Span(address, address + size)
        yield DeviceVariable(variable.name, variable.symbol, span, variable.type, variable.can_change, arrays)


def _refuse_textures(kernel: Kernel, variables: Sequence[DeviceVariable]) -> None:
    """A handle means nothing in another process, and reading through it gives wrong numbers with no fault."""
    if kernel not in _uses_textures:
        types = [*(slot.type for slot in kernel._signature.slots), *(variable.type for variable in variables)]
        _uses_textures[kernel] = any(map(_may_be_a_handle, types_within(types))) and _has_texture_instructions(kernel)
    if _uses_textures[kernel]:
        raise LaunchError(
            f"{kernel.name} uses a texture or a surface, which cannot be passed to the guard process. "
            "Launch it in the ordinary way, with rtcx.settings.guard = False."
        )


def may_hold_a_texture(library: Library, ctype: CType) -> bool:
    is_wide_enough = any(map(_may_be_a_handle, types_within([ctype])))
    return is_wide_enough and any(map(_has_texture_instructions, library._table.kernels))


def _may_be_a_handle(ctype: CType) -> bool:
    return ctype.kind == "opaque" or ctype.name in ("unsigned long long", "unsigned long")


def _has_texture_instructions(kernel: Kernel) -> bool:
    try:
        return bool(_TEXTURE_PTX.search(kernel.ptx))
    except LinkError:
        return bool(_TEXTURE_SASS.search(kernel.sass))
