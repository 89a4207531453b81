"""What a worker process is asked to do, and what it answers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from rtcx_lab.engine.toolchain.include_report import IncludeReport

Output = Literal["ltoir", "ptx", "cubin", "fatbin"]

OLDEST_CUDA = (12, 8)
FRONT_END, OPTIMISER, CODE_GENERATION = "front end", "optimiser", "code generation"
BACK_END = "optimiser or code generation"
PARSING = "parsing"
STAGES = (FRONT_END, OPTIMISER, CODE_GENERATION, BACK_END, PARSING)


@dataclass(frozen=True)
class Preamble:
    """The directives at the top of a source, which a precompiled header can replace."""

    text: str
    key: str
    """Covers the text, the options and the contents of every header that the text reaches."""


@dataclass(frozen=True)
class CompileJob:
    library: str
    file: str
    source: str
    flags: tuple[str, ...]
    output: Output
    headers: dict[str, str] = field(default_factory=dict)
    expressions: tuple[str, ...] = ()
    preamble: Preamble | None = None


@dataclass(frozen=True)
class PrecompileJob:
    """Precompiles the preamble of a job, for later jobs that share it."""

    compile: CompileJob


@dataclass(frozen=True)
class LinkPart:
    name: str
    kind: Literal["ltoir", "ptx", "cubin", "fatbin", "library"]
    data: bytes


@dataclass(frozen=True)
class LinkJob:
    library: str
    parts: tuple[LinkPart, ...]
    flags: tuple[str, ...]


@dataclass(frozen=True)
class ParseJob:
    """Computes one view of a C++ text. The outcome's data is its result, pickled."""

    module: str
    function: str
    args: tuple[object, ...]


@dataclass(frozen=True)
class SurveyJob:
    """Finds the compiler, the linker and the headers."""


@dataclass(frozen=True)
class Outcome:
    data: bytes | None
    """None if the compile or the link failed."""
    log: str
    lowered: tuple[str, ...] = ()
    """The mangled name of each expression."""
    precompiled: bool = False
    report: IncludeReport = field(default_factory=IncludeReport)
    dialect: frozenset[str] = frozenset()
    """The changes to the dialect under which it was compiled."""


Job = CompileJob | PrecompileJob | LinkJob | ParseJob | SurveyJob


def preamble_key(job: Job) -> str | None:
    return job.preamble.key if isinstance(job, CompileJob) and job.preamble else None


@dataclass(frozen=True)
class DraftJob:
    """Asks for a job to be run so that it can be cancelled."""

    job: Job
    draft: int
    """Is the same for all the jobs of one draft."""
