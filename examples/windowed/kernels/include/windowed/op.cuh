#pragma once

using value = ELEMENT;

// The user defines it.
__device__ value op(value a, value b);
