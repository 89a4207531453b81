"""Says which target a refused instruction needs, and how to ask for it."""

from __future__ import annotations

import re
from collections.abc import Iterable

from rtcx_lab.errors import Diagnostic

REFUSED_INSTRUCTION = re.compile(r"(?:Instruction|Feature) '(\w[\w.:]*)[^']*' (?:not supported on|requires) \.target")
_CLUSTER_NAMES = r"this_cluster|cluster_group|__cluster\w+"
# Each pattern gives what was refused and the target. ptxas names none for an instruction tied to one architecture.
_NEEDS = (
    (r"'(wgmma|setmaxnreg|tensormap\.replace)\b.*' not supported on \.target", "sm_90a"),
    (r"'(tcgen05)\b.*' not supported on \.target", "sm_100a"),
    (r"'([^']+)' requires \.target (sm_\d+)", r"\2"),
    (r"__cuda_ptx_(\w+)_is_not_supported_before_SM_(\d+[af]?)_", r"sm_\2"),
    (r"__cuda_ptx_(\w+)_is_only_supported_on_SM_(\d+[af]?)_", r"sm_\2"),
    (r"(__cluster_dims__) is not supported for this GPU architecture", "sm_90"),
    (rf'(?:has no member|identifier) "({_CLUSTER_NAMES})"', "sm_90"),
    (r'has no member "(cp_async_bulk\w*|fence_proxy_async\w*|barrier_arrive_tx|barrier_expect_tx)"', "sm_90"),
)


def target_advice(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Returns one note, for the newest target that the errors call for, or none."""
    errors = [diagnostic.message for diagnostic in diagnostics if diagnostic.severity == "error"]
    needs = {
        match.expand(target): match[1]
        for message in reversed(errors)
        for pattern, target in _NEEDS
        if (match := re.search(pattern, message))
    }
    if not needs:
        return []
    target = max(needs, key=lambda name: (int(re.sub(r"\D", "", name)), name))
    return [
        Diagnostic(
            "note",
            f"{needs[target]} needs {target}{'' if target[-1] in 'af' else ' or newer'}: "
            f'compile with arch="{target}", or put -arch={target} on the first line of the cell',
        )
    ]
