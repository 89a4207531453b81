// Thrust's own header also declares swap_ranges, which is for the host.
#pragma once

#include <cuda/std/utility>

namespace thrust {
using ::cuda::std::swap;
}
