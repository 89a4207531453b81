"""Options pasted from an nvcc command line."""

import contextlib
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rtcx_lab as rtcx
from rtcx_lab.engine.toolchain.nvcc_options import BY_NAME
from rtcx_lab.engine.toolchain.options import parse_options

SET = "__global__ void k(int* out) { *out = VALUE; }"
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in (("one", 1), ("two", 2), ("a,b", 3)):
        Path(name).mkdir()
        Path(name, "v.h").write_text(f"#define VALUE {value}")


def value_of(holder):
    out = np.zeros(1, "int32")
    holder.k.simulate[1, 1](out)
    return int(out[0])


@needs_nvcc
def test_every_option_in_nvccs_help_is_known():
    text = subprocess.run(["nvcc", "--help"], capture_output=True, text=True, check=True).stdout
    listed = re.findall(r"^--([\w-]+)( \S.*?)?\s+\(-([\w-]+)\)\s*$", text, re.MULTILINE)
    assert len(listed) > 100
    for long, value, short in listed:
        assert BY_NAME[long].takes == BY_NAME[short].takes
        assert not value or BY_NAME[long].takes != "nothing", long


@pytest.mark.parametrize(
    "line",
    [
        "-l curand -lcublas -L/opt/cuda/lib64 -L . -o demo -m64 -t4 -x cu -c -O3 -g",
        "-forward-unknown-to-host-compiler -Wall -Wl,-z,now -fPIC -MD -MT k.o -MF k.o.d -Wno-deprecated-gpu-targets",
        "-Xcompiler -fPIC,-Wall,-O2 -Xcompiler='-pthread -fvisibility=hidden' -Xcompiler -Wl,-rpath,/x -march=native",
        "-ccbin g++-12 --cudart shared -Xlinker -rpath,/x -Xfatbin -compress-all -Werror all-warnings -res-usage",
        "-Xcudafe --diag_suppress=177,--diag_suppress=550 -Xnvlink -v --keep --keep-dir tmp -Ofc 0",
    ],
)
def test_what_cannot_change_device_code_is_dropped(line):
    plain = rtcx.compile(SET, options="-DVALUE=7")
    assert rtcx.compile(SET, options=f"-DVALUE=7 {line}").key == plain.key
    assert rtcx.link(plain, options=line).cubin == rtcx.link(plain).cubin


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("-DA=3,VALUE=A+B,B", 4),
        ("-Xcompiler -DVALUE=5", 5),
        ("-Xcompiler -D -Xcompiler VALUE=5", 5),
        ("-DVALUE=6 --compiler-options '-fPIC -DVALUE=5'", 6),
        ("-DVALUE=_OPENMP/100 -Xcompiler -fopenmp", 2015),
        ("-DVALUE=CUDA_API_PER_THREAD_DEFAULT_STREAM --default-stream per-thread", 1),
        ("'-DVALUE=max(1,L)' '-DL=min(X)' '-DX=8\\,C' -DC=9", 8),
        ("'-DVALUE=max(LIST)' -DLIST=1,2", 2),
        ("-include v.h -Inowhere,two,one", 2),
        ("-include v.h -Ia,b", 3),
        ("-include v.h -isystem one -I two", 2),
        ("-include v.h -isystem=one", 1),
        ("-I one -Xcompiler -Itwo,-include,v.h", 2),
        ("-DVALUE=__CUDA_ARCH__ -gencode arch=compute_75,code=sm_86", 750),
        ("-DVALUE=__CUDA_ARCH__ -arch=compute_86 -code=sm_86,compute_86", 860),
        ("-DVALUE=__cplusplus/100 -Xcompiler -std=gnu++20", 2020),
    ],
)
def test_what_reaches_device_code_is_honoured(line, value):
    assert value_of(rtcx.compile(SET, options=line)) == value


def test_defines_and_include_dirs_are_never_split():
    source = "constexpr int a = 1, b = 2;\n" + SET
    assert value_of(rtcx.compile(source, defines={"VALUE": "max(LIST)", "LIST": "a,b"})) == 2


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("-Xcompiler -fshort-enums", "-fshort-enums"),
        ("-Xcompiler=-fPIC,-fpack-struct=1", "-fpack-struct=1"),
        ("-Xcompiler -fsigned-char,-funsigned-char", "signed-char"),
        ("-Xcompiler '-Wp\\,-DX'", "-Wp"),
        ("-Xcompiler -fwrapv", "-fwrapv"),
        ("-Xcompiler -m32", "-m32"),
        ("-m32", "-m32"),
        ("-x c++", "-x"),
        ("-Xcudafe --diag_suppress=1,--unsigned_chars", "-Xcudafe"),
        ("-Xnvlink --maxrregcount=8", "-Xnvlink"),
        ("-Xcicc -O0", "-Xcicc"),
        ("-Ofc max", "-Ofc"),
        ("-ptx", 'output="ptx"'),
        ("-E", "-E"),
        ("--sanitize memcheck", "--sanitize"),
        ("-gencode sm_80", "-gencode"),
        ("-code=sm_80", "-code"),
        ("nvcc -O3", "leave out nvcc"),
        ("-O3 k.cu", "k.cu is not an option"),
        ("-optf missing.rsp", "missing.rsp"),
    ],
)
def test_the_rest_is_refused_by_name(line, named):
    with pytest.raises(rtcx.CompileError, match=re.escape(named)):
        rtcx.compile(SET, options=line)


@pytest.mark.parametrize(("line", "macro"), [("-O3", "__OPTIMIZE__"), ("-Xcompiler -march=native", "__AVX2__")])
def test_a_test_of_a_macro_that_a_host_option_sets_is_refused(line, macro):
    source = f"#ifdef {macro}\n#define VALUE 1\n#endif\n{SET}"
    with pytest.raises(rtcx.CompileError, match=f"pass -D{macro}"):
        rtcx.compile(source, options=line)
    assert value_of(rtcx.compile(source, options=f"-D{macro}")) == 1


def test_of_several_targets_one_that_the_device_runs_is_built():
    line = "-DVALUE=1 " + " ".join(f"-gencode arch=compute_{n},code=sm_{n}" for n in (35, 75, 121))
    assert rtcx.compile(SET, options=line).arch == "sm_75"
    assert rtcx.compile(SET, options=line, arch=121).arch == "sm_121"
    with pytest.raises(rtcx.CompileError, match="Two targets"):
        rtcx.compile(SET, options=line, arch=90)


def test_options_files_are_read():
    Path("my options.rsp").write_text('-I"two"\n--options-file more.rsp\n', "utf-8-sig", newline="\r\n")
    Path("more.rsp").write_text("-include\tv.h")
    assert value_of(rtcx.compile(SET, options=["--options-file", "my options.rsp"])) == 2
    Path("more.rsp").write_text("-optf more.rsp")
    with pytest.raises(rtcx.CompileError, match="name itself"):
        rtcx.compile(SET, options="-optf more.rsp")


def test_another_toolkits_system_folder_does_not_replace_the_compilers_headers():
    Path("one/cuda_runtime.h").touch()
    Path("one/cuda_fp16.h").write_text("#error another release")
    assert value_of(rtcx.compile("#include <cuda_fp16.h>\n" + SET, options="-isystem one -DVALUE=sizeof(half)")) == 2


def test_a_cell_takes_them_too(notebook):
    line = "-o demo -rdc true --fmad false -l curand -Xcompiler -DVALUE=5 -gencode arch=compute_75,code=sm_75"
    notebook.run(f"%%cuda_fragment cell {line}\n{SET}")
    notebook.run("%link program cell -o demo -lcuda --fmad false")
    assert (value_of(notebook["program"]), notebook["cell"].arch) == (5, "sm_75")


PIECES = "- -D -I -U -l -O -Xcompiler -Xptxas -gencode -rdc -isystem -fPIC arch= A 1 true , \\ = ( ) < \" ' \0"


@settings(max_examples=300)
@given(st.lists(st.lists(st.sampled_from([*PIECES.split(), " "]), max_size=5).map("".join), max_size=4))
def test_any_words_are_refused_or_read_back_the_same(words):
    options = None
    with contextlib.suppress(rtcx.CompileError):
        options = parse_options(words, "compile")
    if options is not None:
        assert sorted(parse_options(options.words(), "compile").flags()) == sorted(options.flags())
