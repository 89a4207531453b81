// CUB's segmented sum behind a C function, for ctypes. With a null `temp` it only sets `temp_bytes`.
#include <cub/device/device_segmented_reduce.cuh>

extern "C" int segmented_sum(void* temp, size_t* temp_bytes, const float* values, float* out, long long segments,
                             const long long* offsets) {
  return cub::DeviceSegmentedReduce::Sum(temp, *temp_bytes, values, out, segments, offsets, offsets + 1);
}
