"""Loads and stores, in every state space."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np

from rtcx_lab.backends.simulator.machine.access import Access, Place, locate
from rtcx_lab.backends.simulator.machine.code import Slot, Step
from rtcx_lab.backends.simulator.machine.decoder import Decoder, decodes, items
from rtcx_lab.backends.simulator.machine.names import KernelParameter
from rtcx_lab.backends.simulator.machine.patterns import shared_locator
from rtcx_lab.backends.simulator.machine.registers import Register
from rtcx_lab.backends.simulator.machine.threads import Group
from rtcx_lab.backends.simulator.machine.traffic import load_from, store_to
from rtcx_lab.backends.simulator.machine.types import DTYPES, STORABLE, DType, Unsupported
from rtcx_lab.formats.ptx.syntax import Address, Name, Operand

SCOPES = ("cta", "cluster", "gpu", "sys")
_SPACES = ("global", "shared", "shared::cta", "local", "const", "param", "param::entry", "param::func")
_CACHE_HINT = re.compile(r"ca|cg|cs|lu|cv|wb|wt|nc|L[12]::(evict_\w+|no_allocate|\d+B)")


def take_space(decoder: Decoder) -> str:
    if decoder.flag("shared::cluster"):
        return "cluster"
    return (decoder.take(*_SPACES) or "generic").partition("::")[0]


def _take_access(decoder: Decoder, address: Operand, values: Operand, verb: str) -> tuple[Access, str]:
    """Reads the modifiers that loads and stores share. Returns the access and its type."""
    space, type_ = take_space(decoder), decoder.require(*STORABLE)
    count = int((decoder.take("v2", "v4", "v8") or "v1")[1])
    if count != len(items(values)):
        raise Unsupported("this vector")
    ordering = decoder.take("weak", "volatile", "relaxed", "acquire", "release") or "weak"
    scope = decoder.take(*SCOPES) or "sys"
    if decoder.flag("cv"):
        ordering = "volatile"
    decoder.modifiers = [modifier for modifier in decoder.modifiers if not _CACHE_HINT.fullmatch(modifier)]
    if space == "param":
        is_in_frame = isinstance(_base(decoder, address), Slot) or not decoder.names.symbol.function.is_kernel
        space = "local" if is_in_frame else "const"
    access = Access(decoder.site, space, count * DTYPES[type_].itemsize, verb, ordering, scope)
    return access, type_


def _base(decoder: Decoder, address: Operand) -> object:
    return decoder.meaning(Name(address.base)) if isinstance(address, Address) and address.base else None


def _named_offset(decoder: Decoder, address: Operand, access: Access, dtype: DType) -> int | None:
    """The offset of an access that names a parameter and fits it, and so needs no check when it runs."""
    base = _base(decoder, address)
    if isinstance(base, Slot | KernelParameter) and isinstance(address, Address):
        offset = base.offset + address.offset
        if 0 <= address.offset <= base.size - access.size and offset % dtype.itemsize == 0:
            return offset
    return None


def _locator(decoder: Decoder, address: Operand, access: Access, dtype: DType) -> Callable[[Group], list[Place]]:
    offset = _named_offset(decoder, address, access, dtype)
    if offset is not None and access.space == "local":

        def in_frame(group: Group) -> list[Place]:
            offsets = group.lanes * group.batch.run.stack_stride + (group.frame.base + offset)
            return [Place(group, None, "local", group.batch.local, offsets)]

        return in_frame
    if offset is not None and access.space == "const" and access.verb == "read":
        offsets = np.array([offset])
        return lambda group: [Place(group, None, "const", group.batch.run.parameters.storage, offsets)]
    read, base = decoder.address(address), _base(decoder, address)
    if access.space == "shared" and isinstance(base, Register) and isinstance(address, Address):
        return shared_locator(access, base, address.offset, read)
    return lambda group: locate(group, access, read(group))


@decodes("ld", "ldu")
def _load(decoder: Decoder) -> Step:
    decoder.expect(2)
    targets, address = decoder.operands
    access, type_ = _take_access(decoder, address, targets, "read")
    dtype = DTYPES[type_]
    find = _locator(decoder, address, access, dtype)
    writers = [decoder.destination(target, type_) for target in items(targets)]
    decoder.polls = access.is_strong

    def step(group: Group) -> None:
        for write, value in zip(writers, load_from(group, access, find(group), dtype), strict=True):
            write(group, value)

    return step


@decodes("st")
def _store(decoder: Decoder) -> Step:
    decoder.expect(2)
    address, sources = decoder.operands
    access, type_ = _take_access(decoder, address, sources, "write")
    find = _locator(decoder, address, access, DTYPES[type_])
    readers = [decoder.source(source, type_) for source in items(sources)]
    return lambda group: store_to(access, find(group), [read(group) for read in readers])


@decodes("prefetch", "prefetchu")
def _prefetch(decoder: Decoder) -> Step:
    take_space(decoder)
    decoder.require("L1", "L2", "L2::evict_last", "L2::evict_normal")
    return lambda group: None
