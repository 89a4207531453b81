// Holds its stream until the host has queued the timed work, so that the GPU never waits for the host in the middle
// of it. It gives up after a while, because the host may itself be waiting for the GPU.
extern "C" __global__ void rtcx_gate(const volatile unsigned long long* opened, unsigned long long ticket,
                                     unsigned long long nanoseconds) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do {
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  } while (*opened < ticket && now - start < nanoseconds);
}

// Fills L2 by reading. Writing would leave dirty lines, and the timed kernel would pay to write them back.
extern "C" __global__ void rtcx_flush(uint4* lines, unsigned long long count) {
  unsigned sum = 0;
  for (unsigned long long i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    uint4 line = __ldcg(lines + i);
    sum += line.x ^ line.y ^ line.z ^ line.w;
  }
  if (sum == 0x9e3779b9u) lines->x = sum;  // keeps the loads alive
}
