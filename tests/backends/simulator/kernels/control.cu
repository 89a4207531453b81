#include "common.cuh"

KERNEL collatz(int* steps) {
  int count = 0;
  for (long long n = global_index() + 1; n != 1; ++count) n = n % 2 ? 3 * n + 1 : n / 2;
  steps[global_index()] = count;
}

KERNEL grid_stride(int* x, int n) {
  for (int i = global_index(); i < n; i += gridDim.x * blockDim.x) x[i] += i;
}

KERNEL binary_search(const int* sorted, int n, const int* keys, int* found) {
  int low = 0, high = n;
  while (low < high) {
    int middle = (low + high) / 2;
    if (sorted[middle] < keys[global_index()]) low = middle + 1;
    else high = middle;
  }
  found[global_index()] = low;
}

KERNEL count_primes(int* out) {
  int count = 0;
  for (int n = 2; n <= global_index(); ++n) {
    if (n > 2 && n % 2 == 0) continue;
    for (int d = 3; d * d <= n; d += 2)
      if (n % d == 0) goto composite;
    ++count;
  composite:;
  }
  out[global_index()] = count;
}

KERNEL calculator(const int* codes, int* x) {
  int& v = x[global_index()];
  switch (codes[global_index()]) {
    case 0: v += 1; break;
    case 1: v *= v; break;
    case 2: v = -v; break;
    case 3: v <<= 2;  // Falls through.
    case 4: v -= 5; break;
    case 5: v ^= 0x55; break;
    case 6: v /= 3; break;
    case 7: return;
    default: v = 0;
  }
}

KERNEL jump_table(int* x) {
  asm volatile(
      "{ table: .branchtargets first, second, third; brx.idx %1, table;"
      "  first: add.s32 %0, %0, 1; second: add.s32 %0, %0, 10; third: add.s32 %0, %0, 100; }"
      : "+r"(x[threadIdx.x])
      : "r"(threadIdx.x % 3));
}

struct Moments {
  double sum;
  float squares;
  char count;
};

__device__ __noinline__ Moments include(Moments m, float x) { return {m.sum + x, m.squares + x * x, char(m.count + 1)}; }

KERNEL struct_call(const float* x, double* out) {
  Moments m{};
  for (int k = 0; k <= threadIdx.x % 4; ++k) m = include(m, x[threadIdx.x]);
  out[threadIdx.x] = m.sum + m.squares + m.count;
}

__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

KERNEL recursion(int* out) { out[global_index()] = fibonacci(global_index() % 10); }

__device__ __noinline__ void add_up(int n, int* total) {
  int below = 0;
  if (n > 0) add_up(n - 1, &below);
  *total = below + n;
}

KERNEL recursion_with_stack(int* out) { add_up(threadIdx.x % 7, out + threadIdx.x); }

__device__ int twice(int x) { return 2 * x; }
__device__ int square(int x) { return x * x; }
__device__ int negate(int x) { return -x; }
__device__ int (*operations[3])(int) = {twice, square, negate};

KERNEL function_pointers(int* x) { x[threadIdx.x] = operations[threadIdx.x % 3](x[threadIdx.x]); }

struct Shape {
  __device__ virtual int area(int size) const = 0;
};
struct Square : Shape {
  __device__ int area(int size) const override { return size * size; }
};
struct Triangle : Shape {
  __device__ int area(int size) const override { return size * size / 2; }
};

__device__ __noinline__ int area_of(const Shape* shape, int size) { return shape->area(size); }

KERNEL virtual_calls(int* x) {
  Square square;
  Triangle triangle;
  x[threadIdx.x] = area_of(threadIdx.x % 2 ? (Shape*)&square : &triangle, x[threadIdx.x]);
}
