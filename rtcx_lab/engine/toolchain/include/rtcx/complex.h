// The functions of <complex>. Naming libcu++'s own would bring its real overloads along, which clash with CUDA's.
#pragma once

#include <cuda/std/complex>

// The pack also makes these lose to libcu++'s own, which argument-dependent lookup finds.
#define __RTCX_COMPLEX(name)                                                                    \
  template <class __T, class... __Rest>                                                         \
  __device__ constexpr auto name(const ::cuda::std::complex<__T>& __z, const __Rest&... __rest) \
      -> decltype(::cuda::std::name(__z, __rest...)) { return ::cuda::std::name(__z, __rest...); }

namespace std {
__RTCX_COMPLEX(abs) __RTCX_COMPLEX(acos) __RTCX_COMPLEX(acosh) __RTCX_COMPLEX(asin) __RTCX_COMPLEX(asinh)
__RTCX_COMPLEX(atan) __RTCX_COMPLEX(atanh) __RTCX_COMPLEX(cos) __RTCX_COMPLEX(cosh) __RTCX_COMPLEX(exp)
__RTCX_COMPLEX(log) __RTCX_COMPLEX(log10) __RTCX_COMPLEX(pow) __RTCX_COMPLEX(sin) __RTCX_COMPLEX(sinh)
__RTCX_COMPLEX(sqrt) __RTCX_COMPLEX(tan) __RTCX_COMPLEX(tanh)
}  // namespace std

#undef __RTCX_COMPLEX
