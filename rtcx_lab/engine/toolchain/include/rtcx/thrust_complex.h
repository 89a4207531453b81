// Thrust's own header has host functions. libcu++'s class has the same layout and operations.
#pragma once

#include <cuda/std/complex>

namespace thrust {
using ::cuda::std::complex;
#define __RTCX_SAME(name) using ::cuda::std::name;
__RTCX_SAME(abs) __RTCX_SAME(acos) __RTCX_SAME(acosh) __RTCX_SAME(arg) __RTCX_SAME(asin) __RTCX_SAME(asinh)
__RTCX_SAME(atan) __RTCX_SAME(atanh) __RTCX_SAME(conj) __RTCX_SAME(cos) __RTCX_SAME(cosh) __RTCX_SAME(exp)
__RTCX_SAME(log) __RTCX_SAME(log10) __RTCX_SAME(norm) __RTCX_SAME(polar) __RTCX_SAME(pow) __RTCX_SAME(proj)
__RTCX_SAME(sin) __RTCX_SAME(sinh) __RTCX_SAME(sqrt) __RTCX_SAME(tan) __RTCX_SAME(tanh)
#undef __RTCX_SAME
}  // namespace thrust
