// Three call sites on each level, so each level up triples the code. TOP names the level that the kernel calls.
#define LEVEL(name, below)                                       \
  __device__ __forceinline__ float name(const float* x, float v) { \
    if (x[1] > v) v = below(x, v + 1);                           \
    return below(x, below(x, v) * 2);                            \
  }

__device__ __forceinline__ float leaf(const float* x, float v) { return v > 0 ? x[int(v) & 7] : v; }
LEVEL(one, leaf)
LEVEL(two, one)
__device__ __forceinline__ float three(const float* x, float v) {
  if (x[3] > v) v = two(x, v + 1);
  return two(x, two(x, v) * 2);
}
__device__ __forceinline__ float four(const float* x, float v) {
  if (x[4] > v) v = three(x, v + 1);
  return three(x, three(x, v) * 2);
}
__device__ __forceinline__
float five(const float* x, float v) {
  if (x[5] > v) v = four(x, v + 1);
  return four(x, four(x, v) * 2);
}
LEVEL(six, five)
LEVEL(seven, six)
LEVEL(eight, seven)
LEVEL(nine, eight)

__global__ void grow(float* x) { *x = TOP(x, *x); }
