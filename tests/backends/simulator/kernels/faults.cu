// A test finds a line by the label in its comment.
#include "common.cuh"

KERNEL copy(const float* x, float* y, int from, int to) {
  float value = x[global_index() + from];  // [read]
  y[global_index() + to] = value;          // [write]
}

KERNEL read_vector(const float* x, float* y) {
  float4 v = *reinterpret_cast<const float4*>(x);  // [vector]
  *y = v.x + v.y + v.z + v.w;
}

KERNEL count_at(int* counts, int index) { atomicAdd(counts + index, 1); }  // [atomic]

KERNEL read_either(const int* x, const unsigned long long* table, int* out) {
  *out = *(*table ? (const int*)*table : x);
}

KERNEL take_address(const int* x, unsigned long long* table) { *table = (unsigned long long)x; }

KERNEL shared_overrun(int* out, int shift) {
  __shared__ int first[32], second[32];
  second[threadIdx.x] = 2;
  first[threadIdx.x + shift] = 1;  // [shared]
  __syncthreads();
  out[threadIdx.x] = first[31 - threadIdx.x] + second[31 - threadIdx.x];
}

KERNEL dynamic_overrun() {
  extern __shared__ int scratch[];
  scratch[threadIdx.x] = 1;  // [dynamic]
}

KERNEL local_overrun(int* out, int n) {
  int own[4] = {};
  for (int k = 0; k < n; ++k) own[k] = out[k];  // [local]
  out[0] = own[out[1]];
}

__device__ int table[4];

KERNEL variable_overrun(int index) { table[index] = 1; }  // [variable]

KERNEL check_positive(const int* x) {
  if (global_index() == 0) printf("checking\n");
  assert(x[global_index()] > 0);  // [assert]
}

KERNEL trap() { __trap(); }  // [trap]

KERNEL crossed_barriers() {
  if (threadIdx.x < 16) __syncwarp();  // [warp barrier]
  __syncthreads();                     // [block barrier]
}

KERNEL too_few_threads() { asm volatile("bar.sync 1, 128;"); }  // [counted barrier]

KERNEL flag_after_barrier(volatile int* flag) {
  if (threadIdx.x == 0)
    while (*flag == 0) {}  // [poll]
  __syncthreads();         // [barrier before flag]
  *flag = 1;
}

KERNEL outside_mask(int* x) { x[threadIdx.x] = __shfl_sync(0xffff, x[threadIdx.x], 0); }  // [mask]

KERNEL spin(volatile int* flag) {
  while (*flag == 0) {}  // [spin]
}

KERNEL count_for_ever(unsigned* x) {
  for (unsigned i = 0; i != x[0]; i += 2) atomicAdd(x + 1, i);
}

KERNEL print_then_loop(volatile int* x) {
  printf("before the loop\n");
  for (;;) ++*x;  // [loop]
}

__device__ __noinline__ int descend(int n) { return n ? descend(n * 3) * 3 + descend(n * 5) : 1; }  // [recursion]

KERNEL endless_recursion(int* out) { *out = descend(*out); }

KERNEL call_nothing(unsigned long long address) { reinterpret_cast<void (*)()>(address)(); }  // [call]

KERNEL tensor_core(double* x) {
  x[0] = 1;
  // Compilers differ on which line of a statement they name.
#define MMA "mma.sp::ordered_metadata.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %2}, {%2, %2}, {%0, %1}, %2, 0;"
  int* words = (int*)x;
  asm volatile(MMA : "+r"(words[2]), "+r"(words[3]) : "r"(words[4]));  // [mma]
}

__device__ __noinline__ float fetch(unsigned long long texture) {
  float v;
  asm volatile("tex.level.1d.v4.f32.f32 {%0, %0, %0, %0}, [%1, {%2}], %2;" : "=f"(v) : "l"(texture), "f"(0.f));  // [texture]
  return v;
}

KERNEL texture_in_callee(double* x) {
  x[0] = 1;
  if (x[1] == 5) x[2] = fetch(x[3]);
}

KERNEL read_counter(double* x) {
  x[0] = 1;
  asm volatile("mov.u32 %0, %%pm0;" : "=r"(*(int*)(x + 1)));  // [counter]
}

KERNEL unknown_modifier(double* x) {
  x[0] = 1;
  unsigned bits = x[1];
  asm volatile("prmt.b32.f4e %0, %0, %0, %0;" : "+r"(bits));  // [modifier]
  x[2] = bits;
}

KERNEL print_formats(int n, double x) {
  printf("%d|%5d|%-5d|%05d|%+d|%u|%#x|%o|%.4d|%hd\n", -n, n, n, -n, n, -n, n, n, n, 65536 + n);
  printf("%lld|%llu|%c|%s|%8.3s|%*d|%%\n", -(1ll << 40), 1ull << 63, 'A', "text", "abcdef", 4, n);
  printf("%f|%.2f|%10.3e|%g|%G|%a|%f\n", x, (float)x, x, x, x * 1e-10, x, x / (n - 42));
}

KERNEL print_threads() {
  char name[] = {char('a' + threadIdx.x), 0};
  printf("%d %s\n", blockIdx.x, name);
}
