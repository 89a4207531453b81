#include "common.cuh"

struct Node {
  int value;
  Node* next;
};
__device__ Node* lists[64];

KERNEL push(int count) {
  for (int i = 0; i < count; ++i) lists[threadIdx.x] = new Node{i * (int)threadIdx.x, lists[threadIdx.x]};
}

KERNEL pop_all(int* sums) {
  while (Node* node = lists[threadIdx.x]) {
    sums[threadIdx.x] += node->value;
    lists[threadIdx.x] = node->next;
    delete node;
  }
}

struct Shape {
  __device__ virtual int area() const = 0;
  __device__ virtual ~Shape() {}
};
struct Square : Shape {
  int side;
  __device__ Square(int side) : side(side) {}
  __device__ int area() const override { return side * side; }
};
struct alignas(256) Aligned {
  int value;
};

KERNEL objects(int* areas, Shape** shapes, Aligned** aligned) {
  int i = threadIdx.x;
  shapes[i] = new Square(i);
  aligned[i] = new Aligned{1};
  __syncthreads();
  areas[i] = shapes[blockDim.x - 1 - i]->area() * aligned[i]->value;
  __syncthreads();
  delete shapes[i];
  delete aligned[i];
}

KERNEL block_scratch(int* out, bool waits) {
  __shared__ int* scratch;
  if (threadIdx.x == 0) scratch = (int*)malloc(blockDim.x * sizeof(int));
  __syncthreads();
  scratch[threadIdx.x] = threadIdx.x + blockIdx.x;
  __syncthreads();
  out[blockIdx.x * blockDim.x + threadIdx.x] = scratch[blockDim.x - 1 - threadIdx.x];  // [scratch read]
  if (waits) __syncthreads();
  if (threadIdx.x == 0) free(scratch);  // [scratch free]
}

KERNEL try_sizes(char** pointers, size_t size, int count, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    for (int i = 0; i < count; ++i) pointers[i] = (char*)malloc(size);
    for (int i = 0; i < count; ++i) free(pointers[i]);
  }
}

KERNEL allocate(int** pointer, size_t bytes) {
  pointer[threadIdx.x] = (int*)malloc(bytes);  // [allocate]
}

KERNEL write_at(int** pointer, int index) {
  pointer[0][index] = 1;  // [write]
}

KERNEL read_at(int** pointer, int index, int* out) {
  *out = pointer[0][index];  // [read]
}

KERNEL release(int** pointer, int index) {
  free(pointer[0] + index);  // [release]
}

KERNEL read_and_release(int** pointer, int* out) {
  int* values = *pointer;
  out[threadIdx.x] = *values;
  if (threadIdx.x == 0) free(values);
}

KERNEL allocate_and_write(int** pointer, size_t bytes, int index) {
  *pointer = (int*)malloc(bytes);  // [unchecked]
  (*pointer)[index] = 1;
}
