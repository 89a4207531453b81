// A kernel whose jumps the test makes up, in kernels.h. They form any graph, irreducible ones too.
__device__ __noinline__ unsigned mix(unsigned x) {
  while (x & 3) x >>= 1;
  return x * 9;
}

#define NODE(label, target, value, bit, taken, skipped) \
  node##label:                                          \
  if (++turns > 30) goto done;                          \
  target = value;                                       \
  if (target >> bit & 1) goto taken;                    \
  goto skipped;

#define FLOW(name, nodes)                                        \
  extern "C" __global__ void name(unsigned* out, unsigned* lanes) { \
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;          \
    unsigned a = i * 2654435761u, b = 7, c = i, turns = 0;       \
    nodes done:                                                  \
    out[i] = a ^ b * 3 ^ c * 5 ^ turns;                          \
    lanes[i] = __activemask();                                   \
  }

#include "kernels.h"
