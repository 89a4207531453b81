"""The cache, bundles and matrices, each as a ratio within this run.

    python benchmarks/cache.py [disk_hit] [memory_hit] [miss] [lookups] [bundle] [matrix]

`bundle` needs a GPU.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

from _tables import heading, race

_scratch = tempfile.TemporaryDirectory()
SCRATCH = Path(_scratch.name)
os.environ.update(CUDA_CACHE_DISABLE="1", RTCX_CACHE_DIR=str(SCRATCH / "cache"))

import rtcx_lab as rtcx  # noqa: E402
from rtcx_lab.api.handles import record_of  # noqa: E402
from rtcx_lab.engine.cache.cache import BuildCache, default_cache  # noqa: E402
from rtcx_lab.util.waiting import pass_time  # noqa: E402

KERNELS = Path(__file__).parent / "kernels"
REDUCE = (KERNELS / "block_reduce.cu").read_text()
AXPB = (KERNELS / "axpb.cu").read_text()
edits = count(1)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def edited(text: str) -> str:
    return text.replace("EDIT", f"{next(edits)}.0f")


def in_new_process(script: str, *arguments: object) -> list[float]:
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    return [float(word) for word in subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.split()]


def medians(rounds: list[list[float]]) -> list[float]:
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def disk_hit() -> None:
    script = """
        import sys, time
        started = time.perf_counter()
        from rtcx_lab import compile
        imported = time.perf_counter()
        fragment = compile(sys.argv[1], name="reduce", arch=90)
        done = time.perf_counter()
        assert fragment.cache_state == sys.argv[2]
        print(fragment.timings["total"] if sys.argv[2] == "miss" else done - imported, done - started)
    """
    in_new_process(script, edited(REDUCE), "miss")  # finds the toolkit and reads its headers, once for a cache
    sources = [edited(REDUCE) for _ in range(5)]
    miss, _, hit, with_imports = medians(
        [in_new_process(script, source, "miss") + in_new_process(script, source, "disk") for source in sources]
    )
    race("Disk hit for a CUB kernel in a new process, against its compile", hit, miss)
    race("The same, with Python's imports counted in the hit", with_imports, miss)


def memory_hit() -> None:
    def compile_then_hit(source: str) -> list[float]:
        miss = seconds(lambda: rtcx.compile(source))
        return [statistics.median(seconds(lambda: rtcx.compile(source)) for _ in range(21)), miss]

    race("Memory hit, against a three-line compile", *medians([compile_then_hit(edited(AXPB)) for _ in range(21)]))


def miss() -> None:
    """The cache's own part of a miss: all but the time that the caller would have spent waiting for the compiler."""
    fragment = record_of(rtcx.compile(edited(AXPB)))
    recipe, waits = fragment.builder.unit.recipe(), []

    def build() -> object:
        waits.append(seconds(pass_time))
        return fragment.built.artifact

    def one() -> list[float]:
        total = seconds(lambda: default_cache().fetch("fragments", "axpb", {**recipe, "source": next(edits)}, build))
        return [total - waits[-1], seconds(lambda: rtcx.compile(edited(AXPB)))]

    race("The cache's part of a miss, against a three-line compile", *medians([one() for _ in range(41)]))


def lookups() -> None:
    """One real fragment is stored under many keys, since a lookup cannot tell."""
    fragment = record_of(rtcx.compile(edited(AXPB)))
    recipe, rng = fragment.builder.unit.recipe(), random.Random(0)

    def lookup(cache: BuildCache, number: int) -> str:
        return cache.fetch("fragments", "axpb", {**recipe, "source": number}, lambda: fragment.built.artifact).state

    def timed(size: int, state: str) -> float:
        cache = caches[size] if state == "memory" else BuildCache(SCRATCH / str(size))
        numbers = rng.sample(range(size), 100)
        started = time.perf_counter()
        assert {lookup(cache, number) for number in numbers} == {state}
        return (time.perf_counter() - started) / len(numbers)

    caches = {size: BuildCache(SCRATCH / str(size)) for size in (10_000, 100)}
    for size, cache in caches.items():
        for number in range(size):
            lookup(cache, number)
        cache.preload()
        assert len(cache.entries()) == size
    for state in ("memory", "disk"):
        many, few = medians([[timed(size, state) for size in caches] for _ in range(21)])
        race(f"Lookup in {state} among 10,000 entries, against 100", many, few)


def bundle() -> None:
    """In a new process whose CUDA context is up. Each side starts its own workers, and no build is in the cache."""
    script = """
        import sys, time
        from rtcx_lab import Bundle, compile, link, xp
        x, out = xp.ones(256, "float32"), xp.zeros(1, "float32")
        assert xp.__name__ == "cupy" and float(out[0]) == 0
        body, number = sys.argv[1], int(sys.argv[2])
        for number in (number, number + 1000):
            op = f"__device__ float op(float a, float b) {{ return a + b + {number}; }}"
            started = time.perf_counter()
            if body.endswith(".rtcx"):
                kernel = link([Bundle.open(body).fragment("reduce"), compile(op)]).reduce
            else:
                kernel = compile(body + op, defines={"NEW": number}).reduce
            kernel[1, 256](x, out, 256)
            assert float(out[0]) == 256 + 255 * number
            print(time.perf_counter() - started)
    """
    source = REDUCE.replace("EDIT", "0")
    rtcx.Bundle.write(path := SCRATCH / "reduce.rtcx", [rtcx.compile(source, name="reduce")])
    cold, warm, cold_source, warm_source = medians(
        [in_new_process(script, path, next(edits)) + in_new_process(script, source, next(edits)) for _ in range(3)]
    )
    race("First launch from a bundle with a new operator, against from source: new process", cold, cold_source)
    race("The same, in a process that has compiled before", warm, warm_source)


def matrix() -> None:
    """Each side is a new process that has compiled one variant, so the matrix starts its other workers on the clock."""
    script = """
        import itertools, sys, time
        import rtcx_lab as rtcx
        source, axes = sys.argv[1], {"ELEMENT": ["float", "double", "int", "short"], "TILE": range(32, 288, 32)}
        rtcx.compile(source, arch=90, defines={"ELEMENT": "long", "TILE": 32})
        started = time.perf_counter()
        if sys.argv[2] == "matrix":
            built = list(rtcx.compile_matrix(source, axes, arch=90).values())
        else:
            every = itertools.product(*axes.values())
            built = [rtcx.compile(source, arch=90, defines=dict(zip(axes, values))) for values in every]
        print(time.perf_counter() - started)
        assert [fragment.cache_state for fragment in built] == ["miss"] * 32
    """
    source = REDUCE.replace("float", "ELEMENT").replace("256", "TILE").replace("0.0f", "ELEMENT(0)")
    (together,), (in_turn,) = (in_new_process(script, edited(source), how) for how in ("matrix", "in turn"))
    race("32 variants of a CUB kernel as a matrix, against one at a time", together, in_turn)


def main() -> None:
    parts = {part.__name__: part for part in (disk_hit, memory_hit, miss, lookups, bundle, matrix)}
    has_gpu = rtcx.xp.__name__ == "cupy"
    heading("Work", "Takes", "The other takes", "Faster by")
    for name in sys.argv[1:] or [name for name in parts if has_gpu or name != "bundle"]:
        parts[name]()


if __name__ == "__main__":
    main()
