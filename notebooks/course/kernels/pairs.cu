// Exercises 9.1 and 9.2: applies the learner's operator to one pair in each thread.
struct Mean { float mean; int count; };

__device__ VALUE op(VALUE a, VALUE b);

__global__ void pairs(const VALUE* a, const VALUE* b, VALUE* out) {
  out[threadIdx.x] = op(a[threadIdx.x], b[threadIdx.x]);
}
