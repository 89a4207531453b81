// Reads one round of 32 packs, and gives each lane the reduction of its own.
#pragma once
#include "iterators.cuh"

template <class Problem>
struct Packs {
  using T = typename Problem::Item;
  static constexpr int GRAIN = Problem::GRAIN < PACK ? Problem::GRAIN : PACK;
  static constexpr int RUN = GRAIN > PACK / 4 ? GRAIN : PACK / 4;
  static constexpr int RUNS = PACK / RUN;

  const Problem& problem;

  // This lane's pack starts at item start + lane * PACK. It has the items in `wanted`, of which `first` is the lowest.
  INLINE T reduce(Index start, unsigned first, unsigned wanted) const {
    T items[PACK] = {};
    if (wanted) problem.values.read(Positions<PACK, 0>{start + lane() * PACK, wanted}, items);
    T value = items[0];
#pragma unroll
    for (int k = 1; k < PACK; ++k) {
      if (k < GRAIN && k == first) value = items[k];
      else if (bit(wanted, k)) value = problem.op(value, items[k]);
    }
    return value;
  }

  // The same for a solid round, whose packs are full and adjacent. The lanes read it side by side, in rows of a run
  // each, and so touch a quarter of the cache lines at each load.
  INLINE T reduce_solid(Index start) const {
    T items[PACK] = {};
    problem.values.read(Positions<RUN, (LANES - 1) * RUN>{start + lane() * RUN, low_bits(PACK)}, items);
    T runs[RUNS] = {};
#pragma unroll
    for (int k = 0; k < PACK; ++k) runs[k / RUN] = k % RUN ? problem.op(runs[k / RUN], items[k]) : items[k];

    // Of each two rows, a lane keeps one and gives its neighbour the other. In the end it has row lane % RUNS.
#pragma unroll
    for (int distance = 1; distance < RUNS; distance *= 2) {
      const bool is_later = lane() & distance;
#pragma unroll
      for (int pair = 0; pair < RUNS / distance / 2; ++pair) {
        const T even = runs[2 * pair], odd = runs[2 * pair + 1];
        const T got = from_lane(chosen(is_later, even, odd), lane() ^ distance);
        runs[pair] = problem.op(chosen(is_later, got, even), chosen(is_later, odd, got));
      }
    }
    return from_lane(runs[0], lane() * RUNS % LANES + lane() * RUNS / LANES);
  }

 private:
  // By value: choosing between two structs in place would put them in local memory.
  static INLINE T chosen(bool condition, T if_true, T if_false) {
    if (condition) if_false = if_true;
    return if_false;
  }
};
