"""Holds the race detector against a plain model, in which each thread has the set of accesses that it comes after."""

import random
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pytest

from rtcx_lab.backends.simulator.races import clocks, detector, history, shadow
from rtcx_lab.backends.simulator.races.detector import Check, Stored
from rtcx_lab.backends.simulator.races.flags import Semantics
from rtcx_lab.backends.simulator.races.in_flight import InFlight
from rtcx_lab.backends.simulator.races.memory import Memory
from rtcx_lab.backends.simulator.races.order import Order
from rtcx_lab.backends.simulator.races.records import Footprint, Kind, Scope, Timeline

BLOCK, BATCH, BYTES = 64, 256, 32
WIDTHS = {Scope.WEAK: 1, Scope.BLOCK: BLOCK, Scope.CLUSTER: 2 * BLOCK, Scope.GRID: 2 * BATCH}
SCOPES = Scope.BLOCK, Scope.CLUSTER, Scope.GRID
# Threads that differ by lane, warp, block, cluster and batch.
THREADS = 0, 1, 2, 32, 33, 64, 65, 128, 256, 257


@dataclass(eq=False)
class Event:
    thread: int
    offset: int
    kind: Kind
    values: dict
    """By byte. Only a store's are compared, and only for as long as they stay in memory."""
    group: int | None = None
    """While it is in flight, its thread's commits before it."""


class Model:
    def __init__(self):
        self.events = []
        self.known, self.fenced, self.pending, self.open, self.completed = (defaultdict(frozenset) for _ in range(5))
        self.flags, self.releasers, self.commits = defaultdict(lambda: defaultdict(frozenset)), {}, defaultdict(int)

    def barrier(self, threads):
        for table, parts in (self.known, [None]), (self.fenced, SCOPES), (self.pending, SCOPES):
            for part in parts:
                keys = [(thread, part) if part is not None else thread for thread in threads]
                table.update(dict.fromkeys(keys, frozenset().union(*(table[key] for key in keys))))

    def fence(self, thread, scope):
        for each in SCOPES[: scope + 1]:
            self.known[thread] |= self.pending[thread, each]
        for each in SCOPES[: scope + 1]:
            self.fenced[thread, each] |= self.known[thread]

    def synchronize(self, event, semantics):
        thread, flag = event.thread, self.flags[event.offset]
        units = [(each, thread // WIDTHS[each]) for each in SCOPES[: event.kind.scope + 1]]
        found = [flag[unit] for unit in units]
        if event.kind.stores_value and self.releasers.get(event.offset) != thread:
            flag.clear()
        if event.kind.writes and (semantics.releases or (thread, Scope.BLOCK) in self.has_fenced):
            self.releasers[event.offset] = thread
            for unit in units:
                flag[unit] |= self.known[thread] if semantics.releases else self.fenced[thread, unit[0]]
        for (scope, _), clock in zip(units, found, strict=True):
            if semantics.acquires:
                self.known[thread] |= clock
            elif semantics.reads:
                self.pending[thread, scope] |= clock

    @property
    def has_fenced(self):
        return {key for key, known in self.fenced.items() if known}

    def races(self, event):
        return any(self._race(earlier, event) for earlier in self.events)

    def _race(self, a, b):
        common = a.values.keys() & b.values.keys()
        if not common or not (a.kind.writes or b.kind.writes) or a in self.known[b.thread]:
            return False
        if a.kind.stores_value and b.kind.stores_value and all(a.values[i] == b.values[i] for i in common):
            return False
        scope = min(a.kind.scope, b.kind.scope)
        in_lock_step = a.kind.is_volatile and b.kind.is_volatile and a.thread // 32 == b.thread // 32
        if scope != Scope.WEAK and a.thread // WIDTHS[scope] == b.thread // WIDTHS[scope] and not in_lock_step:
            return False
        later = self.events[self.events.index(a) :] if a.kind.writes and a.kind.scope != Scope.WEAK else []
        return not any(
            each.kind.observes and each.offset == a.offset and each in self.known[b.thread] for each in later
        )


class Launch:
    """Makes the same random steps in the model and in the detector."""

    def __init__(self, seed):
        self.random, self.model, self.conflicts = random.Random(seed), Model(), []
        timeline = Timeline(BLOCK, 2)
        self.orders = [Order(timeline, first, BATCH // BLOCK) for first in (0, BATCH // BLOCK)]
        self.flights = [InFlight(order, BATCH, lambda keys: keys) for order in self.orders]
        self.memory, self.bytes = Memory(BYTES, timeline, Scope.GRID, self.conflicts.append), np.zeros(BYTES, np.uint8)
        self.threads = sorted(self.random.sample(THREADS, self.random.randint(2, 6)))
        self.steps = [self.access] * 6 + self.random.choices(
            [self.access, self.fence, self.barrier, self.mbarrier, self.wait], k=6
        )
        self.has_race = False
        for thread in self.threads:
            self.model.known[thread] = frozenset([f"start of {thread}"])

    def step(self):
        batch = self.random.choice(self.threads) // BATCH
        threads = [thread for thread in self.threads if thread // BATCH == batch]
        some = sorted(self.random.sample(threads, min(len(threads), self.random.choice([1, 1, 1, 2, 4]))))
        self.order, self.in_flight = self.orders[batch], self.flights[batch]
        self.random.choice(self.steps)(some, np.array(some) % BATCH)

    def _kind(self):
        choose, scope = self.random.choice, self.random.choice([*SCOPES, Scope.GRID, Scope.GRID])
        writes, is_ordering = choose([False, True]), choose([False, True])
        return choose(
            [
                *[(Kind(choose([1, 4, 4, 4, 16]), writes), None)] * 3,
                (Kind(4, writes, Scope.GRID, is_volatile=True), Semantics(not writes)),
                (
                    Kind(4, writes, scope, observes=not writes),
                    Semantics(not writes, *[is_ordering and not writes, is_ordering and writes]),
                ),
                (
                    Kind(4, True, scope, is_atomic=True, observes=writes),
                    Semantics(writes, writes and is_ordering, is_ordering),
                ),
            ]
        )

    def access(self, threads, lanes):
        kind, semantics = self._kind()
        # Most flags lie apart from most data, or nearly every run would end at once.
        first, last = (0, 16) if semantics is None or kind.is_volatile else (24, 32)
        first, last = (0, BYTES) if self.random.random() < 0.15 else (first, last)
        offsets = np.array([self.random.randrange(first, last, kind.size) for _ in threads])
        values = np.array([[self.random.choice([0, 1])] * kind.size for _ in threads], np.uint8)
        if semantics is not None and kind.stores_value:
            values[:] = values[0]  # which of several strong stores stays is not the model's to say
        queue = "copy" if semantics is None and self.wait in self.steps and self.random.random() < 0.3 else None
        events = [
            Event(thread, offset, kind, dict(enumerate(row, offset)))
            for thread, offset, row in zip(threads, offsets.tolist(), values.tolist(), strict=True)
        ]
        if any(each.group is not None and each.thread // BATCH != threads[0] // BATCH for each in self.model.events):
            return  # a batch's copies end with it
        if any(map(self.model.races, events)) and self.random.random() < 0.9:
            return
        for event in events:
            event.group = self.model.commits[event.thread] if queue else None
            self.model.known[event.thread] |= {event} if queue is None else set()
            if semantics is not None:
                self.model.synchronize(event, semantics)
            self.has_race |= self.model.races(event)
            self.model.events.append(event)

        span = int(offsets.min()), int(offsets.max()) + kind.size
        footprint = Footprint(offsets - span[0], lanes, self.order.first_thread, kind.size, span)
        stored = Stored(self.bytes, footprint, list(values.T)) if kind.stores_value else None
        Check(self.order, self.memory, footprint, kind, 0, stored).run(self.in_flight, queue, semantics)
        if stored is not None:
            self.bytes[offsets[:, None] + np.arange(kind.size)] = values
            for event in self.model.events:
                event.values.update({byte: None for byte, value in event.values.items() if self.bytes[byte] != value})

    def fence(self, threads, lanes):
        scope = self.random.choice([*SCOPES, Scope.GRID])
        self.order.fence(lanes, scope)
        for thread in threads:
            self.model.fence(thread, scope)

    def barrier(self, threads, lanes):
        first, lane = threads[0], lanes[0]
        match self.random.choice(["block", "warp", "lanes", "team"]):
            case "block":
                members = [thread for thread in self.threads if thread // BLOCK == first // BLOCK]
                self.order.synchronize_blocks(np.arange(BATCH // BLOCK) == lane // BLOCK)
            case "warp":
                members = [thread for thread in self.threads if thread // 32 == first // 32]
                self.order.synchronize_lanes(np.array(members) % BATCH, np.array([2**32 - 1]))
            case "lanes":
                members = [thread for thread in threads if thread // 32 == first // 32]
                self.order.synchronize_lanes(np.array(members) % BATCH, np.array([sum(1 << t % 32 for t in members)]))
            case _:
                members = [thread for thread in threads if thread // BLOCK == first // BLOCK]
                self.order.synchronize_team(np.array(members) % BATCH, -1)
        self.model.barrier(members)

    def mbarrier(self, threads, lanes):
        model, number = self.model, self.random.randrange(2)
        key, keys = (threads[0] // BATCH, number), np.full(len(lanes), number)
        match self.random.choice(["arrive", "copies", "complete", "observe", "observe"]):
            case "arrive":
                self.order.arrive(lanes, keys)
                model.open[key] |= frozenset().union(*(model.known[thread] for thread in threads))
            case "copies":
                self.in_flight.complete_on("copy", lanes, keys)
                for event in model.events:
                    if event.group is not None and event.thread in threads:
                        model.open[key] |= {event}
                        event.group = None
            case "complete":
                self.order.complete_phase(keys[:1])
                model.completed[key] |= model.open[key]
            case _:
                self.order.observe(lanes, keys)
                for thread in threads:
                    model.known[thread] |= model.completed[key]

    def wait(self, threads, lanes):
        model, pending = self.model, self.random.choice([0, 0, 1])
        if self.random.random() < 0.8:
            self.in_flight.commit("copy", lanes)
            model.commits.update({thread: model.commits[thread] + 1 for thread in threads})
        self.in_flight.wait("copy", lanes, pending)
        for event in model.events:
            if (
                event.group is not None
                and event.thread in threads
                and event.group < model.commits[event.thread] - pending
            ):
                model.known[event.thread] |= {event}
                event.group = None


@pytest.mark.parametrize("is_cramped", [False, True], ids=["roomy", "cramped"])
def test_the_first_race_is_found_at_the_step_that_makes_it(monkeypatch, is_cramped):
    if is_cramped:  # so that a few threads take the paths meant for thousands
        monkeypatch.setattr(clocks, "_SHORT_CHAIN", 2)
        monkeypatch.setattr(history, "_MOST_LISTED", 2)
        monkeypatch.setattr(shadow, "PAIRS_AT_ONCE", 1)
        monkeypatch.setattr(detector, "PAIRS_AT_ONCE", 0)
    racy = accesses = 0
    for seed in range(is_cramped, 600, 2):
        launch = Launch(seed)
        for step in range(80):
            launch.step()
            assert bool(launch.conflicts) == launch.has_race, f"seed {seed}, step {step}"
            if launch.has_race:
                break
        racy, accesses = racy + launch.has_race, accesses + len(launch.model.events)
    assert 50 < racy < 290
    assert accesses > 3000
