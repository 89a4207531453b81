__device__ float op(float a, float b);

__global__ void iterate(const float* x, float* out, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float v = x[i], step = v;
  for (int round = 0; round < 256; ++round) v = op(v, step);
  out[i] = v;
}
