#include "windowed/op.cuh"

// out[i] combines x[i] to x[i + width - 1], from left to right.
__global__ void fold(const ELEMENT* x, ELEMENT* out, int count, int width) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  ELEMENT total = x[i];
  for (int j = 1; j < width; ++j) total = op(total, x[i + j]);
  out[i] = total;
}
