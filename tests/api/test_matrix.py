import os
import signal
import threading

import pytest

import rtcx_lab as rtcx
from rtcx_lab.api.requests import compile_request

FILL = "__global__ void fill(T* out) { *out = N + sizeof(T); }"


def test_each_combination_is_its_own_kernel(device):
    built = rtcx.compile_matrix(FILL, {"T": ["float", "unsigned char"], "N": range(2)}, name="fill")
    assert list(built) == [("float", 0), ("float", 1), ("unsigned char", 0), ("unsigned char", 1)]
    assert built["unsigned char", 1].name == "fill-unsigned_char-1"
    for (ctype, n), fragment in built.items():
        out = device.array([0], "float32" if ctype == "float" else "uint8")
        fragment.fill[1, 1](out)
        assert out[0] == n + out.itemsize


def test_values_can_go_together_and_combinations_be_skipped(cache):
    axes = {("T", "SUM"): [("short", "int"), ("float", "double")], "TILE": [16, 32]}
    source = "__device__ SUM total(T (&tile)[TILE]) { return tile[0] + EXTRA; }"
    options = {"name": "t", "defines": {"EXTRA": 1}, "arch": 90, "cache": cache}
    built = rtcx.compile_matrix(source, axes, skip=lambda v: v["SUM"] == "double" and v["TILE"] == 32, **options)
    assert {key: str(fragment.provides[0]) for key, fragment in built.items()} == {
        ("short", "int", 16): "int total(short (&tile)[16])",
        ("short", "int", 32): "int total(short (&tile)[32])",
        ("float", "double", 16): "double total(float (&tile)[16])",
    }
    again = rtcx.compile_matrix(source, axes, **options)
    assert [(f.arch, f.cache_state) for f in again.values()] == [("sm_90", "memory")] * 3 + [("sm_90", "miss")]
    assert rtcx.compile_matrix(source, axes, skip=lambda values: True) == {}


def test_values_that_look_alike_in_a_name_get_names_of_their_own():
    built = rtcx.compile_matrix("__device__ int f(int a) { return a OP 2; }", {"OP": ["+", "*"]})
    assert len({fragment.name for fragment in built.values()}) == 2


@pytest.mark.parametrize(
    ("axes", "error", "message"),
    [
        ({"T": "float"}, TypeError, "list of values"),
        (["T"], TypeError, "maps macro names"),
        ({"T": []}, rtcx.CompileError, "no values"),
        ({"not a name": [1]}, rtcx.CompileError, "not a macro's name"),
        ({("T", "U"): [("float",)]}, rtcx.CompileError, "tuples of 2"),
        ({"T": ["int"], ("T", "U"): [(1, 2)]}, rtcx.CompileError, "more than one axis"),
        ({"N": [1, 2]}, rtcx.CompileError, "also defined"),
        ({"M": [1, 1.0]}, rtcx.CompileError, "takes for equal"),
        ({"A": range(10**12), "B": [1]}, rtcx.CompileError, "limit of 16,384"),
        ({"T": ["int", "nonsense"]}, rtcx.CompileError, "'fill-nonsense' did not compile"),
    ],
)
def test_a_bad_matrix_is_refused(axes, error, message):
    with pytest.raises(error, match=message):
        rtcx.compile_matrix(FILL, axes, name="fill", defines={"N": 1})


def test_ctrl_c_stops_every_compile(cache, tmp_path):
    def interrupt():
        while not list(tmp_path.rglob("fragments/*.tmp")):
            threading.Event().wait(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    before = set(threading.enumerate())
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        rtcx.compile_matrix("#include <cub/block/block_reduce.cuh>", {"SIZE": range(64)}, cache=cache)
    assert list(tmp_path.rglob("fragments/*")) == []
    assert not [thread for thread in set(threading.enumerate()) - before if thread.name.startswith("rtcx-lab")]
    assert rtcx.compile(FILL, defines={"T": "int", "N": 0}, cache=cache).kernels


def test_a_matrix_a_sweep_and_a_cell_have_the_defaults_of_compile():
    assert compile_request.__kwdefaults__ | {"timeout": None, "cache": None} == rtcx.compile.__kwdefaults__
