// C = A B, for square matrices. A block of BX by BY threads works out TX by TY items in each thread.
extern "C" __global__ void product(const float* a, const float* b, float* c, int n) {
  constexpr int depth = 16, rows = BY * TY, columns = BX * TX;
  __shared__ float left[rows][depth + 1], right[depth][columns];
  float sums[TY][TX] = {};
  int top = blockIdx.y * rows, first = blockIdx.x * columns, thread = threadIdx.y * BX + threadIdx.x;
  for (int k = 0; k < n; k += depth) {
    for (int i = thread; i < rows * depth; i += BX * BY)
      left[i / depth][i % depth] = a[(top + i / depth) * n + k + i % depth];
    for (int i = thread; i < depth * columns; i += BX * BY)
      right[i / columns][i % columns] = b[(k + i / columns) * n + first + i % columns];
    __syncthreads();
#pragma unroll
    for (int step = 0; step < depth; ++step)
      for (int y = 0; y < TY; ++y)
        for (int x = 0; x < TX; ++x) sums[y][x] += left[y * BY + threadIdx.y][step] * right[step][x * BX + threadIdx.x];
    __syncthreads();
  }
  for (int y = 0; y < TY; ++y)
    for (int x = 0; x < TX; ++x) c[(top + y * BY + threadIdx.y) * n + first + x * BX + threadIdx.x] = sums[y][x];
}
