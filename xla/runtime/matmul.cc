#include "xla/runtime/matmul.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "xla/runtime/fp_state.h"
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

// Rows of a tensor product whose positions are listed at a time, on the stack.
constexpr int64_t kMaxTensorRows = 288;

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

template <typename T>
Status MultiplyTentatively(Context* context, const int64_t* words) {
  const int32_t before = FpFlags();
  const Status status = Multiply<T>(context, words, NumThreads());
  const int32_t raised = FpFlags() & ~before;
  if (raised != 0) SetFpFlags(before);
  return status == kOk && (raised & ~kFpUnderflow) ? kFirstCheck : status;
}

// Lists where the next elements lie, in C order over some axes of an operand.
template <typename T>
class Offsets {
 public:
  Offsets(const Operand& operand, int first_axis, int axes)
      : axes_{nullptr, axes, operand.shape + first_axis,
              operand.strides + first_axis} {}

  int64_t size() const { return axes_.Count(axes_.rank); }

  void List(int64_t begin, int64_t end, int64_t* offsets) const {
    constexpr int64_t kSize = sizeof(T);
    const int last = axes_.rank - 1;
    const int64_t length = axes_.shape[last],
                  step = axes_.strides[last] / kSize;
    for (int64_t run = begin / std::max<int64_t>(length, 1); begin < end;
         ++run) {
      int64_t start = 0, rest = run;
      for (int axis = last - 1; axis >= 0; rest /= axes_.shape[axis--]) {
        start += rest % axes_.shape[axis] * (axes_.strides[axis] / kSize);
      }
      const int64_t stop = std::min(end, (run + 1) * length);
      int64_t offset = start + (begin - run * length) * step;
      for (; begin < stop; ++begin, offset += step) *offsets++ = offset;
    }
  }

 private:
  Operand axes_;
};

template <typename T>
Status MultiplyTensors(const int64_t* words) {
  OperandReader reader(words);
  const Operand lhs = reader.Next(), rhs = reader.Next(), out = reader.Next();
  const Offsets<T> rows(lhs, 0, out.rank - 1),
      terms(lhs, out.rank - 1, rhs.rank - 1);
  const int64_t m = rows.size(), k = terms.size(), n = out.shape[out.rank - 1];
  if (m == 0 || n == 0) return kOk;
  const Matrix<T> right{reinterpret_cast<T*>(rhs.data), k, n, n, 1},
      result{reinterpret_cast<T*>(out.data), m, n, n, 1};
  const IndexedKernel<T>& kernel = EffectivePanelKernels();
  const int64_t depth = EffectivePanelKernels().PanelKernel<T>::depth;
  int64_t row_offsets[kMaxTensorRows], term_offsets[kMaxPanelDepth];
  for (int64_t top = 0; top < m; top += kMaxTensorRows) {
    const int64_t bottom = std::min(top + kMaxTensorRows, m);
    rows.List(top, bottom, row_offsets);
    for (int64_t begin = 0; begin == 0 || begin < k; begin += depth) {
      const int64_t end = std::min(begin + depth, k);
      terms.List(begin, end, term_offsets);
      const IndexedMatrix<T> left{reinterpret_cast<T*>(lhs.data), row_offsets,
                                  term_offsets, end - begin};
      kernel.multiply({left, right.Rows(begin, end), result.Rows(top, bottom)},
                      /*adds=*/begin > 0, /*prefetches=*/false);
    }
  }
  return kOk;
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
  Status xla_matmul_tentative_##lower(Context* context, const void*,  \
                                      const int64_t* operands) {      \
    return MultiplyTentatively<T>(context, operands);                 \
  }                                                                   \
  XLA_REGISTER_SYMBOL(xla_matmul_tentative_##lower);                  \
  XLA_DEFINE_MATMUL_FUNCTION(T, __xla_cpu_runtime_EigenMatMul##UPPER, \
                             NumThreads())                            \
  XLA_DEFINE_MATMUL_FUNCTION(                                         \
      T, __xla_cpu_runtime_EigenSingleThreadedMatMul##UPPER, 1)

XLA_MATMUL_TYPES(XLA_DEFINE_MATMUL)

Status xla_matmul_tensor_f32(Context*, const void*, const int64_t* operands) {
  return MultiplyTensors<float>(operands);
}
XLA_REGISTER_SYMBOL(xla_matmul_tensor_f32);

Status xla_matmul_tensor_f64(Context*, const void*, const int64_t* operands) {
  return MultiplyTensors<double>(operands);
}
XLA_REGISTER_SYMBOL(xla_matmul_tensor_f64);

}  // namespace xla
