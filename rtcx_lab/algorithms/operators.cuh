// Item types, conversions between them, the built-in operators, and calls into the user's fragments.
#pragma once
#include "warp.cuh"

// <cuda/std/complex> would take longer to compile than all the rest.
template <class Real>
struct alignas(2 * sizeof(Real)) Complex {
  Real real, imag;
};

template <class T, int N>
struct Several {
  T at[N];
};

// A value that came as kernel parameters of 8 bytes each, which launch faster than a struct does.
template <class T, class... Words>
INLINE T from_words(Words... given) {
  const Count words[] = {given...};
  T value;
  memcpy(&value, words, sizeof(T));
  return value;
}

template <class To>
struct Cast {
  template <class From>
  INLINE To operator()(From value) const { return static_cast<To>(value); }
};

template <class Real>
struct Cast<Complex<Real>> {
  template <class From>
  INLINE Complex<Real> operator()(From value) const { return {static_cast<Real>(value), 0}; }
  template <class From>
  INLINE Complex<Real> operator()(Complex<From> value) const { return {Real(value.real), Real(value.imag)}; }
};

// Integers wrap, as NumPy's do. In C++ only unsigned ones may.
template <class T> INLINE T wrapping(T value) { return value; }
INLINE unsigned wrapping(unsigned short value) { return value; }
INLINE unsigned wrapping(int value) { return value; }
INLINE Count wrapping(long long value) { return value; }

struct Sum {
  template <class T>
  INLINE T operator()(T a, T b) const { return T(wrapping(a) + wrapping(b)); }
  template <class Real>
  INLINE Complex<Real> operator()(Complex<Real> a, Complex<Real> b) const { return {a.real + b.real, a.imag + b.imag}; }
};

struct Prod {
  template <class T>
  INLINE T operator()(T a, T b) const { return T(wrapping(a) * wrapping(b)); }
  template <class Real>
  INLINE Complex<Real> operator()(Complex<Real> a, Complex<Real> b) const {
    return {a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real};
  }
};

// A NaN wins, as in NumPy.
struct Min {
  template <class T>
  INLINE T operator()(T a, T b) const { return a < b || !(a == a) ? a : b; }
};

struct Max {
  template <class T>
  INLINE T operator()(T a, T b) const { return a > b || !(a == a) ? a : b; }
};

// An adapter is linked in between this code and a user's function, so that this code is compiled once for all
// functions of the same types. The link inlines it.
using Adapter = void(void* result, const void* state, const void* a, const void* b);

template <class Result, class State, Adapter adapter>
struct Linked {
  State state;

  template <class T>
  INLINE Result operator()(T a, T b) const {
    alignas(16) const T first = a, second = b;
    alignas(16) Result result{};
    adapter(&result, &state, &first, &second);
    return result;
  }
  template <class T>
  INLINE Result operator()(T a) const { return (*this)(a, a); }
};
