import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import rtcx_lab as rtcx
from rtcx_lab.engine.cache.cache import NO_CACHE
from rtcx_lab.engine.toolchain.discovery import toolchain

KERNELS = Path(__file__).parents[2] / "kernels"
OP = "__device__ float op(float x) { return x * x; }"
BODY = "__device__ float op(float);\n__global__ void apply(float* x) { x[threadIdx.x] = op(x[threadIdx.x]); }"
OTHER = "__global__ void other(float* x) { *x = 1; }"
needs_nvcc = pytest.mark.usefixtures("linkable_nvcc")


@pytest.fixture(scope="module")
def linkable_nvcc():
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc on the PATH")
    about = subprocess.run(["nvcc", "--version"], capture_output=True, text=True, check=True).stdout
    release = tuple(map(int, re.search(r"release (\d+)\.(\d+)", about).groups()))
    linker = toolchain(NO_CACHE).linker
    if release[0] != linker.release[0] or release > linker.release[:2]:
        pytest.skip(f"nvJitLink {linker.version} cannot link the output of nvcc {release[0]}.{release[1]}")


def applied(device, library):
    x = device.array([1, 2, 3], "float32")
    library.apply[1, 3](x)
    return x.tolist()


def instructions(kernel):
    return re.findall(r"/\*[0-9a-f]{4}\*/\s+(.*?) ?;", kernel.sass)


def test_fragments_link_in_any_order_and_are_inlined(device):
    op, body = rtcx.compile(OP), rtcx.compile(BODY)
    library = rtcx.link([body, op])
    assert applied(device, library) == [1, 4, 9]
    assert instructions(library.apply) == instructions(rtcx.compile(f"{OP}\n{BODY}", output="cubin").apply)
    assert rtcx.link([op, body, op]).cubin == library.cubin


def test_a_cub_kernel_takes_its_operator_from_another_fragment(device):
    body = rtcx.compile(KERNELS / "block_reduce.cu")
    x, out = device.array(np.arange(256), "float32"), device.array([0, 0], "float32")
    for operator, expected in (("a + b", [8128, 24512]), ("fmaxf(a, b)", [127, 255])):
        op = rtcx.compile(f"__device__ float op(float a, float b) {{ return {operator}; }}")
        rtcx.link([body, op]).reduce[2, 128](x, out)
        assert out.tolist() == expected


@pytest.mark.parametrize("output", ["ltoir", "ptx", "cubin", "fatbin"])
def test_every_kind_of_fragment_links_with_lto_ir(device, output):
    op = rtcx.compile(OP, output=output, options=["-rdc=true"])
    assert applied(device, rtcx.link([op, rtcx.compile(BODY)])) == [1, 4, 9]


@pytest.mark.parametrize("output", ["ltoir", "ptx", "fatbin"])
def test_files_link_by_their_contents(device, tmp_path, output):
    path = tmp_path / f"my op é.{output}"
    for operator, expected in (("x * x", [1, 4, 9]), ("x + x", [2, 4, 6])):
        path.write_bytes(rtcx.compile(OP.replace("x * x", operator), output=output, options=["-dc"]).data)
        assert applied(device, rtcx.link([rtcx.compile(BODY), path])) == expected


def test_ptx_saved_on_windows_links(tmp_path):
    path = tmp_path / "op.ptx"
    path.write_bytes(rtcx.compile(OP).ptx.replace("\n", "\r\n").encode("utf-8-sig"))
    assert list(rtcx.link([rtcx.compile(BODY), str(path)]).kernels) == ["apply"]


@needs_nvcc
@pytest.mark.parametrize(
    ("suffix", "flags"),
    [
        (".o", "-dc"),
        (".o", "-dc -dlto"),
        (".o", "-dc --compress-mode=speed"),
        (".a", "-lib -rdc=true"),
        (".fatbin", "-fatbin -rdc=true"),
        (".ltoir", "-ltoir -dlto -rdc=true"),
        (".ptx", "-ptx -rdc=true"),
        (".cubin", "-cubin -rdc=true"),
    ],
)
def test_nvcc_output_links_and_keeps_its_kernels(tmp_path, suffix, flags):
    body = rtcx.compile(BODY)
    library = rtcx.link([body, nvcc(tmp_path, f"{OP}\n{OTHER}", flags, suffix, body.arch)])
    assert list(library.kernels) == ["apply", "other"]
    assert library.other.params[0].type == "float*"
    if rtcx.xp is not np or suffix != ".cubin":
        x = rtcx.xp.full(2, 3, "float32")
        library.apply[1, 2](x)
        assert x.tolist() == [9, 9]


@needs_nvcc
@pytest.mark.parametrize(("suffix", "flags"), [(".o", "-c"), (".fatbin", "-fatbin")])
def test_whole_program_nvcc_output_keeps_its_kernels(tmp_path, suffix, flags):
    whole = rtcx.compile(f"{OP}\n{BODY}")
    path = nvcc(tmp_path, OTHER, flags, suffix, whole.arch)
    assert list(rtcx.link([path]).kernels) == ["other"]
    assert list(rtcx.link([path, whole]).kernels) == ["apply", "other"]


@needs_nvcc
def test_an_archive_keeps_the_kernels_that_nothing_calls(tmp_path):
    whole = rtcx.compile(f"{OP}\n{BODY}")
    archive = nvcc(tmp_path, OTHER, "-lib -rdc=true", ".a", whole.arch)
    assert list(rtcx.link([whole, archive]).kernels) == ["apply", "other"]


def nvcc(folder, source, flags, suffix, arch):
    (folder / "a_source_with_a_long_name.cu").write_text(source)
    path = folder / f"built{suffix}"
    command = ["nvcc", f"-arch={arch}", *flags.split(), "a_source_with_a_long_name.cu", "-o", path]
    subprocess.run(command, cwd=folder, check=True)
    return path


def test_a_finished_cubin_loads_alone_and_links_with_nothing(tmp_path):
    path = tmp_path / "other.cubin"
    path.write_bytes(rtcx.compile(OTHER, output="cubin").data)
    alone = rtcx.link([path])
    assert (alone.cubin, list(alone.kernels)) == (path.read_bytes(), ["other"])
    with pytest.raises(rtcx.LinkError, match=r"other\.cubin has none"):
        _ = alone.ptx
    with pytest.raises(rtcx.LinkError, match=r"other\.cubin is a finished cubin.*-rdc=true"):
        rtcx.link([path, rtcx.compile(OP)])


@pytest.mark.parametrize("options", [["--fmad=false"], ["--use_fast_math"], ["-maxrregcount=32"], ["--ftz=true"]])
def test_code_generation_options_survive_the_link(options):
    source, name = KERNELS / "math_modes.cu", "hungry" if "maxrregcount" in options[0] else "mixed"

    def opcodes(**arguments):
        kernel = rtcx.compile(source, **arguments)[name]
        floating = [re.sub(r"@\S+ ", "", text).split()[0] for text in instructions(kernel)]
        return kernel.registers if name == "hungry" else sorted(op for op in floating if op.startswith(("F", "MUFU")))

    assert opcodes(options=options) == opcodes(options=options, output="cubin") != opcodes()


@pytest.mark.parametrize(
    ("one", "other", "decision"),
    [
        ("--fmad=false", "--fmad=true", "--fmad=false"),
        ("-maxrregcount=32", "-maxrregcount=64", "-maxrregcount=40"),
        ("--use_fast_math", "", "--use_fast_math"),
    ],
)
def test_conflicting_options_name_both_fragments_unless_the_link_decides(one, other, decision):
    fragments = [rtcx.compile(OP, name="op", options=one), rtcx.compile(BODY, name="body", options=other)]
    with pytest.raises(rtcx.LinkError, match=r"'body' has .* but 'op' has"):
        rtcx.link(fragments)
    assert list(rtcx.link(fragments, options=decision).kernels) == ["apply"]


def test_a_stricter_option_on_one_fragment_holds_for_the_link():
    library = rtcx.link([rtcx.compile(OP.replace("x * x", "x * x + 1"), options="--fmad=false"), rtcx.compile(BODY)])
    assert "FMUL" in library.sass and "FFMA" not in library.sass


@pytest.mark.parametrize("output", ["ltoir", "ptx"])
def test_an_undefined_function_is_named_with_its_cell(cases, output):
    with pytest.raises(rtcx.LinkError, match=r"'user' needs activation\(float\)") as caught:
        rtcx.link([rtcx.compile(cases / "23-undefined-function.cu", name="user", output=output)])
    assert (caught.value.diagnostics[0].file, caught.value.diagnostics[0].line) == ("user", 4)


def test_an_undefined_variable_is_an_error_though_the_linker_lets_it_pass():
    with pytest.raises(rtcx.LinkError, match="needs gain"):
        rtcx.link([rtcx.compile("extern __device__ float gain; __global__ void k(float* x) { *x *= gain; }")])


def test_a_duplicate_names_both_fragments():
    with pytest.raises(rtcx.LinkError, match=r"op\(float\) is defined in 'one' and 'two'"):
        rtcx.link([rtcx.compile(OP, name="one"), rtcx.compile(OP, name="two"), rtcx.compile(BODY)])


def test_code_generation_errors_have_demangled_names():
    source = "__global__ void big(int* p) { __shared__ int s[99999]; s[*p] = 1; __syncthreads(); *p = s[3]; }"
    with pytest.raises(rtcx.LinkError, match=r"big\(int\*\)' uses too much shared data"):
        rtcx.link([rtcx.compile(source)])


def test_without_a_gpu_the_target_is_the_highest_inputs(monkeypatch):
    monkeypatch.setattr(rtcx.settings, "device", "cpu")
    fragments = [rtcx.compile(OP, arch=75), rtcx.compile(BODY, arch="sm_89", name="body")]
    assert rtcx.link(fragments).arch == "sm_89"
    with pytest.raises(rtcx.LinkError, match=r"body cannot be linked for sm_80: it was built for sm_89"):
        rtcx.link(fragments, arch=80)


@pytest.mark.parametrize("output", ["ltoir", "ptx", "cubin", "fatbin"])
def test_a_file_cut_short_is_an_error_and_the_next_link_works(tmp_path, output):
    data, body = rtcx.compile(OP, output=output, options=["-dc"]).data, rtcx.compile(BODY)
    for size in (0, 10, len(data) * 2 // 3):
        (tmp_path / "cut").write_bytes(data[:size])
        with pytest.raises(rtcx.LinkError):
            rtcx.link([body, tmp_path / "cut"])
    assert list(rtcx.link([body, rtcx.compile(OP)], cache=False).kernels) == ["apply"]


def test_bad_inputs_are_named(tmp_path):
    (tmp_path / "op.cu").write_text(OP)
    for inputs, message in (
        ([], "1 to 4,096 inputs"),
        (["x.ptx"] * 4097, "not 4,097"),
        (["missing.ptx"], "missing.ptx: No such file"),
        ([tmp_path / "op.cu"], "it is source code"),
    ):
        with pytest.raises(rtcx.LinkError, match=message):
            rtcx.link(inputs)
    with pytest.raises(rtcx.LinkError, match="give it to the fragment"):
        rtcx.link([rtcx.compile(OP)], options=["-DX"])


def test_an_object_built_without_rdc_is_named_beside_the_symbol_it_lacks(tmp_path, linkable_nvcc):
    (tmp_path / "f.cu").write_text("__device__ int f() { return 1; }\n__global__ void j(int* o) { *o = f(); }")
    subprocess.run(["nvcc", "-arch=sm_80", "-c", "f.cu"], cwd=tmp_path, check=True)
    user = rtcx.compile("__device__ int f();\n__global__ void k(int* o) { *o = f(); }")
    with pytest.raises(rtcx.LinkError, match=r"f\.o exports only kernels: it was compiled without -rdc=true"):
        rtcx.link([user, tmp_path / "f.o"])
