// The algorithms that np.random.RandomState is frozen to, which NumPy does not
// export. Each takes the same bits as NumPy's, and calls the same C library, so
// it gives the same number. The caller checks the parameters.

#ifndef PYTHON_BINDINGS_LEGACY_DISTRIBUTIONS_H_
#define PYTHON_BINDINGS_LEGACY_DISTRIBUTIONS_H_

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "python/bindings/held_generators.h"

namespace numfuse {

inline double Fraction(RandomSource source) {
  return source.bits->next_double(source.bits->state);
}

// Marsaglia's polar method, which makes two numbers at a time.
inline double PolarNormal(RandomSource source) {
  SpareNormal& spare = *source.spare;
  if (std::exchange(spare.is_present, 0)) return std::exchange(spare.value, 0);
  for (;;) {
    const double x = 2 * Fraction(source) - 1, y = 2 * Fraction(source) - 1;
    const double square = x * x + y * y;
    if (square >= 1 || square == 0) continue;
    const double scale = std::sqrt(-2 * std::log(square) / square);
    spare.is_present = 1;
    spare.value = scale * x;
    return scale * y;
  }
}

inline double ScaledNormal(RandomSource source, double mean, double sigma) {
  return mean + sigma * PolarNormal(source);
}

inline double Exponential(RandomSource source) {
  return -std::log(1 - Fraction(source));
}

inline double Lognormal(RandomSource source, double mean, double sigma) {
  return std::exp(ScaledNormal(source, mean, sigma));
}

inline double ScaledExponential(RandomSource source, double scale) {
  return scale * Exponential(source);
}

// A rejection method for small shapes, and Marsaglia and Tsang's for the rest.
inline double StandardGamma(RandomSource source, double shape) {
  if (shape == 1) return Exponential(source);
  if (shape == 0) return 0;
  while (shape < 1) {
    const double u = Fraction(source), v = Exponential(source);
    const bool is_tail = u > 1 - shape;
    const double y = is_tail ? -std::log((1 - u) / shape) : 0;
    const double x = std::pow(is_tail ? 1 - shape + shape * y : u, 1 / shape);
    if (x <= v + y) return x;
  }
  const double b = shape - 1. / 3, c = 1 / std::sqrt(9 * b);
  for (;;) {
    const double x = PolarNormal(source), root = 1 + c * x;
    if (root <= 0) continue;
    const double v = root * root * root, u = Fraction(source);
    if (u < 1 - 0.0331 * (x * x) * (x * x) ||
        std::log(u) < 0.5 * x * x + b * (1 - v + std::log(v))) {
      return b * v;
    }
  }
}

inline double Gamma(RandomSource source, double shape, double scale) {
  return scale * StandardGamma(source, shape);
}

inline double ChiSquare(RandomSource source, double df) {
  return Gamma(source, df / 2, 2);
}

inline double StudentT(RandomSource source, double df) {
  const double normal = PolarNormal(source);
  return std::sqrt(df / 2) * normal / std::sqrt(StandardGamma(source, df / 2));
}

// Johnk's method where both shapes are small, and else a ratio of gammas.
inline double Beta(RandomSource source, double a, double b) {
  while (a <= 1 && b <= 1) {
    const double u = Fraction(source), v = Fraction(source);
    const double x = std::pow(u, 1 / a), y = std::pow(v, 1 / b);
    if (x + y > 1) continue;
    if (x + y > 0) return x / (x + y);
    const double log_x = std::log(u) / a, log_y = std::log(v) / b;
    const double top = std::max(log_x, log_y);
    return std::exp(log_x - top -
                    std::log(std::exp(log_x - top) + std::exp(log_y - top)));
  }
  const double x = StandardGamma(source, a), y = StandardGamma(source, b);
  return x / (x + y);
}

// By inversion, as RandomState does while the rarer outcome's mean is small.
inline int64_t SmallBinomial(RandomSource source, int64_t n, double p) {
  if (p > 0.5) return n - SmallBinomial(source, n, 1 - p);
  const double q = 1 - p, none = std::exp(n * std::log(q)), mean = n * p;
  const double most = std::min<double>(n, mean + 10 * std::sqrt(mean * q + 1));
  for (;;) {
    double u = Fraction(source), chance = none;
    for (int64_t k = 0; k <= most; ++k) {
      if (u <= chance) return k;
      u -= chance;
      chance = (n - k) * p * chance / ((k + 1) * q);
    }
  }
}

}  // namespace numfuse

#endif  // PYTHON_BINDINGS_LEGACY_DISTRIBUTIONS_H_
