// libcu++ has had the algorithms for longer than it has had a public header for them.
#pragma once

#if __has_include(<cuda/std/algorithm>)
#include <cuda/std/algorithm>
#else
#include <cuda/std/__algorithm_>
#endif
