// Kernels that use a value that was never set, and then their correct relatives. Each takes (int* o, int n).
#include <cuda_fp16.h>
#include <mma.h>

#define KERNEL(name) __global__ void name(int* o, int n)
#define TILE __shared__ int

struct Padded { char tag; double value; short count; };
struct Pair { int first, second; };
__device__ int launches;

KERNEL(accumulator) {
  int sum;  // [accumulator from]
  for (int i = 0; i < n; i++) sum += o[i];
  if (threadIdx.x == 0) o[64] = sum;  // [accumulator use]
}

KERNEL(one_branch_assigns) {
  int sign;  // [one_branch_assigns from]
  if (threadIdx.x < n) sign = 1;
  o[threadIdx.x] = sign;  // [one_branch_assigns use]
}

KERNEL(promoted_array) {
  int sums[4];  // [promoted_array from]
  for (int i = 0; i < 4; i++) sums[i] += o[i];
  o[64 + threadIdx.x] = sums[0] + sums[3];  // [promoted_array use]
}

KERNEL(indexed_array) {
  int counts[16];  // [indexed_array from]
  for (int i = 0; i < n; i++) counts[o[i]]++;
  o[64 + threadIdx.x] = counts[o[0]];  // [indexed_array use]
}

KERNEL(large_array) {
  int table[512];
  for (int i = 0; i < n; i++) table[i] = o[i];
  o[64 + threadIdx.x] = table[threadIdx.x + o[0]];  // [large_array from] [large_array use]
}

KERNEL(loop_counter) {
  for (int i; i < n; i++) o[threadIdx.x] += o[64 + i];  // [loop_counter from] [loop_counter use]
}

KERNEL(as_index) {
  int best;  // [as_index from]
  if (o[0] > n) best = 3;
  o[64 + threadIdx.x] = o[best];  // [as_index use]
}

KERNEL(member) {
  Pair pair;  // [member from]
  pair.first = n;
  ((Pair*)o)[threadIdx.x] = pair;  // [member use]
}

__device__ __noinline__ int positive_part(int x) {
  int part;  // [returned from]
  if (x > 0) part = x;
  return part;
}

__device__ __noinline__ int twice(int x) { return 2 * x; }

KERNEL(returned) {
  o[threadIdx.x] = twice(positive_part(n - threadIdx.x));  // [returned use]
}

KERNEL(printed) {
  int width;  // [printed from]
  if (n > 100) width = n;
  atomicAdd(&launches, 1);
  atomicAdd(o, 1);
  if (threadIdx.x == 0) printf("%d\n", width);  // [printed use]
}

KERNEL(through_shared) {
  __shared__ int tile[32];
  int mine;  // [through_shared from]
  if (threadIdx.x < n) mine = o[threadIdx.x];
  tile[threadIdx.x] = mine;
  __syncthreads();
  if (threadIdx.x == 1) o[64] = tile[20];  // [through_shared use]
}

KERNEL(half_filled) {
  __shared__ int tile[32];
  if (threadIdx.x < n) tile[threadIdx.x] = 1;
  __syncthreads();
  int seen = tile[threadIdx.x];  // [half_filled from]
  if (seen == 0) atomicAdd(o, 1);  // [half_filled use]
}

KERNEL(never_cleared) {
  __shared__ int count;
  atomicAdd(&count, 1);  // [never_cleared from]
  __syncthreads();
  o[threadIdx.x] = count;  // [never_cleared use]
}

KERNEL(absent_lanes) {
  if (threadIdx.x >= 20) return;
  int v = 1;
  for (int d = 16; d; d /= 2) v += __shfl_down_sync(~0u, v, d);  // [absent_lanes from]
  if (threadIdx.x == 0) *o = v;  // [absent_lanes use]
}

KERNEL(outside_the_mask) {
  if (threadIdx.x < 16) {
    int v = __shfl_down_sync(0xffff, o[threadIdx.x], 8);  // [outside_the_mask from]
    o[64 + threadIdx.x] = v;  // [outside_the_mask use]
  }
}

KERNEL(voted) {
  __shared__ int flags[32];
  if (threadIdx.x < n) flags[threadIdx.x] = 1;
  int flag = flags[threadIdx.x];  // [voted from]
  unsigned votes = __ballot_sync(~0u, flag);
  if (threadIdx.x == 0) *o = votes;  // [voted use]
}

KERNEL(other_half) {
  __shared__ __align__(4) half tile[64];
  tile[2 * threadIdx.x] = __int2half_rn(n);
  __syncthreads();
  half2 pair = ((half2*)tile)[31 - threadIdx.x];  // [other_half from]
  o[threadIdx.x] = __half2int_rn(__high2half(__hadd2(pair, pair)));  // [other_half use]
}

KERNEL(guarded_use) {
  __shared__ int tile[32];
  int mine;
  if (threadIdx.x < n) mine = o[threadIdx.x];
  tile[threadIdx.x] = mine * 3;
  __syncthreads();
  if (threadIdx.x < n && mine > 0) o[64 + threadIdx.x] = mine + tile[n - 1 - threadIdx.x];
}

KERNEL(selected_away) {
  TILE tile[32];
  if (threadIdx.x < n) tile[threadIdx.x] = 5;
  __syncthreads();
  int seen = ((volatile int*)tile)[31 - threadIdx.x], is_real = 31 - threadIdx.x < n;
  o[threadIdx.x] = is_real ? seen : 0;
  o[32 + threadIdx.x] = seen & -(is_real * o[127]);
  o[64 + threadIdx.x] = seen * (is_real * o[127]);
}

KERNEL(one_byte_of_a_word) {
  __shared__ __align__(4) unsigned char bytes[128];
  bytes[4 * threadIdx.x + 1] = n;
  __syncthreads();
  unsigned word = ((unsigned*)bytes)[31 - threadIdx.x];
  o[threadIdx.x] = word >> 8 * o[127] & 0xff;
  if ((word & 0xff00) == n << 8) o[64 + threadIdx.x] = __byte_perm(word, 0, 0x4441);
}

KERNEL(one_half) {
  __shared__ __align__(4) half tile[64];
  tile[2 * threadIdx.x] = __int2half_rn(n);
  __syncthreads();
  half2 pair = ((half2*)tile)[31 - threadIdx.x];
  o[threadIdx.x] = __half2int_rn(__low2half(__hadd2(pair, pair)));
}

KERNEL(ignored_lanes) {
  if (threadIdx.x >= 20) return;
  int v = 1;
  for (int d = 16; d; d /= 2) {
    int other = __shfl_down_sync(~0u, v, d);
    if (threadIdx.x + d < 20) v += other;
  }
  unsigned votes = __ballot_sync(~0u, __shfl_down_sync(~0u, v, 10));
  if (threadIdx.x == 0) *o = v + (votes & 0x3ff);
}

KERNEL(exchanged) {
  __shared__ int slots[32];
  atomicExch(&slots[threadIdx.x], n);
  o[threadIdx.x] = slots[threadIdx.x];
}

__device__ __noinline__ void fill(int* to, int count) {
  for (int i = 0; i < count; i++) to[i] = i;
}

KERNEL(filled_by_a_call) {
  int table[16];
  fill(table, n);
  o[threadIdx.x] = table[threadIdx.x % n];
}

__device__ __noinline__ Padded make(int n) {
  Padded made;
  made.tag = 1;
  made.value = n;
  made.count = 2;
  return made;
}

__global__ void padding(Padded* typed, char* raw, int n) {
  __shared__ Padded tile[32];
  Padded mine;
  mine.tag = 1;
  mine.value = n;
  mine.count = 2;
  tile[threadIdx.x] = make(n);
  __syncthreads();
  typed[threadIdx.x] = tile[31 - threadIdx.x];
  typed[32 + threadIdx.x] = mine;
  ((Padded*)raw)[threadIdx.x] = tile[31 - threadIdx.x];
  ((Padded*)raw)[32 + threadIdx.x] = mine;
}

__global__ void padding_and_a_member(Padded* typed, char* raw, int n) {
  __shared__ Padded tile[32];
  tile[threadIdx.x].tag = 1;
  tile[threadIdx.x].value = n;
  __syncthreads();
  typed[threadIdx.x] = tile[31 - threadIdx.x];
}

KERNEL(cancelled) {
  int mine, sum;
  if (threadIdx.x < n) mine = o[threadIdx.x];
  sum = mine;
  for (int d = 1; d < 32; d *= 2) {
    int other = __shfl_up_sync(~0u, sum, d);
    if (threadIdx.x >= d) sum += other;
  }
  if (threadIdx.x <= n) o[64 + threadIdx.x] = sum - mine;
}

KERNEL(not_cancelled) {
  __shared__ int tile[64];
  int difference = tile[threadIdx.x + o[0]] - tile[threadIdx.x];  // [not_cancelled from]
  o[64 + threadIdx.x] = difference;  // [not_cancelled use]
}

KERNEL(allocated) {
  int* mine = (int*)malloc(8);
  mine[0] = n;
  o[64 + threadIdx.x] = mine[o[0]];  // [allocated from] [allocated use]
  free(mine);
}

// Only the first `n` rows of A are filled, and only the first `kept` rows of the product are stored.
__device__ void partial_product(int* o, int n, int kept, bool clears) {
  using namespace nvcuda::wmma;
  __shared__ __align__(32) half a[16 * 16], b[16 * 16];
  __shared__ __align__(32) float c[16 * 16];
  for (int i = threadIdx.x; i < 16 * 16; i += 32) {
    if (i / 16 < n) a[i] = __int2half_rn(1);
    b[i] = __int2half_rn(i % 2);
  }
  __syncthreads();
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, row_major> right;
  fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> product;  // [no_fill from]
  if (clears) fill_fragment(product, 0);
  load_matrix_sync(left, a, 16);  // [one_row_more from]
  load_matrix_sync(right, b, 16);
  mma_sync(product, left, right, product);
  store_matrix_sync(c, product, 16, mem_row_major);
  __syncthreads();
  if (threadIdx.x < kept) o[threadIdx.x] = c[16 * threadIdx.x + 1];  // [one_row_more use] [no_fill use]
}

KERNEL(partial_rows) { partial_product(o, n - 3, n - 3, true); }
KERNEL(one_row_more) { partial_product(o, n - 3, n - 2, true); }
KERNEL(no_fill) { partial_product(o, 16, n, false); }
