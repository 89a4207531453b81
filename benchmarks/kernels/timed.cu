extern "C" __global__ void scale(const float4* x, float4* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float4 v = x[i];
  y[i] = make_float4(2 * v.x, 2 * v.y, 2 * v.z, 2 * v.w);
}

extern "C" __global__ void largest(const float4* x, float* y, int n) {
  float most = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    float4 v = x[i];
    most = fmaxf(most, fmaxf(fmaxf(v.x, v.y), fmaxf(v.z, v.w)));
  }
  y[blockIdx.x * blockDim.x + threadIdx.x] = most;
}

extern "C" __global__ void halve(const float* x, float* y, int rounds) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float step = x[i], v = 0;
  for (int round = 0; round < rounds; ++round) v = 0.5f * v + step;
  y[i] = v;
}
