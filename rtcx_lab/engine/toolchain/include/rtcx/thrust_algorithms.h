// Thrust's algorithms as one thread runs them, under thrust::seq or thrust::device. Thrust's own headers need a host.
#pragma once

#include <cuda/std/iterator>
#include <cuda/std/utility>
#include <thrust/functional.h>
#include <thrust/pair.h>

namespace thrust {
namespace __rtcx_sequential {

struct policy {};
template <class I> using value = typename ::cuda::std::iterator_traits<I>::value_type;
template <class I> using difference = typename ::cuda::std::iterator_traits<I>::difference_type;

#define __RTCX_OPERATOR(name, op)                                                                                \
  struct name {                                                                                                  \
    template <class A, class B> __device__ auto operator()(const A& a, const B& b) const { return a op b; }      \
  };
__RTCX_OPERATOR(less, <) __RTCX_OPERATOR(equal, ==) __RTCX_OPERATOR(plus, +) __RTCX_OPERATOR(minus, -)
#undef __RTCX_OPERATOR

template <class A, class B> __device__ void exchange(A a, B b) {
  value<A> held = *a;
  *a = *b;
  *b = held;
}

// The first position from `from` on at which `holds` is false. It is true of a prefix.
template <class Holds> __device__ long end_of_prefix(long from, long to, Holds holds) {
  while (from < to) {
    long middle = from + (to - from) / 2;
    if (holds(middle)) from = middle + 1; else to = middle;
  }
  return from;
}

// A stable sort that needs neither memory nor recursion: runs are merged by rotating them into place.
template <class Before, class Swap> __device__ void stable_sort(long size, Before before, Swap swap) {
  auto reverse = [&](long from, long to) { while (from < --to) swap(from++, to); };
  struct merge { long from, middle, to; };
  for (long width = 1; width < size; width *= 2) {
    for (long start = 0; start + width < size; start += 2 * width) {
      merge pending[32];  // the larger half waits, so this is enough for 2^32 items
      int waiting = 0;
      merge m = {start, start + width, size - start < 2 * width ? size : start + 2 * width};
      while (true) {
        if (m.from == m.middle || m.middle == m.to || !before(m.middle, m.middle - 1)) {
          if (!waiting) break;
          m = pending[--waiting];
          continue;
        }
        long left, right;
        if (m.middle - m.from >= m.to - m.middle) {
          left = m.from + (m.middle - m.from) / 2;
          right = end_of_prefix(m.middle, m.to, [&](long i) { return before(i, left); });
        } else {
          right = m.middle + (m.to - m.middle) / 2;
          left = end_of_prefix(m.from, m.middle, [&](long i) { return !before(right, i); });
        }
        reverse(left, m.middle), reverse(m.middle, right), reverse(left, right);
        long cut = left + (right - m.middle);
        merge low = {m.from, left, cut}, high = {cut, right, m.to};
        bool low_is_smaller = cut - m.from < m.to - cut;
        pending[waiting++] = low_is_smaller ? high : low;
        m = low_is_smaller ? low : high;
      }
    }
  }
}

}  // namespace __rtcx_sequential

#define __RTCX(name) __rtcx_sequential::name
#define __RTCX_POLICY __rtcx_sequential::policy
constexpr __device__ __RTCX_POLICY seq, device;

template <class I, class F> __device__ I for_each(__RTCX_POLICY, I i, I end, F f) { for (; i != end; ++i) f(*i); return i; }
template <class I, class N, class F> __device__ I for_each_n(__RTCX_POLICY p, I i, N n, F f) { return thrust::for_each(p, i, i + n, f); }

template <class I, class F> __device__ I find_if(__RTCX_POLICY, I i, I end, F f) { while (i != end && !f(*i)) ++i; return i; }
template <class I, class F> __device__ I find_if_not(__RTCX_POLICY, I i, I end, F f) { while (i != end && f(*i)) ++i; return i; }
template <class I, class T> __device__ I find(__RTCX_POLICY, I i, I end, const T& x) { while (i != end && !(*i == x)) ++i; return i; }
template <class I, class F> __device__ bool all_of(__RTCX_POLICY p, I i, I end, F f) { return thrust::find_if_not(p, i, end, f) == end; }
template <class I, class F> __device__ bool any_of(__RTCX_POLICY p, I i, I end, F f) { return thrust::find_if(p, i, end, f) != end; }
template <class I, class F> __device__ bool none_of(__RTCX_POLICY p, I i, I end, F f) { return thrust::find_if(p, i, end, f) == end; }

template <class I, class F> __device__ __RTCX(difference)<I> count_if(__RTCX_POLICY, I i, I end, F f) {
  __RTCX(difference)<I> n = 0;
  for (; i != end; ++i) n += f(*i) ? 1 : 0;
  return n;
}
template <class I, class T> __device__ __RTCX(difference)<I> count(__RTCX_POLICY p, I i, I end, const T& x) {
  return thrust::count_if(p, i, end, [&](const __RTCX(value)<I>& item) { return item == x; });
}

template <class I, class J, class F = __RTCX(equal)> __device__ pair<I, J> mismatch(__RTCX_POLICY, I i, I end, J j, F f = {}) {
  while (i != end && f(*i, *j)) ++i, ++j;
  return {i, j};
}
template <class I, class J, class F = __RTCX(equal)> __device__ bool equal(__RTCX_POLICY p, I i, I end, J j, F f = {}) {
  return thrust::mismatch(p, i, end, j, f).first == end;
}

template <class I, class F = __RTCX(less)> __device__ I min_element(__RTCX_POLICY, I i, I end, F f = {}) {
  I best = i;
  for (; i != end; ++i) if (f(*i, *best)) best = i;
  return best;
}
template <class I, class F = __RTCX(less)> __device__ I max_element(__RTCX_POLICY, I i, I end, F f = {}) {
  I best = i;
  for (; i != end; ++i) if (f(*best, *i)) best = i;
  return best;
}
template <class I, class F = __RTCX(less)> __device__ pair<I, I> minmax_element(__RTCX_POLICY p, I i, I end, F f = {}) {
  return {thrust::min_element(p, i, end, f), thrust::max_element(p, i, end, f)};
}

template <class I, class F> __device__ I partition_point(__RTCX_POLICY, I i, I end, F f) {
  return i + __RTCX(end_of_prefix)(0, end - i, [&](long at) { return f(i[at]); });
}
template <class I, class T, class F = __RTCX(less)> __device__ I lower_bound(__RTCX_POLICY p, I i, I end, const T& x, F f = {}) {
  return thrust::partition_point(p, i, end, [&](const __RTCX(value)<I>& item) { return f(item, x); });
}
template <class I, class T, class F = __RTCX(less)> __device__ I upper_bound(__RTCX_POLICY p, I i, I end, const T& x, F f = {}) {
  return thrust::partition_point(p, i, end, [&](const __RTCX(value)<I>& item) { return !f(x, item); });
}
template <class I, class T, class F = __RTCX(less)> __device__ bool binary_search(__RTCX_POLICY p, I i, I end, const T& x, F f = {}) {
  i = thrust::lower_bound(p, i, end, x, f);
  return i != end && !f(x, *i);
}
template <class I, class T, class F = __RTCX(less)> __device__ pair<I, I> equal_range(__RTCX_POLICY p, I i, I end, const T& x, F f = {}) {
  return {thrust::lower_bound(p, i, end, x, f), thrust::upper_bound(p, i, end, x, f)};
}

template <class I, class O> __device__ O copy(__RTCX_POLICY, I i, I end, O o) { for (; i != end; ++i, ++o) *o = *i; return o; }
template <class I, class N, class O> __device__ O copy_n(__RTCX_POLICY p, I i, N n, O o) { return thrust::copy(p, i, i + n, o); }
template <class I, class S, class O, class F> __device__ O copy_if(__RTCX_POLICY, I i, I end, S stencil, O o, F f) {
  for (; i != end; ++i, ++stencil) if (f(*stencil)) *o = *i, ++o;
  return o;
}
template <class I, class O, class F> __device__ O copy_if(__RTCX_POLICY p, I i, I end, O o, F f) { return thrust::copy_if(p, i, end, i, o, f); }
template <class I, class F> __device__ I remove_if(__RTCX_POLICY p, I i, I end, F f) {
  return thrust::copy_if(p, i, end, i, [&](const __RTCX(value)<I>& item) { return !f(item); });
}
template <class I, class T> __device__ I remove(__RTCX_POLICY p, I i, I end, const T& x) {
  return thrust::remove_if(p, i, end, [x](const __RTCX(value)<I>& item) { return item == x; });
}
template <class I, class O, class F = __RTCX(equal)> __device__ O unique_copy(__RTCX_POLICY, I i, I end, O o, F f = {}) {
  while (i != end) {
    __RTCX(value)<I> first = *i;
    while (++i != end && f(first, *i)) {}
    *o = first, ++o;
  }
  return o;
}
template <class I, class F = __RTCX(equal)> __device__ I unique(__RTCX_POLICY p, I i, I end, F f = {}) { return thrust::unique_copy(p, i, end, i, f); }
template <class M, class I, class O> __device__ O gather(__RTCX_POLICY, M m, M end, I i, O o) { for (; m != end; ++m, ++o) *o = i[*m]; return o; }
template <class I, class M, class O> __device__ void scatter(__RTCX_POLICY, I i, I end, M m, O o) { for (; i != end; ++i, ++m) o[*m] = *i; }
template <class I, class J> __device__ J swap_ranges(__RTCX_POLICY, I i, I end, J j) { for (; i != end; ++i, ++j) __RTCX(exchange)(i, j); return j; }
template <class I> __device__ void reverse(__RTCX_POLICY, I i, I end) { for (; i != end && i != --end; ++i) __RTCX(exchange)(i, end); }
template <class I, class O> __device__ O reverse_copy(__RTCX_POLICY, I i, I end, O o) { for (; i != end; ++o) *o = *--end; return o; }

template <class I, class F> __device__ void tabulate(__RTCX_POLICY, I i, I end, F f) { for (__RTCX(difference)<I> n = 0; i != end; ++i) *i = f(n++); }
template <class I, class F> __device__ void generate(__RTCX_POLICY, I i, I end, F f) { for (; i != end; ++i) *i = f(); }
template <class I, class N, class F> __device__ I generate_n(__RTCX_POLICY p, I i, N n, F f) { return thrust::generate(p, i, i + n, f), i + n; }
template <class I, class T> __device__ void fill(__RTCX_POLICY p, I i, I end, const T& x) { thrust::generate(p, i, end, [x] { return x; }); }
template <class I, class N, class T> __device__ I fill_n(__RTCX_POLICY p, I i, N n, const T& x) { return thrust::fill(p, i, i + n, x), i + n; }
template <class I, class T> __device__ void sequence(__RTCX_POLICY p, I i, I end, T first, T step = T(1)) {
  thrust::tabulate(p, i, end, [=](size_t n) -> T { return first + step * static_cast<T>(n); });
}
template <class I> __device__ void sequence(__RTCX_POLICY p, I i, I end) { thrust::sequence(p, i, end, __RTCX(value)<I>(0)); }
template <class I, class F, class T> __device__ void replace_if(__RTCX_POLICY, I i, I end, F f, const T& x) { for (T to = x; i != end; ++i) if (f(*i)) *i = to; }
template <class I, class T> __device__ void replace(__RTCX_POLICY p, I i, I end, const T& old, const T& x) {
  thrust::replace_if(p, i, end, [old](const __RTCX(value)<I>& item) { return item == old; }, x);
}
template <class I, class O, class F> __device__ O transform(__RTCX_POLICY, I i, I end, O o, F f) { for (; i != end; ++i, ++o) *o = f(*i); return o; }
template <class I, class J, class O, class F> __device__ O transform(__RTCX_POLICY, I i, I end, J j, O o, F f) {
  for (; i != end; ++i, ++j, ++o) *o = f(*i, *j);
  return o;
}

template <class I, class T, class F = plus<T>> __device__ T reduce(__RTCX_POLICY, I i, I end, T total, F f = {}) {
  for (; i != end; ++i) total = f(total, *i);
  return total;
}
template <class I> __device__ __RTCX(value)<I> reduce(__RTCX_POLICY p, I i, I end) { return thrust::reduce(p, i, end, __RTCX(value)<I>(0)); }
template <class I, class U, class T, class F> __device__ T transform_reduce(__RTCX_POLICY, I i, I end, U map, T total, F f) {
  for (; i != end; ++i) total = f(total, static_cast<T>(map(*i)));
  return total;
}
template <class I, class J, class T, class F = plus<T>, class G = multiplies<T>>
__device__ T inner_product(__RTCX_POLICY, I i, I end, J j, T total, F add = {}, G multiply = {}) {
  for (; i != end; ++i, ++j) total = add(total, static_cast<T>(multiply(*i, *j)));
  return total;
}
template <class I, class O, class F = __RTCX(plus)> __device__ O inclusive_scan(__RTCX_POLICY, I i, I end, O o, F f = {}) {
  if (i == end) return o;
  __RTCX(value)<I> total = *i;
  for (*o = total, ++o; ++i != end; ++o) *o = total = f(total, *i);
  return o;
}
template <class I, class O, class T, class F = __RTCX(plus)> __device__ O exclusive_scan(__RTCX_POLICY, I i, I end, O o, T total, F f = {}) {
  for (; i != end; ++i, ++o) {
    T item = *i;
    *o = total;
    total = f(total, item);
  }
  return o;
}
template <class I, class O> __device__ O exclusive_scan(__RTCX_POLICY p, I i, I end, O o) { return thrust::exclusive_scan(p, i, end, o, __RTCX(value)<I>()); }
template <class I, class O, class F = __RTCX(minus)> __device__ O adjacent_difference(__RTCX_POLICY, I i, I end, O o, F f = {}) {
  if (i == end) return o;
  __RTCX(value)<I> last = *i;
  for (*o = last, ++o; ++i != end; ++o) {
    __RTCX(value)<I> item = *i;
    *o = f(item, last);
    last = item;
  }
  return o;
}

template <class I, class J, class O, class F = __RTCX(less)> __device__ O merge(__RTCX_POLICY p, I i, I i_end, J j, J j_end, O o, F f = {}) {
  for (; i != i_end && j != j_end; ++o) {
    if (f(*j, *i)) *o = *j, ++j; else *o = *i, ++i;
  }
  return thrust::copy(p, j, j_end, thrust::copy(p, i, i_end, o));
}
template <class I, class F = __RTCX(less)> __device__ I is_sorted_until(__RTCX_POLICY, I i, I end, F f = {}) {
  for (I last = i; i != end && ++i != end && !f(*i, *last);) last = i;
  return i;
}
template <class I, class F = __RTCX(less)> __device__ bool is_sorted(__RTCX_POLICY p, I i, I end, F f = {}) { return thrust::is_sorted_until(p, i, end, f) == end; }
template <class I, class F = __RTCX(less)> __device__ void stable_sort(__RTCX_POLICY, I i, I end, F f = {}) {
  __RTCX(stable_sort)(end - i, [&](long a, long b) { return f(i[a], i[b]); }, [&](long a, long b) { __RTCX(exchange)(i + a, i + b); });
}
template <class I, class V, class F = __RTCX(less)> __device__ void stable_sort_by_key(__RTCX_POLICY, I i, I end, V v, F f = {}) {
  auto swap = [&](long a, long b) { __RTCX(exchange)(i + a, i + b), __RTCX(exchange)(v + a, v + b); };
  __RTCX(stable_sort)(end - i, [&](long a, long b) { return f(i[a], i[b]); }, swap);
}
template <class I, class F = __RTCX(less)> __device__ void sort(__RTCX_POLICY p, I i, I end, F f = {}) { thrust::stable_sort(p, i, end, f); }
template <class I, class V, class F = __RTCX(less)> __device__ void sort_by_key(__RTCX_POLICY p, I i, I end, V v, F f = {}) {
  thrust::stable_sort_by_key(p, i, end, v, f);
}

#undef __RTCX
#undef __RTCX_POLICY
}  // namespace thrust
