// A test finds a line by the label in its comment.
#include "common.cuh"

KERNEL missing_barrier(int* x) {
  __shared__ int tile[64];
  tile[threadIdx.x] = x[threadIdx.x];       // [fill]
  x[threadIdx.x] = tile[63 - threadIdx.x];  // [use]
}

KERNEL missing_warp_barrier(int* x) {
  __shared__ int tile[64];
  tile[threadIdx.x] = x[threadIdx.x];      // [warp fill]
  x[threadIdx.x] = tile[threadIdx.x ^ 1];  // [warp use]
}

KERNEL warp_barrier_across_warps(int* x) {
  __shared__ int tile[64];
  tile[threadIdx.x] = x[threadIdx.x];  // [wide fill]
  __syncwarp();
  x[threadIdx.x] = tile[threadIdx.x ^ 32];  // [wide use]
}

KERNEL overwritten_too_soon(int* x) {
  __shared__ int tile[64];
  tile[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  int next = tile[(threadIdx.x + 1) % 64];  // [neighbour]
  int own = tile[x[threadIdx.x]];
  tile[threadIdx.x] = own + next;  // [update]
  __syncthreads();
  x[threadIdx.x] = tile[0];
}

KERNEL all_write_one_cell(int* x) {
  __shared__ int last;
  last = x[threadIdx.x];  // [collide]
  __syncthreads();
  x[threadIdx.x] = last;
}

KERNEL atomic_after_clear(int* x) {
  __shared__ int bins[64];
  bins[threadIdx.x] = 0;                     // [clear]
  atomicAdd(bins + 63 - x[threadIdx.x], 1);  // [count]
  __syncthreads();
  x[threadIdx.x] = bins[threadIdx.x];
}

KERNEL byte_inside_word(int* x) {
  __shared__ int words[64];
  words[threadIdx.x] = x[threadIdx.x];                                            // [word]
  x[threadIdx.x] = reinterpret_cast<char*>(words)[4 * (63 - threadIdx.x) + 3];  // [byte]
}

KERNEL all_raise_a_flag(int* x) {
  __shared__ int found;
  if (threadIdx.x == 0) found = 0;
  __syncthreads();
  if (x[threadIdx.x] % 2) found = 1;
  __syncthreads();
  x[threadIdx.x] = found;
}

KERNEL neighbouring_bytes(int* x) {
  __shared__ char bytes[64];
  bytes[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = bytes[63 - threadIdx.x];
}

KERNEL publish_with_fence(int* x) {
  __shared__ int message;
  __shared__ volatile int ready;
  if (threadIdx.x == 0) ready = 0;
  __syncthreads();
  if (threadIdx.x == 63) {
    message = x[1];
    __threadfence_block();
    ready = 1;
  } else if (threadIdx.x == 0) {
    while (!ready) {}
    __threadfence_block();
    x[0] = message;
  }
}

KERNEL half_filled(int* x) {
  __shared__ int tile[64];
  if (blockIdx.x == 0 || threadIdx.x < 40) tile[threadIdx.x] = 1;
  __syncthreads();
  if (blockIdx.x == 1) x[threadIdx.x] = tile[threadIdx.x];  // [unwritten]
}

KERNEL never_cleared(int* x) {
  __shared__ int bins[64];
  x[threadIdx.x] = atomicAdd(bins + threadIdx.x, 1);  // [uncleared]
}
