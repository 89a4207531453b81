"""What bulk copies, tensor copies and `st.async` share: their two ends, and how they complete.

The data moves at once. Until a wait covers the copy, the race detector lets no thread touch it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from rtcx_lab.backends.simulator.instructions.atomic import reduce_into
from rtcx_lab.backends.simulator.machine.access import Access, locate
from rtcx_lab.backends.simulator.machine.clusters import RANK_SHIFT, WITHIN_BLOCK
from rtcx_lab.backends.simulator.machine.decoder import Decoder
from rtcx_lab.backends.simulator.machine.hazards import Side, report_hazard
from rtcx_lab.backends.simulator.machine.mbarriers import MbarrierOperand, complete_copies
from rtcx_lab.backends.simulator.machine.proxies import UnfencedStores
from rtcx_lab.backends.simulator.machine.remote_memory import RemoteMemory
from rtcx_lab.backends.simulator.machine.threads import Batch, Group
from rtcx_lab.backends.simulator.machine.trace import Line
from rtcx_lab.backends.simulator.machine.traffic import load_from, store
from rtcx_lab.backends.simulator.machine.types import DTYPES, Array, Fault, spread, unsigned
from rtcx_lab.formats.ptx.syntax import Operand

REDUCTIONS = ("add", "min", "max", "inc", "dec", "and", "or", "xor")
_SPACES = {"global": "global", "shared::cta": "shared", "shared": "shared", "shared::cluster": "cluster"}
_GROUP_QUEUE, _BARRIER_QUEUE = "bulk", "mbarrier"
_WORD = 8


def take_end(decoder: Decoder) -> str:
    """The next state space: the target's comes first."""
    return _SPACES[decoder.require(*_SPACES)]


class Transfer:
    """Data travels as rows of bytes, one for each entry of a group that lists its threads many times."""

    def __init__(self, decoder: Decoder, target: str, source: str, rest: Sequence[Operand]) -> None:
        """`rest` is the operands from the mbarrier on."""
        self.site, self.target, self.source = decoder.site, target, source
        self.site.stores = target == "global"
        self.reduction = decoder.take(*REDUCTIONS)
        is_grouped = decoder.require("bulk_group", "mbarrier::complete_tx::bytes") == "bulk_group"
        self._queue = _GROUP_QUEUE if is_grouped else _BARRIER_QUEUE
        self._access = cache(self._new_access)
        self._barrier = MbarrierOperand(self.site, "generic" if target == "generic" else "cluster", self._queue)
        self._barrier_address = None if is_grouped else decoder.address(rest[0])
        self._mask = decoder.source(rest[1], "u16") if decoder.flag("multicast::cluster") else None
        decoder.flag("L2::cache_hint")
        if source == "shared":
            decoder.needs.parts.add(UnfencedStores)
        if self._mask:
            decoder.needs.parts.add(RemoteMemory)

    def read(self, pieces: Group, addresses: Array, size: int) -> Array:
        access = self._access(self.source, size, "read")
        places, word = locate(pieces, access, addresses), unsigned(min(size, _WORD))
        if self.source == "shared":
            pieces.batch.part(UnfencedStores).check_read(places[0], pieces.line(self.site))
        if self.target == "global":
            unset = pieces.batch.unset
            for element in range(size // word.itemsize):
                if (shadow := unset.read(pieces, self.site, places, word, element)) is not None:
                    unset.log.report_copy(pieces, self.site, word.itemsize, shadow)
        return np.stack(load_from(pieces, access, places, word), axis=1).view(np.uint8)

    def write(self, pieces: Group, addresses: Array, data: Array, type_: str) -> None:
        size = data.shape[1]
        if self.reduction is None:
            words = np.ascontiguousarray(data.view(unsigned(min(size, _WORD))).T)
            return store(pieces, self._access(self.target, size, "write"), addresses, list(words))
        dtype = DTYPES[type_]
        each = (addresses[:, None] + np.arange(0, size, dtype.itemsize)).ravel()
        access = self._access(self.target, dtype.itemsize, "atomic update")
        values = data.view(dtype).ravel()
        return reduce_into(pieces.repeat(size // dtype.itemsize), access, each, self.reduction, type_, values)

    def signals(self, group: Group) -> Array:
        """A row with each thread's mbarrier, and one with its multicast mask."""
        values = [read(group) if read else np.zeros(1) for read in (self._barrier_address, self._mask)]
        return np.stack([spread(value.astype(np.int64), group.size) for value in values])

    def deliver(
        self, group: Group, counts: Array, addresses: Array, data: Array, signals: Array, type_: str = ""
    ) -> None:
        """Writes `counts` pieces for each thread, in every block that they go to, and completes the copies."""
        if self._barrier_address is None:
            self.write(group.repeat(counts), addresses, data, type_)
            return self.add_to_group(group)
        barriers, masks = signals
        for chosen, rank in self._destinations(masks):
            is_sent, senders, at = chosen.repeat(counts), group.where(chosen), barriers[chosen]
            targets = addresses[is_sent]
            if rank is not None:
                targets, at = ((each & WITHIN_BLOCK) + (rank << RANK_SHIFT) for each in (targets, at))
            pieces = senders.repeat(counts[chosen])
            if pieces.size:
                self.write(pieces, targets, data[is_sent], type_)
            if (is_apart := (targets ^ at.repeat(counts[chosen])) >> RANK_SHIFT != 0).any():
                problem = "a copy ends on an mbarrier in another block than its target\nMap both to the same rank."
                raise Fault(problem, pieces.lanes[is_apart.argmax()])
            keys = self._barrier.use(senders, at)
            complete_copies(senders, self._queue, self.site, keys, counts[chosen] * data.shape[1])
        return None

    def add_to_group(self, group: Group) -> None:
        group.batch.part(BulkGroups).add(group.lanes, group.line(self.site))

    def count(self, group: Group, parts: Sequence[tuple[Array, Array]]) -> None:
        """Counts each thread's copy as one global request. Each part is lanes, and an address for each."""
        if (tally := group.batch.run.tally) is not None:
            tally.count_copies(group.line(self.site), group.size, parts)

    def _destinations(self, masks: Array) -> Iterator[tuple[Array, int | None]]:
        if self._mask is None:
            yield np.ones(len(masks), bool), None
            return
        for rank in range(int(masks.max()).bit_length()):
            if (chosen := (masks >> rank & 1).astype(bool)).any():
                yield chosen, rank

    def _new_access(self, space: str, size: int, verb: str) -> Access:
        ordering = "relaxed" if verb == "atomic update" else "weak"
        return Access(self.site, space, size, verb, ordering, "gpu", is_counted=False, queue=self._queue)


class BulkGroups:
    """How far each lane of a batch is with its bulk groups, which are numbered from 1."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._committed, self._completed, self._latest = np.zeros((3, batch.lane_count), np.int32)
        self._lines: dict[int, Line] = {}
        batch.on_exit.append(self._exit)

    def add(self, lanes: Array, line: Line) -> None:
        self._latest[lanes] = self._committed[lanes] + 1
        self._lines.update(dict.fromkeys(lanes.tolist(), line))

    def commit(self, lanes: Array) -> None:
        self._committed[lanes] += 1
        self._batch.in_flight.commit(_GROUP_QUEUE, lanes)

    def wait(self, lanes: Array, pending: int, reads_only: bool) -> None:
        self._completed[lanes] = np.maximum(self._completed[lanes], self._committed[lanes] - pending)
        self._batch.in_flight.wait(_GROUP_QUEUE, lanes, pending, reads_only=reads_only)

    def _exit(self, blocks: Array, line: Line) -> None:
        lanes = np.flatnonzero(self._latest > self._completed)
        for lane in lanes[np.isin(self._batch.run.lane_blocks[lanes], blocks)][:1].tolist():
            problem = (
                "the copy at {0} may still be reading shared memory when its block exits\n"
                "Run cp.async.bulk.commit_group and cp.async.bulk.wait_group.read 0 in the thread that began it."
            )
            report_hazard(self._batch, problem, Side(self._lines[lane], "read", lane), Side(line, "write", lane))
