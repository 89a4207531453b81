"""An edit's compile and link are started on a guess, and a wrong guess changes no result."""

import time

import pytest

import rtcx_lab as rtcx
from rtcx_lab.engine.toolchain import idle_workers, pool
from rtcx_lab.engine.toolchain.jobs import CompileJob, LinkJob
from rtcx_lab.engine.toolchain.worker import Worker
from tests.engine.toolchain.test_workers import ENDLESS, workers

KERNEL = "// größer\n__device__ int one() { return 1; }\n__global__ void k(int* p) { BODY }\n"
RIGHT = ["guess compile", "compile", "guess link", "link"]


@pytest.fixture
def events(monkeypatch):
    """Each guess, and each job that a worker was sent."""
    seen, send, start_guess = [], Worker.send, idle_workers.IdleWorkers.start_guess
    names = {CompileJob: "compile", LinkJob: "link"}

    def sent(worker, job):
        if type(job) in names and "-ptx" not in job.flags and getattr(job, "output", "ltoir") == "ltoir":
            seen.append(names[type(job)])
        send(worker, job)

    def guessed(idle, guess):
        seen.append(f"guess {names[type(guess.job)]}")
        start_guess(idle, guess)

    monkeypatch.setattr(Worker, "send", sent)
    monkeypatch.setattr(idle_workers.IdleWorkers, "start_guess", guessed)
    monkeypatch.setattr(idle_workers, "_SECONDS_TO_CLAIM_A_GUESS", 60)
    return seen


@pytest.fixture
def edit(notebook, events, request):
    """Runs a cell that no cache has, and leaves in `events` what that took."""

    def run(source, name="f"):
        events.clear()
        notebook.run(f"%%cuda_fragment {name}\n// {request.node.name!a}\n{source}")

    return run


def kernel(body):
    return KERNEL.replace("BODY", body)


def result(notebook, name="f"):
    notebook.run(f"x = xp.zeros(1, 'int32'); {name}.k[1, 1](x)")
    return int(notebook["x"][0])


def test_an_edited_body_is_compiled_and_linked_once_on_a_guess(notebook, edit, events):
    edit(kernel("*p = 1;"))
    edit(source := kernel("\n  // ü\n  if (p) { *p = one() + 1; }\n"))
    assert (result(notebook), events) == (2, RIGHT)
    edit(source.replace("return 1", "return 5"))
    assert (result(notebook), events) == (6, RIGHT)


def test_other_edits_are_not_guessed(edit, events):
    edit(source := kernel("*p = 1;"))
    for old, new in ("int* p", "int* p, int n"), ("*p = 1; }", "}\n__global__ void more() { }"), ("ö", "o"):
        edit(source := source.replace(old, new))
        assert events == ["compile", "link"]
    edit(source)
    assert events == []


def test_a_wrong_guess_is_discarded(notebook, edit, events):
    edit(kernel("*p = 1;"))
    edit(kernel("*p = __COUNTER__ + __COUNTER__ + 7;"))  # the compiler is given numbers for these
    assert events[:3] == ["guess compile", "compile", "compile"]
    assert result(notebook) == 8


@pytest.mark.parametrize(
    ("body", "error"),
    [("*p = oops;", rtcx.CompileError), ("__shared__ int s[1 << 20]; s[*p] = 1; *p = s[p[1]];", rtcx.LinkError)],
)
def test_a_guess_that_fails_gives_the_error_and_spoils_no_later_build(notebook, edit, body, error):
    edit(kernel("*p = 1;"))
    with pytest.raises(error):
        edit(kernel(body))
    edit(kernel("*p = 3;"))
    assert result(notebook) == 3


def test_a_library_is_linked_before_its_launch_asks(notebook, edit, events):
    edit("__device__ int op();\n__global__ void k(int* p) { *p = op(); }", "body")
    edit("__device__ int op() { return 1; }")
    notebook.run("%link unused body f -maxrregcount=32")
    notebook.run("%link prog body f")
    edit("__device__ int op() { return -1; }")
    assert result(notebook, "prog") == -1
    edit("__device__ int op() { return 2; }")
    assert events == RIGHT
    assert (result(notebook, "prog"), events) == (2, RIGHT)
    for value in 3, 4:
        edit(f"__device__ int op() {{ return {value}; }}")
    assert result(notebook, "prog") == 4


def test_an_unwanted_link_that_failed_spoils_no_later_one(notebook, edit):
    edit("__device__ int other();\n" + kernel("*p = 1;"))
    edit("__device__ int other();\n" + kernel("*p = other();"))
    edit("__device__ int other();\n" + kernel("*p = 9;"))
    assert result(notebook) == 9


@pytest.mark.parametrize("is_waited_for", [False, True])
def test_an_endless_guess_is_stopped(notebook, edit, monkeypatch, is_waited_for):
    endless = ENDLESS.read_text().replace("fan<15>", "fan<1>")
    edit(endless.replace("__global__ void blow_up", "__device__ void op"))
    edit("__device__ void op(float*);\n__global__ void k(float* p) { op(p); }", "body")
    notebook.run("%link prog body f")
    monkeypatch.setattr(idle_workers, "_SECONDS_TO_CLAIM_A_GUESS", 60 if is_waited_for else 0.1)
    pool.linkers.close(keep=1)
    before = workers()
    edit(notebook["f"].source.partition("\n")[2].replace("fan<1>", "fan<15>"))
    if is_waited_for:
        edit(kernel("*p = 5;"), "other")
        assert result(notebook, "other") == 5
    deadline = time.monotonic() + 30
    while all(worker.is_running() for worker in before):
        assert time.monotonic() < deadline
        time.sleep(0.02)
