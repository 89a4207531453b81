// What device code uses of <stddef.h>, <stdio.h>, <stdlib.h>, <string.h> and <time.h>.
// NVRTC has the functions built in, and assert too.
#pragma once

namespace std {
using ::clock;
using ::clock_t;
using ::free;
using ::malloc;
using ::memcpy;
using ::memset;
using ::printf;
using ::ptrdiff_t;
using ::size_t;
typedef decltype(nullptr) nullptr_t;
}  // namespace std
