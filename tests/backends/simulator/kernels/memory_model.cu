// Each kernel is correct with `fault` 0, and each other value breaks it in one way.
// A test finds a line by the label in its comment.
#include "common.cuh"

// The simulator runs block 1's last thread last. A debug build hides from it what becomes of an atomic's result.
#ifdef __CUDACC_DEBUG__
#define EARLY_BLOCK 0
#else
#define EARLY_BLOCK 1
#endif

KERNEL count(int* x, int* flags, int fault) {
  if (fault == 0) atomicAdd(x + 3, 1);
  if (fault == 1) x[3] += 1;                  // [plain add]
  if (fault == 2) atomicAdd_block(x + 3, 1);  // [block add]
  if (fault == 3) {
    x[4 + atomicAdd(x + 3, 1) / 2] = 1;                                  // [add]
    if (threadIdx.x == blockDim.x - 1 && blockIdx.x == EARLY_BLOCK) x[0] = x[3];  // [early total]
  }
}

// The first block and the last are in different batches.
KERNEL far_apart(int* x, int* flags, int fault) {
  int i = blockIdx.x * blockDim.x + threadIdx.x, last = gridDim.x * blockDim.x - 1;
  int seen = x[i == 0 && fault == 1 ? last : i == last && fault == 2 ? 0 : i];  // [far read]
  x[i] = seen + 1;                                                              // [far write]
}

KERNEL same_value(int* x, int* flags, int fault) {
  if (fault == 1 && blockIdx.x == 0 && threadIdx.x == 0) x[0] = 7;  // [other value]
  if (flags[0]) x[1] = x[0];
  if (threadIdx.x == 0) x[0] = 1;  // [same value]
}

// The last block sends to the first, which is started long before.
KERNEL message(int* x, int* flags, int fault) {
  if (threadIdx.x) return;
  if (blockIdx.x == gridDim.x - 1) {
    x[0] = 42;  // [send]
    if (fault == 3) __threadfence_block();
    if (fault != 1 && fault != 3) __threadfence();
    atomicExch(flags, 1);
  } else if (blockIdx.x == 0) {
    while (!*(volatile int*)flags) {}
    if (fault != 2) __threadfence();
    x[1] = x[0];  // [receive]
  }
}

__device__ void release(int* flag) { asm volatile("st.release.gpu.s32 [%0], 1;" ::"l"(flag) : "memory"); }
__device__ void acquire(int* flag) {
  for (int set = 0; !set;) asm volatile("ld.acquire.gpu.s32 %0, [%1];" : "=r"(set) : "l"(flag) : "memory");
}

// From one thread of block 2, through block 1's barrier, to block 0.
KERNEL relay(int* x, int* flags, int fault) {
  if (blockIdx.x == 2 && threadIdx.x == 5) {
    x[0] = 42;  // [relay send]
    release(flags);
  } else if (blockIdx.x == 1) {
    if (threadIdx.x == 0) acquire(flags);
    if (fault != 1) __syncthreads();
    if (threadIdx.x == 40) {
      while (fault == 1 && !*(volatile int*)flags) {}
      release(flags + 1);
    }
  } else if (blockIdx.x == 0 && threadIdx.x == 0) {
    acquire(flags + 1);
    x[1] = x[0];  // [relay receive]
  }
}

KERNEL lock(int* x, int* flags, int fault) {
  if (threadIdx.x % 16) return;
  while (atomicCAS(flags, 0, 1)) {}
  if (fault != 1) __threadfence();
  x[0] += 1;  // [locked]
  if (fault != 2) __threadfence();
  atomicExch(flags, 0);
}

KERNEL last_block(int* x, int* flags, int fault) {
  __shared__ bool is_last;
  if (threadIdx.x == 7) x[1 + blockIdx.x] = blockIdx.x;  // [partial]
  if (fault != 1) __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) is_last = atomicAdd(flags, 1) == gridDim.x - (fault == 2 ? 2 : 1);
  __syncthreads();
  if (!is_last) return;
  __threadfence();
  for (int i = threadIdx.x; i < gridDim.x; i += blockDim.x) atomicAdd(x, x[1 + i]);  // [gather]
  if (threadIdx.x == 0 && fault == 0) *flags = 0;
}

KERNEL warp_sum(int* x, int* flags, int fault) {
  __shared__ volatile int sums[64];
  int t = threadIdx.x;
  sums[t] = 1, sums[t + 32] = 0;
  __syncwarp();
  for (int d = 16; d; d /= 2) {
    int other = sums[t + d];  // [step read]
    if (fault == 0) __syncwarp();
    if (fault == 2) other += __shfl_sync(~0u, 0, 0) * flags[0];
    sums[t] += other;  // [step write]
    __syncwarp();
  }
  if (t == 0) x[0] = sums[0];
}

KERNEL flag_in_warp(int* x, int* flags, int fault) {
  volatile int* flag = flags;
  if (threadIdx.x == 0) {
    x[0] = 42;  // [lane send]
    if (fault != 1) __threadfence_block();
    *flag = 1;
  } else if (threadIdx.x == 1) {
    while (*flag == 0) __nanosleep(1);
    __threadfence_block();
    x[1] = x[0];  // [lane receive]
  }
}

// Of many readers, one in the middle may miss the barrier.
KERNEL one_reader_left_out(int* x, int* flags, int fault) {
  int seen = x[0];  // [many read]
  unsigned mask = fault == 1 ? ~(1u << 13) : ~0u;
  if (mask >> threadIdx.x & 1) __syncwarp(mask);
  if (threadIdx.x == 0) x[0] = seen + 1;  // [one write]
  flags[threadIdx.x] = seen;
}

KERNEL producer_warp(int* x, int* flags, int fault) {
  __shared__ int slots[32];
  if (threadIdx.x < 32) {
    if (fault == 1) asm volatile("bar.arrive 1, 64;" ::: "memory");
    slots[threadIdx.x] = threadIdx.x;  // [produce]
    if (fault == 0) asm volatile("bar.arrive 1, 64;" ::: "memory");
  } else {
    asm volatile("bar.sync 1, 64;" ::: "memory");
    x[threadIdx.x] = slots[63 - threadIdx.x];  // [consume]
  }
}

KERNEL two_barriers(int* x, int* flags, int fault) {
  if (fault == 1 ? threadIdx.x < 32 : blockIdx.x == 0) {
    x[blockIdx.x * 64 + threadIdx.x] = 1;
    __syncthreads();  // [one barrier]
    atomicAdd(flags, 1);
  } else {
    atomicOr(flags + 1, 1);
    __syncthreads();  // [other barrier]
    x[blockIdx.x * 64 + threadIdx.x] = 2;
  }
}

KERNEL copy_in(int* x, int* flags, int fault) {
  __shared__ int tile[64];
  unsigned target = __cvta_generic_to_shared(tile + threadIdx.x);
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(target), "l"(flags + threadIdx.x) : "memory");  // [copy]
  if (fault != 1) asm volatile("cp.async.wait_all;" ::: "memory");
  if (fault != 2) __syncthreads();
  x[threadIdx.x] = tile[63 - threadIdx.x];  // [copied]
}

// Each thread reads what all its block added, so a million pairs of accesses meet on one element.
KERNEL crowd(int* x, int* flags, int fault) {
  atomicAdd(flags + blockIdx.x, 1);  // [crowd add]
  __syncthreads();
  x[blockIdx.x * blockDim.x + threadIdx.x] = flags[fault && blockIdx.x == 2 && threadIdx.x == 999 ? 1 : blockIdx.x];  // [crowd read]
}

// More readers than are remembered one by one, and then the last of them writes.
KERNEL broadcast(int* x, int* flags, int fault) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  x[i] = flags[0];                                            // [broadcast]
  if (i == gridDim.x * blockDim.x - 1) flags[1 - fault] = 1;  // [late write]
}
