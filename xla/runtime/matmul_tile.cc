#include "xla/runtime/matmul_tile.h"

#include <algorithm>
#include <new>
#include <type_traits>

#include "xla/runtime/cpu_info.h"
#include "xla/runtime/fp_state.h"

namespace xla {
namespace {

// In elements: how much of the shared axis one gemv covers, if it reads the
// matrix in place. The vector's part stays in the L1 cache (estimate).
constexpr int64_t kGemvDepth = 2048;

// In elements: how much of the shared axis kShallowPanels and kStreams cover at
// a time. On Zen 3, each was the fastest of 16, 32, 64 and 256 for its shapes.
constexpr int64_t kShallowDepth = 64, kStreamDepth = 16;
// In bytes of an output row: from here a scattered left operand repays a copy.
// On Zen 3 the copy took a transposed 1024 by 1024 from 53 to 78 GFLOP/s.
constexpr int64_t kRowBytesForCopy = 512;
// In bytes of a right operand that outgrows the L2 cache. On Zen 3 prefetching
// gained up to 20% from memory, and lost 2% within that cache.
constexpr int64_t kBytesForPrefetch = 1 << 20;

// Whether a row's elements are far apart, or the rows share few cache sets.
template <typename T>
bool IsScattered(const Matrix<T>& matrix) {
  if (matrix.column_stride == 1)
    return matrix.row_stride * sizeof(T) % 4096 == 0;
  return std::abs(matrix.column_stride) * sizeof(T) > 512;
}

#if defined(__x86_64__)
template <typename Table>
const Table& ForIsa(const Table& sse4_2, const Table& avx2,
                    const Table& avx512) {
  const Isa isa = *EffectiveIsa();
  return isa == Isa::kAvx512 ? avx512 : isa == Isa::kAvx2 ? avx2 : sse4_2;
}
#define XLA_FOR_ISA(table) ForIsa(sse4_2::table, avx2::table, avx512::table)
#else
#define XLA_FOR_ISA(table) generic::table
#endif

template <typename T>
constexpr bool kIsComplex = false;
template <typename T>
constexpr bool kIsComplex<std::complex<T>> = true;

// A block that is allocated when first wanted, and must not grow after that.
template <typename T>
class Scratch {
 public:
  explicit Scratch(Context* context) : context_(context) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (data_ != nullptr) xla_free(context_, data_);
  }

  Matrix<T> ColumnMajor(int64_t rows, int64_t columns) {
    if (data_ == nullptr) {
      data_ = xla_allocate(context_, rows * columns * sizeof(T));
      if (data_ == nullptr) throw std::bad_alloc();
    }
    return {static_cast<T*>(data_), rows, columns, 1, rows};
  }

 private:
  Context* context_;
  void* data_ = nullptr;
};

template <typename T>
void MultiplyAdd(T a, T b, T& sum) {
  sum += a * b;
}

// std::complex's own product takes a slow path to rescue infinities.
template <typename T>
void MultiplyAdd(std::complex<T> a, std::complex<T> b, std::complex<T>& sum) {
  sum += std::complex<T>(a.real() * b.real() - a.imag() * b.imag(),
                         a.real() * b.imag() + a.imag() * b.real());
}

template <typename T>
void MultiplyWithLoops(const Product<T>& product) {
  const auto [lhs, rhs, out] = product;
  for (int64_t column = 0; column < out.columns; ++column) {
    for (int64_t row = 0; row < out.rows; ++row) {
      T sum{};
      for (int64_t i = 0; i < lhs.columns; ++i) {
        MultiplyAdd(lhs(row, i), rhs(i, column), sum);
      }
      out(row, column) = sum;
    }
  }
}

template <typename T>
bool HasNan(const Matrix<T>& matrix) {
  for (int64_t column = 0; column < matrix.columns; ++column) {
    for (int64_t row = 0; row < matrix.rows; ++row) {
      if (matrix(row, column) != matrix(row, column)) return true;
    }
  }
  return false;
}

// Feeds a tile to the kernels, one slice of the shared axis at a time, copying
// whatever they cannot use in place.
template <typename T>
class TileMultiplier {
 public:
  TileMultiplier(Context* context, const MatmulKernels& kernels)
      : context_(context), kernels_(kernels) {}

  Status Run(MatmulMethod method, const Product<T>& tile) {
    const Matrix<S> sums = ZeroedSums(tile.out);
    const bool is_gemv = method == MatmulMethod::kGemv;
    const int64_t step =
        is_gemv && IsUsable(tile.lhs)
            ? kGemvDepth
            : real_kernels().gemm_depth * sizeof(R) / sizeof(S);
    const int32_t earlier_flags = FpFlags();
    double work = 0;
    for (int64_t begin = 0; begin < tile.depth(); begin += step) {
      const int64_t end = std::min(begin + step, tile.depth());
      work += static_cast<double>(sums.rows) * sums.columns * (end - begin);
      if (work > kMatmulWorkPerPoll) {
        if (xla_poll(context_) != kOk) return kInterrupted;
        work = 0;
      }
      const Matrix<T> lhs = tile.lhs.Columns(begin, end);
      const Matrix<T> rhs = tile.rhs.Rows(begin, end);
      is_gemv ? AddGemv(lhs, rhs, sums) : AddGemm(lhs, rhs, sums);
    }
    // A vector's unused lanes can multiply zero by infinity. A real invalid
    // operation would have left a NaN.
    if ((FpFlags() & ~earlier_flags & kFpInvalid) && !HasNan(sums)) {
      xla_fp_restore(earlier_flags, kFpInvalid);
    }
    Store(sums, tile.out);
    return kOk;
  }

 private:
  using S = SumOf<T>;
  using R = RealOf<T>;
  static constexpr bool kIsHalf = std::is_same_v<T, Half>;

  const RealKernels<R>& real_kernels() const { return kernels_; }

  static bool IsUsable(const Matrix<T>& matrix) {
    return !kIsHalf && (matrix.row_stride == 1 || matrix.column_stride == 1);
  }

  Matrix<S> ZeroedSums(const Matrix<T>& out) {
    Matrix<S> sums;
    if constexpr (!kIsHalf) sums = out;
    if (kIsHalf || out.row_stride != 1) {
      sums = sums_.ColumnMajor(out.rows, out.columns);
    }
    const bool is_dense = sums.column_stride == sums.rows;
    const int64_t columns_at_once = is_dense ? sums.columns : 1;
    for (int64_t column = 0; column < sums.columns; column += columns_at_once) {
      std::fill_n(&sums(0, column), sums.rows * columns_at_once, S{});
    }
    return sums;
  }

  void Store(Matrix<S> sums, Matrix<T> out) const {
    if (!kIsHalf && out.row_stride == 1) return;
    for (int64_t column = 0; column < out.columns; ++column) {
      if constexpr (kIsHalf) {
        kernels_.narrow(&sums(0, column), &out(0, column), out.row_stride,
                        out.rows);
      } else {
        for (int64_t row = 0; row < out.rows; ++row) {
          out(row, column) = sums(row, column);
        }
      }
    }
  }

  Panel<S> ColumnMajorPanel(const Matrix<T>& matrix,
                            Scratch<S>& scratch) const {
    if constexpr (!kIsHalf) {
      if (matrix.row_stride == 1) {
        return {matrix.data, matrix.column_stride, false};
      }
    }
    const Matrix<S> copy = scratch.ColumnMajor(matrix.rows, matrix.columns);
    for (int64_t column = 0; column < copy.columns; ++column) {
      if constexpr (kIsHalf) {
        kernels_.widen(&matrix(0, column), matrix.row_stride, &copy(0, column),
                       copy.rows);
      } else {
        for (int64_t row = 0; row < copy.rows; ++row) {
          copy(row, column) = matrix(row, column);
        }
      }
    }
    return {copy.data, copy.column_stride, false};
  }

  Panel<S> AnyPanel(const Matrix<T>& matrix, Scratch<S>& scratch) const {
    const bool row_major =
        IsUsable(matrix) ? matrix.row_stride != 1 : matrix.IsRowMajor();
    Panel<S> panel =
        ColumnMajorPanel(row_major ? matrix.Transposed() : matrix, scratch);
    panel.row_major = row_major;
    return panel;
  }

  void AddGemv(Matrix<T> lhs, Matrix<T> rhs, Matrix<S> sums) {
    GemvKernel<S> gemv;
    if constexpr (kIsComplex<T>) {
      gemv = real_kernels().complex_gemv;
    } else {
      gemv = real_kernels().gemv;
    }
    gemv(AnyPanel(lhs, lhs_), ColumnMajorPanel(rhs, rhs_).data, sums.data,
         lhs.rows, lhs.columns);
  }

  void AddGemm(Matrix<T> lhs, Matrix<T> rhs, Matrix<S> sums) {
    if constexpr (kIsComplex<T>) {
      // A complex product is a real one of twice the rows and depth, in which
      // each column z of the left operand becomes the two columns z and iz.
      // That does the same arithmetic, and needs no complex kernel compiled.
      const Matrix<S> wide = lhs_.ColumnMajor(lhs.rows, 2 * lhs.columns);
      for (int64_t column = 0; column < lhs.columns; ++column) {
        for (int64_t row = 0; row < lhs.rows; ++row) {
          const S z = lhs(row, column);
          wide(row, 2 * column) = z;
          wide(row, 2 * column + 1) = {-z.imag(), z.real()};
        }
      }
      const Panel<S> right = ColumnMajorPanel(rhs, rhs_);
      AddRealGemm(
          {reinterpret_cast<R*>(wide.data), 2 * wide.rows, false},
          {reinterpret_cast<const R*>(right.data), 2 * right.stride, false},
          {reinterpret_cast<R*>(sums.data), 2 * sums.rows, sums.columns, 1,
           2 * sums.column_stride},
          wide.columns);
    } else {
      AddRealGemm(AnyPanel(lhs, lhs_), AnyPanel(rhs, rhs_), sums, lhs.columns);
    }
  }

  void AddRealGemm(Panel<R> lhs, Panel<R> rhs, Matrix<R> sums, int64_t depth) {
    const int64_t width = std::min(sums.columns, kPackedColumns);
    real_kernels().gemm(lhs, rhs, sums.data, sums.column_stride, sums.rows,
                        sums.columns, depth,
                        packed_lhs_.ColumnMajor(sums.rows, depth).data,
                        packed_rhs_.ColumnMajor(depth, width).data);
  }

  Context* context_;
  const MatmulKernels& kernels_;
  Scratch<S> lhs_{context_}, rhs_{context_}, sums_{context_};
  Scratch<R> packed_lhs_{context_}, packed_rhs_{context_};
};

}  // namespace

const MatmulKernels& EigenKernels() { return XLA_FOR_ISA(kEigenKernels); }

const PanelKernels& EffectivePanelKernels() {
  return XLA_FOR_ISA(kPanelKernels);
}

template <typename T>
Status MultiplyByPanels(Context* context, const Product<T>& product,
                        MatmulMethod method) {
  const PanelKernel<T>& kernel = EffectivePanelKernels();
  const auto& [lhs, rhs, out] = product;
  const int64_t depth = product.depth();
  int64_t step = kernel.depth;
  if (method == MatmulMethod::kShallowPanels) step = kShallowDepth;
  if (method == MatmulMethod::kStreams) step = kStreamDepth;
  const bool copies =
      out.columns * sizeof(T) >= kRowBytesForCopy && IsScattered(lhs);
  const bool prefetches = depth * out.columns * sizeof(T) >= kBytesForPrefetch;
  if (depth <= step && !copies) {
    kernel.multiply(product, /*adds=*/false, prefetches);
    return kOk;
  }
  // A cache line of padding puts the rows in different sets.
  Matrix<T> copy{nullptr, out.rows, 0,
                 std::min(step, depth) + 64 / int64_t{sizeof(T)}, 1};
  if (copies) {
    copy.data = static_cast<T*>(
        xla_allocate(context, copy.rows * copy.row_stride * sizeof(T)));
    if (copy.data == nullptr) return kOutOfMemory;
  }
  Status status = kOk;
  double work = 0;
  int64_t begin = 0;
  do {
    const int64_t end = std::min(begin + step, depth);
    copy.columns = end - begin;
    if (copies) kernel.copy(lhs.Columns(begin, end), copy);
    kernel.multiply(
        {copies ? copy : lhs.Columns(begin, end), rhs.Rows(begin, end), out},
        /*adds=*/begin > 0, prefetches);
    if ((work += 1.0 * out.rows * out.columns * step) > kMatmulWorkPerPoll) {
      status = xla_poll(context);
      work = 0;
    }
  } while (status == kOk && (begin += step) < depth);
  if (copies) xla_free(context, copy.data);
  return status;
}

template <typename T>
Status MultiplyTile(Context* context, MatmulMethod method,
                    const Product<T>& tile) {
  if constexpr (!std::is_same_v<T, Half>) {
    if (method == MatmulMethod::kLoops) {
      MultiplyWithLoops(tile);
      return kOk;
    }
    if (UsesPanels(method)) {
      return MultiplyByPanels(context, tile.Transposed(), method);
    }
  }
  try {
    return TileMultiplier<T>(context, EigenKernels()).Run(method, tile);
  } catch (const std::bad_alloc&) {
    return kOutOfMemory;
  }
}

#define XLA_INSTANTIATE(T) \
  template Status MultiplyTile(Context*, MatmulMethod, const Product<T>&)
#define XLA_INSTANTIATE_WITH_PANELS(T) \
  XLA_INSTANTIATE(T);                  \
  template Status MultiplyByPanels(Context*, const Product<T>&, MatmulMethod)
XLA_INSTANTIATE(Half);
XLA_INSTANTIATE_WITH_PANELS(float);
XLA_INSTANTIATE_WITH_PANELS(double);
XLA_INSTANTIATE_WITH_PANELS(std::complex<float>);
XLA_INSTANTIATE_WITH_PANELS(std::complex<double>);

}  // namespace xla
