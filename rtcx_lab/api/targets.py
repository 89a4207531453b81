"""Chooses among the targets that `arch`, `-arch` and `-gencode` name."""

from __future__ import annotations

from rtcx_lab.backends.current import gpu_arch
from rtcx_lab.engine import defaults
from rtcx_lab.engine.cache.cache import BuildCache
from rtcx_lab.engine.toolchain.discovery import toolchain
from rtcx_lab.engine.toolchain.options import Options
from rtcx_lab.errors import CompileError, LinkError
from rtcx_lab.formats.arch import Arch

BuildError = type[CompileError | LinkError]


def chosen_target(arch: str | int | None, options: Options, cache: BuildCache, error: BuildError) -> Arch | None:
    """From the argument or the options; None if neither names one. Of several, that which the driver would pick."""
    listed = options.get("gpu-architecture") or "native"
    targets = [] if listed == "native" else buildable_targets(listed, cache, error)
    if arch is not None and arch != "native":
        target = supported_target(arch, cache, error)
        if targets and target not in targets:
            raise error(f"Two targets were given: arch={arch!r}, and {', '.join(map(str, targets))} in the options.")
        return target
    if len(targets) < 2:
        return targets[0] if targets else None
    gpu = gpu_arch() or defaults.ARCH_WITHOUT_GPU
    return max((target for target in targets if target.compiles_for(gpu)), default=min(targets))


def buildable_targets(names: str, cache: BuildCache, error: BuildError = CompileError) -> list[Arch]:
    """Those in a list with commas that the compiler has. Pasted lists often begin with some that CUDA has dropped."""
    known = toolchain(cache).archs
    listed: list[object] = []
    for name in filter(None, names.split(",")):
        if name in ("all", "all-major"):
            listed += [number for number in known if name == "all" or number % 10 == 0 or number == min(known)]
        else:
            listed.append((gpu_arch() or defaults.ARCH_WITHOUT_GPU) if name == "native" else name)
    kept = [name for name in listed if (arch := Arch.parse(name)) is None or arch.number in known]
    return list(dict.fromkeys(supported_target(name, cache, error) for name in kept or listed))


def supported_target(name: object, cache: BuildCache, error: BuildError) -> Arch:
    try:
        return toolchain(cache).target(name)
    except ValueError as cause:
        raise error(str(cause)) from None
