"""What Nsight Compute measured of one launch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rtcx_lab import _service
from rtcx_lab.backends.simulator.machine.trace import spell_line
from rtcx_lab.engine.source_map import SourceMap
from rtcx_lab.util.amounts import time_text


@dataclass(frozen=True, repr=False)
class Profile:
    """The result of `kernel.profile[grid, block](...)`. Throughputs and occupancies go from 0 to 1."""

    kernel: str
    duration: float
    """In seconds, starting with empty caches."""
    memory_throughput: float
    """How near its peak the busiest part of the memory system ran."""
    compute_throughput: float
    """How near its peak the busiest part of the multiprocessors ran."""
    achieved_occupancy: float
    theoretical_occupancy: float
    stalls: Mapping[tuple[str, int], Mapping[str, int]]
    """For each `(file, line)`, how often a warp was seen there in each state, such as `long_scoreboard`."""
    stalls_by_offset: Mapping[int, Mapping[str, int]]
    """The same for each instruction, by its byte offset in the kernel's own SASS."""
    launched: Any = field(compare=False)
    """The `Kernel` that ran."""
    _source_map: SourceMap = field(default_factory=SourceMap, compare=False)

    def inspect(self) -> Any:
        """The inspector, with the stalls beside the source."""
        return _service("Inspector")(self)

    def __repr__(self) -> str:
        facts = [
            time_text(self.duration),
            f"memory {self.memory_throughput:.0%}",
            f"compute {self.compute_throughput:.0%}",
            f"occupancy {self.achieved_occupancy:.0%} of a possible {self.theoretical_occupancy:.0%}",
        ]
        samples = Counter({(line, why): n for line, reasons in self.stalls.items() for why, n in reasons.items()})
        for (line, reason), count in samples.most_common(1):
            where = spell_line(line, self._source_map.place) if line[1] else "an unknown line"
            facts.append(f"{count / samples.total():.0%} of samples are {reason} at {where}")
        return f"<Profile of {self.kernel}: {', '.join(facts)}>"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self.inspect()._repr_mimebundle_(**options)
