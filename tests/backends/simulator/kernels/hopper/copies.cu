// Bulk and tensor copies. Where a kernel takes `flaw`, 0 is the correct one.
#include "ptx.cuh"
#define MAP const __grid_constant__ CUtensorMap
#define LOAD "shared::cluster.global.mbarrier::complete_tx::bytes"
#define STORE "global.shared::cta"
#define BY_RANK(before, after, close, ...)                                                                             \
  switch (rank) {                                                                                                      \
    case 1: PTX(before "1d." after "[%0, {%1}]" close __VA_ARGS__); break;                                             \
    case 2: PTX(before "2d." after "[%0, {%1, %2}]" close __VA_ARGS__); break;                                         \
    case 3: PTX(before "3d." after "[%0, {%1, %2, %3}]" close __VA_ARGS__); break;                                     \
    case 4: PTX(before "4d." after "[%0, {%1, %2, %3, %4}]" close __VA_ARGS__); break;                                 \
    default: PTX(before "5d." after "[%0, {%1, %2, %3, %4, %5}]" close __VA_ARGS__);                                   \
  }
#define CORNER "l"(&map), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])
constexpr int WORDS = 256;

INLINE void start(u64* barrier) {
  if (threadIdx.x == 0) init(barrier, 1);
  proxy_fence();
  __syncthreads();
}

// `out` gets the shared memory as it is, swizzle and all. `skip` moves the tile within it.
__global__ void load_box(MAP map, int rank, const int* at, int bytes, int skip, uint4* out) {
  __shared__ alignas(1024) uint4 tile[WORDS];
  __shared__ u64 barrier;
  for (int i = threadIdx.x; i < WORDS; i += blockDim.x) tile[i] = {~0u, ~0u, ~0u, ~0u};
  start(&barrier);
  if (threadIdx.x == 0) {
    PTX("prefetch.tensormap [%0];" ::"l"(&map));
    expect(&barrier, bytes);
    BY_RANK("cp.async.bulk.tensor.", LOAD " [%6], ", ", [%7];", ::CORNER, "r"(in_shared(tile) + skip), "r"(in_shared(&barrier)))
  }
  wait(&barrier, 0);
  for (int i = threadIdx.x; i < WORDS; i += blockDim.x) out[i] = tile[i];
}

enum Operation { store, add, max_, inc, xor_ };

__global__ void store_box(MAP map, int rank, const int* at, Operation operation, const uint4* in, int words) {
  __shared__ alignas(1024) uint4 tile[WORDS];
  for (int i = threadIdx.x; i < words; i += blockDim.x) tile[i] = in[i];
  proxy_fence();
  __syncthreads();
  if (threadIdx.x) return;
#define REDUCE(name) PTX("cp.reduce.async.bulk.tensor.2d." STORE "." name ".bulk_group [%0, {%1, %2}], [%6];" ::CORNER, "r"(in_shared(tile)))
  if (operation == store) BY_RANK("cp.async.bulk.tensor.", STORE ".bulk_group ", ", [%6];", ::CORNER, "r"(in_shared(tile)))
  if (operation == add) REDUCE("add");
  if (operation == max_) REDUCE("max");
  if (operation == inc) REDUCE("inc");
  if (operation == xor_) REDUCE("xor");
  bulk_commit();
  bulk_wait();
}

__global__ void map_on_the_stack(CUtensorMap map, int zero) {
  __shared__ alignas(128) uint4 tile[WORDS];
  CUtensorMap maps[2] = {map, map};
  store_tile(&maps[zero], 0, 0, tile);
}

// Doubles `x` in shared memory, and adds it to `sums`, which all blocks share.
__global__ void double_and_add(float* x, float* sums, int bytes, int flaw) {
  __shared__ alignas(16) float row[64];
  __shared__ u64 barrier;
  start(&barrier);
  x += blockIdx.x * 64;
  if (threadIdx.x == 0) {
    expect(&barrier, 256);
    u64 policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    PTX("cp.async.bulk." LOAD ".L2::cache_hint [%0], [%1], %2, [%3], %4;" ::"r"(in_shared(row)), "l"(x), "r"(bytes), "r"(in_shared(&barrier)), "l"(policy));  // [in]
  }
  if (flaw == 1) return;
  wait(&barrier, 0);
  row[threadIdx.x] *= 2;
  proxy_fence();
  __syncthreads();
  if (threadIdx.x) return;
  PTX("cp.async.bulk." STORE ".bulk_group [%0], [%1], 256;" ::"l"(x), "r"(in_shared(row)));
  PTX("cp.reduce.async.bulk." STORE ".bulk_group.add.f32 [%0], [%1], 256;" ::"l"(sums), "r"(in_shared(row)));
  bulk_commit();
  if (flaw == 2) bulk_wait_for_reads();
  else bulk_wait();
  x[0] += 1;
}

// Rank 0 sends a tile to ranks 1 and 3. Then each block passes on to the next: its tile's first row, and three numbers.
__global__ void __cluster_dims__(4) pass_on(MAP map, int* out) {
  __shared__ alignas(128) int tile[4][8], row[8], words[4];
  __shared__ u64 loaded, received;
  const u32 rank = blockIdx.x % 4, next = (rank + 1) % 4;
  init(&loaded, 1), init(&received, 1);
  for (int i = 0; i < 32; ++i) tile[i / 8][i % 8] = -1;
  words[2] = 100;
  PTX("fence.mbarrier_init.release.cluster;" ::);
  proxy_fence();
  cluster_sync();
  expect(&loaded, rank % 2 * sizeof tile), expect(&received, sizeof row + 12);
  if (rank == 0)
    PTX("cp.async.bulk.tensor.2d." LOAD ".multicast::cluster [%0], [%1, {8, %2}], [%3], %4;"
        ::"r"(in_shared(tile)), "l"(&map), "r"(blockIdx.x), "r"(in_shared(&loaded)), "h"((unsigned short)0b1010));
  wait(&loaded, 0);
  const u32 barrier = in_block(&received, next);
  PTX("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], 32, [%2];"
      ::"r"(in_block(row, next)), "r"(in_shared(tile)), "r"(barrier));
  PTX("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0], {%1, 7}, [%2];"
      ::"r"(in_block(words, next)), "r"(rank), "r"(barrier));
  PTX("red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [%0], %1, [%2];"
      ::"r"(in_block(words + 2, next)), "r"(rank), "r"(barrier));
  wait(&received, 0);
  for (int i = 0; i < 11; ++i) out[blockIdx.x * 11 + i] = i < 8 ? row[i] : words[i - 8];
  cluster_sync();
}
