"""Links a library's PTX alongside its cubin, if an earlier build of one of its kernels needed the PTX to launch.

A launch on PyTorch's or JAX's arrays reads the PTX for stores. Linked afterwards, it would lengthen every edit.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rtcx_lab.cxx.type_text import template_parts
from rtcx_lab.engine.linker.builder import LibraryBuilder
from rtcx_lab.engine.parallel import started_over_cores
from rtcx_lab.errors import RtcxError

_kernel_names: set[str] = set()


def link_ptx_early_for(kernel_name: str) -> None:
    _kernel_names.add(template_parts(kernel_name)[0])


@contextmanager
def linking_ptx(builder: LibraryBuilder) -> Iterator[list[str]]:
    """Yields a list, which has the PTX modules after the block if they were linked."""
    modules: list[str] = []
    names = (name for fragment in builder.fragments for name in fragment._interface.kernel_params)
    if not _kernel_names or _kernel_names.isdisjoint(names):
        yield modules
        return
    with started_over_cores(LibraryBuilder.ptx_modules, [builder]) as (ptx,):
        yield modules
        with suppress(RtcxError):  # whatever needs the PTX meets the error again
            modules += ptx.result()
