// A test finds a line by the label in its comment. Every access is one that ptxas leaves alone.
#include "common.cuh"

KERNEL strided_copy(const float* x, float* y, int stride) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float value = x[i * stride];  // [strided read]
  y[i] = value;                 // [dense write]
}

KERNEL naive_transpose(const float* x, float* y, int n) {
  int column = blockIdx.x * 32 + threadIdx.x, row = blockIdx.y * 32 + threadIdx.y;
  y[column * n + row] = x[row * n + column];
}

template <class T, int pitch, bool swizzled>
__device__ void transpose(const T* x, T* y, int n) {
  __shared__ T tile[32][pitch];
  int a = threadIdx.x, b = threadIdx.y;
  tile[b][swizzled ? a ^ b : a] = x[(blockIdx.y * 32 + b) * n + blockIdx.x * 32 + a];
  __syncthreads();
  y[(blockIdx.x * 32 + b) * n + blockIdx.y * 32 + a] = tile[a][swizzled ? a ^ b : b];
}

KERNEL tiled_transpose(const float* x, float* y, int n) { transpose<float, 32, false>(x, y, n); }
KERNEL padded_transpose(const float* x, float* y, int n) { transpose<float, 33, false>(x, y, n); }
KERNEL swizzled_transpose(const float* x, float* y, int n) { transpose<float, 32, true>(x, y, n); }

template <class T>
__device__ void through_shared(const T* x, T* y, int stride) {
  __shared__ T staged[32 * 32];
  staged[threadIdx.x * stride] = x[threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = staged[(31 - threadIdx.x) * stride];
}

KERNEL shared_stride_1(const float* x, float* y, int stride) { through_shared((char*)x, (char*)y, stride); }
KERNEL shared_stride_4(const float* x, float* y, int stride) { through_shared(x, y, stride); }
KERNEL shared_stride_8(const float* x, float* y, int stride) { through_shared((double*)x, (double*)y, stride); }
KERNEL shared_stride_16(const float* x, float* y, int stride) { through_shared((float4*)x, (float4*)y, stride); }

KERNEL guarded_store(float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n)   // [guard]
    y[i] = 1;  // [guarded]
}

KERNEL uneven_loop(const float* x, float* y) {
  float sum = 0;
#pragma unroll 1
  for (int k = 0; k <= threadIdx.x % 4; ++k)
    sum += x[k];         // [loop body]
  y[threadIdx.x] = sum;  // [after loop]
}
