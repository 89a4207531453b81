import copy
import ctypes
from functools import cache

import numpy as np
import pytest
from cuda.bindings import driver

import rtcx_lab as rtcx
from rtcx_lab.backends.cuda import texture_objects
from rtcx_lab.launch.texture_layout import TextureLayout

IMAGE = np.zeros((4, 6), np.float32)
BYTES = np.zeros((4, 6), np.uint8)


@cache
def kernel():
    return rtcx.compile("__global__ void k(cudaTextureObject_t image, float* out) { *out = tex1D<float>(image, 0); }").k


@pytest.mark.parametrize(
    ("array", "options", "problem"),
    [
        ([1.0], {}, "needs an array, got a list"),
        (IMAGE.astype(float), {}, "float32, got float64"),
        (IMAGE.astype(">f4"), {}, "got >f4"),
        (IMAGE.T, {}, "C-contiguous"),
        (IMAGE[:0], {}, "at least one texel"),
        (IMAGE.reshape(2, 2, 2, 3), {}, "one to three axes"),
        (IMAGE[0], {"layered": True}, "an axis of layers"),
        (IMAGE, {"channels": 3}, "channels to be one of 1, 2, 4"),
        (IMAGE, {"channels": 4}, "a last axis of 4"),
        (IMAGE, {"filter": "cubic"}, "'point', 'linear'"),
        (IMAGE, {"address": "wrap"}, "needs normalized=True"),
        (IMAGE, {"address": ["clamp"]}, "each of its 2 axes"),
        (IMAGE, {"address": None}, "address to be one of"),
        (IMAGE, {"read": "normalized"}, "8- or 16-bit integers"),
        (BYTES, {"filter": "linear"}, 'Pass read="normalized"'),
        (IMAGE, {"fetch": True, "filter": "linear"}, "with fetch=True"),
        (np.zeros(200000, np.uint8), {}, r"at most \(131072,\).*pass fetch=True"),
    ],
)
def test_what_a_gpu_would_refuse_or_ignore_is_refused(array, options, problem):
    with pytest.raises(rtcx.ArgumentError, match=f"rtcx.texture .*{problem}"):
        rtcx.texture(array, **options)


def test_a_surface_needs_a_writable_array():
    frozen = np.frombuffer(np.float32(7).tobytes(), np.float32)
    with pytest.raises(rtcx.ArgumentError, match="read-only"):
        rtcx.surface(frozen)
    out = np.zeros(1, np.float32)
    kernel().simulate[1, 1](copy.copy(rtcx.texture(frozen)), out)
    assert out == 7


def test_arguments_are_checked():
    x = np.zeros(4, np.float32)
    with pytest.raises(rtcx.ArgumentError, match=r"pass rtcx.texture\(image\)"):
        kernel().simulate[1, 1](x, x)
    with pytest.raises(rtcx.ArgumentError, match=r"is no cudaTextureObject_t, .* out.array"):
        kernel().simulate[1, 1](rtcx.texture(x), rtcx.texture(x))
    with pytest.raises(rtcx.ArgumentError, match="the surface image and out share memory"):
        kernel().simulate[1, 1](rtcx.surface(x), x[3:])
    texture = rtcx.texture(x)
    x.resize((2, 2), refcheck=False)
    with pytest.raises(rtcx.ArgumentError, match="has since changed its shape"):
        kernel().simulate[1, 1](texture, x)


def filled(struct, **fields):
    for path, value in fields.items():
        *outer, name = path.split("__")
        target = struct
        for step in outer:
            target = getattr(target, step)
        setattr(target, name, value)
    return struct


def assert_same(data, size, struct):
    assert len(data) == size and data == ctypes.string_at(struct.getPtr(), size)


def test_the_drivers_structs_are_laid_out_as_cuda_python_has_them():
    layout = TextureLayout("uint16", 2, 4, (5, 6), 7, False, False, True, ("mirror", "border"), True, False)
    format_, modes, kinds = (
        driver.CUarray_format.CU_AD_FORMAT_UNSIGNED_INT16,
        driver.CUaddress_mode,
        driver.CUmemorytype,
    )
    array = filled(driver.CUDA_ARRAY3D_DESCRIPTOR(), Width=5, Height=6, Depth=7, Format=format_, NumChannels=2)
    assert_same(texture_objects.array_descriptor(layout), 40, filled(array, Flags=driver.CUDA_ARRAY3D_LAYERED))

    resource = filled(driver.CUDA_RESOURCE_DESC(), res__array__hArray=driver.CUarray(99))
    assert_same(texture_objects.resource_descriptor(layout, 99), 144, resource)
    resource = filled(
        driver.CUDA_RESOURCE_DESC(),
        resType=driver.CUresourcetype.CU_RESOURCE_TYPE_LINEAR,
        res__linear__devPtr=512,
        res__linear__format=format_,
        res__linear__numChannels=2,
        res__linear__sizeInBytes=840,
    )
    assert_same(texture_objects.resource_descriptor(layout._replace(is_fetched=True), 512), 144, resource)

    reading = filled(
        driver.CUDA_TEXTURE_DESC(),
        addressMode=[getattr(modes, f"CU_TR_ADDRESS_MODE_{name}") for name in ("MIRROR", "BORDER", "CLAMP")],
        filterMode=driver.CUfilter_mode.CU_TR_FILTER_MODE_LINEAR,
        flags=driver.CU_TRSF_READ_AS_INTEGER | driver.CU_TRSF_NORMALIZED_COORDINATES,
    )
    assert_same(texture_objects.texture_descriptor(layout), 104, reading)

    for to_array, packed, other in ((True, "src", "dst"), (False, "dst", "src")):
        sides = {
            f"{packed}MemoryType": kinds.CU_MEMORYTYPE_DEVICE,
            f"{packed}Device": 512,
            f"{packed}Pitch": 20,
            f"{packed}Height": 6,
            f"{other}MemoryType": kinds.CU_MEMORYTYPE_ARRAY,
            f"{other}Array": driver.CUarray(99),
        }
        transfer = filled(driver.CUDA_MEMCPY3D(), WidthInBytes=20, Height=6, Depth=7, **sides)
        assert_same(texture_objects.copy_descriptor(layout, 99, 512, to_array), 200, transfer)
