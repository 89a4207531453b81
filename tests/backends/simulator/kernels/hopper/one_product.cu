// One wgmma, of those that cases.py puts in the place marked below.
#include "ptx.cuh"
#define WITH(count, ...)                                                   \
  u32 d[count];                                                            \
  for (int i = 0; i < count; ++i) d[i] = results[threadIdx.x * count + i]; \
  __VA_ARGS__                                                              \
  for (int i = 0; i < count; ++i) results[threadIdx.x * count + i] = d[i];

__global__ void one_product(int which, u64 of_a, u64 of_b, const uint4* matrices, const uint4* fragments, u32* results) {
  __shared__ alignas(1024) uint4 tiles[1024];
  for (int i = threadIdx.x; i < 1024; i += 128) tiles[i] = matrices[i];
  proxy_fence();
  __syncthreads();
  const uint4 a = fragments[threadIdx.x];
  of_a |= (in_shared(tiles) & 0x3FFFF) >> 4, of_b |= (in_shared(tiles + 512) & 0x3FFFF) >> 4;
  CASES
}
