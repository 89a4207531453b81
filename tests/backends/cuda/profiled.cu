__device__ __noinline__ float stir(float v, int rounds) {
  for (int i = 0; i < rounds; ++i) v = v * 1.0001f + 0.5f;  // stir
  return v;
}

__global__ void stream(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += 2 * x[i];  // stream
}

__global__ void crunch(float* y, int rounds) {
  y[blockIdx.x * blockDim.x + threadIdx.x] = stir(threadIdx.x, rounds);
}
