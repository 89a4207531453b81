#ifndef ITEMS
#define ITEMS 1
#endif
#ifndef FLAW
#define FLAW 0
#endif

// Takes a known time, whatever the GPU.
__global__ void spin(int microseconds) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do {
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  } while (now - start < microseconds * 1000ull);
}

__global__ void twice(const float* x, float* y, int n) {
  static_assert(FLAW != 1, "flaw one");
  if (FLAW == 2) --n;
  if (FLAW == 3) y += 1ll << 40;
  while (FLAW == 4 && *(volatile float*)y != -1) {
  }
  for (int item = 0; item < ITEMS; ++item) {
    int i = (blockIdx.x * ITEMS + item) * blockDim.x + threadIdx.x;
    if (i < n) y[i] = 2 * x[i];
  }
}

// Counts the runs that did not start from zero.
__global__ void increment(int* value, int* drifted) {
  if ((*value)++ != 0) ++*drifted;
}
