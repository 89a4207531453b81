#include "common.cuh"

KERNEL coordinates(int* out) {
  int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  int* row = out + 6 * (block * blockDim.x * blockDim.y * blockDim.z + thread);
  row[0] = blockIdx.z, row[1] = blockIdx.y, row[2] = blockIdx.x;
  row[3] = threadIdx.z, row[4] = threadIdx.y, row[5] = threadIdx.x;
}

KERNEL gather(const float* __restrict__ x, const long long* index, float* y) {
  y[global_index()] = __ldg(x + index[global_index()]);
}

KERNEL vector_swap(const float* x, float* y) {
  float4 v = reinterpret_cast<const float4*>(x)[global_index()];
  reinterpret_cast<float4*>(y)[global_index()] = make_float4(v.w, v.z, v.y, v.x);
}

KERNEL swap_pixels(unsigned char* image) {
  uchar4& p = reinterpret_cast<uchar4*>(image)[global_index()];
  p = make_uchar4(p.z, p.y, p.x, 255 - p.w);
}

KERNEL tiled_transpose(const float* x, float* y, int n) {
  __shared__ float tile[16][17];
  tile[threadIdx.y][threadIdx.x] = x[(blockIdx.y * 16 + threadIdx.y) * n + blockIdx.x * 16 + threadIdx.x];
  __syncthreads();
  y[(blockIdx.x * 16 + threadIdx.y) * n + blockIdx.y * 16 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

KERNEL tiled_product(const float* a, const float* b, float* c, int n) {
  __shared__ float left[16][16], right[16][16];
  int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * 16 + x, row = blockIdx.y * 16 + y;
  float sum = 0;
  for (int start = 0; start < n; start += 16) {
    left[y][x] = row < n && start + x < n ? a[row * n + start + x] : 0;
    right[y][x] = column < n && start + y < n ? b[(start + y) * n + column] : 0;
    __syncthreads();
    for (int k = 0; k < 16; ++k) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  if (row < n && column < n) c[row * n + column] = sum;
}

KERNEL reverse_blocks(double* x) {
  extern __shared__ double staged[];
  __shared__ char last;
  staged[threadIdx.x] = x[global_index()];
  if (threadIdx.x == 0) last = blockDim.x - 1;
  __syncthreads();
  x[global_index()] = staged[last - threadIdx.x];
}

KERNEL sort_rows(int* x, int width) {
  int row[16];
  for (int k = 0; k < width; ++k) {
    int value = x[global_index() * width + k], at = k;
    for (; at > 0 && row[at - 1] > value; --at) row[at] = row[at - 1];
    row[at] = value;
  }
  for (int k = 0; k < width; ++k) x[global_index() * width + k] = row[k];
}

__constant__ float weights[3] = {0.25f, 0.5f, 0.25f};

KERNEL smooth(const float* x, float* y, int taps) {
  float sum = 0;
  for (int k = 0; k < taps; ++k) sum += weights[k] * x[global_index() + k];
  y[global_index()] = sum;
}

__device__ int primes[5] = {2, 3, 5, 7, 11};
__device__ int* later_primes = primes + 2;
__device__ int launches;

KERNEL read_variables(int* out) { out[threadIdx.x] = later_primes[threadIdx.x] * primes[0]; }

KERNEL count_launch() { ++launches; }

__device__ __noinline__ int add_through(int* p, int amount) { return *p += amount; }

KERNEL generic_pointers(int* x, int* out) {
  __shared__ int staged[64];
  int own = 1000, i = threadIdx.x;
  staged[i] = 100;
  int* p = i % 3 == 0 ? x + i : i % 3 == 1 ? staged + i : &own;
  out[i] = add_through(p, i) + 10000 * (__isShared(p) + 2 * __isLocal(p) + 4 * __isGlobal(p));
}

struct Affine {
  char shift;
  double scale;
  short table[4];
};

KERNEL struct_argument(Affine f, double* x) {
  x[threadIdx.x] = x[threadIdx.x] * f.scale + f.shift + f.table[threadIdx.x % 4];
}

struct Span {
  float* data;
  int size;
};

KERNEL struct_with_pointer(const __grid_constant__ Span span) {
  if (global_index() < span.size) span.data[global_index()] *= 2;
}

struct Particle {
  float position, velocity;
  int steps;
};

KERNEL move_particles(Particle* particles) {
  Particle p = particles[global_index()];
  particles[global_index()] = {p.position + p.velocity, p.velocity, p.steps + 1};
}

KERNEL add(const int* a, const int* b, int* out) {
  out[global_index()] = a[global_index()] + b[global_index()];
}

KERNEL addresses(const float* a, const float* b, long long* out) {
  out[0] = (unsigned long long)a % 256;
  out[1] = b - a;
}

KERNEL store_pointer(const int* x, unsigned long long* table) { *table = (unsigned long long)x; }

KERNEL follow_pointer(const int* x, const unsigned long long* table, int* out) {
  out[threadIdx.x] = ((const int*)*table)[threadIdx.x];
}
