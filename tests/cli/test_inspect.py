import io
import json
from pathlib import Path

import pytest

import rtcx_lab as rtcx

TILE = "__global__ void tile(float* x) { __shared__ float s[SIZE]; s[threadIdx.x] = *x; __syncthreads(); *x = s[1]; }"
BODY = "__device__ float op(float);\n__global__ void apply(float* x) { *x = op(*x); }"


@pytest.fixture
def inspect(command):
    tiles = [rtcx.compile(TILE, name="tile", arch=arch, defines={"SIZE": 64}) for arch in (80, 90)]
    rtcx.Bundle.write("k.rtcx", [*tiles, rtcx.compile(BODY, name="body", arch=80)], {"api.h": ""})
    return lambda *words, **expected: command("inspect", *words, **expected)


def test_a_bundle_shows_each_fragment_and_its_resources(inspect):
    text = inspect("k.rtcx").out
    for part in (
        "tile · sm_80 · ltoir",
        "tile · sm_90",
        "needs     float op(float)",
        "--link FILE",
        "  256  ",
        "api.h",
    ):
        assert part in text
    body, tile = json.loads(inspect("k.rtcx", "--json", "--arch", "89").out)["fragments"]
    kernel = rtcx.link("k.rtcx:tile", arch=89).tile
    assert (body["needs"], body["kernels"], tile["target"]) == (["float op(float)"], [], "sm_89")
    assert tile["kernels"] == [
        {
            "name": "tile",
            "params": [{"name": "x", "type": "float*", "size": 8, "offset": 0}],
            "registers": kernel.registers,
            "shared_bytes": kernel.shared_bytes,
            "stack_bytes": 0,
            "spill_bytes": 0,
        }
    ]


def test_ptx_and_sass(inspect):
    assert ".extern .func" in inspect("k.rtcx:body", "--ptx").out
    assert "--link FILE" in inspect("k.rtcx:body", "--sass", status=1).err
    Path("op.cu").write_text("__device__ float op(float x) { return x * x; }")
    assert "FMUL" in inspect("k.rtcx:body", "--sass", "--link", "op.cu").out
    assert "mul.f32" in json.loads(inspect("op.cu", "--ptx", "--json").out)["fragments"][0]["ptx"]


def test_sources_and_compiled_files(inspect):
    Path("tile.cu").write_text(TILE)
    assert "  128  " in inspect("tile.cu", "-DSIZE=32", "-arch=sm_80").out
    Path("tile.cubin").write_bytes(rtcx.link("k.rtcx:tile", arch=80).cubin)
    assert "  256  " in inspect("tile.cubin").out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("no.rtcx", "Cannot read"),
        ("k.rtcx:no", "It has: body, tile"),
        ("k.rtcx --arch x", "one target"),
        ("k.rtcx --jsn", "--jsn"),
    ],
)
def test_bad_input_is_named(inspect, words, message):
    assert message in inspect(*words.split(), status=1).err


def test_an_ascii_only_output_gets_escapes(inspect, monkeypatch):
    output = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", output)
        inspect("k.rtcx")
    assert rb"tile \xb7 sm_80" in output.buffer.getvalue()
