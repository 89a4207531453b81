#pragma once

#define KERNEL extern "C" __global__ void

__device__ inline int global_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
