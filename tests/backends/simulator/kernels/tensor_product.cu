// Whole tensor-core kernels. `skip` numbers a wait or barrier to leave out, or is 0.
#include "tensor.cuh"

// c = a b for row-major n x n matrices. A block of four warps makes 64 x 64 of c, with two stages of tiles.
extern "C" __global__ void product(const half* a, const half* b, float* c, int n, int skip) {
  __shared__ alignas(16) half left[2][64][32 + 8], right[2][32][64 + 8];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, top = warp / 2 * 32, side = warp % 2 * 32;
  a += blockIdx.y * 64 * n;
  b += blockIdx.x * 64;
  auto fetch = [&](int stage, int k) {
    for (int i = threadIdx.x; i < 256; i += 128) {
      copy16(&left[stage][i / 4][i % 4 * 8], a + i / 4 * n + k + i % 4 * 8);  // [fetch]
      copy16(&right[stage][i / 8][i % 8 * 8], b + (k + i / 8) * n + i % 8 * 8);
    }
  };

  float sums[2][4][4] = {};
  fetch(0, 0);
  commit();
  for (int k = 0, stage = 0; k < n; k += 32, stage ^= 1) {
    if (k + 32 < n) fetch(stage ^ 1, k + 32);
    if (skip != 4) commit();
    if (skip != 1) wait_for_all_but<1>();
    if (skip != 2) __syncthreads();
    for (int step = 0; step < 32; step += 16) {
      unsigned rows[2][4], columns[2][4];
      for (int i = 0; i < 2; ++i) {
        load4(rows[i], &left[stage][top + 16 * i + lane % 16][step + lane / 16 * 8]);  // [load]
        load4_transposed(columns[i], &right[stage][step + lane % 16][side + 16 * i + lane / 16 * 8]);
      }
      for (int i = 0; i < 2; ++i)
        for (int j = 0; j < 4; ++j) multiply(sums[i][j], rows[i], &columns[j / 2][j % 2 * 2]);
    }
    if (skip != 3) __syncthreads();
  }

  c += (blockIdx.y * 64 + top + lane / 4) * n + blockIdx.x * 64 + side + lane % 4 * 2;
  for (int i = 0; i < 4; ++i)
    for (int j = 0; j < 4; ++j) {
      const float* pair = &sums[i / 2][j][i % 2 * 2];
      *(float2*)(c + 8 * i * n + 8 * j) = {pair[0], pair[1]};
    }
}

__device__ inline unsigned pack(float low, float high) {
  half2 pair = __floats2half2_rn(low, high);
  return *(unsigned*)&pair;
}

// out = softmax(q k' / sqrt(32)) v, for n rows of 32. A block of two warps takes 32 rows of q, and never holds
// more than 16 columns of their scores. The copy of v overlaps the scores, and that of the next k overlaps the sum.
extern "C" __global__ void attention(const half* q, const half* k, const half* v, float* out, int n, int skip) {
  __shared__ alignas(16) half queries[32][40], keys[16][40], values[16][40];
  int lane = threadIdx.x % 32, top = threadIdx.x / 32 * 16, row = threadIdx.x / 4, column = threadIdx.x % 4 * 8;
  for (int i = row; i < 32; i += 16) copy16(&queries[i][column], q + (blockIdx.x * 32 + i) * 32 + column);
  copy16(&keys[row][column], k + row * 32 + column);
  commit();

  float sums[4][4] = {}, largest[2] = {-1e30f, -1e30f}, weight[2] = {};
  for (int start = 0; start < n; start += 16) {
    if (skip != 1) wait_for_all_but<0>();
    if (skip != 2) __syncthreads();
    copy16(&values[row][column], v + (start + row) * 32 + column);
    commit();

    float scores[2][4] = {};
    for (int d = 0; d < 32; d += 16) {
      unsigned a[4], b[4];
      load4(a, &queries[top + lane % 16][d + lane / 16 * 8]);
      load4(b, &keys[lane / 16 * 8 + lane % 8][d + lane / 8 % 2 * 8]);
      multiply(scores[0], a, b);
      multiply(scores[1], a, b + 2);
    }
    if (skip != 3) wait_for_all_but<0>();
    if (skip != 4) __syncthreads();
    if (start + 16 < n) copy16(&keys[row][column], k + (start + 16 + row) * 32 + column);
    commit();

    // A lane has parts of two rows, and shares each with three neighbours.
    unsigned weights[4];
    for (int r = 0; r < 2; ++r) {
      float s[4], peak = largest[r];
      for (int i = 0; i < 4; ++i) peak = fmaxf(peak, s[i] = scores[i / 2][2 * r + i % 2] * rsqrtf(32));
      for (int other = 1; other < 4; other *= 2) peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, other));
      float fade = __expf(largest[r] - peak);
      largest[r] = peak;
      weight[r] *= fade;
      for (int i = 0; i < 4; ++i) weight[r] += s[i] = __expf(s[i] - peak);
      for (int i = 0; i < 8; ++i) sums[i / 2][2 * r + i % 2] *= fade;
      weights[r] = pack(s[0], s[1]);
      weights[r + 2] = pack(s[2], s[3]);
    }
    for (int j = 0; j < 2; ++j) {
      unsigned b[4];
      load4_transposed(b, &values[lane % 16][16 * j + lane / 16 * 8]);
      multiply(sums[2 * j], weights, b);
      multiply(sums[2 * j + 1], weights, b + 2);
    }
  }

  out += (blockIdx.x * 32 + top + lane / 4) * 32 + lane % 4 * 2;
  for (int r = 0; r < 2; ++r) {
    for (int other = 1; other < 4; other *= 2) weight[r] += __shfl_xor_sync(~0u, weight[r], other);
    for (int i = 0; i < 8; ++i) out[8 * 32 * r + i / 2 * 8 + i % 2] = sums[i / 2][2 * r + i % 2] / weight[r];
  }
}
