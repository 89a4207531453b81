// The operator that the reduction folds with.
__device__ float op(float a, float b) {
  return fmaxf(fabsf(a), fabsf(b));
}

__device__ __noinline__ float finish(float x, int n) {
  return x * n;
}

__device__ float same(float x) { return x; }
__device__ float unused(float x) { return x + 1; }
__constant__ float scale = 2.0f;
