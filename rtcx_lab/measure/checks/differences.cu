// Compares arrays of any NumPy number type. One small compile serves them all, where CuPy would build a dozen kernels
// for each type, and take seconds over it.
using Count = unsigned long long;

struct Number {
  double real, imaginary;
  long long whole;
};

template <class T>
__device__ Number whole_at(const void* items, Count i) {
  T value = static_cast<const T*>(items)[i];
  return {double(value), 0, (long long)value};
}

template <class T>
__device__ Number real_at(const void* items, Count i, bool is_complex) {
  const T* parts = static_cast<const T*>(items);
  return is_complex ? Number{parts[2 * i], parts[2 * i + 1], 0} : Number{parts[i], 0, 0};
}

// `type` is NumPy's one-letter code.
__device__ Number number_at(const void* items, char type, Count i) {
  switch (type) {
    case 'f': case 'F': return real_at<float>(items, i, type == 'F');
    case 'd': case 'D': return real_at<double>(items, i, type == 'D');
    case 'b': return whole_at<signed char>(items, i);
    case 'B': case '?': return whole_at<unsigned char>(items, i);
    case 'h': return whole_at<short>(items, i);
    case 'H': return whole_at<unsigned short>(items, i);
    case 'i': return whole_at<int>(items, i);
    case 'I': return whole_at<unsigned>(items, i);
    case 'l': case 'q': return whole_at<long long>(items, i);
    case 'L': case 'Q': return whole_at<unsigned long long>(items, i);
  }
  float widened;
  asm("cvt.f32.f16 %0, %1;" : "=f"(widened) : "h"(static_cast<const unsigned short*>(items)[i]));
  return {widened, 0, 0};
}

__device__ double size_of(double real, double imaginary) {
  return imaginary == 0 ? fabs(real) : hypot(real, imaginary);
}

__device__ bool is_nan(Number x) { return x.real != x.real || x.imaginary != x.imaginary; }

// `found` starts as zeros. It gets how many items differ, how far the first is from the end, and how many of the
// expected are NaN. `as_integers` compares integers too large for a double.
extern "C" __global__ void rtcx_differences(const void* got, char got_type, const void* expected, char expected_type,
                                            Count size, double rtol, double atol, bool as_integers, Count* found) {
  Count wrong = 0, from_the_end = 0, nans = 0;
  for (Count i = blockIdx.x * blockDim.x + threadIdx.x; i < size; i += gridDim.x * blockDim.x) {
    Number a = number_at(got, got_type, i), b = number_at(expected, expected_type, i);
    double scale = size_of(b.real, b.imaginary), distance = size_of(a.real - b.real, a.imaginary - b.imaginary);
    bool is_equal = a.real == b.real && a.imaginary == b.imaginary;
    bool is_close = isfinite(scale) && distance <= atol + rtol * scale;
    bool agrees = as_integers ? is_equal && a.whole == b.whole : is_equal || is_close || (is_nan(a) && is_nan(b));
    if (!agrees && !wrong++) from_the_end = size - i;
    nans += is_nan(b);
  }
  if (wrong) {
    atomicAdd(found, wrong);
    atomicMax(found + 1, from_the_end);
  }
  if (nans) atomicAdd(found + 2, nans);
}

__device__ bool is_whole(Number x, double limit) {
  return x.real == rint(x.real) && x.imaginary == rint(x.imaginary) && size_of(x.real, x.imaginary) <= limit;
}

// `found` starts as zeros, and gets the fields of `Survey`. The bits of positive doubles are ordered as they are.
extern "C" __global__ void rtcx_survey(const void* got, char got_type, const void* expected, char expected_type,
                                       Count size, double rtol, double whole_limit, double small_limit, Count* found) {
  double over = 0, under = 0;
  Count counts[4] = {};
  for (Count i = blockIdx.x * blockDim.x + threadIdx.x; i < size; i += gridDim.x * blockDim.x) {
    Number a = number_at(got, got_type, i), b = number_at(expected, expected_type, i);
    double scale = size_of(b.real, b.imaginary), real = a.real - b.real, imaginary = a.imaginary - b.imaginary;
    if (!isfinite(scale)) continue;
    if (size_of(real, imaginary) <= rtol * scale) {
      if (fmax(real, imaginary) > over) over = fmax(real, imaginary);
      if (-fmin(real, imaginary) > under) under = -fmin(real, imaginary);
    }
    counts[0] += b.real > 0 || b.imaginary > 0;
    counts[1] += b.real < 0 || b.imaginary < 0;
    counts[2] += !is_whole(a, whole_limit) || !is_whole(b, whole_limit);
    counts[3] += scale > 0 && scale <= small_limit;
  }
  if (over > 0) atomicMax(found, (Count)__double_as_longlong(over));
  if (under > 0) atomicMax(found + 1, (Count)__double_as_longlong(under));
  for (int kind = 0; kind < 4; ++kind) {
    if (counts[kind]) atomicAdd(found + 2 + kind, counts[kind]);
  }
}

extern "C" __global__ void rtcx_sizes(const void* items, char type, Count step, int count, double* sizes) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  Number x = number_at(items, type, i * step);
  sizes[i] = size_of(x.real, x.imaginary);
}
