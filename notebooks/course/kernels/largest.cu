// Exercise 7.2: the kernel that calls the learner's library.
#include <cuda/std/utility>

__device__ cuda::std::pair<int, float> largest(const float* v, int n);

__global__ void each_row(const float* x, int* index, float* value, int cols) {
  auto best = largest(x + threadIdx.x * cols, cols);
  index[threadIdx.x] = best.first;
  value[threadIdx.x] = best.second;
}
