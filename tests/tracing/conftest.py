import shutil
import subprocess
import textwrap
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest


@dataclass
class Range:
    """A range or a mark, as the profiler saw it. `opened` and `closed` count the calls before."""

    how: str
    message: str
    domain: str
    color: int
    category: object
    payload: object
    thread: str
    parent: object
    opened: int
    closed: int = -1
    closing_thread: str = ""

    def holds(self, other):
        return self.opened < other.opened and other.closed < self.closed


class Profile:
    """Reads the injection library's log, and checks that every range was closed, once and in the right place."""

    def __init__(self, log, stdout, stderr):
        self.stdout, self.stderr = stdout, stderr
        self.ranges, self.domains, self.registered, self.calls = [], [], [], len(log)
        stacks, started, categories = defaultdict(list), {}, {}
        for number, line in enumerate(log):
            what, thread, domain, key, color, category, payload, text = line.split(",")
            domain, text = bytes.fromhex(domain).decode(), bytes.fromhex(text).decode()
            stack = stacks[thread, domain]
            if what in ("push", "start", "mark"):
                value = payload if payload in ("", "[]") else float(payload) if "." in payload else int(payload)
                named = categories.get((domain, category), int(category))
                item = Range(what, text, domain, int(color), named, value, thread, stack[-1] if stack else None, number)
                self.ranges.append(item)
                if what == "push":
                    stack.append(item)
                elif what == "start":
                    started[domain, key] = item
                else:
                    item.closed = number
            elif what in ("pop", "end"):
                item = stack.pop() if what == "pop" else started.pop((domain, key))
                item.closed, item.closing_thread = number, thread
            elif what == "category":
                categories[domain, key] = text
            elif what == "domain":
                self.domains.append(domain)
            else:
                self.registered.append(text)
        assert not started and not any(stacks.values())

    def all(self, message):
        return [item for item in self.ranges if item.message == message]

    def __getitem__(self, message):
        (item,) = self.all(message)
        return item


@pytest.fixture(scope="session")
def injection_library(tmp_path_factory):
    if not (compiler := shutil.which("cc")):
        pytest.skip("needs a C compiler")
    library = tmp_path_factory.mktemp("injection") / "libinjection.so"
    subprocess.run([compiler, "-shared", "-fPIC", "-o", library, Path(__file__).parent / "injection.c"], check=True)
    return library


@pytest.fixture
def profile(injection_library, run_python, tmp_path):
    """Runs a script under the injection library, with a new cache."""

    def run(script, **variables):
        log = tmp_path / "calls.log"
        log.write_text("")
        attached = {"NVTX_INJECTION64_PATH": str(injection_library), "INJECTION_LOG": str(log), "NVTX_DISABLE": ""}
        folders = {"RTCX_CACHE_DIR": str(tmp_path / "cache"), "IPYTHONDIR": str(tmp_path / "ipython")}
        source = "import rtcx_lab as rtcx\n" + textwrap.dedent(script)
        result = run_python(source, env={**attached, **folders, **variables})
        return Profile(log.read_text().splitlines(), result.stdout, result.stderr)

    return run
