import gc
import json
import re
import threading
from collections import defaultdict
from pathlib import Path

import pytest

import rtcx_lab as rtcx
from rtcx_lab import nvtx
from rtcx_lab.tracing import ranges

ADD = "__global__ void add(float* x) { x[threadIdx.x] += 1; }"
SLEEP = """
__global__ void pause(long long nanoseconds) {
  long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < nanoseconds);
}
"""


def of_kind(timeline, kind):
    return [event for event in timeline.events if event.kind == kind]


def saved(timeline, tmp_path):
    """The trace's events by track, checked to be strict JSON and to nest as viewers need."""
    path = tmp_path / "a trace.json"
    timeline.save(path)
    trace = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert trace["otherData"]["version"] == 1
    records = trace["traceEvents"]
    names = {(r["pid"], r["tid"]): r["args"]["name"] for r in records if r["ph"] == "M"}
    tracks, around = defaultdict(list), defaultdict(list)
    for record in (r for r in records if r["ph"] != "M"):
        track = record["pid"], record["tid"]
        start = round(record["ts"] * 1000)
        end = start + round(record.get("dur", 0) * 1000)
        around[track] = [other for other in around[track] if other > start]
        assert start >= 0 and all(end <= other for other in around[track])
        around[track].append(end)
        tracks[names[record["pid"], 0], names[track]].append(record)
    return tracks


def test_a_block_records_its_builds_and_launches(device, cache, tmp_path):
    x = device.array([0] * 4, "float32")
    with rtcx.timeline() as timeline, nvtx.range("work"):
        add = rtcx.compile(ADD, name="adder", cache=cache).add
        rtcx.compile(ADD, name="adder", cache=cache)
        for _ in range(3):
            add[1, 4](x)
    add[1, 4](x)
    work, *inside = timeline.events
    assert all(work.start <= e.start and e.start + e.seconds <= work.start + work.seconds for e in inside)
    assert {event.kind for event in inside} == {"compile", "link", "cache", "load", "launch"}
    assert [event.name for event in of_kind(timeline, "compile")] == ["adder"]
    assert [e.details["result"] for e in inside if e.note == "lookup"].count("memory") == 1
    launches, on_gpu = of_kind(timeline, "launch"), device.name == "gpu"
    assert [(e.name, e.details["grid"], e.details["block"]) for e in launches] == [("add", (1, 1, 1), (4, 1, 1))] * 3
    assert [event.gpu_seconds is not None for event in launches] == [on_gpu] * 3

    tracks = saved(timeline, tmp_path)
    assert {"work", "compile adder", "link adder"} <= {record["name"] for record in tracks["Host", "MainThread"]}
    assert len(tracks["GPU 0", "default stream"]) == 3 * on_gpu
    assert bool(re.search(r"run +add .* GPU +× 3", repr(timeline))) == on_gpu
    for shown in (repr(timeline), timeline._repr_html_()):
        assert ("The simulator runs on the CPU" in shown) != on_gpu


def test_it_can_be_asked_for_afterwards(device):
    name = f"afterwards_{device.name}"
    kernel = rtcx.compile(ADD.replace("add", name), name=name, cache=False)[name]
    kernel[1, 1](device.array([0], "float32"))
    with pytest.raises(rtcx.CompileError):
        rtcx.compile("wrong", name=name)
    timeline = rtcx.timeline()
    nvtx.mark(name)
    mine = [event for event in timeline.events if event.name == name and event.kind != "cache" and not event.note]
    assert [event.details for event in mine if event.kind == "compile"] == [{}, {"error": "CompileError"}]
    assert [e.gpu_seconds for e in of_kind(timeline, "launch") if e.name == name] == [None]
    assert "mark" not in {event.kind for event in mine}


def test_a_notebook_shows_a_section_for_each_cell(run_python, tmp_path):
    script = """
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        for cell in [
            "%load_ext rtcx_lab\\nimport rtcx_lab as rtcx\\nt = rtcx.timeline().start()",
            "%%cuda_fragment op --quiet\\n__device__ float op(float x) { return x; }",
            "unrelated = 1",
            "with rtcx.nvtx.range('mine'): pass",
            "t.stop();",
        ]:
            shell.run_cell(cell, store_history=True).raise_error()
        for timeline in (shell.ev("t"), shell.ev("rtcx.timeline()")):
            forms, _ = shell.display_formatter.format(timeline, include=["text/plain"])
            print(forms["text/plain"])
    """
    shown = run_python(script, env={"IPYTHONDIR": str(tmp_path)}).stdout
    sections = re.findall(r"^(cell \d+)  [\d.]+ .?s  (.*)", shown, re.MULTILINE)
    assert sections == [("cell 2", "%%cuda_fragment op --quiet"), ("cell 4", "with rtcx.nvtx.range('mine'): pass")] * 2


def test_overlapping_ranges_get_tracks_of_their_own(tmp_path):
    with rtcx.timeline() as timeline:
        first, second = nvtx.start_range("first"), nvtx.start_range("second", payload=[float("nan")])
        with nvtx.range("nested"):
            nvtx.end_range(first)
        thread = threading.Thread(target=nvtx.mark, args=("elsewhere",), name="worker")
        thread.start()
        thread.join()
    nvtx.end_range(second)
    tracks = saved(timeline, tmp_path)
    assert {track: [record["name"] for record in records] for (_, track), records in tracks.items()} == {
        "overlapping ranges 1": ["first"],
        "overlapping ranges 2": ["second"],
        "MainThread": ["nested"],
        "worker": ["elsewhere"],
    }
    assert tracks["Host", "overlapping ranges 2"][0]["args"] == {"open": True, "payload": ["nan"]}


def test_recordings_nest_and_end_on_an_error():
    with pytest.raises(KeyError), rtcx.timeline() as outer:
        nvtx.mark("a")
        with rtcx.timeline() as inner:
            nvtx.mark("b")
        with pytest.raises(rtcx.RtcxError, match="already recording"):
            outer.start()
        raise KeyError
    nvtx.mark("c")
    assert [[event.name for event in of_kind(t, "mark")] for t in (outer, inner)] == [["a", "b"], ["b"]]


def test_a_recording_that_is_dropped_stops():
    rtcx.timeline().start()
    gc.collect()
    assert ranges.recordings == ()


def test_a_large_recording_is_bounded_and_so_is_its_view(monkeypatch):
    monkeypatch.setattr(ranges, "MAX_RECORDED", 3000)
    with rtcx.timeline() as timeline:
        for step in range(3500):
            with nvtx.range(f"step {step % 100}"):
                pass
    assert len(timeline.events) == 3000
    assert "500 more were left out" in repr(timeline) and "and 76 shorter rows" in repr(timeline)
    assert len(timeline._repr_html_()) < 150_000


def test_names_stay_text():
    with rtcx.timeline() as timeline, nvtx.range("<script>\n\x1b", domain='"><img>'):
        pass
    html = timeline._repr_html_()
    assert "&lt;script&gt;" in html and "<script" not in html and "<img" not in html and "<style" not in html
    assert "\x1b" not in repr(timeline)


def test_an_empty_timeline_says_so_and_saves(tmp_path):
    with rtcx.timeline() as timeline:
        pass
    assert "Nothing has been built or launched" in repr(timeline) and not saved(timeline, tmp_path)
    for path in (tmp_path, tmp_path / "missing" / "trace.json", "a\0b"):
        with pytest.raises(rtcx.RtcxError, match="Cannot write"):
            timeline.save(path)


def test_the_manuals_examples_run(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "nvtx.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert examples and all("assert" in example for example in examples)
    for example in examples:
        exec(example, {})


@pytest.mark.gpu
class TestOnTheGpu:
    def test_a_kept_launcher_is_traced_only_while_someone_listens(self):
        x = rtcx.xp.zeros(1, "float32")
        kept = rtcx.compile(ADD.replace("add", "kept")).kept[1, 1]

        def noted(launches):
            for _ in range(launches):
                kept(x)
            return [event for event in of_kind(rtcx.timeline(), "launch") if event.name == "kept"]

        first = noted(100)
        assert len(first) == ranges.FIRST_LAUNCHES and first[-1].details["more_followed"]
        with rtcx.timeline() as timeline:
            for _ in range(100):
                kept(x)
        assert [event.gpu_seconds > 0 for event in timeline.events] == [True] * 100
        assert len(noted(100)) == 100 + 2 * ranges.FIRST_LAUNCHES and x[0] == 300

    def test_gpu_times_are_the_kernels_own_and_lie_on_the_hosts_clock(self, tmp_path):
        pause, stream = rtcx.compile(SLEEP).pause, rtcx.xp.cuda.Stream(non_blocking=True)
        pause[1, 1, 0, stream](0)
        pause[1, 1, 0, stream](200_000_000)  # from before the recording, which must queue behind it
        with rtcx.timeline() as timeline:
            for _ in range(3):
                pause[1, 1, 0, stream](20_000_000)
        launches = timeline.events
        assert all(event.gpu_seconds >= 0.0199 for event in launches) and launches[0].gpu_start > 0.05
        assert launches[1].gpu_start >= launches[0].gpu_start + 0.0199
        assert len(saved(timeline, tmp_path)["GPU 0", f"stream {stream.ptr:#x}"]) == 3

    def test_a_graph_can_be_captured_while_recording(self):
        x, add, stream = rtcx.xp.zeros(1, "float32"), rtcx.compile(ADD).add, rtcx.xp.cuda.Stream(non_blocking=True)
        rtcx.xp.cuda.Device().synchronize()
        with stream, rtcx.timeline() as timeline:
            add[1, 1](x)
            stream.begin_capture()
            add[1, 1](x)
            assert "captured" in repr(timeline)
            graph = stream.end_capture()
        graph.launch(stream)
        stream.synchronize()
        assert [(e.note, e.gpu_seconds is None) for e in of_kind(timeline, "launch")] == [
            ("", False),
            ("captured", True),
        ]
        assert x[0] == 2

    def test_a_fault_leaves_the_timeline_readable(self, run_python):
        script = """
            import rtcx_lab as rtcx
            crash = rtcx.compile("__global__ void crash(int* p) { *p = 1; }").crash
            with rtcx.timeline() as timeline:
                crash[1, 1](None)
            print(timeline)
            try:
                rtcx.synchronize()
            except rtcx.KernelFault as fault:
                print(fault)
        """
        shown = run_python(script).stdout
        assert "1 of 1 launches have no GPU time" in shown and "Kernel crash accessed an illegal address" in shown
