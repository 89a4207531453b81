"""`rtcx.compile`, `rtcx.link` and `rtcx.synchronize`."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rtcx_lab.api.cache import CacheChoice, chosen_cache
from rtcx_lab.api.fragment import Fragment
from rtcx_lab.api.library import Library
from rtcx_lab.api.requests import IncludeDir, as_list, checked_name, chosen_target, compile_request
from rtcx_lab.backends.cuda.backend import CUDA
from rtcx_lab.backends.current import gpu_arch
from rtcx_lab.engine import defaults
from rtcx_lab.engine.bundles.archive import MAGIC, SUFFIX
from rtcx_lab.engine.bundles.reading import BundleReader, split_reference
from rtcx_lab.engine.compiler.builder import FragmentBuilder
from rtcx_lab.engine.compiler.fragment import compile_fragment
from rtcx_lab.engine.linker.inputs.containers import LinkInput
from rtcx_lab.engine.linker.inputs.units import Part, link_input
from rtcx_lab.engine.linker.link import MAX_INPUTS, link_image
from rtcx_lab.engine.linker.plan import LinkRequest, default_target
from rtcx_lab.engine.toolchain.jobs import Output
from rtcx_lab.engine.toolchain.options import parse_options
from rtcx_lab.errors import LinkError
from rtcx_lab.formats.arch import Arch
from rtcx_lab.util.digest import digest
from rtcx_lab.util.saving import FilePath


def compile(
    source: FilePath,
    *,
    name: str | None = None,
    arch: str | int | None = None,
    output: Output = "ltoir",
    options: str | Iterable[str] = (),
    defines: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
    include_dirs: IncludeDir | Iterable[IncludeDir] = (),
    instantiate: str | Iterable[str] = (),
    debug: bool = False,
    timeout: float | None = None,
    cache: CacheChoice = None,
) -> Fragment:
    """Compiles CUDA C++ to a fragment. It needs no GPU.

    Args:
        source: A `str` is code; a `pathlib.Path` is a file.
        name: What messages call it. By default, the file's stem.
        arch: `"sm_90"` or `90`. By default the current GPU's, or `sm_80` if there is none.
        output: `"ltoir"`, `"ptx"`, `"cubin"` or `"fatbin"`.
        options: Spelled as for nvcc.
        defines: Macro names and their values.
        headers: Include names and their text.
        include_dirs: Folders and bundles to search for headers.
        instantiate: Template kernels to build, such as `"stamp<float, 3>"`.
        debug: The same as `-G`.
        timeout: In seconds. By default `rtcx.settings.timeout`.
        cache: An `rtcx.Cache`, or False for none.
    """
    started = time.perf_counter()
    chosen, limits = chosen_cache(cache), defaults.limits(timeout)
    request = compile_request(
        source,
        name=name,
        arch=arch,
        output=output,
        options=options,
        defines=defines,
        headers=headers,
        include_dirs=include_dirs,
        instantiate=instantiate,
        debug=debug,
        cache=chosen,
    )
    return Fragment(compile_fragment(FragmentBuilder.of(request, chosen, limits), started=started))


def link(
    inputs: Fragment | FilePath | Iterable[Fragment | FilePath],
    *,
    name: str | None = None,
    arch: str | int | None = None,
    options: str | Iterable[str] = (),
    check_abi: bool = True,
    timeout: float | None = None,
    cache: CacheChoice = None,
) -> Library:
    """Links fragments and files (.ltoir, .ptx, .cubin, .fatbin, .o, .a), in any order. It needs no GPU.

    Args:
        inputs: At most 4,096. A path may also be a saved fragment, or `"kernels.rtcx:name"`.
        name: What messages call it.
        arch: By default the current GPU's, or the highest input's if there is none.
        options: Spelled as for nvcc. They override the fragments' `--fmad`, fast-math and `-maxrregcount`.
        check_abi: Whether to check that the inputs agree on the types of the symbols they share.
        timeout: In seconds. By default `rtcx.settings.timeout`.
        cache: An `rtcx.Cache`, or False for none.
    """
    started = time.perf_counter()
    chosen, limits = chosen_cache(cache), defaults.limits(timeout)
    listed = as_list(inputs)
    if not 1 <= len(listed) <= MAX_INPUTS:
        raise LinkError(f"A link takes 1 to {MAX_INPUTS:,} inputs, not {len(listed):,}.")
    parsed = parse_options(options or (), "link")
    target = chosen_target(arch, parsed, chosen, LinkError)
    # An input listed twice is linked once.
    parts = tuple({link_input(part).digest: part for part in _parts(listed, target)}.values())
    target = target or default_target(parts, gpu_arch(), defaults.ARCH_WITHOUT_GPU)
    names = [Path(part.name).name for part in parts[:3]]
    name = checked_name(name) or "+".join([*names, "..."] if len(parts) > 3 else names)
    request = LinkRequest(name, parts, target, parsed.without("gpu-architecture"), check_abi, chosen, limits)
    return Library(link_image(request, started=started))


def synchronize() -> None:
    """Waits for the kernels launched so far, and raises `KernelFault` if one failed. Ctrl-C ends the wait."""
    CUDA.synchronize()


def _parts(listed: list[object], target: Arch | None) -> list[Part]:
    opened = [_opened(item) for item in listed]
    plain = [item for item in opened if not isinstance(item, tuple)]
    if len(plain) == len(opened):
        return plain
    highest = max((arch for part in plain for arch in link_input(part).archs), default=defaults.ARCH_WITHOUT_GPU)
    target = target or gpu_arch()
    return [item[0].best(item[1], target, highest) if isinstance(item, tuple) else item for item in opened]


def _opened(item: object) -> Part | tuple[BundleReader, str]:
    if isinstance(item, Fragment):
        return item._snapshot()._record
    if not isinstance(item, str | os.PathLike):
        raise TypeError(f"A link input is a fragment or a file's path, not {type(item).__name__}.")
    path, name = split_reference(os.fspath(item))
    if not path.endswith(SUFFIX):
        try:
            data = Path(os.path.expanduser(path)).read_bytes()
        except (OSError, ValueError) as error:
            raise LinkError(f"Cannot read the link input {path[:300]}: {getattr(error, 'strerror', error)}.") from None
        if not data.startswith(MAGIC):
            return LinkInput(path, data, digest(data))
    bundle = BundleReader(path)
    return bundle, name or bundle.only_name()
