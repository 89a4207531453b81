// <math.h> and <cmath>. As under nvcc, std::sqrt and ::sqrt are the same CUDA function,
// so `using namespace std` makes no call ambiguous.
#pragma once

#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LOG10E 0.43429448190325182765
#define M_LN2 0.69314718055994530942
#define M_LN10 2.30258509299404568402
#define M_PI 3.14159265358979323846
#define M_PI_2 1.57079632679489661923
#define M_PI_4 0.78539816339744830962
#define M_1_PI 0.31830988618379067154
#define M_2_PI 0.63661977236758134308
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440

#ifndef INFINITY
#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#endif
#ifndef NAN
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#endif
#ifndef HUGE_VAL
#define HUGE_VALF __builtin_bit_cast(float, 0x7f800000)
#define HUGE_VAL __builtin_bit_cast(double, 0x7ff0000000000000)
#endif

// C++ computes in double when the arguments are integers or of mixed types.
// NVRTC alone would call that ambiguous, or pick float.
namespace __rtcx_math {
template <class T> struct number {};
#define __RTCX_NUMBER(T) template <> struct number<T> { typedef double type; };
__RTCX_NUMBER(bool) __RTCX_NUMBER(char) __RTCX_NUMBER(signed char) __RTCX_NUMBER(unsigned char)
__RTCX_NUMBER(short) __RTCX_NUMBER(unsigned short) __RTCX_NUMBER(int) __RTCX_NUMBER(unsigned)
__RTCX_NUMBER(long) __RTCX_NUMBER(unsigned long) __RTCX_NUMBER(long long) __RTCX_NUMBER(unsigned long long)
__RTCX_NUMBER(double)
#undef __RTCX_NUMBER
template <> struct number<float> { typedef float type; };

template <class T> using real = typename number<T>::type;
template <class A, class B, class C = float> using common = decltype(real<A>() + real<B>() + real<C>());
}  // namespace __rtcx_math

#define __RTCX_SAME(f) namespace std { using ::f; }
#define __RTCX_UNARY(name)                                                                          \
  template <class __A, class __R = __rtcx_math::real<__A>>                                          \
  __device__ __forceinline__ auto name(__A __a) -> decltype(::name(__R())) { return ::name(__R(__a)); } \
  __RTCX_SAME(name)
#define __RTCX_PROMOTE_TWO(name)                                                \
  template <class __A, class __B, class __R = __rtcx_math::common<__A, __B>>    \
  __device__ __forceinline__ __R name(__A __a, __B __b) { return ::name(__R(__a), __R(__b)); }
#define __RTCX_ONE(name) __RTCX_UNARY(name) __RTCX_SAME(name##f)
#define __RTCX_TWO(name) __RTCX_PROMOTE_TWO(name) __RTCX_SAME(name) __RTCX_SAME(name##f)

__RTCX_ONE(acos) __RTCX_ONE(acosh) __RTCX_ONE(asin) __RTCX_ONE(asinh) __RTCX_ONE(atan) __RTCX_ONE(atanh)
__RTCX_ONE(cbrt) __RTCX_ONE(ceil) __RTCX_ONE(cos) __RTCX_ONE(cosh) __RTCX_ONE(erf) __RTCX_ONE(erfc)
__RTCX_ONE(exp) __RTCX_ONE(exp2) __RTCX_ONE(expm1) __RTCX_ONE(fabs) __RTCX_ONE(floor) __RTCX_ONE(ilogb)
__RTCX_ONE(lgamma) __RTCX_ONE(llrint) __RTCX_ONE(llround) __RTCX_ONE(log) __RTCX_ONE(log10) __RTCX_ONE(log1p)
__RTCX_ONE(log2) __RTCX_ONE(logb) __RTCX_ONE(lrint) __RTCX_ONE(lround) __RTCX_ONE(nearbyint) __RTCX_ONE(rint)
__RTCX_ONE(round) __RTCX_ONE(sin) __RTCX_ONE(sinh) __RTCX_ONE(sqrt) __RTCX_ONE(tan) __RTCX_ONE(tanh)
__RTCX_ONE(tgamma) __RTCX_ONE(trunc)
__RTCX_TWO(atan2) __RTCX_TWO(copysign) __RTCX_TWO(fdim) __RTCX_TWO(fmax) __RTCX_TWO(fmin) __RTCX_TWO(fmod)
__RTCX_TWO(hypot) __RTCX_TWO(nextafter) __RTCX_TWO(remainder) __RTCX_PROMOTE_TWO(pow)

template <class __A, class __B, class __C, class __R = __rtcx_math::common<__A, __B, __C>>
__device__ __forceinline__ __R fma(__A __a, __B __b, __C __c) { return ::fma(__R(__a), __R(__b), __R(__c)); }

__RTCX_SAME(abs) __RTCX_SAME(labs) __RTCX_SAME(llabs) __RTCX_SAME(fma) __RTCX_SAME(fmaf) __RTCX_SAME(powf)
__RTCX_SAME(frexp) __RTCX_SAME(frexpf) __RTCX_SAME(ldexp) __RTCX_SAME(ldexpf) __RTCX_SAME(modf) __RTCX_SAME(modff)
__RTCX_SAME(nan) __RTCX_SAME(nanf) __RTCX_SAME(remquo) __RTCX_SAME(remquof) __RTCX_SAME(scalbn) __RTCX_SAME(scalbnf)

// NVRTC's own differ from the standard here: its tests give int, and its pow(float, int) gives float.
// The unused pack makes these lose to a global function when `using namespace std` offers both.
namespace std {
#define __RTCX_TEST(name)                                                    \
  template <class __A, class __R = __rtcx_math::real<__A>, class... __None>  \
  __device__ __forceinline__ bool name(__A __a, __None...) { return ::name(__R(__a)); }
__RTCX_TEST(isfinite) __RTCX_TEST(isinf) __RTCX_TEST(isnan) __RTCX_TEST(signbit)

template <class __A, class __B, class __R = __rtcx_math::common<__A, __B>, class... __None>
__device__ __forceinline__ __R pow(__A __a, __B __b, __None...) { return ::pow(__R(__a), __R(__b)); }
}  // namespace std

#undef __RTCX_SAME
#undef __RTCX_UNARY
#undef __RTCX_PROMOTE_TWO
#undef __RTCX_ONE
#undef __RTCX_TWO
#undef __RTCX_TEST
