import hashlib
import json
import os
import struct
from pathlib import Path

import numpy as np
import pytest
import zstandard

import rtcx_lab as rtcx
from rtcx_lab.api.handles import linked_kernel, record_of
from rtcx_lab.engine.bundles.archive import is_bundle
from rtcx_lab.engine.bundles.reading import BundleReader

VERSION_1 = Path(__file__).parents[1] / "bundles" / "version-1.rtcx"
HEADERS = {"lib/pair.cuh": "#pragma once\nstruct Pair { float a; int b; };\n__device__ float op(Pair);\n"}
BODY = """#include "lib/pair.cuh"
__constant__ float bias;
__global__ void apply(float* out, Pair p) {
  int unused;  // a secret comment
  out[threadIdx.x] = op(p) + bias;
}
"""
OP = '#include "lib/pair.cuh"\n__device__ float op(Pair p) { return p.a * p.b; }'
HEAD = struct.Struct("<8sIII32s")


def body(**options):
    return rtcx.compile(BODY, name="body", headers=HEADERS, **options)


def applied(device, library):
    out = device.array([0], "float32")
    library.globals["bias"] = 0.5
    library.apply[1, 1](out, (2.0, 3))
    return float(out[0])


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "my kernels.rtcx"
    rtcx.Bundle.write(path, [body(arch=arch) for arch in (75, 80, 90, "sm_90a")], HEADERS)
    return path


def take_apart(path):
    """As docs/bundles.md gives the format."""
    content = path.read_bytes()
    end = HEAD.size + HEAD.unpack_from(content)[2]
    index, blobs = json.loads(zstandard.decompress(content[HEAD.size : end])), []
    for row in index["blobs"]:
        blobs.append(content[end : (end := end + row["stored"])])
    return index, blobs


def put_together(path, index, blobs, version=1):
    text = json.dumps(index).encode()
    stored = zstandard.compress(text)
    head = HEAD.pack(b"\x89RTCX\r\n\x1a", version, len(stored), len(text), hashlib.sha256(stored).digest())
    path.write_bytes(b"".join([head, stored, *blobs]))


def test_a_saved_fragment_is_the_same_fragment(tmp_path):
    original = body(options="--fmad=false")
    original.save(tmp_path / "body")
    loaded = rtcx.load(str(tmp_path / "body"))
    assert isinstance(loaded, rtcx.Fragment) and loaded.diagnostics
    for attribute in ("name", "source", "arch", "key", "data", "ptx", "diagnostics", "provides", "needs"):
        assert getattr(loaded, attribute) == getattr(original, attribute)
    for attribute in ("texts", "header_digests", "compiler_version", "source_map", "options"):
        assert getattr(record_of(loaded), attribute) == getattr(record_of(original), attribute)
    assert [(m.name, m.offset) for m in loaded.needs[0].params[0].type.members] == [("a", 0), ("b", 4)]
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "body").read_bytes()
    assert is_bundle(tmp_path / "body") and not is_bundle(__file__) and not is_bundle(tmp_path)
    assert list(rtcx.link([tmp_path / "body", rtcx.compile(OP, headers=HEADERS)]).kernels) == ["apply"]


@pytest.mark.parametrize("output", ["ltoir", "ptx", "cubin", "fatbin"])
def test_every_output_launches_from_a_bundle_with_checked_arguments(device, tmp_path, output):
    whole = rtcx.compile(BODY + OP, name="whole", headers=HEADERS, output=output)
    rtcx.Bundle.write(tmp_path / "k.rtcx", [whole])
    loaded = rtcx.load(tmp_path / "k.rtcx")
    assert applied(device, loaded) == 6.5
    with pytest.raises(rtcx.ArgumentError, match="float32"):
        loaded.apply[1, 1](device.array([0], "float64"), (2.0, 3))


def test_a_bundle_serves_its_headers_and_links_with_a_new_operator(device, path):
    bundle = rtcx.Bundle.open(path)
    by_file = rtcx.link([f"{path}:body", rtcx.compile(OP, include_dirs=path)])
    path.unlink()
    library = rtcx.link([bundle.fragment("body"), rtcx.compile(OP, include_dirs=[bundle])])
    assert applied(device, library) == applied(device, by_file) == 6.5
    with pytest.raises(rtcx.KernelFault, match="body:5"):
        library.apply.simulate[1, 2](np.zeros(1, "float32"), (2.0, 3))


def test_the_abi_check_covers_a_bundles_fragments(path):
    other = rtcx.compile("struct Pair { int b; float a; };\n__device__ float op(Pair p) { return p.a; }")
    with pytest.raises(rtcx.AbiError, match="Pair"):
        rtcx.link([f"{path}:body", other])


def test_a_loaded_kernel_that_syncs_the_grid_launches_cooperatively(tmp_path, cases):
    rtcx.Bundle.write(tmp_path / "k.rtcx", [rtcx.compile(cases / "17-grid-sync.cu")])
    assert [linked_kernel(kernel).syncs_the_grid for kernel in rtcx.load(tmp_path / "k.rtcx").kernels.values()] == [
        True
    ]


def test_only_the_instances_that_were_built_are_there(tmp_path):
    source = "template <class T> __global__ void fill(T* out) { *out = 3; }"
    rtcx.compile(source, instantiate="fill<float>").save(tmp_path / "k.rtcx")
    loaded = rtcx.load(tmp_path / "k.rtcx")
    assert loaded["fill<float>"].params[0].type == "float*"
    with pytest.raises(KeyError, match="ahead of time, without fill<int>"):
        loaded["fill<int>"]


def test_a_folder_before_a_bundle_wins_and_one_after_it_does_not(path, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "pair.cuh").write_text("#error from the folder")
    bundle = rtcx.Bundle.open(path)
    assert rtcx.compile(OP, include_dirs=[bundle, tmp_path]).provides
    with pytest.raises(rtcx.CompileError, match="from the folder"):
        rtcx.compile(OP, include_dirs=[tmp_path, bundle])


def test_the_best_build_for_the_target_is_picked(path, tmp_path, monkeypatch):
    monkeypatch.setattr(rtcx.settings, "device", "cpu")
    bundle = rtcx.Bundle.open(path)
    picks = {None: "sm_80", 75: "sm_75", 89: "sm_80", "sm_90": "sm_90", "sm_90a": "sm_90a", 120: "sm_90"}
    assert {target: bundle.fragment("body", target).arch for target in picks} == picks
    linked = rtcx.link([f"{path}:body", rtcx.compile(OP, arch=90, headers=HEADERS)])
    assert [str(fragment.arch) for fragment in record_of(linked).fragments] == ["sm_90", "sm_90"]
    with pytest.raises(rtcx.BundleError, match="none can serve sm_70"):
        bundle.fragment("body", 70)
    with pytest.raises(KeyError, match="It has: body"):
        bundle.fragment("boddy")
    with pytest.raises(ValueError, match="hopper"):
        bundle.fragment("body", "hopper")

    rtcx.Bundle.write(path, [rtcx.compile("", name="k", arch=86, output="cubin"), rtcx.compile("", name="j", arch=90)])
    bundle = rtcx.Bundle.open(path)
    assert (bundle.names, bundle.fragment("j").arch, bundle.fragment("k", 89).arch) == (("j", "k"), "sm_90", "sm_86")
    with pytest.raises(rtcx.BundleError, match="none can serve sm_90"):
        bundle.fragment("k", 90)
    with pytest.raises(rtcx.BundleError, match=r"2 fragments \(j, k\)"):
        rtcx.load(path)


def test_the_build_for_the_linkers_major_version_is_picked(path):
    index, blobs = take_apart(path)
    index["fragments"] += [{**row, "target": "sm_86", "compiler": "99.0.1"} for row in index["fragments"][:1]]
    put_together(path, index, blobs)
    assert rtcx.Bundle.open(path).fragment("body", 86).arch == "sm_80"


def test_the_same_input_gives_the_same_bytes_and_no_source(path, tmp_path):
    rtcx.cache.clear(disk=False)
    rtcx.Bundle.write(tmp_path / "again", [body(arch=arch) for arch in ("sm_90a", 90, 80, 75, 80)], HEADERS)
    assert (tmp_path / "again").read_bytes() == path.read_bytes()
    assert not any(b"secret comment" in zstandard.decompress(blob) for blob in take_apart(path)[1])
    assert [fragment.request.source for fragment in BundleReader(path).fragments()] == [""] * 4


def test_equal_contents_are_stored_once(tmp_path):
    text = "// " + os.urandom(20_000).hex()
    rtcx.Bundle.write(tmp_path / "k.rtcx", headers={f"{number}.h": text for number in range(20)})
    assert (tmp_path / "k.rtcx").stat().st_size < 25_000


def test_only_what_is_asked_for_is_read(path):
    index, blobs = take_apart(path)
    number = next(row for row in index["fragments"] if row["target"] == "sm_90")["parts"]["code"]
    blobs[number] = bytes(len(blobs[number]))
    put_together(path, index, blobs)
    bundle = rtcx.Bundle.open(path)
    assert bundle.fragment("body", 80).data == body(arch=80).data
    with pytest.raises(rtcx.BundleError, match="checksum"):
        bundle.fragment("body", 90)


def test_any_cut_or_flipped_bit_raises(tmp_path):
    rtcx.compile("__global__ void k() {}").save(path := tmp_path / "k.rtcx")
    content = path.read_bytes()
    for index in [*range(HEAD.size), *range(HEAD.size, len(content), 7)]:
        flipped = content[:index] + bytes([content[index] ^ 1 << index % 8]) + content[index + 1 :]
        for damaged in (flipped, content[:index], content + content[: index + 1]):
            path.write_bytes(damaged)
            with pytest.raises(rtcx.BundleError):
                rtcx.load(path)


@pytest.mark.parametrize("name", ["missing.rtcx", ".", "pipe"])
def test_what_is_no_file_raises(tmp_path, name):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(rtcx.BundleError):
        rtcx.Bundle.open(tmp_path / name)


def test_a_newer_format_says_to_upgrade(path):
    put_together(path, *take_apart(path), version=2)
    with pytest.raises(rtcx.BundleError, match=r"too new.*version 2"):
        rtcx.Bundle.open(path)


@pytest.mark.parametrize("name", ["../up.h", "/etc/up.h", "a/../../up.h", "a\\..\\up.h", "", "a\0.h", "./a.h"])
def test_a_header_name_cannot_lead_outside(path, name):
    with pytest.raises(rtcx.BundleError, match="plain relative path"):
        rtcx.Bundle.write(path, headers={name: ""})
    index, blobs = take_apart(path)
    put_together(path, {**index, "headers": {name: 0}}, blobs)
    with pytest.raises(rtcx.BundleError, match="plain relative path"):
        rtcx.Bundle.open(path)


@pytest.mark.parametrize(("size", "uses", "message"), [(2**30 + 1, 1, "limit"), (2**25, 33, "limit"), (9, 1, "size")])
def test_the_unpacked_size_is_capped(tmp_path, size, uses, message):
    blob = zstandard.compress(b" " * 2**25)
    row = {"stored": len(blob), "size": size, "sha256": hashlib.sha256(blob).hexdigest()}
    headers = {f"{number}.h": 0 for number in range(uses)}
    put_together(path := tmp_path / "k.rtcx", {"blobs": [row], "fragments": [], "headers": headers}, [blob])
    with pytest.raises(rtcx.BundleError, match=message):
        rtcx.compile("", include_dirs=[rtcx.Bundle.open(path)])


@pytest.mark.parametrize("wrong", [None, -1, 10**6, "x", [], {}])
@pytest.mark.parametrize("field", ["target", "output", "compiler", "parts"])
def test_an_index_of_the_wrong_shape_raises(path, field, wrong):
    index, blobs = take_apart(path)
    index["fragments"][0][field] = wrong
    put_together(path, index, blobs)
    with pytest.raises(rtcx.BundleError, match="damaged"):
        BundleReader(path).fragments()


def test_a_refused_write_leaves_the_old_file(path, tmp_path):
    before = path.read_bytes()
    with pytest.raises(rtcx.BundleError, match="Two fragments are named 'body'"):
        rtcx.Bundle.write(path, [body(), body(options="--fmad=false")])
    with pytest.raises(TypeError, match="not a Library"):
        rtcx.Bundle.write(path, [rtcx.link(rtcx.compile(""))])
    with pytest.raises(rtcx.BundleError, match="Cannot write"):
        body().save(tmp_path / "no folder" / "k.rtcx")
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_a_version_1_file_still_opens_and_runs(device):
    bundle = rtcx.Bundle.open(VERSION_1)
    fragment = bundle.fragment("body")
    assert [str(symbol) for symbol in fragment.needs] == ["float op(Pair)"]
    op = rtcx.compile(OP, include_dirs=bundle)
    if not record_of(op).compiler_version.startswith("13."):
        pytest.skip("its LTO-IR is from CUDA 13")
    assert applied(device, rtcx.link([fragment, op])) == 6.5
