// Joins the segments that were cut between the shares of several warps, in an order that does not depend on timing.
#pragma once
#include "warp.cuh"

constexpr Index STARTS_AT_HEAD = -1;  // the share's first item is a segment's first
constexpr Index PASSES_THROUGH = -2;  // all of the share is inside one segment

// What is left of a share, or of several neighbours, once its whole segments are written.
template <class T>
struct Piece {
  Index segment;  // the segment that began earlier and ends here, or one of the two constants
  T head;         // this share's part of that segment
  T tail;         // its part of the segment that goes on into the next share, if one does

  INLINE void close(Index ended, T part) {
    segment = ended;
    head = part;
  }
};

// Joins the pieces that the first `count` lanes hold into one.
template <class Problem, class T>
INLINE void join(const Problem& problem, Piece<T> own, int count, Piece<T>& joined) {
  const bool exists = lane() < count;
  const unsigned heads = __ballot_sync(ALL_LANES, !exists || own.segment != PASSES_THROUGH);
  const T tail = segmented_scan(own.tail, heads, problem.op);
  const T carry = from_earlier_lane(tail, 1);
  const bool all_earlier_pass = !(heads & earlier_lanes());

  __syncwarp();
  if (lane() == 0) joined.segment = own.segment;
  if (lane() == count - 1) joined.tail = tail;
  __syncwarp();
  if (exists && own.segment >= 0) {
    const T part = lane() ? problem.op(carry, own.head) : own.head;
    if (all_earlier_pass) joined.close(own.segment, part);
    else problem.finish(own.segment, part);
  }
  __syncwarp();
}

// A tree in global memory, of 32 pieces to a node. The warp that brings a node's last piece joins them all.
template <class T>
struct PieceTree {
  static constexpr int WORDS = sizeof(Piece<T>) / sizeof(Count);
  static_assert(WORDS <= PIECE_WORDS);
  unsigned* arrivals;  // for each node; they start at 0
  Count* level;
  unsigned count, index;

  INLINE int siblings() const { return min(count - index / LANES * LANES, unsigned(LANES)); }

  // True in the warp that came last.
  INLINE bool deliver(const Piece<T>& piece) const {
    for (int word = lane(); word < WORDS; word += LANES)
      level[index * WORDS + word] = reinterpret_cast<const Count*>(&piece)[word];
    __syncwarp();
    unsigned earlier = 0;
    if (lane() == 0)
      asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;"
                   : "=r"(earlier) : "l"(arrivals + index / LANES) : "memory");
    __syncwarp();
    return from_lane(earlier, 0) == siblings() - 1;
  }

  INLINE Piece<T> sibling(int number) const {
    const volatile Count* source = level + (index / LANES * LANES + number) * WORDS;
    Count words[WORDS];
#pragma unroll
    for (int word = 0; word < WORDS; ++word) words[word] = source[word];
    Piece<T> piece;
    memcpy(&piece, words, sizeof(piece));
    return piece;
  }

  INLINE void climb() {
    level += count * WORDS;
    count = (count + LANES - 1) / LANES;
    arrivals += count;
    index /= LANES;
  }
};
