// Matrix products, for the effective instruction set. Large ones run on Eigen's
// kernels, and the rest on those of matmul_panel_kernels.cc.
//
// The bits of a result depend on the shapes, strides and instruction set, but
// not on the thread count. The output must not overlap an input. An empty
// shared axis gives zeros. A real matrix times its own transpose is exactly
// symmetric. Every function returns kOk, kOutOfMemory or kInterrupted.

#ifndef XLA_RUNTIME_MATMUL_H_
#define XLA_RUNTIME_MATMUL_H_

#include <complex>
#include <cstdint>

#include "xla/runtime/context.h"
#include "xla/runtime/matmul_kernels.h"

// Applies X to each element type, and to its name in lower and upper case.
#define XLA_MATMUL_TYPES(X)        \
  X(::xla::Half, f16, F16)         \
  X(float, f32, F32)               \
  X(double, f64, F64)              \
  X(std::complex<float>, c64, C64) \
  X(std::complex<double>, c128, C128)

namespace xla {

// out[m, n] = lhs[m, k] * rhs[k, n] in XLA's form: matrices are column-major, a
// transposed operand is stored as its transpose, and a leading dimension is the
// distance in elements between stored columns.
template <typename T>
using MatMulFunction = Status(Context* context, T* out, const T* lhs,
                              const T* rhs, int64_t m, int64_t n, int64_t k,
                              int32_t transpose_lhs, int32_t transpose_rhs,
                              int64_t out_leading, int64_t lhs_leading,
                              int64_t rhs_leading);

using MatMulRoutine = Status(Context* context, const void* data,
                             const int64_t* operands);

// xla_matmul_* are routines (see routine.h) with the operands lhs[..., m, k],
// rhs[..., k, n] and out[..., m, n], and no data. The batch shapes are equal.
// Strides are any whole numbers of elements.
//
// xla_matmul_rows_* are the same, for one block of the rows of a product. They
// use the calling thread alone.
//
// xla_matmul_tentative_* are for a product of which only part is wanted. In
// place of raising a floating-point flag, they return kFirstCheck. Underflow is
// dropped.
#define XLA_DECLARE_MATMUL(T, lower, UPPER)                             \
  extern "C" MatMulRoutine xla_matmul_##lower, xla_matmul_rows_##lower, \
      xla_matmul_tentative_##lower;                                     \
  extern "C" MatMulFunction<T> __xla_cpu_runtime_EigenMatMul##UPPER,    \
      __xla_cpu_runtime_EigenSingleThreadedMatMul##UPPER;
XLA_MATMUL_TYPES(XLA_DECLARE_MATMUL)
#undef XLA_DECLARE_MATMUL

// Routines with the operands lhs[rows..., terms...], rhs[terms..., n] and
// out[rows..., n], such as the windows of a convolution and its filters. Only
// lhs may have any strides; the others are dense, and their rows hold at least
// kNarrowestPanelBytes, or nothing. They use the calling thread alone.
extern "C" MatMulRoutine xla_matmul_tensor_f32, xla_matmul_tensor_f64;

// Routines with the operands lhs[m, k], rhs[k, n], out[m, n] and the int64
// spans[m, 2]. For the columns j in [spans[i, 0], spans[i, 1]), they add
// lhs[i, 0] * rhs[0, j] to out[i, j], then the next term, and so on, rounding
// each product and each sum. The "pairs" add two terms to each other first.
extern "C" MatMulRoutine xla_matmul_update_f32, xla_matmul_update_f64,
    xla_matmul_update_pairs_f32, xla_matmul_update_pairs_f64;

}  // namespace xla

#endif  // XLA_RUNTIME_MATMUL_H_
