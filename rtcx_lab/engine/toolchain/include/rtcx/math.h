// <cmath>. As under nvcc, std::sqrt and ::sqrt are the same CUDA function, so `using namespace std` makes no call
// ambiguous. The constants, and the overloads for integers, come before any header.
#pragma once

#define __RTCX_SAME(name) using ::name;
#define __RTCX_BOTH(name) using ::name; using ::name##f;

namespace std {
__RTCX_BOTH(acos) __RTCX_BOTH(acosh) __RTCX_BOTH(asin) __RTCX_BOTH(asinh) __RTCX_BOTH(atan) __RTCX_BOTH(atan2)
__RTCX_BOTH(atanh) __RTCX_BOTH(cbrt) __RTCX_BOTH(ceil) __RTCX_BOTH(copysign) __RTCX_BOTH(cos) __RTCX_BOTH(cosh)
__RTCX_BOTH(erf) __RTCX_BOTH(erfc) __RTCX_BOTH(exp) __RTCX_BOTH(exp2) __RTCX_BOTH(expm1) __RTCX_BOTH(fabs)
__RTCX_BOTH(fdim) __RTCX_BOTH(floor) __RTCX_BOTH(fma) __RTCX_BOTH(fmax) __RTCX_BOTH(fmin) __RTCX_BOTH(fmod)
__RTCX_BOTH(frexp) __RTCX_BOTH(hypot) __RTCX_BOTH(ilogb) __RTCX_BOTH(ldexp) __RTCX_BOTH(lgamma) __RTCX_BOTH(llrint)
__RTCX_BOTH(llround) __RTCX_BOTH(log) __RTCX_BOTH(log10) __RTCX_BOTH(log1p) __RTCX_BOTH(log2) __RTCX_BOTH(logb)
__RTCX_BOTH(lrint) __RTCX_BOTH(lround) __RTCX_BOTH(modf) __RTCX_BOTH(nan) __RTCX_BOTH(nearbyint)
__RTCX_BOTH(nextafter) __RTCX_BOTH(pow) __RTCX_BOTH(remainder) __RTCX_BOTH(remquo) __RTCX_BOTH(rint)
__RTCX_BOTH(round) __RTCX_BOTH(scalbln) __RTCX_BOTH(scalbn) __RTCX_BOTH(sin) __RTCX_BOTH(sinh) __RTCX_BOTH(sqrt)
__RTCX_BOTH(tan) __RTCX_BOTH(tanh) __RTCX_BOTH(tgamma) __RTCX_BOTH(trunc)
__RTCX_SAME(abs) __RTCX_SAME(labs) __RTCX_SAME(llabs)
__RTCX_SAME(isfinite) __RTCX_SAME(isinf) __RTCX_SAME(isnan) __RTCX_SAME(signbit)
}  // namespace std

#undef __RTCX_SAME
#undef __RTCX_BOTH
