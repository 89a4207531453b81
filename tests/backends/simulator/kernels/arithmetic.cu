#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "common.cuh"

KERNEL saxpy(float a, const float* x, float* y, int n) {
  int i = global_index();
  if (i < n) y[i] = a * x[i] + y[i];
}

KERNEL horner(const double* x, double* y) {
  double v = x[global_index()];
  y[global_index()] = ((2 * v - 3) * v + 0.5) * v / 7;
}

KERNEL divide(const int* a, const int* b, int* quotient, int* remainder, int* by_constant) {
  int i = global_index();
  quotient[i] = a[i] / b[i];
  remainder[i] = a[i] % b[i];
  by_constant[i] = a[i] / 7;
}

KERNEL split_mix(unsigned long long* x) {
  unsigned long long z = x[global_index()];
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ull;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebull;
  x[global_index()] = (z ^ (z >> 31)) % 1000000007ull;
}

KERNEL divide_128(const void* tops, const void* bottoms, void* results) {
  auto a = (const unsigned __int128*)tops, b = (const unsigned __int128*)bottoms;
  auto out = (unsigned __int128*)results;
  int i = threadIdx.x;
  out[4 * i] = a[i] / b[i];
  out[4 * i + 1] = a[i] % b[i];
  out[4 * i + 2] = (__int128)a[i] / (__int128)b[i];
  out[4 * i + 3] = (__int128)a[i] % (__int128)b[i];
}

KERNEL halfword_distance(const unsigned* a, const unsigned* b, unsigned* out) {
  out[threadIdx.x] = __vsadu2(a[threadIdx.x], b[threadIdx.x]);
}

KERNEL multiply_128(const unsigned long long* a, const unsigned long long* b, unsigned long long* out) {
  int i = global_index();
  unsigned __int128 product = (unsigned __int128)a[i] * b[i] + a[i];
  out[2 * i] = (unsigned long long)product;
  out[2 * i + 1] = (unsigned long long)(product >> 64);
}

KERNEL narrow_integers(const signed char* a, const unsigned short* b, short* sum, unsigned char* clamped) {
  int i = global_index();
  sum[i] = a[i] * 3 + b[i];
  clamped[i] = min(max(a[i] * 3, 0), 255);
}

KERNEL bit_tricks(const unsigned* x, unsigned* out) {
  int i = global_index();
  unsigned v = x[i];
  unsigned results[] = {(unsigned)__popc(v), (unsigned)__clz(v), (unsigned)__ffs(v), __brev(v),
                        __byte_perm(v, 0, 0x0123), __funnelshift_l(v, v, 5), (v >> 7) & 0x3ff};
  for (int k = 0; k < 7; ++k) out[7 * i + k] = results[k];
}

KERNEL predicates(const float* a, const float* b, bool* out) {
  int i = global_index();
  out[i] = ((a[i] < b[i]) != (a[i] > 0)) || isnan(b[i]);
}

KERNEL round_to_integers(const float* x, int* out) {
  int i = global_index();
  out[4 * i] = __float2int_rn(x[i]);
  out[4 * i + 1] = (int)x[i];
  out[4 * i + 2] = __float2int_rd(x[i]);
  out[4 * i + 3] = __float2int_ru(x[i]);
}

KERNEL interval_sum(const float* a, const float* b, float* low, float* high) {
  int i = global_index();
  low[i] = __fadd_rd(a[i], b[i]);
  high[i] = __fadd_ru(a[i], b[i]);
}

KERNEL product_error(const float* a, const float* b, float* error) {
  int i = global_index();
  error[i] = fmaf(a[i], b[i], -__fmul_rn(a[i], b[i]));
}

KERNEL half_arithmetic(const __half* a, const __half* b, __half* sum, __half* product, __half* exponential) {
  int i = global_index();
  sum[i] = a[i] + b[i];
  product[i] = a[i] * b[i];
  exponential[i] = hexp(a[i]) / __float2half(2);
}

KERNEL half_pairs(const __half* a, const __half* b, __half* out) {
  int i = global_index();
  __half2 x = reinterpret_cast<const __half2*>(a)[i], y = reinterpret_cast<const __half2*>(b)[i];
  reinterpret_cast<__half2*>(out)[i] = __hmax2(__hadd2(x, y), __lowhigh2highlow(x));
}

KERNEL bfloat_arithmetic(const float* a, const float* b, float* out) {
  int i = global_index();
  __nv_bfloat16 x = __float2bfloat16(a[i]), y = __float2bfloat16(b[i]);
  out[2 * i] = __bfloat162float(x + y);
  out[2 * i + 1] = __bfloat162float(x > y ? x * y : -x);
}
