"""Fragments, libraries and kernels go to other processes, with the values of their variables."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

import rtcx_lab as rtcx

COUNTING = """
__device__ int step = 1;
static __device__ int total;
__constant__ int scale[2] = {1, 1};
__global__ void k(int* out) { static int calls; total += step; *out = total * scale[1] + 1000 * ++calls; }
"""


def copied(held):
    return pickle.loads(pickle.dumps(held))


def result(kernel):
    out = rtcx.xp.zeros(1, "int32")
    kernel[1, 1](out)
    return int(out[0])


@pytest.mark.parametrize("options", [{}, {"output": "ptx"}, {"debug": True}, {"cache": False}])
def test_a_copy_goes_on_from_the_current_values(device, options):
    fragment = rtcx.compile(COUNTING, **options)
    assert result(copied(fragment).k) == 1001
    fragment.globals["step"], fragment.globals["scale"] = 5, [0, 2]
    assert result(fragment.k) == 1010
    for kernel in (copied(fragment).k, copied(fragment.k), copied(copied(fragment.k)), fragment.k):
        assert [result(kernel), result(kernel)] == [2020, 3030]


def test_what_is_pickled_together_shares_its_variables(device):
    fragment = rtcx.compile(COUNTING)
    library = rtcx.link(fragment)
    fragment, first, variables, library, second = copied([fragment, fragment.k, fragment.globals, library, library.k])
    assert fragment.k is first and library.k is second
    variables["step"] = 7
    assert (result(first), result(second)) == (1007, 1001)


def test_a_process_pool_runs_kernels_and_returns_errors(device, monkeypatch):
    monkeypatch.setenv("RTCX_DEVICE", rtcx.settings.device)
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    fragment = rtcx.compile(COUNTING)
    fragment.globals["step"] = 3
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert list(pool.map(result, [fragment.k] * 2)) == [1003, 1003]
        assert result(pool.submit(rtcx.compile, COUNTING).result().k) == 1001
        error = pool.submit(rtcx.compile, "__global__ void k() { oops; }").exception()
    assert isinstance(error, rtcx.CompileError) and error.diagnostics[0].line == 1


@pytest.mark.parametrize("other_cuda", [False, True])
def test_a_pickle_means_the_same_whatever_becomes_of_the_files(tmp_path, monkeypatch, other_cuda):
    files = {
        "k.cu": '#define NAME "b.h"\n#include NAME\n#include <a.h>\n#if __has_include("later.h")\n#error\n#endif\n'
        "template <int N> __global__ void k(int* out) { *out = A + B + N; }",
        "b.h": "#define B 20",
        "include/a.h": "#define A 100",
    }
    (tmp_path / "include").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    pickled = pickle.dumps(rtcx.compile(tmp_path / "k.cu", include_dirs=[tmp_path / "include"], cache=False))
    for name in ("k.cu", "b.h"):
        (tmp_path / name).unlink()
    for name in ("later.h", "include/a.h"):
        (tmp_path / name).write_text("#define A 900")
    if other_cuda:
        monkeypatch.setattr("rtcx_lab.engine.cache.recipe.ENGINE_DIGEST", "another")
    fragment = pickle.loads(pickled)
    assert fragment.cache_state == ("miss" if other_cuda else "memory")
    assert result(fragment["k<3>"]) == 123 and fragment.source == files["k.cu"]


def test_files_and_bundles_in_a_library_come_along(device, tmp_path):
    (tmp_path / "one.ptx").write_text(rtcx.compile("__device__ int one() { return 1; }").ptx)
    rtcx.Bundle.write(tmp_path / "two.rtcx", [rtcx.compile("__device__ int two = 2;")])
    body = rtcx.compile(
        "__device__ int one(); extern __device__ int two; __global__ void k(int* o) { *o = one() + two; }"
    )
    library = rtcx.link([body, tmp_path / "one.ptx", tmp_path / "two.rtcx"], name="sum", options="--fmad=true")
    library.globals["two"] = 20
    pickled = pickle.dumps(library)
    for path in tmp_path.iterdir():
        path.unlink()
    assert (result(pickle.loads(pickled).k), pickle.loads(pickled).cubin) == (21, library.cubin)


def test_overloads_and_instances(device):
    fragment = rtcx.compile("""
        __device__ int base;
        __global__ void twin(int* out) { *out = 1; }
        __global__ void twin(float* out) { *out = 2; }
        template <int N> __global__ void k(int* out) { static int calls; *out = base + N + ++calls; }""")
    fragment.globals["base"] = 100
    assert result(fragment["k<10>"]) == 111
    assert result(copied(fragment.twin)) == result(copied(fragment["twin(int*)"])) == 1
    other, instance = copied([fragment, fragment["k<10>"]])
    other.globals["base"] = 200
    assert other["k<10>"] is instance and (result(instance), result(other["k<20>"])) == (212, 221)


POINTERS = """
__device__ int one() { return 1; }
__device__ int two() { return 2; }
__device__ int (*functions[])() = {one, two};
__device__ int own[4] = {0, 10, 20, 30};
__device__ int *cursor = own, *whole, *part;
struct Rows { int count; int* const* data; };
__device__ Rows rows;
__global__ void k(int* out) {
  part[0] += 100;
  *out = functions[rows.count - 1]() + *++cursor + whole[1] + rows.data[1][0];
}
__global__ void keep(int* array) { cursor = array; }
"""


def test_pointers_lead_to_the_copys_own_variables_and_arrays(device):
    fragment, array = rtcx.compile(POINTERS), device.array([0, 0, 0], "int32")
    fragment.globals["whole"], fragment.globals["part"] = array, array[1:]
    fragment.globals["rows"] = (2, [array, device.array([5000], "int32")])
    assert result(fragment.k) == 5112
    kernel = copied(fragment.k)
    assert result(kernel) == 5222
    assert result(copied(kernel)) == result(kernel) == 5332
    assert device.numpy(array).tolist() == [0, 100, 0] and result(fragment.k) == 5222


def test_an_address_that_cannot_come_along_is_refused(device):
    fragment, array = rtcx.compile(POINTERS), device.array([0], "int32")
    device.launch(fragment.keep, 1, 1, array)
    with pytest.raises(rtcx.ArgumentError, match=r"cursor points to neither.*Assign it None"):
        pickle.dumps(fragment.k)
    fragment.globals["cursor"] = None
    assert copied(fragment).globals["cursor"] == 0


def test_a_texture_handle_is_refused():
    fragment = rtcx.compile(
        "__device__ cudaTextureObject_t image; __global__ void k(float* out) { *out = tex1Dfetch<float>(image, 0); }"
    )
    fragment.globals["image"] = 1
    with pytest.raises(rtcx.ArgumentError, match="image may hold a texture"):
        pickle.dumps(fragment)


@pytest.mark.gpu
@pytest.mark.parametrize("order", [("gpu", "cpu"), ("cpu", "gpu")])
def test_values_go_between_a_gpu_and_the_simulator(monkeypatch, order):
    monkeypatch.setattr(rtcx.settings, "device", order[0])
    fragment, array = rtcx.compile(POINTERS), rtcx.xp.zeros(3, "int32")
    fragment.globals["whole"], fragment.globals["part"], fragment.globals["rows"] = array, array[1:], (2, [array] * 2)
    assert result(fragment.k) == 112
    kernel = copied(fragment.k)
    monkeypatch.setattr(rtcx.settings, "device", order[1])
    assert result(kernel) == 222


def test_a_live_object_is_pickled_as_it_is_now(notebook):
    notebook.run(f"%%cuda_fragment live\n{COUNTING}")
    notebook.run("%link program live")
    notebook.run("live.globals['step'] = 4; program.globals['step'] = 6")
    live, kernel, program = copied([notebook["live"], notebook["live"].k, notebook["program"]])
    notebook.run("%%cuda_fragment live\n__global__ void k(int* out) { *out = 0; }")
    assert [result(live.k), result(kernel), result(program.k)] == [1004, 2008, 1006]


def test_a_pickle_from_another_release_says_so(monkeypatch):
    pickled = pickle.dumps(rtcx.compile(COUNTING).k)
    monkeypatch.setattr(rtcx, "__version__", "99.0")
    with pytest.raises(rtcx.RtcxError, match="Install the same release"):
        pickle.loads(pickled)
