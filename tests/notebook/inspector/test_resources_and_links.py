import pytest

import rtcx_lab as rtcx
from rtcx_lab.engine.cache.cache import default_cache
from rtcx_lab.engine.toolchain.discovery import toolchain
from rtcx_lab.notebook.widgets.inspector import Inspector
from rtcx_lab.views.inspector import code

HUNGRY = """
__global__ void __launch_bounds__(500) bounded(int* x) { *x = 1; }
__global__ void hungry(float* x) {
  volatile float* y = x;
  float kept[80];
  for (int i = 0; i < 80; ++i) kept[i] = y[i];
  for (int i = 0; i < 80; ++i) y[i] = kept[79 - i];
}
"""


@pytest.fixture
def has_live_registers(ask):
    if toolchain(default_cache()).linker.release[0] < 13:
        assert "need cu13" in ask(Inspector(rtcx.compile(HUNGRY, arch=80).hungry), "pressure")["problem"]
        pytest.skip("nvdisasm finds no live registers in CUDA 12's code")


def fates(graph):
    return {s["signature"].split("(")[0].split()[-1]: s["fate"] for item in graph["inputs"] for s in item["symbols"]}


def test_the_mix_counts_each_instruction_once(prog, ask, instructions):
    inspector = Inspector(prog.reduce)
    data = ask(inspector, "resources")
    mix = {row["name"]: dict(row["opcodes"]) for row in data["mix"]["rows"]}
    assert mix["synchronisation"] == {"BAR": 9} and mix["float"]["FMNMX"] == 8
    assert mix["global memory"] == {"LDG": 1, "STG": 1} and "half" not in mix
    assert data["mix"]["total"] == len(instructions(ask(inspector, "listing"), "sass"))
    assert {"name": "Shared memory", "value": "1,024 B", "warn": False} in data["tiles"]


def test_live_registers_peak_between_the_loads_and_the_stores(ask, has_live_registers):
    kernel = rtcx.compile(HUNGRY, name="h", arch=80).hungry
    data = ask(Inspector(kernel), "pressure")
    peak = data["live"].index(max(data["live"]))
    assert 80 <= data["live"][peak] <= data["allocated"] == kernel.registers
    assert sum("LD" in text and "ULDC" not in text for text in data["text"][: peak + 1]) == 80
    assert data["live"][0] < 4 and data["live"][-1] < 4


def test_long_code_has_its_live_registers_found_only_on_request(op, body, ask, monkeypatch, has_live_registers):
    library = rtcx.link([rtcx.compile(op.source, name="op", arch=80, output="ptx"), body], arch=80)
    expected = ask(Inspector(library.reduce), "pressure")
    monkeypatch.setattr(code, "_QUICK_INSTRUCTIONS", 40)
    inspector = Inspector(library.reduce)
    assert ask(inspector, "pressure")["slow"] and ask(inspector, "pressure", "clear")["live"]
    assert ask(inspector, "pressure", option="patiently") == ask(inspector, "pressure") == expected


def test_occupancy_names_its_limiter(ask):
    fragment = rtcx.compile(HUNGRY, name="h", arch=80)

    def points(name, shared=0):
        return {p["threads"]: p for p in ask(Inspector(fragment), "occupancy", name, shared)["points"]}

    assert all(p["fraction"] == fragment.hungry.occupancy(threads) for threads, p in points("hungry").items())
    assert points("hungry")[256]["limiter"] == "registers"
    limiters = {threads: point["limiter"] for threads, point in points("bounded").items()}
    assert [limiters[n] for n in (32, 96, 500, 512)] == ["block count", "block size", "none", "launch bounds"]
    assert points("bounded", 48 * 1024)[256] == {
        "threads": 256,
        "fraction": 0.375,
        "blocks": 3,
        "limiter": "shared memory",
    }
    assert "at least 0" in ask(Inspector(fragment), "occupancy", option=-1)["problem"]


def test_the_graph_says_what_the_link_did(prog, ask):
    graph = ask(Inspector(prog), "links")
    assert fates(graph) == {
        "op": "inlined",
        "finish": "called",
        "same": "inlined",
        "unused": "dropped",
        "scale": "kept",
        "reduce": "kernel",
        "clear": "kernel",
    }
    first = graph["inputs"][0]["symbols"][0]
    assert (first["users"], first["detail"], graph["unresolved"]) == ([1], "Its code is in reduce.", [])


def test_a_function_that_only_dropped_code_calls_is_dropped(op, ask):
    source = "__device__ float op(float, float);\n__device__ float idle() { return op(1, 2); }\n__global__ void k() {}"
    found = fates(ask(Inspector(rtcx.link([op, rtcx.compile(source, arch=80)], arch=80)), "links"))
    assert (found["op"], found["idle"]) == ("dropped", "dropped")


def test_files_and_unlinked_fragments(op, body, tmp_path, ask):
    (tmp_path / "op.ptx").write_text(op.ptx)
    found = fates(ask(Inspector(rtcx.link([tmp_path / "op.ptx", body], arch=80)), "links"))
    assert (found["op"], found["unused"]) == ("called", "dropped")
    (tmp_path / "op.ltoir").write_bytes(op.data)
    graph = ask(Inspector(rtcx.link([tmp_path / "op.ltoir", body], arch=80)), "links")
    assert not graph["inputs"][0]["readable"]
    assert [symbol["fate"] for symbol in graph["unresolved"][:2]] == ["inlined", "called"]
    assert {symbol["fate"] for symbol in ask(Inspector(body), "links")["unresolved"]} == {"missing"}
