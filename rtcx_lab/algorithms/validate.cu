// For one iterator of integers, codegen.py fills in PARAMETERS, and writes "binding.cuh", which defines ITERATOR.
#include "binding.cuh"

// `found[0]` becomes the least position whose number is outside `lowest` to `highest`.
extern "C" __global__ void find_outside(PARAMETERS, Index count, Index lowest, Index highest, Count* found) {
  const auto iterator = ITERATOR;
  for (Index i = Index(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += Index(gridDim.x) * blockDim.x) {
    const auto number = iterator.get(i);
    const bool is_negative = number < decltype(number)(0);
    if (is_negative ? Index(number) < lowest : highest < 0 || Count(number) > Count(highest)) {
      atomicMin(found, Count(i));
      return;
    }
  }
}

// `found[1]` becomes the number at that position, if there is one.
extern "C" __global__ void fetch_found(PARAMETERS, Index count, Count* found) {
  if (found[0] < count) found[1] = ITERATOR.get(found[0]);
}
