#include "common.cuh"

// Each point is x, y, z and the layer.
KERNEL sample(cudaTextureObject_t image, int axes, bool is_layered, const float4* points, float* out) {
  float4 p = points[global_index()];
  float& value = out[global_index()];
  if (is_layered) value = axes == 1 ? tex1DLayered<float>(image, p.x, p.w) : tex2DLayered<float>(image, p.x, p.y, p.w);
  else if (axes == 1) value = tex1D<float>(image, p.x);
  else if (axes == 2) value = tex2D<float>(image, p.x, p.y);  // [sample]
  else value = tex3D<float>(image, p.x, p.y, p.z);
}

KERNEL gather(cudaTextureObject_t image, const float4* points, float4* out) {
  out[global_index()] = tex2Dgather<float4>(image, points[global_index()].x, points[global_index()].y, 1);
}

KERNEL fetch(cudaTextureObject_t flat, int first, int* out) { out[threadIdx.x] = tex1Dfetch<short>(flat, first + (int)threadIdx.x); }

KERNEL colours(cudaTextureObject_t image, uchar4* out) {
  out[threadIdx.y * blockDim.x + threadIdx.x] = tex2D<uchar4>(image, threadIdx.x, threadIdx.y);
}

KERNEL shift(cudaTextureObject_t row, float* out) {
  out[global_index()] = 0;
  __syncthreads();
  out[global_index()] += tex1D<float>(row, global_index() + 1);
}

struct Weighted {
  float weight;
  cudaTextureObject_t row;
};
__device__ cudaTextureObject_t base;

KERNEL held(Weighted first, float* out) { *out = first.weight * tex1D<float>(first.row, 0) + tex1D<float>(base, 0); }

KERNEL choose(const cudaTextureObject_t* rows, float* out) { out[threadIdx.x] = tex1D<float>(rows[threadIdx.x % 3], 1); }

KERNEL sizes(cudaTextureObject_t image, cudaSurfaceObject_t canvas, int* out) {
  asm("txq.width.b32 %0, [%3]; txq.height.b32 %1, [%3]; txq.depth.b32 %2, [%3];"
      : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]) : "l"(image));
  asm("suq.width.b32 %0, [%2]; suq.height.b32 %1, [%2];" : "=r"(out[3]), "=r"(out[4]) : "l"(canvas));
}

KERNEL transpose(cudaSurfaceObject_t from, cudaSurfaceObject_t to, int bytes) {
  surf2Dwrite(surf2Dread<float>(from, bytes * threadIdx.x, threadIdx.y), to, bytes * threadIdx.y, threadIdx.x);
}

KERNEL stack(cudaSurfaceObject_t volume, cudaSurfaceObject_t layers) {
  int x = 2 * threadIdx.x, y = threadIdx.y, z = threadIdx.z;
  uchar2 pair = surf3Dread<uchar2>(volume, x, y, z);
  surf2DLayeredwrite(make_uchar2(pair.y, pair.x), layers, x, y, z);
}

KERNEL edges(cudaSurfaceObject_t row, int2* out) {
  int x = 4 * ((int)threadIdx.x - 2);
  out[threadIdx.x] = {surf1Dread<int>(row, x, cudaBoundaryModeClamp), surf1Dread<int>(row, x, cudaBoundaryModeZero)};
  __syncthreads();
  surf1Dwrite(-x, row, x, cudaBoundaryModeZero);
}

KERNEL one_texel(cudaSurfaceObject_t row) {
  surf1Dwrite((int)threadIdx.x, row, 0);  // [one texel]
}
