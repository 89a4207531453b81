"""An instruction that the target lacks says which target has it."""

import pytest

import rtcx_lab as rtcx


def build(source, **options):
    return rtcx.link([rtcx.compile(source, name="demo", **options)])


def kernel(*instructions):
    return (
        "// wgmma.fence\n__global__ void k() {\n"
        + "".join(f'asm volatile("{each};");\n' for each in instructions)
        + "}"
    )


@pytest.mark.parametrize(
    ("source", "options", "advice"),
    [
        (kernel("wgmma.fence.sync.aligned"), {"arch": "sm_90"}, "wgmma needs sm_90a:"),
        (kernel("wgmma.fence.sync.aligned"), {"arch": "sm_80", "output": "cubin"}, "wgmma needs sm_90a:"),
        (kernel("fence.proxy.async", "setmaxnreg.dec.sync.aligned.u32 40"), {"arch": "sm_80"}, "needs sm_90a:"),
        (kernel("barrier.cluster.arrive"), {"arch": "sm_80"}, "needs sm_90 or newer:"),
        ("__global__ void __cluster_dims__(2) k() {}", {"arch": "sm_80"}, "__cluster_dims__ needs sm_90 or newer:"),
    ],
)
def test_the_error_names_a_target_that_works(source, options, advice):
    with pytest.raises((rtcx.CompileError, rtcx.LinkError), match=advice) as raised:
        build(source, **options)
    target = raised.value.diagnostics[-1].message.split('"')[1]
    assert f"-arch={target} " in str(raised.value)
    assert build(source, arch=target)["k"].name == "k"


def test_the_link_error_has_the_instructions_line():
    with pytest.raises(rtcx.LinkError) as raised:
        build(kernel("wgmma.fence.sync.aligned"), arch="sm_90")
    assert (raised.value.diagnostics[0].file, raised.value.diagnostics[0].line) == ("demo", 3)
