"""One of many processes on one cache folder. The tests run it as a script: MODE FOLDER [ARGUMENT]."""

import ctypes
import os
import random
import resource
import signal
import sys
import time
import warnings
from pathlib import Path

import rtcx_lab as rtcx
from rtcx_lab.engine.cache.cache import BuildCache
from rtcx_lab.engine.cache.entry_file import Artifact

BOSS = os.getpid()
CASE = Path(__file__).parents[2] / "cases" / "13-shared-cache.cu"


def launched(kernel):
    out = rtcx.xp.zeros(1, "int32")
    kernel[1, 1](out)
    return int(out[0])


def case_13(cache):
    fragment = rtcx.compile(CASE, cache=cache)
    print(launched(fragment.thirteen), fragment.cache_state, flush=True)


def together(cache):
    rtcx.compile("", cache=False)
    print("ready", flush=True)
    sys.stdin.readline()
    case_13(cache)


def slow(cache):
    """A compile that is long enough to be caught in the middle."""
    source = "#include <cub/block/block_reduce.cuh>\n" + CASE.read_text()
    try:
        fragment = rtcx.compile(source, name="slow", cache=cache, timeout=250)
    except KeyboardInterrupt:
        sys.exit("interrupted")
    print(launched(fragment.thirteen), fragment.cache_state, flush=True)


def churn(cache, seed):
    """Until it is killed, asks for a few kernels from a cache too small for them, and checks each result."""
    rng = random.Random(seed)
    launched(rtcx.compile(CASE, cache=False).thirteen)
    print("ready", flush=True)
    sys.stdin.readline()
    cache = rtcx.Cache(sys.argv[2], max_entries=12, max_disk_bytes=90_000)
    while True:
        value = rng.randrange(8)
        source = '#include "v.h"\n__global__ void set(int* out) { *out = VALUE; }'
        fragment = rtcx.compile(source, name="set", headers={"v.h": f"#define VALUE {value}"}, cache=cache)
        assert launched(fragment.set) == value
        print(fragment.cache_state, flush=True)
        rng.choices([cache.clear, cache.preload, cache.entries, lambda: cache.clear(disk=False)], [1, 3, 3, 30])[0]()


def storm(cache):
    """With no compiler to wait for, 8 processes spend all their time reading, writing, evicting and clearing."""
    warnings.simplefilter("error")
    folder, rng = sys.argv[2], random.Random(0)

    def hire():
        seed = rng.random()
        if child := os.fork():
            return child
        own, cache = random.Random(seed), BuildCache(folder, max_entries=16)
        while True:
            number = own.randrange(32)
            wanted = Artifact(bytes([number]) * 3000 * number, {"number": number})
            assert cache.fetch("fragments", "k", {"source": number}, lambda w=wanted: w).artifact == wanted
            cache.source_path("k.cu", str(number))
            cache.clear(disk=own.random() < 0.02)

    children = [hire() for _ in range(8)]
    try:
        for _ in range(300):
            time.sleep(rng.random() / 100)
            os.kill(victim := children.pop(rng.randrange(8)), signal.SIGKILL)
            assert os.waitpid(victim, 0)[1] == signal.SIGKILL, "it had failed by itself"
            children.append(hire())
    finally:
        for child in children if os.getpid() == BOSS else ():
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    BuildCache(folder).fetch("fragments", "k", {"source": "last"}, lambda: Artifact(b"", {}))
    print("300 killed")


def unwritable(cache, how):
    launched(rtcx.compile(CASE, cache=False).thirteen)  # starts the workers, which need no limit
    if how == "full":
        resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40))
    else:
        # Root too obeys mode bits once it has no capabilities.
        header, nothing = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert ctypes.CDLL(None).capset(header, nothing) == 0
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        case_13(cache)
        for _ in range(2):
            fragment = rtcx.compile(CASE.read_text() + "// new", cache=cache)
            print(launched(fragment.thirteen), fragment.cache_state)
    print(*(warning.message for warning in caught), sep="\n")


if __name__ == "__main__":
    mode, folder, *arguments = sys.argv[1:]
    globals()[mode](rtcx.Cache(folder), *arguments)
