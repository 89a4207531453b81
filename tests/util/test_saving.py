"""Saving replaces only a file of its own kind."""

import os
from pathlib import Path

import pytest

import rtcx_lab as rtcx
from rtcx_lab.cli.main import main
from rtcx_lab.engine.bundles.archive import Archive

SOURCE = "__global__ void k() {}"


def build(*words):
    Path("input.cu").write_text(SOURCE)
    if main(["build", "input.cu", "--quiet", *words]):
        raise rtcx.RtcxError("refused")


WRITERS = {
    "fragment": lambda path: rtcx.compile(SOURCE).save(path),
    "bundle": lambda path: rtcx.Bundle.write(path, [rtcx.compile(SOURCE)]),
    "timeline": lambda path: rtcx.timeline().save(path),
    "inspector": lambda path: rtcx.compile(SOURCE).inspect().export(path),
    "build": lambda path: build("-o", path),
    "cubin": lambda path: build("-cubin", "-o", path),
    "fatbin": lambda path: build("-fatbin", "-o", path),
    "ptx": lambda path: build("-ptx", "-o", path),
    "ltoir": lambda path: build("-ltoir", "-o", path),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=WRITERS)
def write(request):
    return WRITERS[request.param]


def test_a_source_is_never_replaced_even_through_a_link(write):
    Path("k.cu").write_text(SOURCE)
    Path("link.rtcx").symlink_to("k.cu")
    for name in ("k.cu", "link.rtcx"):
        with pytest.raises(rtcx.RtcxError):
            write(name)
    assert Path("k.cu").read_text() == SOURCE and Path("link.rtcx").is_symlink()


def test_its_own_kind_is_replaced_and_keeps_its_mode_and_its_link(write):
    Path("out").touch()
    Path("link").symlink_to("out")
    for mode in (0o600, 0o664, 0o400):
        os.chmod("out", mode)
        write("link")
        assert os.stat("out").st_mode & 0o777 == mode and Path("link").is_symlink() and os.path.getsize("out")
    assert not list(Path().glob(".rtcx-*"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:3],
        lambda content: content[:100],
        lambda content: b"?" + content[1:],
        lambda content: content[:2] + b"?" + content[3:],
        lambda content: content.replace(b"\r\n", b"\n"),
    ],
)
def test_a_damaged_bundle_is_replaced_under_any_name(damage):
    rtcx.compile(SOURCE).save("k")
    Path("k").write_bytes(damage(Path("k").read_bytes()))
    Path("k.rtcx").write_bytes(bytes(100))
    for name in ("k", "k.rtcx"):
        rtcx.compile(SOURCE).save(name)
        assert rtcx.load(name).source == SOURCE


def test_a_picture_is_no_bundle():
    Path("k.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(100))
    with pytest.raises(rtcx.BundleError, match="not a bundle"):
        rtcx.compile(SOURCE).save("k.png")


def test_a_write_that_fails_half_way_leaves_the_old_file(run_python):
    rtcx.compile(SOURCE).save("k.rtcx")
    before = Path("k.rtcx").read_bytes()
    script = """
        import os, resource, rtcx_lab as rtcx
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        rtcx.Bundle.write("k.rtcx", headers={"a.h": "// " + os.urandom(9000).hex()})
    """
    assert "Cannot write k.rtcx" in run_python(script, check=False).stderr
    assert Path("k.rtcx").read_bytes() == before and not list(Path().glob(".rtcx-*"))


@pytest.mark.parametrize("options", [{}, {"debug": True}, {"output": "ptx"}, {"output": "fatbin"}])
def test_a_bundle_holds_no_value_of_a_macro(options):
    source = "#define REDEFINED 1\nstruct S { int a[N]; }; __global__ void k(S* s) { s->a[0] = N; }"
    words = "-DN=2 -DTOKEN=hunter2 -DAPI_KEY=hunter2 -DREDEFINED=hunter2 -Xcompiler -DOTHER=hunter2 -Uhunter2"
    fragment = rtcx.compile(source, options=words, defines={"PASSWORD": '"hunter2"'}, **options)
    fragment.save("saved.rtcx")
    rtcx.Bundle.write("shipped.rtcx", [fragment])
    for name in ("saved.rtcx", "shipped.rtcx"):
        archive = Archive(name)
        assert not any(b"hunter2" in archive.blob(number) for number in range(len(archive.index["blobs"])))
        assert list(rtcx.load(name).kernels) == ["k"]
