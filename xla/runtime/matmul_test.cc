#include "xla/runtime/matmul.h"

#include <gtest/gtest.h>

#include <complex>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "xla/flags/flags.h"
#include "xla/runtime/mkl_matmul.h"
#include "xla/runtime/parallel.h"

namespace xla {
namespace {

struct Shape {
  int64_t m, k, n;
};

constexpr Shape kShapes[] = {{2, 2, 3},     {256, 512, 1024}, {128, 128, 1},
                             {1, 128, 128}, {1, 32, 128},     {1, 32, 16},
                             {32, 16, 1},   {32, 128, 1},     {61, 301, 67}};

// Stored columns are this much longer than the matrix's, as in a view.
constexpr int64_t kPadding = 3;

// Elements are Gaussian integers so small that every type holds them and their
// sums exactly, in any order, so results can be compared for equality.
using Exact = std::complex<int>;

template <typename T>
T FromExact(Exact value) {
  if constexpr (std::is_same_v<T, Half>) {
    const int size = std::abs(value.real());
    if (size == 0) return Half{0};
    const int exponent = 31 - __builtin_clz(size);
    return static_cast<Half>((value.real() < 0) << 15 | (exponent + 15) << 10 |
                             (size << (10 - exponent) & 1023));
  } else if constexpr (std::is_floating_point_v<T>) {
    return value.real();
  } else {
    return T(value.real(), value.imag());
  }
}

// A column-major matrix, or its transpose, with padded columns.
struct Stored {
  Stored(int64_t rows, int64_t columns, bool transposed)
      : transposed(transposed),
        leading((transposed ? columns : rows) + kPadding),
        values(leading * (transposed ? rows : columns), Exact(7)) {}

  Exact& operator()(int64_t row, int64_t column) {
    return values[transposed ? row * leading + column : column * leading + row];
  }

  void Randomize(std::mt19937& random, bool is_complex) {
    std::uniform_int_distribution<int> draw(-2, 2);
    for (Exact& value : values) {
      value = {draw(random), is_complex ? draw(random) : 0};
    }
  }

  template <typename T>
  std::vector<T> As() const {
    std::vector<T> converted;
    for (const Exact value : values) converted.push_back(FromExact<T>(value));
    return converted;
  }

  bool transposed;
  int64_t leading;
  std::vector<Exact> values;
};

// Shape, transpose_lhs, transpose_rhs, single_threaded.
using Case = std::tuple<Shape, bool, bool, bool>;

class MatMulTest : public testing::TestWithParam<Case> {
 protected:
  // Makes the operands, and their product by a plain triple loop.
  void Prepare(bool is_complex) {
    std::mt19937 random(0);
    lhs_.Randomize(random, is_complex);
    rhs_.Randomize(random, is_complex);
    std::vector<Exact> row(shape_.k);
    Stored rhs(shape_.k, shape_.n, false);  // A copy that is quick to walk.
    for (int64_t j = 0; j < shape_.n; ++j) {
      for (int64_t p = 0; p < shape_.k; ++p) rhs(p, j) = rhs_(p, j);
    }
    for (int64_t i = 0; i < shape_.m; ++i) {
      for (int64_t p = 0; p < shape_.k; ++p) row[p] = lhs_(i, p);
      for (int64_t j = 0; j < shape_.n; ++j) {
        const Exact* column = &rhs(0, j);
        Exact sum = 0;
        for (int64_t p = 0; p < shape_.k; ++p) sum += row[p] * column[p];
        expected_(i, j) = sum;
      }
    }
  }

  template <typename T>
  void Check(MatMulFunction<T>* threaded, MatMulFunction<T>* single_threaded) {
    SetNumThreads(3);
    const std::vector<T> lhs = lhs_.As<T>(), rhs = rhs_.As<T>();
    for (const char* isa : {"SSE4_2", "AVX2", "AVX512"}) {
      SetFlags({{"xla_cpu_max_isa", isa}});
      std::vector<T> out = Stored(shape_.m, shape_.n, false).As<T>();
      Context context;
      ASSERT_EQ((std::get<3>(GetParam()) ? single_threaded : threaded)(
                    &context, out.data(), lhs.data(), rhs.data(), shape_.m,
                    shape_.n, shape_.k, lhs_.transposed, rhs_.transposed,
                    expected_.leading, lhs_.leading, rhs_.leading),
                kOk);
      EXPECT_TRUE(out == expected_.As<T>())
          << "up to " << isa << ", for elements of " << sizeof(T) << " bytes";
      EXPECT_EQ(context.live_blocks, nullptr);
    }
  }

  const Shape shape_ = std::get<0>(GetParam());
  Stored lhs_{shape_.m, shape_.k, std::get<1>(GetParam())};
  Stored rhs_{shape_.k, shape_.n, std::get<2>(GetParam())};
  Stored expected_{shape_.m, shape_.n, false};
};

TEST_P(MatMulTest, Real) {
  Prepare(/*is_complex=*/false);
  Check(__xla_cpu_runtime_EigenMatMulF16,
        __xla_cpu_runtime_EigenSingleThreadedMatMulF16);
  Check(__xla_cpu_runtime_EigenMatMulF32,
        __xla_cpu_runtime_EigenSingleThreadedMatMulF32);
  Check(__xla_cpu_runtime_EigenMatMulF64,
        __xla_cpu_runtime_EigenSingleThreadedMatMulF64);
}

TEST_P(MatMulTest, Complex) {
  Prepare(/*is_complex=*/true);
  Check(__xla_cpu_runtime_EigenMatMulC64,
        __xla_cpu_runtime_EigenSingleThreadedMatMulC64);
  Check(__xla_cpu_runtime_EigenMatMulC128,
        __xla_cpu_runtime_EigenSingleThreadedMatMulC128);
}

#ifdef XLA_HAS_MKL
TEST_P(MatMulTest, Mkl) {
  Prepare(/*is_complex=*/false);
  Check(__xla_cpu_runtime_MKLMatMulF32,
        __xla_cpu_runtime_MKLSingleThreadedMatMulF32);
  Check(__xla_cpu_runtime_MKLMatMulF64,
        __xla_cpu_runtime_MKLSingleThreadedMatMulF64);
}
#endif

std::string CaseName(const testing::TestParamInfo<Case>& info) {
  const auto [shape, transpose_lhs, transpose_rhs, single] = info.param;
  return std::to_string(shape.m) + "x" + std::to_string(shape.k) + "x" +
         std::to_string(shape.n) + (transpose_lhs ? "_T" : "_N") +
         (transpose_rhs ? "T" : "N") + (single ? "_single" : "_threaded");
}

INSTANTIATE_TEST_SUITE_P(Runtime, MatMulTest,
                         testing::Combine(testing::ValuesIn(kShapes),
                                          testing::Bool(), testing::Bool(),
                                          testing::Bool()),
                         CaseName);

}  // namespace
}  // namespace xla
