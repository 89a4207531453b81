__device__ float op(float, float);
__device__ float finish(float, int);
__device__ float same(float);
extern __constant__ float scale;

__global__ void reduce(const float* x, float* out, int n) {
  __shared__ float tile[256];
  tile[threadIdx.x] = same(x[threadIdx.x]);
  __syncthreads();
  /* A tree in shared memory,
     halving at each step. */
  for (int step = 128; step > 0; step /= 2) {
    if (threadIdx.x < step)
      tile[threadIdx.x] = op(tile[threadIdx.x], tile[threadIdx.x + step]);
    __syncthreads();
  }
  if (threadIdx.x == 0) *out = finish(tile[0], n) * scale;
}

__global__ void clear(float* y) {
  y[threadIdx.x] = __CUDA_ARCH__;
}
