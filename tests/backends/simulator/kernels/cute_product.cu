// c = a b' in CuTe, for row-major n x n matrices, with two swizzled stages. `skip` numbers a wait or barrier to leave out.
#include <cute/tensor.hpp>

__global__ void product(const __half* a, const __half* b, float* c, int n, int skip) {
  using namespace cute;
  using Stages = decltype(tile_to_shape(composition(Swizzle<2, 3, 3>{}, Layout<Shape<_8, _32>, Stride<_32, _1>>{}),
                                        Shape<_32, _32, _2>{}));
  __shared__ alignas(16) half_t left[cosize_v<Stages>], right[cosize_v<Stages>];
  auto matrix = [n](auto* data) { return make_tensor(make_gmem_ptr(data), make_shape(n, n), make_stride(n, _1{})); };
  Shape<_32, _32> tile;
  Tensor a_tiles = local_tile(matrix((const half_t*)a), tile, make_coord(blockIdx.y, _));
  Tensor b_tiles = local_tile(matrix((const half_t*)b), tile, make_coord(blockIdx.x, _));
  Tensor c_tile = local_tile(matrix(c), tile, make_coord(blockIdx.y, blockIdx.x));
  Tensor a_stages = make_tensor(make_smem_ptr(left), Stages{}), b_stages = make_tensor(make_smem_ptr(right), Stages{});

  auto fetcher = make_tiled_copy(Copy_Atom<SM80_CP_ASYNC_CACHEGLOBAL<uint128_t>, half_t>{},
                                 Layout<Shape<_32, _4>, Stride<_4, _1>>{}, Layout<Shape<_1, _8>>{});
  auto fetch = [&, mine = fetcher.get_slice(threadIdx.x)](int k) {
    copy(fetcher, mine.partition_S(a_tiles)(_, _, _, k), mine.partition_D(a_stages)(_, _, _, k % 2));
    copy(fetcher, mine.partition_S(b_tiles)(_, _, _, k), mine.partition_D(b_stages)(_, _, _, k % 2));
  };

  auto mma = make_tiled_mma(SM80_16x8x16_F32F16F16F32_TN{}, Layout<Shape<_2, _2>>{}, Tile<_32, _32, _16>{});
  auto share = mma.get_slice(threadIdx.x);
  Tensor rows = share.partition_fragment_A(a_stages(_, _, 0));
  Tensor columns = share.partition_fragment_B(b_stages(_, _, 0));
  Tensor sums = share.partition_fragment_C(c_tile);
  clear(sums);
  auto load = [](auto loader, auto stage, auto& fragment) {
    auto mine = loader.get_slice(threadIdx.x);
    copy(loader, mine.partition_S(stage), mine.retile_D(fragment));
  };
  Copy_Atom<SM75_U32x4_LDSM_N, half_t> ldmatrix;

  fetch(0);
  cp_async_fence();
  for (int k = 0; k < n / 32; ++k) {
    if (skip != 1) cp_async_wait<0>();
    if (skip != 2) __syncthreads();
    if (k + 1 < n / 32) fetch(k + 1);
    cp_async_fence();
    load(make_tiled_copy_A(ldmatrix, mma), a_stages(_, _, k % 2), rows);
    load(make_tiled_copy_B(ldmatrix, mma), b_stages(_, _, k % 2), columns);
    gemm(mma, rows, columns, sums);
  }
  copy(sums, share.partition_C(c_tile));
}
