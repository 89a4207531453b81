"""Runs calls, and keeps the plans that they need."""

from __future__ import annotations

from typing import Any

import rtcx_lab as rtcx
from rtcx_lab.algorithms._call import Call
from rtcx_lab.algorithms._memory import check_temporary, memory_for
from rtcx_lab.algorithms._plan import Plan
from rtcx_lab.algorithms._validation import Validator

_MOST_PLANS = 128


class Reducer:
    def __init__(self, arch: str | int | None = None, options: tuple[str, ...] = ()) -> None:
        self._arch = arch
        self._options = options
        self._settings = rtcx.settings
        self._plans: dict[Any, Plan] = {}
        self._held_for_graphs: list[Any] = []

    def plan(self, call: Call) -> Plan:
        key = call.signature, memory_for(self._settings.device).device()
        if (plan := self._plans.get(key)) is None:
            plan = Plan(call.signature, self._arch, self._options)
            if len(self._plans) >= _MOST_PLANS:
                self._plans = dict(list(self._plans.items())[_MOST_PLANS // 2 :])
            plan = self._plans.setdefault(key, plan)
        return plan

    def temp_bytes(self, call: Call, num_segments: Any) -> int:
        segments = call.segments(num_segments)
        return self.plan(call).schedule(segments, call.size).temp_bytes

    def run(self, call: Call, num_segments: Any, temp: Any, stream: Any, validate: bool) -> Any:
        segments, plan = call.segments(num_segments), self.plan(call)
        init = plan.init_words(call.init)
        schedule = plan.schedule(segments, call.size)
        if temp is not None:
            call.arguments.spans.append(check_temporary(temp, schedule.temp_bytes))
        call.refuse_overlap()
        if validate and segments:
            self._validate(call, segments, stream)

        arguments, out = call.arguments.values, call.out
        if out is None:
            out = memory_for(self._settings.device).empty(segments, plan.dtype, stream)
            arguments += out, segments
        if segments:
            if schedule.temp_bytes and temp is None:
                temp = memory_for(self._settings.device).temporary(schedule.temp_bytes, stream, self._held_for_graphs)
            arguments += *init, call.size, segments
            plan.launch(schedule, arguments, temp if schedule.temp_bytes else None, stream)
        return out

    def _validate(self, call: Call, segments: int, stream: Any) -> None:
        validator, count = Validator(stream, self._options), segments + (len(call.bounds) == 1)
        for role, source in call.bounds.items():
            validator.check_indices(source, count, role)
        validator.check_offsets(call.bounds, count, call.size)
        validator.check_indices(call.values, call.size, "values")
        validator.check_indices(call.out, segments, "out")
