"""All that decides a build's output. Its hash is the cache key; the difference of two explains a miss."""

from __future__ import annotations

from typing import Any

Recipe = dict[str, Any]

# Raise it whenever the same recipe would now build other bytes or other metadata, as after an edit in include/.
REVISION = 2

_CHANGES = {
    "source": "the source changed",
    "options": "the options changed",
    "instantiate": "the template instances changed",
    "output": "the output format changed",
    "toolkit": "the CUDA headers changed",
    "revision": "rtcx-lab was updated",
}


def explain_miss(previous: Recipe | None, current: Recipe) -> str:
    if previous is None:
        return "first build"
    if "unknowable" in current:
        return "a macro names an included file, and which one cannot be told in advance"
    # Other includes reach other headers: that is no news.
    follows = {"headers", "toolkit"} if previous.get("source") != current.get("source") else set()
    reasons = []
    for part in current:
        old, new = previous.get(part), current[part]
        if old == new:
            continue
        if part in ("headers", "inputs"):
            reasons += _changed_names(part[:-1], old or {}, new, only_edits=part in follows)
        elif part in ("target", "compiler", "linker"):
            reasons.append(f"the {part} changed from {old} to {new}")
        elif part not in follows:
            reasons.append(_CHANGES.get(part, f"the {part} changed"))
    return "; ".join(reasons) or "it is no longer in the cache"


def _changed_names(noun: str, old: dict[str, str], new: dict[str, str], only_edits: bool) -> list[str]:
    reasons = [f"{noun} {name} changed" for name in new if name in old and old[name] != new[name]]
    if not only_edits:
        reasons += [f"{noun} {name} is new" for name in new if name not in old]
        reasons += [f"{noun} {name} is no longer used" for name in old if name not in new]
    return reasons if len(reasons) <= 4 else [*reasons[:3], f"{len(reasons) - 3} more {noun}s differ"]
