"""Which earlier accesses happen before what each thread of a batch does now.

Barriers of whole blocks and warps only note their time. All other synchronisation passes clocks between threads.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from rtcx_lab.backends.simulator.races.arrays import Array, grouped, identities, run_starts
from rtcx_lab.backends.simulator.races.clocks import Clock, distinct, join
from rtcx_lab.backends.simulator.races.records import THREAD_BITS, THREAD_MASK, WARP, Scope, Timeline

# A clock's key is a thread's number, or one of these above the number of a warp, a block or an issuing thread.
_WARP_KEY, _BLOCK_KEY, _FIRST_CHANNEL = 1 << THREAD_BITS, 2 << THREAD_BITS, 3
_FULL_MASK = (1 << WARP) - 1


class Snapshot:
    """What some lanes know at one time. Most are never released, so their clocks are made on demand."""

    def __init__(self, lanes: Array, keys: Array, times: Array, known: Array, time: int) -> None:
        self._lanes, self._keys, self._times, self._known, self._time = lanes, keys, times, known, time

    def clock(self, lanes: Array) -> Clock:
        rows = self._lanes.searchsorted(lanes)
        parents = distinct(self._known[rows].tolist())
        return Clock(parents, self._keys[rows].ravel(), self._times[rows].ravel(), self._time)

    def clock_of(self, lane: int) -> Clock:
        row = self._lanes.searchsorted(lane)
        known = self._known[row]
        return Clock(() if known is None else (known,), self._keys[row], self._times[row], self._time)


class _Fences:
    """For one scope, what each lane's fences have made ready to pass on, and what its next fence will bring."""

    def __init__(self, lane_count: int) -> None:
        self.own, self.relayed, self.pending = (np.full(lane_count, None) for _ in range(3))
        """A `Snapshot` of the lane's last fence, a clock of the fences behind its barriers, and a clock to acquire."""

    def released(self, lanes: Array) -> Clock | None:
        own = self.own[lanes]
        snapshots = [each for each in dict.fromkeys(own.tolist()) if each is not None]
        return join(*(each.clock(lanes[own == each]) for each in snapshots), *self.relayed[lanes].tolist())


class Order:
    """A synchronisation object, such as an mbarrier, is named by a key: any integer that is its own in the batch."""

    def __init__(self, timeline: Timeline, first_block: int, block_count: int) -> None:
        self.timeline = timeline
        self._block_width = timeline.widths[Scope.BLOCK]
        self.first_thread = first_block * self._block_width
        self._lane_count = block_count * self._block_width
        self.scopes = [Scope.BLOCK, *([Scope.CLUSTER] if timeline.has_clusters else []), Scope.GRID]
        self.block_times = np.zeros(block_count, np.int64)
        """When each block last passed a barrier. The array is replaced, never changed."""
        self._warp_times = np.zeros(self._lane_count // WARP, np.int64)
        self._lane_times: Array | None = None
        """For each lane and each lane of its warp, the time up to which barriers of part of the warp order them."""
        self._known: Array | None = None
        """Each lane's clock. This and the next two exist once a clock is needed."""
        self._fences: dict[Scope, _Fences] = {}
        self._has_news = np.zeros((2, 0), bool)
        """The lanes with clocks that their block, and their warp, may lack."""
        self._open: dict[int, Clock | None] = {}
        self._completed: dict[int, Clock | None] = {}

    def unordered(self, records: Array, lanes: Array, *, is_signalled: bool = False, by_block: bool = False) -> Array:
        """The positions of the records that don't happen before what their lanes do now.

        `by_block` leaves out what sets a lane apart from those of its block that have the same clock.
        """
        if is_signalled:
            rows = np.arange(len(records))
        else:
            others, times = (records & THREAD_MASK) - self.first_thread, records >> THREAD_BITS
            blocks = lanes // self._block_width
            latest = self.block_times[blocks] * (others // self._block_width == blocks)
            rows = np.flatnonzero(times >= latest if by_block else (times >= latest) & (others != lanes))
            if len(rows) and not by_block:
                others, own = others[rows], lanes[rows]
                latest = self._warp_times[own // WARP]
                if self._lane_times is not None:
                    latest = np.maximum(latest, self._lane_times[own, others % WARP])
                rows = rows[(times[rows] >= latest) | (others // WARP != own // WARP)]
        if self._known is None or not len(rows):
            return rows
        return rows[~self._covered(self._known, records[rows], lanes[rows], is_signalled)]

    def stamp(self, lanes: Array) -> Array:
        """Names this moment in each lane, for `knows`. Stamp 0 is a lane's start."""
        return np.full(len(lanes), self.timeline.tick())

    def knows(self, observers: Array, lanes: Array, stamps: Array) -> Array:
        """Whether what each lane did at its stamp happens before what its observer does next."""
        is_known = np.ones(len(observers), bool)
        is_known[self.unordered(stamps.astype(np.int64) << THREAD_BITS | lanes + self.first_thread, observers)] = False
        return is_known

    def lacks_only_fence(self, record: int, lane: int) -> bool:
        """Whether the lane has read a flag that would order the access, had a fence followed."""
        records, lanes = np.array([record]), np.array([lane])
        return any(self._covered(each.pending, records, lanes, False)[0] for each in self._fences.values())

    def _covered(self, clocks: Array, records: Array, lanes: Array, is_signalled: bool) -> Array:
        threads, times = records & THREAD_MASK, records >> THREAD_BITS
        if is_signalled:
            keys = _channel_keys(self.timeline.channels_of(records), threads)[None]
        else:
            keys = clock_keys(threads, self._block_width)
        covered = np.zeros(len(records), bool)
        for _, rows in grouped(self._clock_numbers(clocks, lanes)):
            if (clock := clocks[lanes[rows[0]]]) is not None:
                covered[rows] = clock.covers(keys[:, rows], times[rows])
        return covered

    @staticmethod
    def _clock_numbers(clocks: Array, lanes: Array) -> Array:
        return identities(clocks[lanes]) if len(lanes) < len(clocks) else identities(clocks)[lanes]

    def teams(self, lanes: Array) -> Array:
        """Numbers the lanes so that those of one block with one clock have the same number, which is a lane's."""
        clocks = 0 if self._known is None else self._clock_numbers(self._known, lanes)
        keys = clocks * len(self.block_times) + lanes // self._block_width
        _, firsts, teams = np.unique(keys, return_index=True, return_inverse=True)
        return np.asarray(lanes[firsts[teams]])

    def synchronize_blocks(self, blocks: Array | None) -> None:
        """A barrier for the marked blocks, or for all."""
        time = self.timeline.tick()
        self.block_times = np.where(True if blocks is None else blocks, time, self.block_times)
        if self._known is not None:
            has_news = self._has_news[0].reshape(-1, self._block_width).any(axis=1)
            for block in np.flatnonzero(has_news & (self.block_times == time)).tolist():
                lanes = np.arange(block * self._block_width, (block + 1) * self._block_width)
                self._share(lanes)
                self._has_news[:, lanes] = False

    def synchronize_lanes(self, lanes: Array, masks: Array) -> None:
        """A barrier among the lanes of a warp that each mask names."""
        time, masks = self.timeline.tick(), np.broadcast_to(masks, lanes.shape)
        is_full = masks == _FULL_MASK
        warps = lanes[is_full] // WARP
        self._warp_times[warps] = time
        if self._known is not None:
            has_news = self._has_news[1].reshape(-1, WARP)
            for warp in np.flatnonzero(has_news.any(axis=1) & (self._warp_times == time)).tolist():
                self._share(np.arange(warp * WARP, (warp + 1) * WARP))
                has_news[warp] = False
        if len(warps) < len(lanes):
            self._synchronize_part(lanes[~is_full], masks[~is_full].astype(np.int64), time)

    def _synchronize_part(self, lanes: Array, masks: Array, time: int) -> None:
        if self._lane_times is None:
            self._lane_times = np.zeros((self._lane_count, WARP), np.int32)
        teams = lanes // WARP << WARP | masks
        order = np.argsort(teams, kind="stable")
        lanes, teams = lanes[order], teams[order]
        is_first = run_starts(teams)
        starts, numbers = np.flatnonzero(is_first), is_first.cumsum() - 1
        times = np.maximum.reduceat(self._lane_times[lanes], starts)
        times[(teams[starts, None] >> np.arange(WARP)) & 1 == 1] = time
        self._lane_times[lanes] = times[numbers]
        if self._known is not None:
            for number in np.unique(numbers[self._has_news[1, lanes]]).tolist():
                self._share(lanes[slice(*numbers.searchsorted([number, number + 1]))])
                self._has_news[1, lanes[numbers == number]] = True

    def synchronize_team(self, lanes: Array, key: int) -> None:
        """A barrier among some warps of one block. They also acquire the arrivals at `key`, which starts anew."""
        arrivals = self._open.pop(key, None)
        if len(lanes):
            self._share(lanes, join(arrivals, self.snapshot(lanes).clock(lanes)))
            self._has_news[:, lanes] = True

    def _share(self, lanes: Array, extra: Clock | None = None) -> None:
        """Gives the lanes of a barrier each other's clocks.

        `__threadfence()` is sequentially consistent, so it works as well across a barrier from the flag as beside it.
        """
        known = self._clocks()
        known[lanes] = join(extra, *known[lanes].tolist())
        for fences in self._fences.values():
            fences.pending[lanes] = join(*fences.pending[lanes].tolist())
            fences.relayed[lanes] = fences.released(lanes)
            fences.own[lanes] = None

    def _clocks(self) -> Array:
        if self._known is None:
            self._known = np.full(self._lane_count, None)
            self._fences = {scope: _Fences(self._lane_count) for scope in self.scopes}
            self._has_news = np.zeros((2, self._lane_count), bool)
        return self._known

    def snapshot(self, lanes: Array) -> Snapshot:
        lanes, time = np.sort(lanes), self.timeline.tick()
        threads = lanes + self.first_thread
        keys = [threads, threads // WARP | _WARP_KEY, threads // self._block_width | _BLOCK_KEY]
        times = [np.full(len(lanes), time), self._warp_times[lanes // WARP]]
        times.append(self.block_times[lanes // self._block_width])
        if self._lane_times is not None:
            keys.append((threads & -WARP)[:, None] + np.arange(WARP))
            times.append(self._lane_times[lanes])
        return Snapshot(lanes, np.column_stack(keys), np.column_stack(times), self._clocks()[lanes], time)

    def fence(self, lanes: Array, scope: Scope, *, acquires: bool = True, releases: bool = True) -> None:
        self._clocks()
        reached = [fences for each, fences in self._fences.items() if each <= scope]
        if acquires:
            for fences in reached:
                waiting = lanes[fences.pending[lanes].astype(bool)]
                self.acquire(waiting, fences.pending[waiting])
                fences.pending[waiting] = None
        if releases:
            snapshot = self.snapshot(lanes)
            for fences in reached:
                fences.own[lanes] = snapshot
            self._has_news[:, lanes] = True

    def have_fenced(self, lanes: Array) -> Array:
        """Marks the lanes whose strong writes release something."""
        if self._known is None:
            return np.zeros(len(lanes), bool)
        fences = self._fences[Scope.BLOCK]
        return np.asarray(fences.own[lanes].astype(bool) | fences.relayed[lanes].astype(bool))

    def fenced(self, lane: int, scope: Scope) -> Clock | None:
        """What the lane's strong write releases to that scope."""
        fences = self._fences[scope]
        own = fences.own[lane]
        return join(own and own.clock_of(lane), fences.relayed[lane])

    def all_fenced(self, lanes: Array, scope: Scope) -> Clock | None:
        """What these lanes' strong writes release together."""
        return self.fenced(int(lanes[0]), scope) if len(lanes) == 1 else self._fences[scope].released(lanes)

    def acquire(self, lanes: Array, clocks: Iterable[Clock | None], at_fence: Scope | None = None) -> None:
        """Adds a clock to each lane's: now, or at its next fence of at least that scope."""
        known = self._clocks()
        target = known if at_fence is None else self._fences[at_fence].pending
        joined: Callable[..., Clock | None] = cache(join)
        before = target[lanes]
        target[lanes] = after = np.fromiter(map(joined, before, clocks), object, len(lanes))
        self._has_news[:, lanes[before != after]] = True

    def arrive(self, lanes: Array, keys: Array, *, relaxed: bool = False) -> None:
        """Each lane releases into the open phase of its object. A relaxed one releases what its last fence covered."""
        self._clocks()
        released = self._fences[Scope.BLOCK].released if relaxed else self.snapshot(lanes).clock
        for key, rows in grouped(keys):
            self._open[key] = join(self._open.get(key), released(lanes[rows]))

    def signal(self, lanes: Array, keys: Array, channel: int) -> None:
        """Puts the lanes' accesses that have completed on this channel into the open phases of their objects."""
        self._clocks()
        time = self.timeline.tick()
        for key, rows in grouped(keys):
            names = _channel_keys(channel, lanes[rows] + self.first_thread)
            self._open[key] = Clock(distinct([self._open.get(key)]), names, np.full(len(rows), time), time)

    def complete_phase(self, keys: Array) -> None:
        """Ends the open phase of these objects."""
        for key in keys.tolist():
            self._completed[key] = join(self._completed.get(key), self._open.pop(key, None))

    def observe(self, lanes: Array, keys: Array, *, relaxed: bool = False) -> None:
        """Each lane acquires the completed phases of its object. A relaxed one does so at its next fence."""
        self.acquire(lanes, map(self._completed.get, keys.tolist()), Scope.BLOCK if relaxed else None)


def clock_keys(threads: Array, block_width: int) -> Array:
    """A row for each name that a clock may know these threads' accesses by."""
    return np.stack([threads, threads // WARP | _WARP_KEY, threads // block_width | _BLOCK_KEY])


def _channel_keys(channels: Array | int, threads: Array) -> Array:
    return np.asarray((channels + _FIRST_CHANNEL) << THREAD_BITS | threads)
