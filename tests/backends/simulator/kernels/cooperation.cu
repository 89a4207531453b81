#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_fp16.h>

#include "common.cuh"

namespace cg = cooperative_groups;
constexpr unsigned all_lanes = 0xffffffff;

KERNEL tree_sum(const int* x, int* sums) {
  __shared__ int partial[128];
  partial[threadIdx.x] = x[global_index()];
  for (int step = 64; step > 0; step /= 2) {
    __syncthreads();
    if (threadIdx.x < step) partial[threadIdx.x] += partial[threadIdx.x + step];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

KERNEL bitonic_sort(int* x) {
  __shared__ int keys[64];
  int i = threadIdx.x;
  keys[i] = x[global_index()];
  for (int run = 2; run <= 64; run *= 2)
    for (int gap = run / 2; gap > 0; gap /= 2) {
      __syncthreads();
      int j = i ^ gap;
      if (j > i && (keys[i] > keys[j]) == !(i & run)) {
        int held = keys[i];
        keys[i] = keys[j], keys[j] = held;
      }
    }
  __syncthreads();
  x[global_index()] = keys[i];
}

KERNEL barrier_votes(const int* x, int* out) {
  int count = __syncthreads_count(x[global_index()]);
  int all = __syncthreads_and(x[global_index()]), any = __syncthreads_or(x[global_index()]);
  out[global_index()] = 100 * count + 10 * !!all + !!any;
}

KERNEL barrier_after_exit(int* x, int n) {
  __shared__ int staged[128];
  if (threadIdx.x >= n) return;
  staged[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = staged[n - 1 - threadIdx.x];
}

KERNEL rotate_by_block(int* x) {
  __shared__ int ring[64];
  int value = x[global_index()];
  for (int turn = 0; turn < blockIdx.x; ++turn) {
    ring[threadIdx.x] = value;
    __syncthreads();
    value = ring[(threadIdx.x + 1) % 64];
    __syncthreads();
  }
  x[global_index()] = value;
}

KERNEL producer_consumer(int* x) {
  __shared__ int mailbox[32];
  if (threadIdx.x >= 64) return;
  if (threadIdx.x >= 32) {
    mailbox[threadIdx.x - 32] = x[threadIdx.x];
    asm volatile("bar.arrive 1, 64;" ::: "memory");
  } else {
    asm volatile("bar.sync 1, 64;" ::: "memory");
    x[threadIdx.x] = mailbox[threadIdx.x];
  }
}

KERNEL warp_exchange(int* x) {
  __shared__ int staged[64];
  unsigned half = threadIdx.x & 16 ? 0xffff0000 : 0xffff;
  staged[threadIdx.x] = x[threadIdx.x];
  __syncwarp();
  int value = staged[threadIdx.x ^ 31];
  __syncwarp();
  staged[threadIdx.x] = value;
  __syncwarp(half);
  x[threadIdx.x] = staged[threadIdx.x ^ 15];
}

KERNEL shuffle_sum(const double* x, double* sums) {
  double value = x[global_index()];
  for (int step = 16; step > 0; step /= 2) value += __shfl_down_sync(all_lanes, value, step);
  if (threadIdx.x % 32 == 0) sums[global_index() / 32] = value;
}

KERNEL shuffle_scan(int* x) {
  int value = x[global_index()];
  for (int step = 1; step < 8; step *= 2) {
    int before = __shfl_up_sync(all_lanes, value, step, 8);
    if (threadIdx.x % 8 >= step) value += before;
  }
  x[global_index()] = value;
}

KERNEL shuffle_across_branches(int* x) {
  int value = x[threadIdx.x];
  if (threadIdx.x % 2) x[threadIdx.x] = __shfl_xor_sync(all_lanes, value, 1) + 1000;
  else x[threadIdx.x] = __shfl_xor_sync(all_lanes, -value, 1);
}

KERNEL partial_warp_votes(const int* x, unsigned* out) {
  unsigned lanes = threadIdx.x < 32 ? all_lanes : (1u << (blockDim.x - 32)) - 1;
  int value = x[threadIdx.x];
  out[3 * threadIdx.x] = __ballot_sync(lanes, value % 2);
  out[3 * threadIdx.x + 1] = __all_sync(lanes, value < 32) + 2 * __any_sync(lanes, value == 35);
  out[3 * threadIdx.x + 2] = __shfl_sync(lanes, value, 3);
}

KERNEL match_peers(const long long* keys, unsigned* peers, int* is_uniform) {
  peers[global_index()] = __match_any_sync(all_lanes, keys[global_index()]);
  __match_all_sync(all_lanes, keys[global_index()], is_uniform + global_index());
}

KERNEL redux_by_key(const int* keys, const int* x, int* sums, int* least) {
  unsigned peers = __match_any_sync(all_lanes, keys[global_index()]);
  sums[global_index()] = __reduce_add_sync(peers, x[global_index()]);
  least[global_index()] = __reduce_min_sync(all_lanes, x[global_index()]);
}

KERNEL histogram(const unsigned char* x, unsigned* counts) {
  __shared__ unsigned bins[16];
  if (threadIdx.x < 16) bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(bins + x[global_index()] % 16, 1);
  __syncthreads();
  if (threadIdx.x < 16) atomicAdd(counts + threadIdx.x, bins[threadIdx.x]);
}

KERNEL compact(const int* x, int* kept, int* count) {
  if (x[global_index()] > 0) kept[atomicAdd(count, 1)] = x[global_index()];
}

KERNEL integer_atomics(const int* x, int* out, unsigned* wrapping) {
  int value = x[global_index()];
  atomicMin(out, value), atomicMax(out + 1, value), atomicSub(out + 2, value);
  atomicAnd(out + 3, value | 0xf0), atomicOr(out + 4, value & 0xf0f), atomicXor(out + 5, value);
  atomicInc(wrapping, 99), atomicDec(wrapping + 1, 99);
}

KERNEL exchange_chain(int* slot, int* previous) { previous[global_index()] = atomicExch(slot, global_index()); }

KERNEL float_atomics(const float* x, float* single, double* twice, __half* half) {
  atomicAdd(single, x[global_index()]);
  atomicAdd(twice, x[global_index()]);
  atomicAdd(half + threadIdx.x % 2, __float2half(1));
}

KERNEL compare_and_swap_product(const unsigned* x, unsigned* product) {
  unsigned seen = *(volatile unsigned*)product, expected;
  do {
    expected = seen;
    seen = atomicCAS(product, expected, expected * x[global_index()]);
  } while (seen != expected);
}

KERNEL spin_lock(int* lock, volatile int* total) {
  while (atomicCAS(lock, 0, 1) != 0) {}
  __threadfence();
  *total = *total + global_index();
  __threadfence();
  atomicExch(lock, 0);
}

KERNEL shared_spin_lock(int* totals) {
  __shared__ int lock, total;
  if (threadIdx.x == 0) lock = total = 0;
  __syncthreads();
  while (atomicCAS(&lock, 0, 1) != 0) {}
  __threadfence_block();
  total += threadIdx.x;
  __threadfence_block();
  atomicExch(&lock, 0);
  __syncthreads();
  totals[blockIdx.x] = total;
}

// Each block waits for the next one, so the last has to start before the first can finish.
KERNEL wait_for_next_block(volatile int* chain) {
  if (threadIdx.x != 0) return;
  while (chain[blockIdx.x + 1] == 0) {}
  chain[blockIdx.x] = chain[blockIdx.x + 1] + 1;
}

KERNEL count_while_waiting(volatile int* state) {
  if (threadIdx.x != 0) return;
  if (blockIdx.x == gridDim.x - 1) state[0] = 1;
  if (blockIdx.x == 0)
    do state[1] = state[1] + 1;
    while (state[0] == 0);
}

KERNEL tile_sums(const int* x, int* sums, int* firsts) {
  auto tile = cg::tiled_partition<8>(cg::this_thread_block());
  sums[global_index()] = cg::reduce(tile, x[global_index()], cg::plus<int>());
  firsts[global_index()] = tile.shfl(x[global_index()], 0);
}

KERNEL wide_tile_sums(const int* x, int* sums) {
  auto tile = cg::tiled_partition<64>(cg::this_thread_block());
  sums[global_index()] = cg::reduce(tile, x[global_index()], cg::plus<int>());
}

KERNEL aggregated_count(const int* x, int* count, int* tickets) {
  if (x[global_index()] <= 0) return;
  auto active = cg::coalesced_threads();
  int first = active.thread_rank() == 0 ? atomicAdd(count, active.size()) : 0;
  tickets[global_index()] = active.shfl(first, 0) + active.thread_rank();
}

KERNEL grid_reverse(int* x, int* scratch) {
  auto grid = cg::this_grid();
  int i = grid.thread_rank(), n = grid.size();
  scratch[i] = x[i];
  grid.sync();
  x[i] = scratch[n - 1 - i];
  grid.sync();
  scratch[i] = x[(i + n / 2) % n];
}
