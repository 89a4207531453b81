"""Checks the arguments of `rtcx.compile` and `rtcx.link`, chooses the target, and makes the compile request."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

from rtcx_lab.api.bundle import Bundle
from rtcx_lab.backends.current import gpu_arch
from rtcx_lab.cxx.types import scalar_spelling
from rtcx_lab.engine import defaults
from rtcx_lab.engine.bundles.archive import SUFFIX
from rtcx_lab.engine.bundles.reading import BundleReader
from rtcx_lab.engine.cache.cache import BuildCache
from rtcx_lab.engine.compiler.request import CompileRequest, instance_name
from rtcx_lab.engine.toolchain.discovery import toolchain
from rtcx_lab.engine.toolchain.jobs import Output
from rtcx_lab.engine.toolchain.options import Options, parse_options
from rtcx_lab.errors import CompileError, LinkError
from rtcx_lab.formats.arch import Arch
from rtcx_lab.util.digest import digest
from rtcx_lab.util.saving import FilePath
from rtcx_lab.util.text import clean_source, header_text, read_source

IncludeDir = FilePath | Bundle
BuildError = type[CompileError | LinkError]

_MACRO_NAME = re.compile(r"[A-Za-z_]\w*(\([\w\s,.]*\))?", re.ASCII)
_FILE_NAME = re.compile(r"[^\n;{}#]{1,4096}\.(cu|cuh|cpp|h)")


def compile_request(
    source: FilePath,
    *,
    cache: BuildCache,
    name: str | None = None,
    arch: str | int | None = None,
    output: Output = "ltoir",
    options: str | Iterable[str] = (),
    defines: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
    include_dirs: IncludeDir | Iterable[IncludeDir] = (),
    instantiate: str | Iterable[str] = (),
    debug: bool = False,
) -> CompileRequest:
    if output not in get_args(Output):
        raise CompileError(f"Unknown output {output!r}: it is one of {', '.join(get_args(Output))}.")
    text, path = _source(source, name)
    name = checked_name(name) or (os.path.splitext(os.path.basename(path))[0] if path else f"source_{digest(text)[:6]}")
    listed = as_list(include_dirs or ())
    macros = macro_options(as_mapping("defines", defines, 'macro names to values, as in {"N": 4}'))
    texts = as_mapping("headers", headers, "include names to text")
    words = [*macros, *(f"-I={os.fspath(f)}" for f in listed if not isinstance(f, Bundle))]
    parsed = Options(parse_options(options or (), "compile").items + parse_options(words, "compile").items)
    if debug and not parsed.has("device-debug"):
        parsed = parsed.plus("device-debug")
    target = chosen_target(arch, parsed, cache, CompileError)
    absolute = (
        (key, os.path.abspath(os.path.expanduser(value)) if key == "include-path" else value)
        for key, value in parsed.without("gpu-architecture").items
    )
    request = CompileRequest(
        name=name,
        source=text,
        base=os.path.dirname(path) if path else os.getcwd(),
        arch=target or _supported_target(gpu_arch() or defaults.ARCH_WITHOUT_GPU, cache, CompileError),
        output=output,
        options=Options(tuple(absolute)),
        headers={header_name(key): header_text(key, value) for key, value in texts.items()},
        instantiate=tuple(dict.fromkeys(map(instance_name, as_list(instantiate or ())))),
        path=path,
    )
    return with_bundle_headers(request, listed)


def with_bundle_headers(request: CompileRequest, listed: Sequence[IncludeDir] = ()) -> CompileRequest:
    """Adds the headers of the bundles on the include path: open ones in `listed`, and `.rtcx` files."""
    paths = request.options.all("include-path")
    if not any(isinstance(item, Bundle) for item in listed) and not any(path.endswith(SUFFIX) for path in paths):
        return request
    # The paths in `listed` are the last of the request's own.
    own = len(paths) - sum(not isinstance(item, Bundle) for item in listed)
    rest = iter(paths[own:])
    headers, bundled, folders = dict(request.headers), dict(request.bundled), []
    for item in [*paths[:own], *(item if isinstance(item, Bundle) else next(rest) for item in listed)]:
        if isinstance(item, str) and (not item.endswith(SUFFIX) or os.path.isdir(item)):
            folders.append(item)
            continue
        for name, text in (item._reader if isinstance(item, Bundle) else BundleReader(item)).headers.items():
            if name not in headers:
                headers[name], bundled[name] = text, tuple(folders)
    return replace(request, headers=headers, bundled=bundled)


def chosen_target(arch: str | int | None, options: Options, cache: BuildCache, error: BuildError) -> Arch | None:
    """Returns the target that `arch` or the options name, or None. Of several, the one that the driver would pick."""
    listed = options.get("gpu-architecture") or "native"
    targets = [] if listed == "native" else buildable_targets(listed, cache, error)
    if arch is not None and arch != "native":
        target = _supported_target(arch, cache, error)
        if targets and target not in targets:
            raise error(f"Two targets were given: arch={arch!r}, and {', '.join(map(str, targets))} in the options.")
        return target
    if len(targets) < 2:
        return targets[0] if targets else None
    gpu = gpu_arch() or defaults.ARCH_WITHOUT_GPU
    return max((target for target in targets if target.compiles_for(gpu)), default=min(targets))


def buildable_targets(names: str, cache: BuildCache, error: BuildError = CompileError) -> list[Arch]:
    """Returns the listed targets that the compiler supports. Pasted lists often have some that CUDA has dropped."""
    known = toolchain(cache).archs
    listed: list[object] = []
    for name in filter(None, names.split(",")):
        if name in ("all", "all-major"):
            listed += [number for number in known if name == "all" or number % 10 == 0 or number == min(known)]
        else:
            listed.append((gpu_arch() or defaults.ARCH_WITHOUT_GPU) if name == "native" else name)
    kept = [name for name in listed if (arch := Arch.parse(name)) is None or arch.number in known]
    return list(dict.fromkeys(_supported_target(name, cache, error) for name in kept or listed))


def _supported_target(name: object, cache: BuildCache, error: BuildError) -> Arch:
    try:
        return toolchain(cache).target(name)
    except ValueError as cause:
        raise error(str(cause)) from None


def checked_name(name: str | None) -> str | None:
    if name is not None and not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise ValueError(f"A name is one line of text, not {name!r}.")
    return name


def header_name(name: str) -> str:
    if not isinstance(name, str) or not name or not name.isprintable() or any(mark in name for mark in '"<>'):
        raise CompileError(f"{name!r} cannot name a header: #include could not spell it.")
    return name


def as_list(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str | bytes) else [values]


def as_mapping(argument: str, given: Mapping[str, Any] | None, meaning: str) -> Mapping[str, Any]:
    if given and not isinstance(given, Mapping):
        raise TypeError(f"{argument} maps {meaning}, and cannot be a {type(given).__name__}.")
    return given or {}


def _source(source: FilePath, name: str | None) -> tuple[str, str | None]:
    if isinstance(source, os.PathLike):
        path = os.path.abspath(os.path.expanduser(source))
        return read_source(path), path
    if not isinstance(source, str):
        raise TypeError(f"source is a str of code or a pathlib.Path, not {type(source).__name__}.")
    if _FILE_NAME.fullmatch(source) and "//" not in source:
        raise CompileError(f"A str is code, and {source!r} looks like a file's name. Pass pathlib.Path({source!r}).")
    return clean_source(source, name or "The source"), None


def macro_options(defines: Mapping[str, Any]) -> list[str]:
    words = []
    for name, value in defines.items():
        if not isinstance(name, str) or not _MACRO_NAME.fullmatch(name):
            raise CompileError(f"{name!r} is not a macro's name.")
        words.append(f"-D={name}" if value is None else f"-D={name}={_macro_text(value)}")
    return sorted(words)


def _macro_text(value: object) -> str:
    if not isinstance(value, str) and str(value) in ("True", "False"):
        return str(value).lower()
    return scalar_spelling(value) or f"{value}"
