// Each level inlines the one below three times, so the compiler never finishes, and its memory keeps growing.
template <int Depth>
__device__ __forceinline__ float fan(const float* x, float v) {
  if constexpr (Depth == 0) {
    return x[int(v)];
  } else {
    if (x[Depth] > v) v = fan<Depth - 1>(x, v + 1);
    return fan<Depth - 1>(x, fan<Depth - 1>(x, v) * 2);
  }
}

__global__ void blow_up(float* x) { *x = fan<15>(x, *x); }
