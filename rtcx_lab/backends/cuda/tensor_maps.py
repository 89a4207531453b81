"""Has the driver encode a tensor map."""

from __future__ import annotations

import ctypes
import functools

from rtcx_lab.backends.cuda.driver import api, call
from rtcx_lab.launch.tensor_layout import (
    DATA_TYPES,
    L2_PROMOTIONS,
    MAP_BYTES,
    SWIZZLES,
    TensorLayout,
    note_driver_encoding,
)


@functools.lru_cache(maxsize=1024)
def encode_on_gpu(layout: TensorLayout, address: int) -> bytes:
    driver = api()
    encoded = call(
        "cuTensorMapEncodeTiled",
        driver.CUtensorMapDataType(DATA_TYPES.index(layout.type)),
        len(layout.shape),
        address,
        [driver.cuuint64_t(length) for length in layout.shape],
        # One dimension has no strides, but the driver refuses a null list.
        [driver.cuuint64_t(stride) for stride in layout.strides[1:] or (0,)],
        [driver.cuuint32_t(length) for length in layout.box],
        [driver.cuuint32_t(step) for step in layout.element_strides],
        driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        driver.CUtensorMapSwizzle(SWIZZLES.index(layout.swizzle)),
        driver.CUtensorMapL2promotion(L2_PROMOTIONS.index(layout.l2_promotion)),
        driver.CUtensorMapFloatOOBfill(int(layout.fills_with_nan)),
    )
    data = ctypes.string_at(encoded.getPtr(), MAP_BYTES)
    note_driver_encoding(data, layout)
    return data
