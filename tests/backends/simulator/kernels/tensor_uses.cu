// Tensor cores and asynchronous copies through CUDA's C++ interfaces, used rightly and wrongly.
#include <cooperative_groups/memcpy_async.h>
#include <cuda/pipeline>
#include <cuda_fp8.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include "tensor.cuh"

#define KERNEL extern "C" __global__ void
using namespace nvcuda::wmma;
using A = fragment<matrix_a, 16, 16, 16, half, row_major>;
using B = fragment<matrix_b, 16, 16, 16, half, row_major>;
using C = fragment<accumulator, 16, 16, 16, float>;

// c = max(a b, 0), where `a` has `rows` rows. The rest of its tile is never written.
KERNEL ragged(const half* a, const half* b, float* c, int rows, int stored_rows) {
  __shared__ alignas(32) half tile[256];
  __shared__ alignas(32) float result[256];
  for (int i = threadIdx.x; i < 16 * rows; i += 32) tile[i] = a[i];
  __syncwarp();
  A left;
  B right;
  C sum;
  fill_fragment(sum, 0.f);
  load_matrix_sync(left, tile, 16);  // [ragged]
  load_matrix_sync(right, b, 16);
  mma_sync(sum, left, right, sum);
  for (float& each : sum.x) each = fmaxf(each, 0);
  store_matrix_sync(result, sum, 16, mem_row_major);
  __syncwarp();
  for (int i = threadIdx.x; i < 16 * stored_rows; i += 32) c[i] = result[i];
}

KERNEL through_shared(const half* a, float* c, int stride, int offset, int offset_by_lane) {
  __shared__ alignas(128) half tile[16 * 72];
  for (int i = threadIdx.x; i < 16 * 72; i += 32) tile[i] = 1;
  __syncwarp();
  A left;
  B right;
  C sum;
  fill_fragment(sum, 0.f);
  load_matrix_sync(left, tile + offset + offset_by_lane * threadIdx.x, stride);  // [shared]
  load_matrix_sync(right, a, 16);  // [global]
  mma_sync(sum, left, right, sum);
  store_matrix_sync(c, sum, 16, mem_row_major);  // [store]
}

// Lanes from `first_absent` on leave (0), wait at a barrier (1), or are late because they poll for the next warp (2).
KERNEL absent(float* out, int* flag, int first_absent, int how) {
  unsigned ones[4] = {0x3c003c00, 0x3c003c00, 0x3c003c00, 0x3c003c00};
  float sum[4] = {};
  if (threadIdx.x >= 32) {
    atomicExch(flag + threadIdx.x - 32, how == 2 ? atomicAdd(flag + 32, 0) + 1 : 1);
    return;
  }
  if (threadIdx.x >= first_absent) {
    if (how == 0) return;
    if (how == 1) __syncthreads();
    while (how == 2 && atomicAdd(flag + threadIdx.x, 0) == 0) {}
  }
  multiply(sum, ones, ones);
  out[threadIdx.x] = sum[0];
}

KERNEL rows_in_global(const half* a, unsigned* out) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x1.b16 {%0}, [%1];" : "=r"(out[threadIdx.x]) : "l"(a));  // [generic]
}

KERNEL copy_tail(const char* from, char* to, int offset, int length) {
  __shared__ uint4 slot;
  asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(&slot)), "l"(from + offset), "r"(length));  // [tail]
  asm volatile("cp.async.wait_all;" ::: "memory");
  *(uint4*)to = slot;
}

// Each of these reverses 4 rows of 64 through two stages. A `skip` of 1 leaves out the wait.
KERNEL primitives(const float* x, float* y, int skip) {
  __shared__ float stages[2][64];
  for (int i = 0; i <= 4; ++i) {
    if (i < 4) __pipeline_memcpy_async(&stages[i % 2][threadIdx.x], x + 64 * i + threadIdx.x, 4);
    __pipeline_commit();
    if (!skip) __pipeline_wait_prior(1);
    __syncthreads();
    if (i) y[64 * (i - 1) + threadIdx.x] = stages[(i - 1) % 2][63 - threadIdx.x];
    __syncthreads();
  }
}

template <class Pipeline, class Fetch>
__device__ void reverse_rows(Pipeline& pipeline, float (*stages)[64], float* y, int skip, Fetch fetch) {
  for (int i = 0, fetched = 0; i < 4; ++i) {
    for (; fetched < 4 && fetched < i + 2; ++fetched) {
      pipeline.producer_acquire();
      fetch(fetched);
      pipeline.producer_commit();
    }
    if (!skip) pipeline.consumer_wait();
    __syncthreads();
    y[64 * i + threadIdx.x] = stages[i % 2][63 - threadIdx.x];
    __syncthreads();
    pipeline.consumer_release();
  }
}

KERNEL thread_pipeline(const float* x, float* y, int skip) {
  __shared__ float stages[2][64];
  auto pipeline = cuda::make_pipeline();
  reverse_rows(pipeline, stages, y, skip, [&](int i) {
    cuda::memcpy_async(&stages[i % 2][threadIdx.x], x + 64 * i + threadIdx.x, sizeof(float), pipeline);
  });
}

KERNEL block_pipeline(const float* x, float* y, int skip) {
  __shared__ float stages[2][64];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  auto block = cooperative_groups::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  reverse_rows(pipeline, stages, y, skip, [&](int i) {
    cuda::memcpy_async(block, stages[i % 2], x + 64 * i, sizeof(stages[0]), pipeline);
  });
}

KERNEL group_copy(const float* x, float* y, int skip) {
  __shared__ float stage[64];
  auto block = cooperative_groups::this_thread_block();
  for (int i = 0; i < 4; ++i) {
    cooperative_groups::memcpy_async(block, stage, x + 64 * i, sizeof(stage));
    if (skip) block.sync(); else cooperative_groups::wait(block);
    y[64 * i + threadIdx.x] = stage[63 - threadIdx.x];
    block.sync();
  }
}

// The header converts from double in software, and from float and half with `cvt`.
KERNEL to_fp8(const half* x, unsigned char* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  for (int e5m2 = 0; e5m2 < 2; ++e5m2) {
    auto format = e5m2 ? __NV_E5M2 : __NV_E4M3;
    unsigned char* three = out + 6 * i + 3 * e5m2;
    three[0] = __nv_cvt_double_to_fp8(float(x[i]), __NV_SATFINITE, format);
    three[1] = __nv_cvt_float_to_fp8(float(x[i]), __NV_SATFINITE, format);
    three[2] = __nv_cvt_halfraw_to_fp8(x[i], __NV_SATFINITE, format);
  }
}
