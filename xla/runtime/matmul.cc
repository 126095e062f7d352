#include "xla/runtime/matmul.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "xla/runtime/matmul_batch.h"
#include "xla/runtime/matmul_tile.h"
#include "xla/runtime/matrix.h"
#include "xla/runtime/parallel.h"
#include "xla/runtime/routine.h"
#include "xla/runtime/symbols.h"

namespace xla {
namespace {

using matmul::BatchedProduct;
using matmul::kMaxWorkForLoops;
using matmul::kMinWorkPerThread;
using matmul::MatrixOf;
using matmul::Work;

// The shared axis is cut only for outputs up to this many elements a side, into
// this many chunks, whose partial sums are this many times smaller than the
// operands (estimates).
constexpr double kMaxSideForChunks = 512, kMinChunks = 4, kMaxChunks = 64,
                 kOperandsPerPartial = 32;

// Words for one operand of a routine, which is a batch of matrices.
template <typename T>
struct Stack {
  // `count` copies of `first`, each `step` elements after the last.
  Stack(const Matrix<T>& first, int64_t count, int64_t step)
      : data(reinterpret_cast<char*>(first.data)),
        shape{count, first.rows, first.columns},
        strides{step * kSize, first.row_stride * kSize,
                first.column_stride * kSize} {}

  operator Operand() const { return {data, 3, shape, strides}; }

  static constexpr int64_t kSize = sizeof(T);
  char* data;
  int64_t shape[3], strides[3];
};

// How many partial products a long shared axis is cut into, if the output has
// too few tiles for many threads. Sizes alone decide this, as it changes bits.
int64_t DepthChunks(double m, double k, double n) {
  if (std::max(m, n) > kMaxSideForChunks) return 1;
  const double most = std::min({k * (m + n) / (kOperandsPerPartial * m * n),
                                m * n * k / kMinWorkPerThread, kMaxChunks});
  return most < kMinChunks ? 1 : int64_t{1} << std::ilogb(most);
}

template <typename T>
Status MultiplyInChunks(Context* context, const Product<T>& product,
                        int64_t chunks, int max_threads) {
  const auto [lhs, rhs, out] = product;
  const int64_t depth = product.depth(), terms = depth / chunks;
  const int64_t size = out.rows * out.columns;
  T* const partials =
      static_cast<T*>(xla_allocate(context, (chunks + 1) * size * sizeof(T)));
  if (partials == nullptr) return kOutOfMemory;
  const auto multiply = [&](int64_t first, int64_t count, int64_t end) {
    const Stack<T> left(lhs.Columns(first * terms, end), count,
                        terms * lhs.column_stride),
        right(rhs.Rows(first * terms, end), count, terms * rhs.row_stride),
        sums({partials + first * size, out.rows, out.columns, out.columns, 1},
             count, size);
    return BatchedProduct<T>(left, right, sums, max_threads).Run(context);
  };
  Status status = multiply(0, chunks, terms);
  if (status == kOk) status = multiply(chunks, 1, depth);  // What is left over.
  for (int64_t row = 0; status == kOk && row < out.rows; ++row) {
    T* const total = partials + row * out.columns;
    for (int64_t chunk = 1; chunk <= chunks; ++chunk) {
      for (int64_t i = 0; i < out.columns; ++i)
        total[i] += total[chunk * size + i];
    }
    for (int64_t i = 0; i < out.columns; ++i) out(row, i) = total[i];
  }
  xla_free(context, partials);
  return status;
}

// With `is_part`, other calls compute other rows, and all must add alike.
template <typename T>
Status Multiply(Context* context, const int64_t* words, int max_threads,
                bool is_part = false) {
  OperandReader reader(words);
  const Operand lhs = reader.Next(), rhs = reader.Next(), out = reader.Next();
  if (out.Count(out.rank) == 0) return kOk;
  if constexpr (!std::is_same_v<T, Half>) {
    if (out.rank == 2) {
      const Product<T> product{MatrixOf<T>(lhs), MatrixOf<T>(rhs),
                               MatrixOf<T>(out)};
      const double m = product.out.rows, k = product.depth(),
                   n = product.out.columns;
      if (FitsPanels(product.out) &&
          (is_part || Work(m, k, n) < 2 * kMinWorkPerThread)) {
        return MultiplyByPanels(context, product, MatmulMethod::kPanels);
      }
      if (m * n * k <= kMaxWorkForLoops) {
        return MultiplyTile(context, MatmulMethod::kLoops, product);
      }
      if (const int64_t chunks = DepthChunks(m, k, n); chunks > 1) {
        return MultiplyInChunks(context, product, chunks, max_threads);
      }
    }
  }
  return BatchedProduct<T>(lhs, rhs, out, max_threads).Run(context);
}

// Packs a column-major matrix, or its transpose, as a routine's operand.
template <typename T>
int64_t* PackOperand(const T* data, int64_t rows, int64_t columns,
                     bool transpose, int64_t leading, int64_t* packed) {
  const int64_t size = sizeof(T), outer = leading * size;
  const int64_t operand[] = {reinterpret_cast<int64_t>(data),
                             2,
                             rows,
                             columns,
                             transpose ? outer : size,
                             transpose ? size : outer};
  return std::copy(std::begin(operand), std::end(operand), packed);
}

}  // namespace

#define XLA_DEFINE_MATMUL_FUNCTION(T, name, max_threads)                       \
  Status name(Context* context, T* out, const T* lhs, const T* rhs, int64_t m, \
              int64_t n, int64_t k, int32_t transpose_lhs,                     \
              int32_t transpose_rhs, int64_t out_leading, int64_t lhs_leading, \
              int64_t rhs_leading) {                                           \
    int64_t operands[18], *next = operands;                                    \
    next = PackOperand(lhs, m, k, transpose_lhs, lhs_leading, next);           \
    next = PackOperand(rhs, k, n, transpose_rhs, rhs_leading, next);           \
    PackOperand(out, m, n, false, out_leading, next);                          \
    return Multiply<T>(context, operands, max_threads);                        \
  }                                                                            \
  XLA_REGISTER_SYMBOL(name);

#define XLA_DEFINE_MATMUL(T, lower, UPPER)                            \
  Status xla_matmul_##lower(Context* context, const void*,            \
                            const int64_t* operands) {                \
    return Multiply<T>(context, operands, NumThreads());              \
  }                                                                   \
  XLA_REGISTER_SYMBOL(xla_matmul_##lower);                            \
  Status xla_matmul_rows_##lower(Context* context, const void*,       \
                                 const int64_t* operands) {           \
    return Multiply<T>(context, operands, 1, /*is_part=*/true);       \
  }                                                                   \
  XLA_REGISTER_SYMBOL(xla_matmul_rows_##lower);                       \
  XLA_DEFINE_MATMUL_FUNCTION(T, __xla_cpu_runtime_EigenMatMul##UPPER, \
                             NumThreads())                            \
  XLA_DEFINE_MATMUL_FUNCTION(                                         \
      T, __xla_cpu_runtime_EigenSingleThreadedMatMul##UPPER, 1)

XLA_MATMUL_TYPES(XLA_DEFINE_MATMUL)

}  // namespace xla
