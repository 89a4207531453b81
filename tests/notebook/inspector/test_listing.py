import pytest

import rtcx_lab as rtcx
from rtcx_lab.api.handles import record_of
from rtcx_lab.engine.linker.image import ptx_modules, sass
from rtcx_lab.engine.toolchain import tools
from rtcx_lab.notebook.widgets.inspector import Inspector
from rtcx_lab.views.inspector.colouring import coloured_source, plain_text


def places_of(rows, opcode):
    return {tuple(places) for text, places in rows if opcode in text}


def test_inlined_code_is_tied_to_its_own_fragment_and_to_its_call(prog, ask, instructions):
    listing = ask(Inspector(prog.reduce), "listing")
    assert places_of(instructions(listing, "sass"), "FMNMX") == {("op:3", "body:14")}
    assert places_of(instructions(listing, "ptx"), "max.f32") == {("op:3", "body:14")}
    assert places_of(instructions(listing, "sass"), "LDG") == {("body:8",)}


def test_a_listing_has_the_functions_that_the_kernel_calls_and_no_other_kernel(prog, ask):
    listing = ask(Inspector(prog.reduce), "listing")
    for pane in listing["ptx"], listing["sass"]:
        headings = [plain_text(text) for text, kind in zip(pane["text"], pane["kind"], strict=True) if kind == "f"]
        assert headings == ["reduce(float const*, float*, int)", "finish(float, int)"]
        assert all(meaning for _, _, meaning in pane["opcodes"][1:])


def test_nothing_is_made_until_it_is_asked_for(cache, ask):
    library = rtcx.link(rtcx.compile("__global__ void k(int* x) { *x = 7; }", cache=cache), cache=cache)
    inspector = Inspector(library)
    ask(inspector, "occupancy", option=0)
    assert not {sass, ptx_modules} & record_of(library).views.keys()
    ask(inspector, "listing")
    assert {sass, ptx_modules} <= record_of(library).views.keys()


def test_another_target_is_compiled_again_and_is_not_counted_as_a_build(prog, ask, instructions):
    inspector, before = Inspector(prog.clear), rtcx.cache.stats()
    assert {"sm_75", "sm_80", "sm_90"} <= set(inspector.overview["targets"])
    # 750.0 and 800.0, as the bits of floats.
    for target, bits in ("sm_75", "0x443b8000"), ("sm_80", "0x44480000"):
        assert any(bits in text for text, _ in instructions(ask(inspector, "listing", target=target), "sass"))
    assert rtcx.cache.stats().fragments == before.fragments and rtcx.cache.stats().libraries == before.libraries


def test_a_fragment_with_needs_or_no_kernel_shows_its_code_before_the_link(op, body, ask, instructions):
    listing = ask(Inspector(body), "listing", "reduce")
    assert "before any link" in listing["note"]
    assert ("body:14",) in places_of(instructions(listing, "sass"), "CALL")
    assert any(text.startswith("call.uni") and "_Z2opff" in text for text, _ in instructions(listing, "ptx"))
    inspector = Inspector(op)
    assert [item["label"] for item in inspector.overview["functions"]] == ["op", "finish", "same", "unused"]
    assert places_of(instructions(ask(inspector, "listing"), "sass"), "FMNMX") == {("op:3",)}


def test_a_fragment_that_does_not_link_says_why(ask):
    source = "__global__ void k(int* x) { __shared__ volatile int s[99999]; s[*x] = 1; *x = s[x[1]]; }"
    assert "too much shared" in ask(Inspector(rtcx.compile(source, arch=80)), "listing")["note"]


def test_templates_and_overloads(ask):
    template = rtcx.compile("template <int N> __global__ void k(int* x) { *x = N; }", name="t")
    assert 't["k<...>"]' in ask(Inspector(template), "listing")["problem"]
    assert Inspector(template["k<3>"]).overview["function"] == "k<3>"
    both = rtcx.compile("__global__ void k(int* x) { *x = 1; }\n__global__ void k(float* x) { *x = 1; }")
    assert [item["label"] for item in Inspector(both.k).overview["functions"]] == ["k(float*)", "k(int*)"]


def test_a_bundle_has_lines_and_no_source(op, body, tmp_path, ask, instructions):
    rtcx.Bundle.write(tmp_path / "op.rtcx", [op])
    shipped = rtcx.Bundle.open(tmp_path / "op.rtcx").fragment("op", 80)
    listing = ask(Inspector(rtcx.link([shipped, body], arch=80).reduce), "listing")
    assert places_of(instructions(listing, "sass"), "FMNMX") == {("op:3", "body:14")}
    assert {file["name"]: file["source"] for file in listing["files"]} == {"body": 0, "op": None}
    alone = ask(Inspector(shipped), "listing")
    assert "only with a link" in alone["sass"]["problem"] and instructions(alone, "ptx")


def test_an_input_with_no_ptx_leaves_the_sass(text_of, body, tmp_path, ask, instructions):
    cubin = rtcx.compile(text_of("op"), name="op", arch=80, output="cubin", options="-rdc=true")
    (tmp_path / "op.cubin").write_bytes(cubin.data)
    listing = ask(Inspector(rtcx.link([tmp_path / "op.cubin", body], arch=80).reduce), "listing")
    assert "op.cubin has none" in listing["ptx"]["problem"]
    assert places_of(instructions(listing, "sass"), "FMNMX") == {("op.cu:3",)}


def test_without_nvdisasm_it_says_so_and_shows_the_ptx(cache, monkeypatch, tmp_path, ask, instructions):
    inspector = Inspector(rtcx.compile("__global__ void k(int* x) { *x = 8; }", cache=cache))
    monkeypatch.setattr(tools, "find_tool", lambda name: None)
    monkeypatch.setenv("PATH", str(tmp_path))
    listing = ask(inspector, "listing")
    assert listing["sass"] == {"problem": "SASS needs nvdisasm. Install it with: pip install nvidia-cuda-nvdisasm"}
    assert instructions(listing, "ptx") and ask(inspector, "resources")["mix"]["language"] == "ptx"
    assert "needs nvdisasm" in inspector.as_text() and "st.global" in inspector.as_text()


def test_files_are_shown_as_they_were_compiled(tmp_path, ask, instructions):
    folder = tmp_path / "dossier é 漢"
    folder.mkdir()
    (folder / "square.cuh").write_bytes(
        b"\xef\xbb\xbf__device__ inline int square(int x) {\r\n\treturn x * x;\r\n}\r\n"
    )
    (folder / "k.cu").write_text('#include "square.cuh"\n\n__global__ void k(int* x) { *x = square(*x); }')
    inspector = Inspector(rtcx.compile(folder / "k.cu"))
    (folder / "square.cuh").write_text("// edited since")
    listing = ask(inspector, "listing")
    for language in "ptx", "sass":
        assert ["square.cuh:2", "k:3"] in [places for _, places in instructions(listing, language)]
    (header,) = (file for file in listing["files"] if file["name"] == "square.cuh")
    assert plain_text(ask(inspector, "sources")["files"][header["source"]]["lines"][1]) == "    return x * x;"


def test_a_template_that_inlines_itself_gives_short_chains(ask, instructions):
    source = """
    template <int N> __device__ float f(float x, int i) {
      if constexpr (N == 1) return fminf(x * x, i);
      else return f<N / 2>(f<N / 2>(x, i), i + N / 2);
    }
    __global__ void k(float* x) { *x = f<256>(*x, 1); }"""
    kernel = rtcx.compile(source, name="r").k
    listing = ask(Inspector(kernel), "listing")
    for language, opcode in ("ptx", "min.f32"), ("sass", "FMNMX"):
        assert places_of(instructions(listing, language), opcode) == {("r:3", "r:4", "r:6")}
    assert kernel.sass.count("//## File") < 5 * len(instructions(listing, "sass"))


def test_two_fragments_of_one_name_keep_their_own_sources(text_of, ask):
    library = rtcx.link([rtcx.compile(text_of(name), name="twin", arch=80) for name in ("op", "body")], arch=80)
    assert [file["source"] for file in ask(Inspector(library.reduce), "listing")["files"]] == [1, 0]


def test_source_is_coloured_as_cuda_and_keeps_its_text():
    lines = ["template <class T> __global__ void k() {", "/* one", "two */ threadIdx.x; // 😀 \\", "", "#define A 1"]
    coloured = coloured_source(lines)
    assert list(map(plain_text, coloured)) == lines
    assert {"ktemplate", "k__global__"} <= set(coloured[0].split("\t"))
    assert coloured[2].startswith("ctwo */\t") and "bthreadIdx" in coloured[2]


@pytest.mark.parametrize(
    ("arguments", "message"), [({"other": 3}, "not int"), ({"view": "sass"}, "Its views: listing, resources")]
)
def test_bad_arguments(prog, arguments, message):
    with pytest.raises(rtcx.RtcxError, match=message):
        Inspector(prog, **arguments)
