#include <cub/block/block_reduce.cuh>

__device__ float op(float a, float b);

struct Op {
  __device__ float operator()(float a, float b) const { return op(a, b); }
};

__global__ void reduce(const float* x, float* out, int n) {
  using Reduce = cub::BlockReduce<float, 256>;
  __shared__ typename Reduce::TempStorage storage;
  int i = blockIdx.x * 256 + threadIdx.x;
  float total = Reduce(storage).Reduce(i < n ? x[i] : 0.0f, Op());
  if (threadIdx.x == 0) out[blockIdx.x] = total + EDIT;
}
