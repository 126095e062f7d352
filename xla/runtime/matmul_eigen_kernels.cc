// Eigen's matrix kernels. This file is compiled once for each instruction set,
// which XLA_ISA names.
//
// It calls the packing and register kernels directly: Eigen's expressions would
// take several times as long to compile, and would allocate.

#include <cfenv>

#include "xla/runtime/matmul_eigen.h"
#include "xla/runtime/matmul_kernels.h"

namespace xla::XLA_ISA {
namespace {

namespace eigen = Eigen::internal;
using Eigen::ColMajor;
using Eigen::Index;
using Eigen::RowMajor;

// In elements: a register block's slices of both operands stay in the L1 cache.
// On Zen 3 at n = 1024, 128 was up to 8% faster than 192, 256 and 384. For
// AVX-512 it is about what Eigen's own rule gives for 48 KiB (estimate).
constexpr int64_t kGemmDepth = EIGEN_MAX_ALIGN_BYTES == 64 ? 192 : 128;

template <typename T, int kOrder>
using Input = eigen::const_blas_data_mapper<T, Index, kOrder>;

template <typename T>
using Traits = eigen::gebp_traits<T, T>;

template <int kOrder, typename T>
void PackLhs(Panel<T> lhs, int64_t m, int64_t k, T* packed) {
  eigen::gemm_pack_lhs<T, Index, Input<T, kOrder>, Traits<T>::mr,
                       Traits<T>::LhsProgress,
                       typename Traits<T>::LhsPacket4Packing, kOrder>()(
      packed, Input<T, kOrder>(lhs.data, lhs.stride), k, m);
}

template <int kOrder, typename T>
void PackRhs(Panel<T> rhs, int64_t column, int64_t k, int64_t n, T* packed) {
  eigen::gemm_pack_rhs<T, Index, Input<T, kOrder>, Traits<T>::nr, kOrder>()(
      packed, Input<T, kOrder>(rhs.data, rhs.stride).getSubMapper(0, column), k,
      n);
}

template <typename T>
void MultiplyPacked(const T* lhs, const T* rhs, T* out, int64_t out_stride,
                    int64_t m, int64_t n, int64_t k) {
  constexpr int kRows = Traits<T>::mr, kColumns = Traits<T>::nr;
  static_assert(kColumnGrain % kColumns == 0);
  T one = 1;
#ifdef EIGEN_VECTORIZE_AVX512
  // Here gebp_kernel would compile four variants of this, to call only one.
  eigen::gemm_kern_avx512<T, kRows, kColumns, /*is_alpha1=*/true,
                          /*is_beta0=*/false, /*is_unit_inc=*/true>(
      m, n, k, &one, lhs, rhs, out, out_stride);
#else
  using Output =
      eigen::blas_data_mapper<T, Index, ColMajor, Eigen::Unaligned, 1>;
  eigen::gebp_kernel<T, T, Index, Output, kRows, kColumns, false, false>()(
      Output(out, out_stride), lhs, rhs, m, k, n, one);
#endif
}

template <typename T>
void Gemm(Panel<T> lhs, Panel<T> rhs, T* out, int64_t out_stride, int64_t m,
          int64_t n, int64_t k, T* packed_lhs, T* packed_rhs) {
  (lhs.row_major ? PackLhs<RowMajor, T> : PackLhs<ColMajor, T>)(lhs, m, k,
                                                                packed_lhs);
  for (int64_t column = 0; column < n; column += kPackedColumns) {
    const int64_t width = std::min(kPackedColumns, n - column);
    (rhs.row_major ? PackRhs<RowMajor, T>
                   : PackRhs<ColMajor, T>)(rhs, column, k, width, packed_rhs);
    MultiplyPacked(packed_lhs, packed_rhs, out + column * out_stride,
                   out_stride, m, width, k);
  }
}

template <int kOrder, typename T>
void OrderedGemv(Panel<T> matrix, const T* vector, T* out, int64_t m,
                 int64_t k) {
  using Vector = Input<T, ColMajor>;
  eigen::general_matrix_vector_product<
      Index, T, Input<T, kOrder>, kOrder, false, T, Vector,
      false>::run(m, k, Input<T, kOrder>(matrix.data, matrix.stride),
                  Vector(vector, 1), out, 1, T(1));
}

template <typename T>
void Gemv(Panel<T> matrix, const T* vector, T* out, int64_t m, int64_t k) {
  (matrix.row_major ? OrderedGemv<RowMajor, T>
                    : OrderedGemv<ColMajor, T>)(matrix, vector, out, m, k);
}

void Widen(const Half* in, int64_t stride, float* out, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    out[i] = Eigen::numext::bit_cast<Eigen::half>(
        static_cast<uint16_t>(in[i * stride]));
  }
}

void Narrow(const float* in, Half* out, int64_t stride, int64_t count) {
  bool overflowed = false;
  for (int64_t i = 0; i < count; ++i) {
    const Eigen::half value(in[i]);
    overflowed |= Eigen::numext::isinf(value) && !__builtin_isinf(in[i]);
    out[i * stride] = Half{Eigen::numext::bit_cast<uint16_t>(value)};
  }
  // Conversion in software raises no flag.
  if (overflowed) std::feraiseexcept(FE_OVERFLOW);
}

template <typename T>
constexpr RealKernels<T> kRealKernels = {
    Gemm<T>, Gemv<T>, Gemv<std::complex<T>>, Traits<T>::mr, kGemmDepth};

}  // namespace

const MatmulKernels kEigenKernels = {kRealKernels<float>, kRealKernels<double>,
                                     Widen, Narrow};

}  // namespace xla::XLA_ISA
