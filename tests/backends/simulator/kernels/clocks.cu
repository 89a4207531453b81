#include "common.cuh"

__device__ unsigned long long now() {
  unsigned long long value;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(value));
  return value;
}

KERNEL wait_cycles(long long* waited, long long cycles) {
  long long start = clock64(), last = start;
  while (last - start < cycles) last = clock64();
  waited[threadIdx.x] = last - start;
}

KERNEL time_a_sleep(unsigned long long* times) {
  times[0] = now();
  __nanosleep(100000);
  times[1] = now();
}

// Every turn of this loop finds the same memory, and yet it ends.
KERNEL give_up_waiting(volatile int* flag, int* out) {
  if (threadIdx.x == 0) {
    long long end = clock64() + 10000;
    while ((*flag == 0) & (clock64() < end)) {}
  }
  __syncthreads();
  out[threadIdx.x] = 1;
}

KERNEL places(unsigned* out) {
  out += 4 * (blockIdx.x * blockDim.x + threadIdx.x);
  asm volatile("mov.u32 %0, %%smid; mov.u32 %1, %%nsmid;" : "=r"(out[0]), "=r"(out[1]));
  asm volatile("mov.u32 %0, %%warpid; mov.u32 %1, %%nwarpid;" : "=r"(out[2]), "=r"(out[3]));
}
