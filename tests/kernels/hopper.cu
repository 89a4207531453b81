#include <cooperative_groups.h>
#include <cuda/barrier>
#include <mma.h>

namespace cg = cooperative_groups;

__device__ void read_neighbour(int* out) {
  __shared__ int mine;
  cg::cluster_group cluster = cg::this_cluster();
  mine = blockIdx.x;
  cluster.sync();
  out[blockIdx.x] = *cluster.map_shared_rank(&mine, (cluster.block_rank() + 1) % cluster.num_blocks());
  cluster.sync();
}
__global__ void any_cluster(int* out) { read_neighbour(out); }
__global__ void __cluster_dims__(2, 1, 1) paired(int* out) { read_neighbour(out); }

__global__ void tile_product(const __half* a, const __half* b, float* c) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, __half, row_major> left;
  fragment<matrix_b, 16, 16, 16, __half, row_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0.0f);
  load_matrix_sync(left, a, 16);
  load_matrix_sync(right, b, 16);
  mma_sync(sum, left, right, sum);
  store_matrix_sync(c, sum, 16, mem_row_major);
}

__global__ void only_on_90a(int* out) {
  asm volatile("wgmma.fence.sync.aligned;");
  *out = 90;
}
