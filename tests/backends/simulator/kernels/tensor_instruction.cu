// Runs one case in each row of blocks, on a warp's own pages of memory. The test writes cases.h, with a CASE for each.
// %0 and %1 are the first page in global and in shared memory, and %2 is the lane.
#define CASE(k, text)                                                                                              \
  case k:                                                                                                          \
    asm volatile("{" text "}" ::"l"(__cvta_generic_to_global(memory)), "l"(__cvta_generic_to_shared(copy)),        \
                 "l"((size_t)threadIdx.x) : "memory");                                                             \
    break;

extern "C" __global__ void run(uint4* memory) {
  constexpr int page = PAGE / sizeof(uint4);
  __shared__ __align__(128) uint4 copy[4 * page];
  memory += (blockIdx.y * gridDim.x + blockIdx.x) * PAGES * page;
#pragma unroll 1
  for (int i = threadIdx.x; i < 4 * page; i += 32) copy[i] = memory[i];
  __syncwarp();
  switch (blockIdx.y) {
#include "cases.h"
  }
  __syncwarp();
  for (int i = threadIdx.x; i < page; i += 32) memory[4 * page + i] = copy[3 * page + i];
}
