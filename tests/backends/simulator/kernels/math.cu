#include "common.cuh"

// One kernel for each function and precision: `exp_f32`, `exp_f64` and so on.
#define MAP(name, type, expression)                    \
  KERNEL name(const type* a, const type* b, type* y) { \
    type x = a[global_index()], z = b[global_index()]; \
    y[global_index()] = expression;                    \
    (void)z;                                           \
  }
#define UNARY(name) MAP(name##_f32, float, name##f(x)) MAP(name##_f64, double, name(x))
#define BINARY(name) MAP(name##_f32, float, name##f(x, z)) MAP(name##_f64, double, name(x, z))

UNARY(exp)
UNARY(log)
UNARY(log1p)
UNARY(sin)
UNARY(cos)
UNARY(tan)
UNARY(asinh)
UNARY(tanh)
UNARY(erf)
UNARY(sqrt)
UNARY(rsqrt)
UNARY(cbrt)
UNARY(tgamma)
UNARY(round)
BINARY(pow)
BINARY(atan2)
BINARY(hypot)
BINARY(fmod)

MAP(fast_exp, float, __expf(x))
MAP(fast_log, float, __logf(x))
MAP(fast_sin, float, __sinf(x))
MAP(fast_cos, float, __cosf(x))
MAP(fast_pow, float, __powf(x, z))
MAP(fast_divide, float, __fdividef(x, z))
MAP(polynomial_f32, float, (x * z + x) * z - x / z)
MAP(polynomial_f64, double, (x * z + x) * z - x / z)
