"""Uses of values that were never set: each is reported with both its lines, and correct relatives raise nothing."""

import warnings

import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab.errors import RtcxWarning
from tests.backends.simulator.support import KERNELS, library

PADDED = np.dtype([("tag", "i1"), ("value", "f8"), ("count", "i2")], align=True)
# The kind, the variable, the use, and the thread that made it.
WRONG = {
    "accumulator": ("local variable", "sum", "stored result", 0),
    "one_branch_assigns": ("local variable", "sign", "stored result", 8),
    "promoted_array": ("local variable", "sums", "stored result", 0),
    "indexed_array": ("local variable", "counts", "stored result", 0),
    "large_array": ("local memory", "", "stored result", 7),
    "loop_counter": ("local variable", "i", "branch", 0),
    "as_index": ("local variable", "best", "address", 0),
    "member": ("local variable", "pair", "stored result", 0),
    "returned": ("local variable", "part", "stored result", 8),
    "printed": ("local variable", "width", "printf", 0),
    "through_shared": ("local variable", "mine", "stored result", 1),
    "half_filled": ("shared memory", "tile", "branch", 8),
    "never_cleared": ("shared memory", "count", "stored result", 0),
    "absent_lanes": ("shuffle", "", "stored result", 0),
    "outside_the_mask": ("shuffle", "", "stored result", 8),
    "voted": ("shared memory", "flags", "stored result", 0),
    "not_cancelled": ("shared memory", "tile", "stored result", 0),
    "allocated": ("allocated memory", "", "stored result", 0),
    "one_row_more": ("shared memory", "a", "stored result", 5),
    "no_fill": ("local variable", "product", "stored result", 0),
    "other_half": ("shared memory", "tile", "stored result", 0),
}
RIGHT = ["guarded_use", "selected_away", "one_byte_of_a_word", "one_half", "ignored_lanes", "exchanged"]
RIGHT += ["filled_by_a_call", "cancelled", "partial_rows"]


def line(label):
    rows = (KERNELS / "unset.cu").read_text().splitlines()
    (number,) = (number for number, row in enumerate(rows, 1) if f"[{label}]" in row)
    return "unset", number


def reads_of(name, *arrays, build="optimized"):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RtcxWarning)
        trace = library("unset", build)[name].simulate[1, 32](*arrays or [np.ones(128, "int32")], 8)
    assert len(caught) == len(trace.unwritten_reads) + len(trace.races)
    return trace.unwritten_reads


@pytest.mark.parametrize("name", WRONG)
def test_a_use_is_reported_with_where_the_value_came_from(name):
    (read,) = reads_of(name)
    assert (read.kind, read.variable, read.use, read.use_thread[0]) == WRONG[name]
    assert (read.line, read.use_line) == (line(f"{name} from"), line(f"{name} use"))


@pytest.mark.parametrize("name", ["accumulator", "promoted_array", "returned", "printed", "absent_lanes"])
def test_a_debug_build_reports_the_same_use(name):
    assert {(read.use, read.use_line) for read in reads_of(name, build="debug")} == {
        (WRONG[name][2], line(f"{name} use"))
    }


@pytest.mark.parametrize("build", ["optimized", "debug"])
@pytest.mark.parametrize("name", RIGHT)
def test_an_unset_value_that_cannot_matter_raises_nothing(name, build):
    assert reads_of(name, build=build) == ()


@pytest.mark.parametrize("build", ["optimized", "debug"])
def test_padding_is_told_from_a_member(build):
    arrays = np.zeros(64, PADDED), np.zeros(64 * PADDED.itemsize, "int8")
    assert reads_of("padding", *arrays, build=build) == ()
    (read,) = reads_of("padding_and_a_member", *arrays, build=build)
    assert (read.variable, read.byte) == ("tile", 31 * PADDED.itemsize + PADDED.fields["count"][1])


def test_the_marked_build_repeats_no_side_effect(capsys):
    kernels, out = library("unset", "optimized"), np.zeros(128, "int32")
    kernels.globals["launches"] = 0
    reads_of("printed", out)
    assert (out[0], kernels.globals["launches"], capsys.readouterr().out.count("\n")) == (32, 32, 1)


@pytest.mark.parametrize(
    ("body", "block", "source"),
    [
        ("int s; for (int i = 0; i < n; i++) s += o[i]; o[0] = s;", 1, "`s`, declared at broken:2"),
        ("int größe; if (n < 0) größe = 1; *o = größe;", 1, "`größe`, declared at broken:2"),
        (
            "int v = 1; for (int d = 16; d; d /= 2) v += __shfl_down_sync(~0u, v, d); if (!threadIdx.x) *o = v;",
            20,
            "a lane",
        ),
    ],
)
def test_the_warning_names_the_use_and_the_source(body, block, source):
    kernel = rtcx.compile(f"__global__ void k(int* o, int n) {{\n{body}\n}}", name="broken").k
    use = r"k: a value that was never set is stored as a result, at broken:2, block \(0, 0, 0\), thread \(0, 0, 0\)"
    with pytest.warns(RtcxWarning, match=rf"{use}\. It comes from {source}"):
        kernel.simulate[1, block](np.ones(8, "int32"), 8)


@pytest.mark.parametrize("output", ["ltoir", "ptx"])
def test_a_local_of_another_fragments_header(output):
    header = "__device__ int pick(int x) {\n  int picked;\n  if (x > 9) picked = 1;\n  return picked;\n}"
    helper = rtcx.compile('#include "pick.cuh"', name="helper", headers={"pick.cuh": header}, output=output)
    caller = rtcx.compile("__device__ int pick(int);\n__global__ void k(int* o) { *o = pick(*o); }", name="caller")
    with pytest.warns(RtcxWarning, match="at caller:2, .* `picked`, declared at pick.cuh:2"):
        rtcx.link([caller, helper]).k.simulate[1, 1](np.ones(1, "int32"))


PARTIAL_TILE = """#include <cub/block/block_load.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
__global__ void prefix_sum(long long* x, int loaded, int stored) {
  using Load = cub::BlockLoad<long long, 64, 3, cub::BLOCK_LOAD_TRANSPOSE>;
  using Scan = cub::BlockScan<long long, 64, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ struct { Load::TempStorage load; Scan::TempStorage scan; } storage;
  long long items[3];
  Load(storage.load).Load(x, items, loaded);
  Scan(storage.scan).ExclusiveSum(items, items);
  cub::StoreDirectBlocked(threadIdx.x, x, items, stored);
}
"""


def test_cubs_partial_tile_is_reported_only_past_its_end():
    kernel, x = rtcx.compile(PARTIAL_TILE, name="tile").prefix_sum, np.ones(192, "int64")
    assert kernel.simulate[1, 64](x, 100, 101).unwritten_reads == ()
    with pytest.warns(RtcxWarning, match=r"never set is stored as a result, at tile:11, .* thread \(33, 0, 0\)"):
        kernel.simulate[1, 64](x, 100, 102)


def test_a_fault_names_the_unset_value_that_came_before_it():
    source = "__global__ void k(int* o) {\n  int at;\n  if (*o > 9) at = o[1];\n  o[at] = 1;\n  o[9] = 2;\n}"
    with pytest.raises(
        rtcx.KernelFault, match=r"(?s)out-of-bounds.*decides an address, at lost:4.*`at`, declared at lost:2"
    ):
        rtcx.compile(source, name="lost").k.simulate[1, 1](np.zeros(4, "int32"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("offset", "findings"), [(8, 0), (0, 1), (16, 1)])
def test_a_vector_s_unset_half_is_no_result_if_the_next_store_overwrites_it(offset, findings):
    source = f"""__global__ void k(int* x) {{
      asm volatile("{{ .reg .b32 a, b; st.v4.u32 [%0], {{%1, %1, a, b}}; st.v2.u32 [%0+{offset}], {{%1, %1}}; }}"
                   :: "l"(x), "r"(1) : "memory");
    }}"""
    assert len(rtcx.compile(source).k.simulate[1, 1](np.zeros(8, "int32")).unwritten_reads) == findings
