// Exercise 2.1: the kernel that calls the learner's operator.
__device__ float op(float x);

__global__ void apply(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = op(x[i]);
}
