#include <cub/block/block_reduce.cuh>

__device__ float op(float a, float b);

struct Op {
  __device__ float operator()(float a, float b) const { return op(a, b); }
};

__global__ void reduce(const float* x, float* out) {
  using Reduce = cub::BlockReduce<float, 128>;
  __shared__ typename Reduce::TempStorage storage;
  float total = Reduce(storage).Reduce(x[blockIdx.x * 128 + threadIdx.x], Op());
  if (threadIdx.x == 0) out[blockIdx.x] = total;
}
