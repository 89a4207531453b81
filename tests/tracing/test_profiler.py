"""What a profiler sees, through a real injection library."""

import rtcx_lab as rtcx

BUILD_AND_LAUNCH = """
    OP = "__device__ float op(float x) { return x + 1; }"
    BODY = "__device__ float op(float); __global__ void apply(float* x) { x[0] = op(x[0]); }"
    prog = rtcx.link([rtcx.compile(OP, name="op"), rtcx.compile(BODY, name="body")], name="prog")
    rtcx.compile(OP, name="op")
    x = rtcx.xp.zeros(1, "float32")
    kept = prog.apply[1, 1]
    for _ in range(40):
        kept(x)
    assert x[0] == 40
"""


def test_each_step_is_a_named_range_in_the_rtcx_domain(device, profile):
    seen = profile(
        BUILD_AND_LAUNCH
        + """
    import threading
    thread = threading.Thread(target=kept, args=(x,))
    thread.start()
    thread.join()
    try:
        rtcx.compile("not C++", name="broken")
    except rtcx.CompileError:
        pass
    """,
        RTCX_DEVICE=rtcx.settings.device,
    )
    assert seen.domains == ["rtcx"] and {item.domain for item in seen.ranges} == {"rtcx"}
    assert all(item.message.startswith(f"{item.category} ") for item in seen.ranges)
    on_gpu = device.name == "gpu"
    loads = ["load prog", "load apply (kernel)"] if on_gpu else ["load apply (simulated)"]
    steps = ["compile op", "cache op (store)", "compile body", "link prog", *loads, "compile broken"]
    assert [seen[step].opened for step in steps] == sorted(seen[step].opened for step in steps)
    assert len(seen.all("cache op (lookup)")) == 2
    assert len(seen.all("launch apply" if on_gpu else "launch apply (simulated)")) == 41
    assert len(seen.registered) == len(set(seen.registered))


def test_a_cell_has_a_range_only_if_it_uses_them(device, profile):
    seen = profile(
        """
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.user_ns["rtcx"] = rtcx
        for cell in [
            "%load_ext rtcx_lab\\nrtcx.nvtx.mark('loaded', domain='rtcx')",
            "import threading; x = rtcx.xp.zeros(1, 'float32')",
            "%%cuda_fragment f --quiet\\n__global__ void k(float* x) { x[0] += 1; }",
            "kept = f.k[1, 1]\\nfor _ in range(20): kept(x)",
            "kept(x)\\n1 / 0",
            "%%capture\\nrtcx.nvtx.mark('captured', domain='rtcx')",
            "t = threading.Thread(target=rtcx.nvtx.mark, args=('elsewhere',)); t.start(); t.join()",
            "rtcx.nvtx.mark('before')\\n%reload_ext rtcx_lab\\nrtcx.nvtx.mark('after')",
            "%unload_ext rtcx_lab",
            "rtcx.nvtx.mark('unloaded', domain='rtcx')",
        ]:
            shell.run_cell(cell, store_history=True)
            shell.run_cell("")
        """,
        RTCX_DEVICE=rtcx.settings.device,
    )
    cells = [item.message for item in seen.ranges if item.category == "cell"]
    assert cells == [f"cell {number}" for number in (1, 3, 4, 5, 6, 7, 8, 8)]
    launches = [item.parent.message for item in seen.ranges if item.category == "launch"]
    assert launches == ["cell 4"] * 20 + ["cell 5"]
    for inner, cell in {"loaded": "cell 1", "compile f": "cell 3", "captured": "cell 6"}.items():
        assert seen[inner].parent is seen[cell]
    assert seen["cell 7"].holds(seen["elsewhere"])
    assert seen["unloaded"].parent is None


def test_users_ranges_arrive_with_their_attributes(profile):
    seen = profile("""
        import numpy as np
        nvtx = rtcx.nvtx
        with nvtx.range("outer", domain="mine", color="red", category="io", payload=-7):
            with nvtx.range("größe 大", domain="mine", color="#76b900", category=9, payload=np.float32(0.5)):
                nvtx.mark("a\\0b\\ud800", domain="other", color=0xFF123456, payload=np.arange(3))

        @nvtx.range()
        def fails():
            raise KeyError

        try:
            fails()
        except KeyError:
            nvtx.mark("afterwards")
    """)
    outer, inner, mark = seen["outer"], seen["größe 大"], seen["a\\0b\\ud800"]
    assert (outer.domain, outer.color & 0xFFFFFF, outer.category, outer.payload) == ("mine", 0xFF0000, "io", -7)
    assert (inner.parent, inner.color, inner.category, inner.payload) == (outer, 0xFF76B900, 9, 0.5)
    assert (mark.how, mark.domain, mark.color, mark.payload) == ("mark", "other", 0xFF123456, "[]")
    assert seen["fails"].domain == "" and seen["afterwards"].parent is None
    assert seen.domains == ["mine", "other"]


def test_ranges_that_interleave_or_cross_threads_close_as_themselves(profile):
    seen = profile("""
        import asyncio, threading
        nvtx = rtcx.nvtx

        started = nvtx.start_range("crossing")
        thread = threading.Thread(target=nvtx.end_range, args=(started,))
        thread.start()
        thread.join()
        nvtx.end_range(started)

        shared, barrier = nvtx.range("shared"), threading.Barrier(4)
        def work():
            with shared, shared:
                barrier.wait()
        threads = [threading.Thread(target=work) for _ in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]

        @nvtx.range
        def numbers():
            yield 1
        paused = numbers()
        with nvtx.range("consumer"):
            next(paused)
        paused.close()

        async def task(name, steps):
            with nvtx.range(name):
                for _ in range(steps):
                    await asyncio.sleep(0)
        async def main():
            await asyncio.gather(task("short", 1), task("long", 3))
        asyncio.run(main())
    """)
    assert seen["crossing"].how == "start" and seen["crossing"].closing_thread != seen["crossing"].thread
    assert len(seen.all("shared")) == 8 and len({item.thread for item in seen.all("shared")}) == 4
    assert seen["numbers"].opened < seen["consumer"].closed < seen["numbers"].closed
    assert seen["short"].opened < seen["long"].opened < seen["short"].closed < seen["long"].closed


def test_endless_different_messages_do_not_fill_the_memory(profile):
    seen = profile("""
        from rtcx_lab.tracing import profiler
        profiler.MAX_NAMES = 10
        for step in [*range(50), 3]:
            rtcx.nvtx.mark(f"step {step}", category=f"category {step}")
    """)
    assert len(seen.ranges) == 51 and len(seen.registered) == 11 and len(seen.all("step 3")) == 2
    assert seen.stderr.count("Put numbers that vary in payload") == 1


def test_nvtx_disable_turns_it_all_off(device, profile):
    seen = profile(
        """
    from IPython.core.interactiveshell import InteractiveShell
    InteractiveShell.instance().run_cell("%load_ext rtcx_lab")
    recording = rtcx.timeline().start()
    """
        + BUILD_AND_LAUNCH
        + """
    with rtcx.nvtx.range("range", domain="mine", color="green"):
        rtcx.nvtx.mark("mark")
    rtcx.nvtx.end_range(rtcx.nvtx.start_range("started"))
    assert rtcx.nvtx.range("decorator")(print) is print
    assert recording.stop().events == rtcx.timeline().events == ()
    print(recording)
    """,
        NVTX_DISABLE="1",
        RTCX_DEVICE=rtcx.settings.device,
    )
    assert seen.calls == 0 and "NVTX_DISABLE is set" in seen.stdout


def test_without_a_profiler_the_package_is_not_even_imported(run_python):
    script = """
        import sys
        import rtcx_lab as rtcx
        with rtcx.nvtx.range("quiet"):
            rtcx.nvtx.mark("quiet", payload=1)
        print(sorted({"nvtx", "numpy"} & set(sys.modules)))
    """
    unset = dict.fromkeys(["NVTX_INJECTION64_PATH", "CUDA_INJECTION64_PATH", "LD_PRELOAD"], "")
    assert run_python(script, env=unset).stdout == "[]\n"
