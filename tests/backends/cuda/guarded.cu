#include <assert.h>

struct Scaled {
  const float* from;
  float* to;
  float by;
};
struct Node {
  int value;
  Node* next;
};

__global__ void add(float* x, float v) {
  x[threadIdx.x] += v;  // add
}

__global__ void read_at(const float* x, int index, float* out) {
  *out = x[index];  // read_at
}

__global__ void count_at(int* x, int index) {
  atomicAdd(x + index, 1);  // count_at
}

__global__ void read_four(const float* x, float* out) {
  float4 four = *reinterpret_cast<const float4*>(x);  // read_four
  *out = four.x + four.y + four.z + four.w;
}

__global__ void write_then_read(volatile float* a, volatile float* b, float* out) {
  a[2] = 5;
  *out = b[0];
}

__global__ void scale(Scaled s) { s.to[threadIdx.x] = s.by * s.from[threadIdx.x]; }

__global__ void sum_range(const float* begin, const float* end, float* out) {
  for (*out = 0; begin != end; ++begin) *out += *begin;
}

__global__ void is_null(const float* x, int* out) { *out = x == nullptr; }

__global__ void add_to_rows(float** rows, float v) { rows[blockIdx.x][threadIdx.x] += v; }

__global__ void chain(Node* nodes, int n) {
  for (int i = 0; i < n; ++i) nodes[i] = {i + 1, i + 1 < n ? nodes + i + 1 : nullptr};
}

__global__ void walk(const Node* node, int* total) {
  for (; node; node = node->next) *total += node->value;
}

__global__ void through_integer(size_t address) { *reinterpret_cast<float*>(address) = 7; }

__global__ void reverse(int* x, int n) {
  extern __shared__ int staged[];
  staged[n - 1 - threadIdx.x] = x[threadIdx.x];  // stage
  __syncthreads();
  x[threadIdx.x] = staged[n - blockDim.x + threadIdx.x];
}

__global__ void racy(int* x) {
  __shared__ int staged[64];
  staged[threadIdx.x] = threadIdx.x;         // race write
  x[threadIdx.x] = staged[63 - threadIdx.x];  // race read
}

__global__ void spin(volatile int* x) {
  for (;;) *x = *x + 1;
}

__global__ void admit(int ticket) {
  printf("ticket %d\n", ticket);
  assert(ticket > 0);  // admit
}

__global__ void late(float* x, float v) {
  for (int i = 0; i < 100; ++i) __nanosleep(1000000);
  x[threadIdx.x] = v;
}
