// Runs single PTX instructions. The test writes cases.h, with a CASE for each.
// %0 is the result, %1 to %4 the sources, and %5 and %6 the thread's own global and shared word.
#define SOURCE(k, position) "l"(in[(4 * k + position) * VALUES + i])
#define CASE(k, text)                                                                             \
  asm volatile("{" text "}"                                                                       \
               : "=l"(out[k * VALUES + i])                                                        \
               : SOURCE(k, 0), SOURCE(k, 1), SOURCE(k, 2), SOURCE(k, 3),                          \
                 "l"(__cvta_generic_to_global(out + k * VALUES + i)), "l"(own_word) : "memory");

extern "C" __global__ void run(const unsigned long long* in, unsigned long long* out) {
  __shared__ unsigned long long words[256];
  size_t own_word = __cvta_generic_to_shared(words + threadIdx.x);
  int i = blockIdx.x * blockDim.x + threadIdx.x;
#include "cases.h"
}
