// mbarriers and clusters. Where a kernel takes `flaw`, 0 is the correct one.
#include <cooperative_groups.h>
#include <cuda/barrier>
#include <cuda/pipeline>
#include "ptx.cuh"
namespace cg = cooperative_groups;
#pragma nv_diag_suppress static_var_with_dynamic_init
using Barrier = cuda::barrier<cuda::thread_scope_block>;

// Warp 0 hands `rounds` rows to warp 1, through one buffer.
__global__ void hand_over(const int* x, int* sums, int rounds, int flaw) {
  __shared__ int row[32];
  __shared__ u64 full, empty;
  const int lane = threadIdx.x % 32;
  if (threadIdx.x == 0 && flaw != 1) init(&full, flaw == 2 ? 33 : flaw == 3 ? 16 : 32), init(&empty, 32);  // [init]
  if (flaw != 4) __syncthreads();
  int sum = 0;
  for (int round = 0; round < rounds; ++round)
    if (threadIdx.x < 32) {
      if (flaw != 5) wait(&empty, (round & 1) ^ 1);
      row[lane] = x[(blockIdx.x * rounds + round) * 32 + lane];  // [fill]
      arrive(&full);
    } else {
      if (flaw != 6) wait(&full, round & 1);
      sum += row[31 - lane];  // [drain]
      arrive(&empty);
    }
  if (threadIdx.x >= 32) sums[blockIdx.x * 32 + lane] = sum;
}

// Every thread but the first `stay` drops out after one round.
__global__ void rotate(int* values, int stay, int count) {
  __shared__ Barrier barrier;
  __shared__ int ring[96];
  if (threadIdx.x == 0) init(&barrier, count);
  __syncthreads();
  ring[threadIdx.x] = values[threadIdx.x];
  if (threadIdx.x >= stay) return barrier.arrive_and_drop();
  barrier.wait(barrier.arrive());
  const int next = ring[threadIdx.x + 1];
  barrier.arrive_and_wait();
  ring[threadIdx.x] = next;
  barrier.arrive_and_wait();
  values[threadIdx.x] = ring[(threadIdx.x + 1) % stay];
}

__global__ void staged_sum(const int* x, int* sums, int count, int flaw) {
  __shared__ alignas(16) int rows[2][64];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  const cg::thread_block block = cg::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  int sum = 0;
  for (int used = 0, fetched = 0; used < count; ++used) {
    for (; fetched < min(count, used + 2); ++fetched) {
      pipeline.producer_acquire();
      cuda::memcpy_async(block, rows[fetched % 2], x + fetched * 64, sizeof rows[0], pipeline);
      pipeline.producer_commit();
    }
    if (flaw != 1) pipeline.consumer_wait();
    sum += rows[used % 2][63 - threadIdx.x];
    pipeline.consumer_release();
  }
  sums[threadIdx.x] = sum;
}

__global__ void time_out(int* out) {
  __shared__ Barrier barrier;
  init(&barrier, 2);
  *out = barrier.try_wait_for(barrier.arrive(), cuda::std::chrono::milliseconds(5));
}

__global__ void test_and_count(int* out) {
  __shared__ u64 barrier;
  init(&barrier, 5);
  u64 token;
  PTX("mbarrier.arrive.noComplete.shared.b64 %0, [%1], 3;" : "=l"(token) : "r"(in_shared(&barrier)));
  asm("mbarrier.pending_count.b64 %0, %1;" : "=r"(out[0]) : "l"(token));
  out[1] = try_wait(&barrier, 0), out[2] = try_wait(&barrier, 1);
  PTX("mbarrier.expect_tx.b64 [%0], 64; mbarrier.arrive.b64 _, [%0], 2;" ::"l"(&barrier));
  out[3] = try_wait(&barrier, 0);
  PTX("mbarrier.complete_tx.shared.b64 [%0], 64;" ::"r"(in_shared(&barrier)));
  out[4] = try_wait(&barrier, 0);
}

// One lane waits inside a branch. The others must not run ahead of it.
__global__ void reconverge(u32* masks) {
  __shared__ u64 barrier;
  if (threadIdx.x == 0) init(&barrier, 1);
  __syncthreads();
  if (threadIdx.x == 0) wait(&barrier, 0);
  if (threadIdx.x < 32) masks[threadIdx.x] = __activemask();
  if (threadIdx.x == 32) arrive(&barrier);
}

__global__ void where_am_i(u32* out) {
  const cg::cluster_group cluster = cg::this_cluster();
  __shared__ int word;
  const dim3 inside = cluster.block_index(), index = __clusterIdx(), count = __clusterGridDimInClusters();
  int* last = cluster.map_shared_rank(&word, cluster.num_blocks() - 1);
  const u32 facts[] = {inside.x, inside.y, index.x, index.y, count.x, count.y, cluster.block_rank(), cluster.dim_blocks().y,
                       cluster.query_shared_rank(last), __isShared(last), last == &word, __clusterDimIsSpecified()};
  for (int i = 0; i < 12; ++i) out[(blockIdx.y * gridDim.x + blockIdx.x) * 12 + i] = facts[i];
}

// Each block of a cluster holds 32 bins.
__global__ void __cluster_dims__(4) histogram(const int* x, int* counts, int flaw) {
  const cg::cluster_group cluster = cg::this_cluster();
  __shared__ int bins[32];
  if (threadIdx.x < 32) bins[threadIdx.x] = 0;
  if (flaw != 1) cluster.sync();
  const int value = x[blockIdx.x * blockDim.x + threadIdx.x];
  atomicAdd(cluster.map_shared_rank(bins, value / 32) + value % 32, 1);  // [count]
  if (flaw != 2) cluster.sync();
  if (threadIdx.x < 32) atomicAdd(&counts[cluster.block_rank() * 32 + threadIdx.x], bins[threadIdx.x]);
}

__global__ void __cluster_dims__(2) read_neighbour(int* out, int flaw) {
  __shared__ int mine;
  __shared__ u64 barrier;
  mine = blockIdx.x, init(&barrier, 1);
  cluster_sync();
  const u32 other = blockIdx.x % 2 ^ (flaw == 2 ? 2 : 1);
  if (flaw == 3) PTX("ld.shared.u32 %0, [%1];" : "=r"(out[blockIdx.x]) : "r"(in_block(&mine, other)));
  else PTX("ld.shared::cluster.u32 %0, [%1];" : "=r"(out[blockIdx.x]) : "r"(in_block(&mine, other)));  // [peek]
  if (flaw == 4) PTX("barrier.cluster.wait;" ::);
  if (flaw != 1) cluster_sync();
  if (flaw == 5) arrive_in(&barrier, other);
}
