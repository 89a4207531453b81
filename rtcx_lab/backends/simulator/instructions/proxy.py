"""Proxy fences, and other instructions of Hopper that change no value."""

from __future__ import annotations

from rtcx_lab.backends.simulator.instructions.load_store import SCOPES, take_space
from rtcx_lab.backends.simulator.machine.code import Step
from rtcx_lab.backends.simulator.machine.decoder import Decoder, decodes
from rtcx_lab.backends.simulator.machine.proxies import UnfencedStores
from rtcx_lab.backends.simulator.machine.threads import Group
from rtcx_lab.backends.simulator.races.records import Scope


def _nothing(group: Group) -> None:
    pass


@decodes("fence", "membar", family="proxy")
def _proxy_fence(decoder: Decoder) -> Step:
    decoder.flag("proxy")
    kind = decoder.require("async", "async::generic", "alias", "tensormap::generic")
    decoder.take("acquire", "release")
    decoder.take("sync_restrict::shared::cta", "sync_restrict::shared::cluster")
    decoder.take(*SCOPES)
    if not kind.startswith("async") or take_space(decoder) == "global":
        return _nothing

    def step(group: Group) -> None:
        if UnfencedStores in group.batch.parts:
            group.batch.part(UnfencedStores).fence(group)

    return step


@decodes("fence", family="mbarrier_init")
def _init_fence(decoder: Decoder) -> Step:
    for modifier in ("mbarrier_init", "release", "cluster"):
        decoder.require(modifier)
    return lambda group: group.batch.order.fence(group.lanes, Scope.CLUSTER, acquires=False)


@decodes("prefetch", family="tensormap")
def _prefetch_map(decoder: Decoder) -> Step:
    decoder.flag("tensormap")
    take_space(decoder)
    return _nothing


@decodes("setmaxnreg")
def _set_register_limit(decoder: Decoder) -> Step:
    """PTX has no limit on registers to raise."""
    decoder.require("inc", "dec")
    for modifier in ("sync", "aligned", "u32"):
        decoder.require(modifier)
    return _nothing


@decodes("griddepcontrol")
def _grid_dependency(decoder: Decoder) -> Step:
    """Simulated launches never overlap."""
    decoder.require("launch_dependents", "wait")
    return _nothing
