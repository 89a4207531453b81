"""Runs public suites through the race detector, and lists each kernel on which it disagrees with their labels.

    python benchmarks/race_suites.py [--indigo FOLDER] [--gpuverify FOLDER] [--scor FOLDER]

The folders are checkouts of JohnJacobsonIII/HiRace-Artifact-SC24, mc-imperial/gpuverify and csl-iisc/ScoR on GitHub.
It needs no GPU.
"""

import os

os.environ["RTCX_DEVICE"] = "cpu"

import argparse
import math
import re
import warnings
from collections import Counter
from functools import partial
from itertools import chain, product
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import rtcx_lab as rtcx

# GPUVerify's annotations mean nothing at run time.
ANNOTATIONS = "requires requires_fresh_array ensures invariant global_invariant assert assume"
PRELUDE = "".join(f"#define __{name}(...) (void)0\n" for name in ANNOTATIONS.split())
PRELUDE += "#define __axiom(...)\n#define synchronize sync\n"
PRELUDE += "typedef unsigned uint;\n#define __builtin_memcpy(a, b, c) (memcpy)(a, b, c)\n"
HEADERS = {"cooperative_groups": "cooperative_groups.h", "curand": "curand_kernel.h"}
# Every number is 1, but for those that a test requires or that its race needs.
NUMBERS = {
    "param_values/value_causing_race": 185,
    "memcpy/unhandled_varlen": 12,
    "reduced_strength_with_requires": 1024,
}
# GPUVerify has one label for every kind of failure. These fail for a race.
RACY = re.compile(
    r"atomics/add_(tid|zero)|cooperative_groups/fail/race|curand_tests/fail|fail_tests|loop_unwind|misc/fail/miscfail[34]"
    r"|memcpy/(fail_|lentoobig|notexactdiv|unhandled_varlen)|value_causing_race|testbasicaliasing|warpsync/(bad|broken)"
)


def argument(param, number, rng):
    if param.type.members:
        return tuple(argument(member, number, rng) for member in param.type.members)
    if str(param.type).endswith("]"):
        return [argument(SimpleNamespace(type=param.type.element), number, rng)] * (
            param.size // param.type.element.size
        )
    if "*" not in str(param.type):
        return number
    return rtcx.pointer(rng.integers(0, 64, 1 << 21, dtype=np.int32))


def arguments_of(kernel, number):
    rng = np.random.default_rng(0)
    return [argument(param, number, rng) for param in kernel.params]


def outcome(source, launches, debug):
    """Returns "race", "clean", or why it could not run. A launch is a grid, a block and a maker of arguments."""
    names = re.findall(r"__global__\s+void\s+(\w+)", source)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            library = rtcx.link([rtcx.compile(source, name="test", debug=debug)])
            for name, (grid, block, make_arguments) in product(names, launches):
                if library[name].simulate[grid, block](*make_arguments(library[name])).races:
                    return "race"
    except rtcx.RtcxError as error:
        return f"not run ({type(error).__name__}: {' '.join(str(error).split())[:150]})"
    return "clean" if names else "not run (no kernel)"


def graph_launch(path):
    """The file has the numbers of nodes and edges, each node's first edge and one more, and the edges."""
    numbers = np.fromfile(path, np.int32)
    nodes, edges = numbers[:2].tolist()

    def make_arguments(kernel):
        data = np.random.default_rng(0).integers([[nodes], [edges]], size=(2, max(nodes, edges)), dtype=np.int32)
        data[:, 0] = 0
        return numbers[2 : nodes + 3].copy(), numbers[nodes + 3 :].copy(), data[0].copy(), data[1].copy(), nodes

    return nodes, 256, make_arguments


def indigo(root):
    launches = [graph_launch(path) for path in sorted((root / "indigo" / "input").glob("*.egr"))]
    for path in sorted((root / "indigo" / "indigo_sources").rglob("*.cu")):
        if "boundsBug" not in path.name:
            source = path.read_text().replace('#include "indigo_cuda.h"', "").partition("void serial_code")[0]
            yield "Indigo", path.stem, "racy" if "Bug" in path.name else "correct", source, launches


def gpuverify(root):
    folder = root / "testsuite" / "CUDA"
    for path in sorted(folder.rglob("*.cu")):
        name, text = str(path.parent.relative_to(folder)), path.read_text()
        passes = text.lower().startswith("//pass")
        if not passes and not RACY.search(name):
            continue
        sizes = [re.search(rf"--{each}Dim=\[?([\d,]+)", text) for each in ("grid", "block")]
        grid, block = (tuple(map(int, found[1].split(","))) if found else (1,) for found in sizes)
        includes = "".join(f"#include <{header}>\n" for word, header in HEADERS.items() if word in text)
        defines = "".join(f"#define {macro} {value}\n" for macro, value in re.findall(r" -D(\w+)=(\w+)", text))
        block = block if math.prod(block) <= 1024 else (1024,) if len(block) == 1 else (32, 32)
        source = includes + defines + PRELUDE + re.sub(r"#include .cuda\.h.|#define mem(cpy|set).*", "", text)
        make_arguments = partial(arguments_of, number=NUMBERS.get(name, 1))
        # Its tests with --warp-sync pass only because a warp is taken to run in lock-step.
        label = "racy" if not passes else "lock-step" if "--warp-sync" in text else "correct"
        yield "GPUVerify", name, label, source, [(tuple(min(each, 64) for each in grid), block, make_arguments)]


def scor(root):
    for path in sorted((root / "microbenchmarks" / "src").glob("*.cu")):
        text = path.read_text()
        grid, block = (int(re.search(rf"#define {name}\s+(\d+)", text)[1]) for name in ("NBLOCKS", "TPERBLK"))
        source = text[
            text.index("__device__") if "__device__" in text else text.index("__global__") : text.index("int main")
        ]
        label = "racy" if path.name.startswith("race") else "correct"
        for suite, variant in ("ScoR", source), ("ScoR without volatile", source.replace("volatile", "")):
            yield suite, path.stem, label, variant, [(grid, block, lambda kernel: [np.zeros(64, np.uint32)])]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    readers = {reader.__name__: reader for reader in (indigo, gpuverify, scor)}
    for name in readers:
        parser.add_argument(f"--{name}", type=Path, metavar="FOLDER")
    suites = [readers[name](root) for name, root in vars(parser.parse_args()).items() if root]
    counts = Counter()
    for suite, name, label, *launch in chain(*suites):
        found = outcome(*launch, debug=False)
        # The optimiser removes accesses whose results are never used, and many of these tests have no others.
        if found == "clean" and suite == "GPUVerify" and outcome(*launch, debug=True) == "race":
            found = "race with -G"
        counts[suite, label, found.partition(" (")[0]] += 1
        if found != ("clean" if label == "correct" else "race"):
            print(f"{suite}: {name} is {label}: {found}", flush=True)
    for (suite, label, found), count in sorted(counts.items()):
        print(f"{suite}, {label}: {count} {found}")


if __name__ == "__main__":
    main()
