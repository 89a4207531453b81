// Each kernel hands back what it was given.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda/std/complex>
#include <cuda/std/mdspan>
#include <cuda/std/span>

__global__ void integers(long long* out, signed char a, unsigned char b, short c, unsigned short d, int e,
                         unsigned f, long long g, size_t h, bool i, char j) {
  long long all[] = {a, b, c, d, e, f, g, (long long)h, i, j};
  for (int n = 0; n < 10; ++n) out[n] = all[n];
}

__global__ void reals(double* out, float a, double b, __half c, __nv_bfloat16 d, cuda::std::complex<float> e) {
  double all[] = {a, b, __half2float(c), __bfloat162float(d), e.real(), e.imag()};
  for (int n = 0; n < 6; ++n) out[n] = all[n];
}

__global__ void rotate(cuda::std::complex<double>* z) { z[threadIdx.x] *= cuda::std::complex<double>(0, 1); }

enum class Mode : short { off, on = 5, reverse = -2 };
enum Plain { first, second };
extern "C" __global__ void enums(int* out, Mode mode, Plain plain) { out[0] = int(mode); out[1] = plain; }

__global__ void vectors(float* out, float3 v, int2 w) { out[0] = v.x + 10 * v.y + 100 * v.z; out[1] = w.x - w.y; }
__global__ void wide(const float4* x, float* out) { float4 v = x[threadIdx.x]; out[threadIdx.x] = v.x + v.y + v.z + v.w; }
__global__ void pairs(__half2* x) { x[threadIdx.x] = __lowhigh2highlow(x[threadIdx.x]); }
__global__ void untyped(const void* x, int* out) { *out = x ? *(const unsigned char*)x : -1; }
__global__ void rows(const float (*x)[3], float* out) { out[threadIdx.x] = x[threadIdx.x][2]; }

struct Range { char tag; double low, high; };
struct Tagged { short id; };
struct alignas(16) Job : Tagged {
  Range range;
  const float* input;
  int weights[3];
  unsigned small : 3;
  int negative : 9;
  union { int as_int; float as_float; };
};
extern "C" __global__ void job(double* out, char before, Job j, char after) {
  double all[] = {double(before), double(j.id), double(j.range.tag), j.range.low, j.range.high, j.input[1],
                  double(j.weights[2]), double(j.small), double(j.negative), double(j.as_int), double(after)};
  for (int n = 0; n < 11; ++n) out[n] = all[n];
}
__global__ void width(double* out, Range r) { *out = r.high - r.low + r.tag; }
__global__ void widen(Range* ranges) { ranges[threadIdx.x].high += ranges[threadIdx.x].tag; }

__global__ void count_up(cuda::std::span<int> values) {
  if (threadIdx.x < values.size()) values[threadIdx.x] = values.size() - threadIdx.x;
}

using Strided = cuda::std::mdspan<const float, cuda::std::dextents<int, 2>, cuda::std::layout_stride>;
__global__ void flatten(Strided m, float* out) {
  for (int r = 0; r < m.extent(0); ++r)
    for (int c = 0; c < m.extent(1); ++c) *out++ = m(r, c);
}
__global__ void corner(cuda::std::mdspan<float, cuda::std::extents<size_t, cuda::std::dynamic_extent, 3>> m) {
  m(m.extent(0) - 1, 2) = -1;
}
