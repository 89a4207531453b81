#ifdef VARIABLES
__device__ int launches;
__device__ float table[1 << 18];
#endif

__global__ void accumulate(const float* x, const float* y, float* z, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) z[i] += x[i] + y[i];
#ifdef VARIABLES
  if (i < 1 << 18) table[i] += 1;
  if (i == 0) ++launches;
#endif
}
