#pragma once

using value = VALUE;

// The user defines it.
__device__ value op(value a, value b);
