"""Times the simulator with all its findings, beside the first release, which had few of them, and a plain C loop.

It needs git's history and a C compiler, and no GPU. The two versions take turns, each in processes of its own.
"""

import os

os.environ["RTCX_DEVICE"] = "cpu"

import ctypes
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from _problems import saxpy, seconds, tiled_product
from _tables import duration, heading, row, times

FOLDER = Path(__file__).parent
RELEASE = "2e8666a"
ROUNDS = 3
PROBLEMS = tiled_product(512), saxpy(2**24)


class CLoop:
    def __init__(self, function):
        self.function = function

    def __getitem__(self, shape):
        def converted(value):
            if isinstance(value, np.ndarray):
                return ctypes.c_void_p(value.ctypes.data)
            return ctypes.c_float(value) if isinstance(value, float) else value

        return lambda *arguments: self.function(*map(converted, arguments))


def time_importable_version():
    import rtcx_lab as rtcx

    library = rtcx.link([rtcx.compile(FOLDER / "simulator.cu")])
    kernels = [(library[problem.kernel], problem) for problem in PROBLEMS]
    return [seconds(form, problem, 3) for kernel, problem in kernels for form in (kernel.simulate, kernel)]


def time_version(root, scratch):
    environment = os.environ | {"PYTHONPATH": str(root), "RTCX_CACHE_DIR": str(scratch / "cache")}
    return json.loads(subprocess.check_output([sys.executable, __file__, "--child"], env=environment))


def main(scratch):
    archive = subprocess.check_output(["git", "archive", RELEASE, "rtcx_lab"], cwd=FOLDER.parent)
    subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
    subprocess.run(["cc", "-O2", "-shared", "-o", scratch / "loops.so", FOLDER / "kernels/plain_loops.c"], check=True)
    loops = ctypes.CDLL(scratch / "loops.so")
    rounds = [[time_version(root, scratch) for root in (scratch, FOLDER.parent)] for _ in range(ROUNDS)]
    released, current = (map(statistics.median, zip(*each, strict=True)) for each in zip(*rounds, strict=True))

    heading("Work", "Launch", "With all findings", f"At {RELEASE}", "Faster by", "Slower than C by")
    for problem in PROBLEMS:
        in_c = seconds(CLoop(loops[problem.kernel]), problem, 5)
        for form in "`simulate`", "ordinary":
            now, then = next(current), next(released)
            row(problem.label, form, duration(now), duration(then), times(then / now), times(now / in_c))


if __name__ == "__main__":
    if sys.argv[1:] == ["--child"]:
        print(json.dumps(time_importable_version()))
    else:
        with tempfile.TemporaryDirectory() as folder:
            main(Path(folder))
