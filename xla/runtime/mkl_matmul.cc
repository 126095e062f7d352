#include "xla/runtime/mkl_matmul.h"

#include <mkl_cblas.h>

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "xla/runtime/cpu_info.h"
#include "xla/runtime/fp_scope.h"
#include "xla/runtime/fp_state.h"
#include "xla/runtime/matrix.h"
#include "xla/runtime/parallel.h"
#include "xla/runtime/routine.h"
#include "xla/runtime/symbols.h"

namespace xla {
namespace {

// In multiply-adds. The least that repays waking a thread is some microseconds
// of work, and the most between two polls is some tens of milliseconds
// (estimates).
constexpr double kMinWorkPerThread = 1 << 18, kMaxWorkPerCall = 1 << 30;

// In rows or columns: a thinner tile would waste MKL's register blocks.
constexpr int64_t kMinTileSide = 16;

// The distance between the rows of a row-major matrix, or 0 if it is not one.
template <typename T>
int64_t Leading(const Matrix<T>& matrix) {
  if (matrix.columns > 1 && matrix.column_stride != 1) return 0;
  if (matrix.rows == 1) return matrix.columns;
  return matrix.row_stride >= matrix.columns ? matrix.row_stride : 0;
}

template <typename T>
bool SuitsMkl(const Product<T>& product) {
  const auto suits = [](const Matrix<T>& matrix) {
    return matrix.rows > 0 && matrix.columns > 0 &&
           (Leading(matrix) || Leading(matrix.Transposed()));
  };
  return suits(product.lhs) && suits(product.rhs) && suits(product.out) &&
         EffectiveIsa() == HostIsa();
}

template <typename T>
void Gemm(const Product<T>& product) {
  const auto [lhs, rhs, out] =
      Leading(product.out) ? product : product.Transposed();
  const auto turn = [](const Matrix<T>& matrix) {
    return Leading(matrix) ? CblasNoTrans : CblasTrans;
  };
  const auto leading = [](const Matrix<T>& matrix) {
    return Leading(Leading(matrix) ? matrix : matrix.Transposed());
  };
  const auto gemm = [] {
    if constexpr (std::is_same_v<T, float>) {
      return cblas_sgemm;
    } else {
      return cblas_dgemm;
    }
  }();
  gemm(CblasRowMajor, turn(lhs), turn(rhs), out.rows, out.columns, lhs.columns,
       1, lhs.data, leading(lhs), rhs.data, leading(rhs), 0, out.data,
       Leading(out));
}

// NumPy makes a matrix times its own transpose exactly symmetric.
template <typename T>
void MirrorIfSymmetric(const Product<T>& product) {
  const Matrix<T>&lhs = product.lhs, &out = product.out,
        turned = product.rhs.Transposed();
  if (lhs.data != turned.data || lhs.rows != turned.rows ||
      lhs.row_stride != turned.row_stride ||
      lhs.column_stride != turned.column_stride) {
    return;
  }
  for (int64_t first = 0; first < out.rows; first += kMinTileSide) {
    for (int64_t i = first; i < out.rows; ++i) {
      for (int64_t j = first; j < std::min(first + kMinTileSide, i); ++j) {
        out(j, i) = out(i, j);
      }
    }
  }
}

// Runs the products `item(0)` to `item(count - 1)`, which have the same shapes.
template <typename Item>
Status Multiply(Context* context, int64_t count, int max_threads, Item item) {
  const int64_t m = item(0).out.rows, n = item(0).out.columns;
  const double work = 1.0 * m * n * item(0).depth();
  const double threads =
      std::min<double>(max_threads, count * work / kMinWorkPerThread);
  int64_t down = 1, across = 1;  // Tiles.
  while ((count * down * across + 1 <= threads ||
          work / (down * across) > kMaxWorkPerCall) &&
         std::max(m / down, n / across) >= 2 * kMinTileSide) {
    (m / down >= n / across ? down : across) *= 2;
  }
  const int64_t tiles = down * across;
  const auto run = [&](Context* context, int64_t begin, int64_t end) {
    double unpolled = threads >= 1 ? kMinWorkPerThread : 0;
    for (int64_t task = begin; task < end; ++task, unpolled += work / tiles) {
      if (unpolled >= kMinWorkPerThread) {
        if (xla_poll(context) != kOk) return kInterrupted;
        unpolled = 0;
      }
      const int64_t i = task % tiles / across, j = task % across;
      Gemm(item(task / tiles)
               .Rows(m * i / down, m * (i + 1) / down)
               .Columns(n * j / across, n * (j + 1) / across));
    }
    return kOk;
  };
  const Status status = threads >= 2 ? ParallelFor(context, count * tiles, run)
                                     : run(context, 0, count * tiles);
  for (int64_t i = 0; status == kOk && i < count; ++i)
    MirrorIfSymmetric(item(i));
  return status;
}

template <typename T>
Matrix<T> MatrixAt(const Operand& operand, int64_t index) {
  constexpr int64_t kSize = sizeof(T);
  const int axis = operand.rank - 2;
  return {operand.At<T>(index, axis), operand.shape[axis],
          operand.shape[axis + 1], operand.strides[axis] / kSize,
          operand.strides[axis + 1] / kSize};
}

template <typename T>
Status MultiplyOperands(Context* context, const int64_t* words, int max_threads,
                        MatMulRoutine* stand_in) {
  OperandReader reader(words);
  const Operand lhs = reader.Next(), rhs = reader.Next(), out = reader.Next();
  const int64_t count = out.Count(out.rank - 2);
  const auto item = [&](int64_t i) {
    return Product<T>{MatrixAt<T>(lhs, i), MatrixAt<T>(rhs, i),
                      MatrixAt<T>(out, i)};
  };
  if (count > 0 && SuitsMkl(item(0))) {
    const FpScope keeps_flags;
    SetFpFlags(0);
    const Status status = Multiply(context, count, max_threads, item);
    // MKL's padding raises flags too, as in 0 * inf. Only ours are exact.
    if (status != kOk || (FpFlags() & ~kFpUnderflow) == 0) return status;
  }
  return stand_in(context, nullptr, words);
}

template <typename T>
Matrix<T> ColumnMajor(const T* data, int64_t rows, int64_t columns,
                      bool transpose, int64_t leading) {
  return {const_cast<T*>(data), rows, columns, transpose ? leading : 1,
          transpose ? 1 : leading};
}

}  // namespace

#define XLA_DEFINE_MKL_ROUTINE(T, stand_in, max_threads)                  \
  Status stand_in##_mkl(Context* context, const void*,                    \
                        const int64_t* operands) {                        \
    return MultiplyOperands<T>(context, operands, max_threads, stand_in); \
  }                                                                       \
  XLA_REGISTER_SYMBOL(stand_in##_mkl)

#define XLA_DEFINE_MKL_FUNCTION(T, name, max_threads)                     \
  Status __xla_cpu_runtime_MKL##name(                                     \
      Context* context, T* out, const T* lhs, const T* rhs, int64_t m,    \
      int64_t n, int64_t k, int32_t transpose_lhs, int32_t transpose_rhs, \
      int64_t out_leading, int64_t lhs_leading, int64_t rhs_leading) {    \
    const Product<T> product{                                             \
        ColumnMajor(lhs, m, k, transpose_lhs, lhs_leading),               \
        ColumnMajor(rhs, k, n, transpose_rhs, rhs_leading),               \
        ColumnMajor(out, m, n, false, out_leading)};                      \
    if (!SuitsMkl(product)) {                                             \
      return __xla_cpu_runtime_Eigen##name(                               \
          context, out, lhs, rhs, m, n, k, transpose_lhs, transpose_rhs,  \
          out_leading, lhs_leading, rhs_leading);                         \
    }                                                                     \
    return Multiply(context, 1, max_threads,                              \
                    [&](int64_t) { return product; });                    \
  }                                                                       \
  XLA_REGISTER_SYMBOL(__xla_cpu_runtime_MKL##name)

XLA_DEFINE_MKL_ROUTINE(float, xla_matmul_f32, NumThreads());
XLA_DEFINE_MKL_ROUTINE(double, xla_matmul_f64, NumThreads());
XLA_DEFINE_MKL_ROUTINE(float, xla_matmul_rows_f32, 1);
XLA_DEFINE_MKL_ROUTINE(double, xla_matmul_rows_f64, 1);
XLA_DEFINE_MKL_FUNCTION(float, MatMulF32, NumThreads());
XLA_DEFINE_MKL_FUNCTION(double, MatMulF64, NumThreads());
XLA_DEFINE_MKL_FUNCTION(float, SingleThreadedMatMulF32, 1);
XLA_DEFINE_MKL_FUNCTION(double, SingleThreadedMatMulF64, 1);

}  // namespace xla
