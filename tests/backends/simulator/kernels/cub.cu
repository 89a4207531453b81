#if __CUDACC_VER_MAJOR__ < 13
// CUB 2.8's scan through shared memory uses this name, which NVRTC lacks.
#include <cuda/std/type_traits>
namespace std {
using cuda::std::is_pointer;
}
#endif

#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

#include "common.cuh"

struct Larger {
  __device__ double operator()(double a, double b) const { return a > b ? a : b; }
};

KERNEL warp_reduce(const int* x, int* sums) {
  __shared__ cub::WarpReduce<int>::TempStorage storage[4];
  int sum = cub::WarpReduce<int>(storage[threadIdx.x / 32]).Sum(x[global_index()]);
  if (threadIdx.x % 32 == 0) sums[global_index() / 32] = sum;
}

// A width that is no power of two makes CUB go through shared memory.
KERNEL odd_warp_scan(int* x) {
  __shared__ cub::WarpScan<int, 7>::TempStorage storage;
  cub::WarpScan<int, 7>(storage).InclusiveSum(x[global_index()], x[global_index()]);
}

KERNEL warp_scan(long long* x) {
  __shared__ cub::WarpScan<long long>::TempStorage storage[4];
  cub::WarpScan<long long>(storage[threadIdx.x / 32]).ExclusiveSum(x[global_index()], x[global_index()]);
}

template <cub::BlockReduceAlgorithm algorithm>
__device__ void reduce(const double* x, double* largest, int valid) {
  using Reduce = cub::BlockReduce<double, 100, algorithm>;
  __shared__ typename Reduce::TempStorage storage;
  double result = Reduce(storage).Reduce(x[global_index()], Larger{}, valid);
  if (threadIdx.x == 0) largest[blockIdx.x] = result;
}

KERNEL reduce_by_warps(const double* x, double* largest, int valid) {
  reduce<cub::BLOCK_REDUCE_WARP_REDUCTIONS>(x, largest, valid);
}

KERNEL reduce_by_raking(const double* x, double* largest, int valid) {
  reduce<cub::BLOCK_REDUCE_RAKING>(x, largest, valid);
}

template <cub::BlockLoadAlgorithm load, cub::BlockScanAlgorithm scan, cub::BlockStoreAlgorithm store>
__device__ void prefix_sum(int* x, int valid) {
  using Load = cub::BlockLoad<int, 128, 4, load>;
  using Scan = cub::BlockScan<int, 128, scan>;
  using Store = cub::BlockStore<int, 128, 4, store>;
  __shared__ union {
    typename Load::TempStorage loading;
    typename Scan::TempStorage scanning;
    typename Store::TempStorage storing;
  } storage;
  int items[4];
  x += 512 * blockIdx.x;
  if (valid == 512) Load(storage.loading).Load(x, items);
  else Load(storage.loading).Load(x, items, valid, 0);
  __syncthreads();
  Scan(storage.scanning).InclusiveSum(items, items);
  __syncthreads();
  if (valid == 512) Store(storage.storing).Store(x, items);
  else Store(storage.storing).Store(x, items, valid);
}

KERNEL scan_by_raking(int* x, int valid) {
  prefix_sum<cub::BLOCK_LOAD_TRANSPOSE, cub::BLOCK_SCAN_RAKING, cub::BLOCK_STORE_TRANSPOSE>(x, valid);
}

KERNEL scan_by_warps(int* x, int valid) {
  prefix_sum<cub::BLOCK_LOAD_WARP_TRANSPOSE, cub::BLOCK_SCAN_WARP_SCANS, cub::BLOCK_STORE_WARP_TRANSPOSE>(x, valid);
}

KERNEL scan_vectorized(int* x, int valid) {
  prefix_sum<cub::BLOCK_LOAD_VECTORIZE, cub::BLOCK_SCAN_RAKING_MEMOIZE, cub::BLOCK_STORE_VECTORIZE>(x, valid);
}

KERNEL radix_sort(int* x) {
  using Sort = cub::BlockRadixSort<int, 128, 4>;
  __shared__ Sort::TempStorage storage;
  int keys[4];
  cub::LoadDirectBlocked(threadIdx.x, x + 512 * blockIdx.x, keys);
  Sort(storage).Sort(keys);
  cub::StoreDirectBlocked(threadIdx.x, x + 512 * blockIdx.x, keys);
}

KERNEL radix_sort_pairs(float* x, short* order) {
  using Sort = cub::BlockRadixSort<float, 64, 2, short>;
  __shared__ Sort::TempStorage storage;
  float keys[2];
  short values[2] = {short(2 * threadIdx.x), short(2 * threadIdx.x + 1)};
  cub::LoadDirectBlocked(threadIdx.x, x, keys);
  Sort(storage).SortDescendingBlockedToStriped(keys, values);
  cub::StoreDirectStriped<64>(threadIdx.x, x, keys);
  cub::StoreDirectStriped<64>(threadIdx.x, order, values);
}
