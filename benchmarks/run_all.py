"""Runs every benchmark, or those named, and writes their tables into docs/benchmarks.md.

    pip install ".[bench]"
    python benchmarks/run_all.py [NAME...]

A benchmark that fails, or that needs a GPU where there is none, keeps the tables that it had.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from pathlib import Path

FOLDER = Path(__file__).parent
PAGE = FOLDER.parent / "docs" / "benchmarks.md"
SECTION = re.compile(r"(<!-- (\w+)\.py(, on a GPU)? -->\n).*?(<!-- end -->)", re.DOTALL)
ASK_FOR_GPU = """
import rtcx_lab as rtcx
if rtcx.xp.__name__ == "cupy":
    name = rtcx.xp.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{name}, CUDA {'.'.join(map(str, rtcx.xp.cuda.nvrtc.getVersion()))}, CuPy {rtcx.xp.__version__}")
"""


def output_of(*arguments: str) -> str | None:
    run = subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, text=True, cwd=FOLDER.parent)
    return run.stdout.strip() if run.returncode == 0 else None


def processor() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = re.sub(r"\((R|TM)\)| Processor| CPU.*", "", model[1]) if model else os.uname().machine
    return f"{len(os.sched_getaffinity(0))} cores of {name}"


def with_tables(page: str, name: str, tables: str) -> str:
    return SECTION.sub(lambda found: f"{found[1]}{tables}\n{found[4]}" if found[2] == name else found[0], page)


def main() -> int:
    needs_gpu = {found[2]: bool(found[3]) for found in SECTION.finditer(PAGE.read_text(encoding="utf-8"))}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(needs_gpu))
    names = parser.parse_args().names or list(needs_gpu)
    if unknown := [name for name in names if name not in needs_gpu]:
        parser.error(f"there is no benchmark {unknown[0]}. There are: {', '.join(needs_gpu)}")
    gpu, failed = output_of("-c", ASK_FOR_GPU), []
    for name in names:
        if needs_gpu[name] and not gpu:
            print(f"{name}: skipped, since it needs a GPU", flush=True)
            continue
        started = time.monotonic()
        if tables := output_of(str(FOLDER / f"{name}.py")):
            machine = f"{gpu}, and {processor()}" if gpu else f"{processor()}, with no GPU"
            tables = f"`python benchmarks/{name}.py`, on {machine}:\n\n{tables}"
            PAGE.write_text(with_tables(PAGE.read_text(encoding="utf-8"), name, tables), encoding="utf-8")
        else:
            failed.append(name)
        print(f"{tables or f'{name} failed'}\n({time.monotonic() - started:.0f} s)\n", flush=True)
    if failed:
        print(f"Failed: {', '.join(failed)}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
