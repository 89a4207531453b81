// What takes the place of host code that device code can see.
#pragma once

// A host function stays declared, so that a call to it cannot quietly pick another overload.
#define __RTCX_HOST __device__ __attribute__((deprecated("rtcx: host code")))
#define __RTCX_CONSTEXPR __host__ __device__
// nvcc lets one `const float` be computed from another. NVRTC does only if the other is constexpr.
#define __RTCX_FOLDED constexpr
// A virtual function needs a body for the table, and the table's pointer is part of the layout.
#define __RTCX_TRAP { __trap(); __builtin_unreachable(); }
#define __RTCX_VIRTUAL(number) __device__ virtual void __rtcx_virtual_##number() {}
// Any use of this name but through a pointer is an error, and it still hides outer names.
#define __RTCX_OPAQUE(name) struct name;

// C++17 dropped this keyword. nvcc still takes it, and it never changed the code.
#define register
