// The single-threaded kernels under matmul, one table for each instruction set.

#ifndef XLA_RUNTIME_MATMUL_KERNELS_H_
#define XLA_RUNTIME_MATMUL_KERNELS_H_

#include <complex>
#include <cstdint>

#include "xla/runtime/matrix.h"

namespace xla {

// Cutting an output only at multiples of this, and of RealKernels::row_grain,
// keeps each element in the same kind of register block. That leaves the order
// of its sum, and so its bits, unchanged.
inline constexpr int64_t kColumnGrain = 8;

// Columns of the right operand that are packed at a time, to stay in the L2
// cache. On Zen 3 at n = 1024, 64 to 256 were within 2% of each other.
inline constexpr int64_t kPackedColumns = 128;

// A matrix with one unit stride. The other, `stride`, may be anything.
template <typename T>
struct Panel {
  const T* data;
  int64_t stride;
  bool row_major;
};

// out[m] += matrix[m, k] * vector[k]
template <typename T>
using GemvKernel = void (*)(Panel<T> matrix, const T* vector, T* out, int64_t m,
                            int64_t k);

template <typename T>
struct RealKernels {
  // out[m, n] += lhs[m, k] * rhs[k, n], for a column-major `out`. The two
  // buffers are 64-byte aligned and hold m * k and k * min(n, kPackedColumns).
  void (*gemm)(Panel<T> lhs, Panel<T> rhs, T* out, int64_t out_stride,
               int64_t m, int64_t n, int64_t k, T* packed_lhs, T* packed_rhs);
  GemvKernel<T> gemv;
  GemvKernel<std::complex<T>> complex_gemv;
  int64_t row_grain;
  int64_t gemm_depth;  // The k at which `gemm` is fastest.
};

// The bits of an IEEE half-precision number.
enum class Half : uint16_t {};

struct MatmulKernels : RealKernels<float>, RealKernels<double> {
  // Convert `count` numbers. The halves are `stride` elements apart.
  void (*widen)(const Half* in, int64_t stride, float* out, int64_t count);
  void (*narrow)(const float* in, Half* out, int64_t stride, int64_t count);
};

// The least that a row of a PanelKernel's output may hold: one short vector.
inline constexpr int kNarrowestPanelBytes = 16;

// Rows up to which a panel is used too few times to repay a copy: two register
// tiles.
inline constexpr int64_t kRowsWithoutCopy = 12;

// No PanelKernel has a greater depth.
inline constexpr int64_t kMaxPanelDepth = 256;

template <typename T>
struct PanelKernel {
  // Sets the output, or adds to it. Its column stride is 1; the other strides
  // may be anything. The bits of an element depend only on its own terms.
  // Prefetching pays if the right operand is not in the core's own caches.
  void (*multiply)(const Product<T>& product, bool adds, bool prefetches);
  // From any layout, to a matrix whose column stride is 1.
  void (*copy)(const Matrix<T>& from, const Matrix<T>& to);
  int64_t depth;  // The most terms that `multiply` takes.
};

template <typename T>
struct IndexedKernel {
  // PanelKernel::multiply, for a left operand with no strides.
  void (*multiply)(const Product<T, IndexedMatrix<T>>& product, bool adds,
                   bool prefetches);
};

// These add to the output in the order of the terms, and fuse no operations. It
// has one column, or a column stride of 1.
template <typename T>
struct UpdateKernels {
  void (*by_terms)(const Product<T>& product);
  void (*by_pairs)(const Product<T>& product);
};

struct PanelKernels : UpdateKernels<float>,
                      UpdateKernels<double>,
                      IndexedKernel<float>,
                      IndexedKernel<double>,
                      PanelKernel<float>,
                      PanelKernel<double>,
                      PanelKernel<std::complex<float>>,
                      PanelKernel<std::complex<double>> {};

// x86-64 has the first three, and other processors have the last.
namespace sse4_2 {
extern const MatmulKernels kEigenKernels;
extern const PanelKernels kPanelKernels;
}  // namespace sse4_2
namespace avx2 {
extern const MatmulKernels kEigenKernels;
extern const PanelKernels kPanelKernels;
}  // namespace avx2
namespace avx512 {
extern const MatmulKernels kEigenKernels;
extern const PanelKernels kPanelKernels;
}  // namespace avx512
namespace generic {
extern const MatmulKernels kEigenKernels;
extern const PanelKernels kPanelKernels;
}  // namespace generic

}  // namespace xla

#endif  // XLA_RUNTIME_MATMUL_KERNELS_H_
