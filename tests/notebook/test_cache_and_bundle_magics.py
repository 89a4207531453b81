import rtcx_lab as rtcx

BODY = '%%cuda_fragment body -I"my k.rtcx"\n#include "api.h"\n__global__ void k(int* out) { *out = op() + EXTRA; }'


def write_bundle(value, extra):
    op = rtcx.compile(f"__device__ int op() {{ return {value}; }}", name="op")
    rtcx.Bundle.write("my k.rtcx", [op], {"api.h": f"__device__ int op();\n#define EXTRA {extra}"})


def test_cells_use_a_bundle_and_follow_its_file(device, notebook):
    write_bundle(10, 1)
    notebook.run(BODY)
    notebook.run("%%link prog\nbody\nmy k.rtcx:op")
    launch = "out = xp.zeros(1, 'int32'); prog.k[1, 1](out); print(out[0])"
    assert notebook.run(launch) == "11\n"
    write_bundle(20, 2)
    assert notebook.run(launch) == "22\n"
    assert "It has: op" in str(notebook.fail("%link prog body \"'my k.rtcx:po'\"")[0])


def test_live_fragments_can_be_saved(notebook):
    notebook.run("%%cuda_fragment live\n__global__ void k() {}")
    notebook.run("live.save('one.rtcx'); rtcx.Bundle.write('many.rtcx', [live])")
    assert rtcx.load("one.rtcx").data == rtcx.load("many.rtcx").data == notebook["live"].data


def test_the_cache_magic(notebook, tmp_path, monkeypatch):
    monkeypatch.setattr(rtcx.settings, "cache_dir", str(tmp_path / "cache"))
    cell = "%%cuda_fragment op\n__device__ int op() { return 1; }"
    notebook.run(cell)
    rtcx.cache.clear(disk=False)
    assert notebook.run("%cuda_cache preload") == "Read 1 entry into memory.\n"
    assert "from the memory cache" in notebook.run(cell)
    assert ["fragments", "1", "1", "0", "1"] in [line.split() for line in notebook.run("%cuda_cache").splitlines()]
    assert notebook.run("%cuda_cache clear").startswith("Cleared 1 entry")
    assert "evicted or cleared" in notebook.run(cell)
    assert "%cuda_cache clear" in str(notebook.fail("%cuda_cache clean")[0])
