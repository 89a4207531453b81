#include <algorithm>
#include <array>
#include <cassert>
#include <climits>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <numeric>
#include <tuple>
#include <type_traits>
#include <utility>

using namespace std;

// Each overload gives the type that it gives under nvcc.
static_assert(is_same_v<decltype(std::sqrt(2.f)), float> && is_same_v<decltype(sqrt(2)), double>);
static_assert(is_same_v<decltype(std::abs(-1.5f)), float> && is_same_v<decltype(std::abs(-1LL)), long long>);
static_assert(is_same_v<decltype(std::pow(2.f, 2)), double> && is_same_v<decltype(pow(2.f, 2.f)), float>);
static_assert(is_same_v<decltype(fmax(1.f, 2.0)), double> && is_same_v<decltype(atan2(1, 1.f)), double>);
static_assert(is_same_v<decltype(std::isnan(1.f)), bool> && is_same_v<decltype(std::lround(1)), long>);
static_assert(INFINITY > numeric_limits<float>::max() && INT_MAX == numeric_limits<int>::max());

struct Mixed { char tag; double value; };

__global__ void library(float x, double* out) {
  assert(x < 0);
  std::array<int, 3> values{4, 1, 7};
  std::swap(values[0], values[2]);
  auto [low, high] = std::make_tuple(std::min(3, 2), std::max(3, 2));
  complex<float> z(3, 4);
  out[0] = std::abs(x) + abs(x);
  out[1] = std::clamp(values[0], low, high) + std::accumulate(values.begin(), values.end(), 0);
  out[2] = std::abs(z) + abs(z) + std::conj(z).imag();
  out[3] = sqrt(x * x) + std::floor(x) + pow(2, 3);
  out[4] = std::isnan(NAN) + isinf(HUGE_VAL) + offsetof(Mixed, value);
  out[5] = M_PI;
}
