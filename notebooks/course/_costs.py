"""Demands on how a kernel works, read from the simulator's counters."""

from __future__ import annotations

import rtcx_lab as rtcx
from course._mistake import Mistake
from course._trial import Trial

# 32 floats in a row lie in four sectors, or in five if they start inside one. Two short rows may take six.
_COALESCED = 6


def require_requests(trace: rtcx.Trace, enough: int, hint: str) -> None:
    """Work that is done twice, or by too few threads, shows in the traffic."""
    made = trace.total.global_requests
    if made > enough:
        raise Mistake(f"The kernel made {made:,} requests to global memory, where {enough:,} are plenty.", hint)


def require_coalesced(trial: Trial, trace: rtcx.Trace, hint: str) -> None:
    for place, line in trace.lines.items():
        if line.global_sectors > _COALESCED * line.global_requests:
            each = line.global_sectors / line.global_requests
            finding = (
                f"The result is right, but this line touches {each:.1f} sectors for each request, where 4 will do."
            )
            raise Mistake(finding, hint, trial.quote(*place))


def require_no_conflicts(trial: Trial, trace: rtcx.Trace, hint: str) -> None:
    for place, line in trace.lines.items():
        if line.bank_conflicts:
            finding = f"The result is right, but this line has {line.bank_conflicts:,} bank conflicts."
            raise Mistake(finding, hint, trial.quote(*place))
