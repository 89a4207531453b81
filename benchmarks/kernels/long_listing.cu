// Inlines into over 10,000 instructions, or with LONG four times as many. SEED changes one round in 64.
struct State {
  unsigned a, b;
  float sum;
};

__device__ __forceinline__ void one_round(State& s, int round) {
  s.a ^= s.a >> 15;
  s.a = s.a * 0x2c1b3c6du + s.b;
  s.b = __funnelshift_l(s.b, s.a, 7) ^ (round % 64 ? round : round * SEED);
  s.sum = fmaf(s.sum, 0.5f, __uint_as_float(s.a));
  s.sum = fminf(s.sum, round);
}

// `#pragma unroll` gives up on a loop this long.
#define TIMES_4(x) x x x x
#define TIMES_6(x) x x x x x x
#define QUARTER TIMES_6(TIMES_4(TIMES_4(TIMES_4(TIMES_4(one_round(s, ++round);)))))

__global__ void mix(State* states) {
  State s = states[threadIdx.x];
  int round = 0;
  QUARTER
#if LONG
  QUARTER
  QUARTER
  QUARTER
#endif
  states[threadIdx.x] = s;
}
