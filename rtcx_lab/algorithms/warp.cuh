// Warp-wide helpers. Every lane of the warp calls each of them.
#pragma once

#define INLINE __device__ __forceinline__

using Index = long long;
using Count = unsigned long long;

constexpr int LANES = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

INLINE int lane() { return threadIdx.x % LANES; }
INLINE int block_warps() { return blockDim.x / LANES; }
INLINE unsigned earlier_lanes() { return (1u << lane()) - 1; }
INLINE bool bit(unsigned mask, int position) { return mask & (1u << position); }

// The shuffle shows the compiler that all lanes agree. Branches on the result then need no code for divergence.
INLINE int warp_in_block() { return __shfl_sync(ALL_LANES, threadIdx.x / LANES, 0); }

// The same for a variable in shared memory. Its address then stays in a register, and is not worked out at each use.
template <class T>
INLINE T& in_every_lane(T& shared) {
  const unsigned address = __cvta_generic_to_shared(&shared);
  return *static_cast<T*>(__cvta_shared_to_generic(__shfl_sync(ALL_LANES, address, 0)));
}

// The lowest `count` bits, for a count of 1 to 32.
INLINE unsigned low_bits(int count) { return ALL_LANES >> (32 - count); }

template <class T, class Move>
INLINE T word_by_word(T value, Move move) {
  unsigned words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (unsigned& word : words) word = move(word);
  memcpy(&value, words, sizeof(T));
  return value;
}

template <class T>
INLINE T from_lane(T value, int source) {
  return word_by_word(value, [=](unsigned word) { return __shfl_sync(ALL_LANES, word, source); });
}

template <class T>
INLINE T from_earlier_lane(T value, int distance) {
  return word_by_word(value, [=](unsigned word) { return __shfl_up_sync(ALL_LANES, word, distance); });
}

INLINE unsigned warp_or(unsigned bits) {
#if __CUDA_ARCH__ >= 800
  return __reduce_or_sync(ALL_LANES, bits);
#else
  for (int distance = 1; distance < LANES; distance *= 2) bits |= __shfl_xor_sync(ALL_LANES, bits, distance);
  return bits;
#endif
}

// The sum over this lane and the earlier ones.
INLINE Count running_sum(Count value) {
#pragma unroll
  for (int distance = 1; distance < LANES; distance *= 2) {
    const Count earlier = __shfl_up_sync(ALL_LANES, value, distance);
    if (lane() >= distance) value += earlier;
  }
  return value;
}

// Combines, in order, this lane's value with those before it, back to the nearest lane in `heads`.
template <class T, class Op>
INLINE T segmented_scan(T value, unsigned heads, const Op& op) {
  const int reach = __clz((heads | 1) << (LANES - 1 - lane()));
#pragma unroll
  for (int distance = 1; distance < LANES; distance *= 2) {
    const T earlier = from_earlier_lane(value, distance);
    if (reach >= distance) value = op(earlier, value);
  }
  return value;
}
