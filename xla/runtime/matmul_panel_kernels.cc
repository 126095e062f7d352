// Products that read the left operand where it lies, and copy the right one to
// the stack a panel at a time. They allocate nothing and start at once, so they
// suit small and skinny shapes, and the blocks of rows of a fused loop. This
// file is compiled once for each instruction set.
//
// Each element is summed in the order of the shared axis, whichever register
// tile it falls in. Ragged edges overlap instead of being padded, so no lane
// computes anything but a true element.

#include <algorithm>
#include <cstdlib>
#include <type_traits>

#include "xla/runtime/matmul_eigen.h"
#include "xla/runtime/matmul_kernels.h"

namespace xla::XLA_ISA {
namespace {

namespace eigen = Eigen::internal;

// A register tile is this many real rows by this many vectors. Its sums take
// three quarters of the registers.
constexpr int kTileRows = 6;
constexpr int kTileVectors = EIGEN_ARCH_DEFAULT_NUMBER_OF_REGISTERS / 8;
constexpr int kVectorBytes = sizeof(eigen::packet_traits<float>::type);
// In elements of the shared axis: a panel of one tile's width then fills half
// of the L1 cache on AVX2, and two thirds on AVX-512.
constexpr int64_t kDepth = kVectorBytes == 64 ? 128 : kMaxPanelDepth;
constexpr int64_t kPanelBytes = kDepth * kTileVectors * kVectorBytes;

// Asks for a matrix's cache lines a few at a time, so that they arrive during
// other work.
class Prefetcher {
 public:
  Prefetcher() = default;

  template <typename T>
  Prefetcher(Matrix<T> matrix, int64_t steps) {
    if (matrix.column_stride != 1) matrix = matrix.Transposed();
    if (matrix.column_stride != 1 || matrix.rows == 0 || matrix.columns == 0)
      return;
    run_ = reinterpret_cast<const char*>(matrix.data);
    run_bytes_ = matrix.columns * sizeof(T);
    stride_ = matrix.row_stride * sizeof(T);
    runs_ = matrix.rows;
    bytes_per_step_ = runs_ * run_bytes_ / std::max<int64_t>(steps, 1);
  }

  void Step() {
    for (int64_t bytes = 0; runs_ > 0 && bytes < bytes_per_step_;
         bytes += kLine) {
      // The line in which a run starts came with the panel before.
      offset_ += kLine;
      __builtin_prefetch(run_ + offset_ - 1, /*rw=*/0, /*locality=*/2);
      if (offset_ >= run_bytes_) offset_ = 0, run_ += stride_, --runs_;
    }
  }

 private:
  static constexpr int64_t kLine = 64;
  const char* run_ = nullptr;
  int64_t run_bytes_ = 0, stride_ = 0, runs_ = 0, offset_ = 0,
          bytes_per_step_ = 0;
};

// Steps along kRows rows of a left operand together.
template <typename Left, int kRows>
class RowWalker;

template <typename T, int kRows>
class RowWalker<Matrix<T>, kRows> {
 public:
  RowWalker(const Matrix<T>& matrix, int64_t row)
      : at_(&matrix(row, 0)),
        row_stride_(matrix.row_stride),
        step_(matrix.column_stride) {}

  const T* At(int row) const { return at_ + row * row_stride_; }
  void Next() { at_ += step_; }

 private:
  const T* at_;
  int64_t row_stride_, step_;
};

template <typename T, int kRows>
class RowWalker<IndexedMatrix<T>, kRows> {
 public:
  RowWalker(const IndexedMatrix<T>& matrix, int64_t row)
      : offset_(matrix.column_offsets) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      rows_[r] = matrix.data + matrix.row_offsets[row + r];
      // Hides the common base, so that each address is one pointer and index.
      asm("" : "+r"(rows_[r]));
    }
  }

  const T* At(int row) const { return rows_[row] + *offset_; }
  void Next() { ++offset_; }

 private:
  const T* rows_[kRows];
  const int64_t* offset_;
};

// The kernels for elements of type T, in vectors of kBytes.
template <typename T, int kBytes, typename Left = Matrix<T>>
class Panels {
 public:
  using Task = Product<T, Left>;

  static void Multiply(const Task& product, bool adds, bool prefetches) {
    const int64_t columns = product.out.columns;
    if constexpr (kBytes > kNarrowestPanelBytes) {
      if (columns < kLanes)
        return Panels<T, kBytes / 2, Left>::Multiply(product, adds, prefetches);
    }
    if (IsUsable(product.rhs, product.out.rows))
      return MultiplyPanel(product, adds, Prefetcher());
    // The last panel may take a further vector, rather than leave less.
    alignas(64) Real memory[(kPanelBytes + kDepth * kBytes) / sizeof(Real)];
    const int64_t terms = product.depth();
    const int64_t step = kDepth / std::max<int64_t>(terms, 1) * kWidth;
    for (int64_t left = 0, right; left < columns; left = right) {
      right = columns - left < step + kLanes ? columns : left + step;
      const Matrix<T> panel{reinterpret_cast<T*>(memory), terms, right - left,
                            (right - left + kLanes - 1) / kLanes * kLanes, 1};
      Copy(product.rhs.Columns(left, right), panel);
      const Matrix<T> next =
          product.rhs.Columns(right, std::min(right + step, columns));
      MultiplyPanel(
          {product.lhs, panel, product.out.Columns(left, right)}, adds,
          prefetches ? Prefetcher(next, product.out.rows * kParts / kTileRows)
                     : Prefetcher());
    }
  }

  static void Copy(const Matrix<T>& source, const Matrix<T>& target) {
    const Matrix<T> from = source, to = target;  // Stores cannot change these.
    const int64_t rows = from.rows, columns = from.columns;
    if (from.column_stride == 1 && columns >= kLanes) {
      for (int64_t row = 0; row < rows; ++row) {
        const T* const in = &from(row, 0);
        T* const out = &to(row, 0);
        for (int64_t column = 0; column < columns - kLanes; column += kLanes) {
          Store(out + column, Load(in + column));
        }
        Store(out + columns - kLanes, Load(in + columns - kLanes));
      }
    } else if (sizeof(T) <= 8 && from.row_stride == 1 &&
               std::min(rows, columns) >= kLanes) {
      for (int64_t column = 0; column < columns; column += kLanes) {
        for (int64_t row = 0; row < rows; row += kLanes) {
          Transpose(from, to, std::min(row, rows - kLanes),
                    std::min(column, columns - kLanes));
        }
      }
    } else {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = 0; column < columns; ++column) {
          to(row, column) = from(row, column);
        }
      }
    }
  }

 private:
  using Real = typename Eigen::NumTraits<T>::Real;
  static constexpr int kParts = sizeof(T) / sizeof(Real);
  static constexpr int kLanes = kBytes / sizeof(T);
  // A narrower vector is used only for less than two of it.
  static constexpr int kVectors = kBytes == kVectorBytes ? kTileVectors : 2;
  static constexpr int kWidth = kVectors * kLanes;
  template <typename Lane>
  using VectorOf = typename eigen::find_packet_by_size_helper<
      kBytes / sizeof(Lane), typename eigen::packet_traits<Lane>::type>::type;
  using Vector = VectorOf<Real>;

  static bool IsUsable(const Matrix<T>& rhs, int64_t rows) {
    const int64_t span = std::abs(rhs.row_stride) * sizeof(T);
    return rhs.column_stride == 1 &&
           (rows <= kRowsWithoutCopy || span <= kTileVectors * kVectorBytes ||
            span * rhs.rows <= kPanelBytes);
  }

  static Vector Load(const T* from) {
    return eigen::ploadu<Vector>(reinterpret_cast<const Real*>(from));
  }

  static void Store(T* to, Vector vector) {
    eigen::pstoreu(reinterpret_cast<Real*>(to), vector);
  }

  // Copies a square from a matrix of columns to a matrix of rows.
  EIGEN_ALWAYS_INLINE static void Transpose(const Matrix<T>& from,
                                            const Matrix<T>& to, int64_t row,
                                            int64_t column) {
    if constexpr (sizeof(T) <= 8) {
      using Bits = std::conditional_t<sizeof(T) == 4, float, double>;
      eigen::PacketBlock<VectorOf<Bits>, kLanes> square;
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        square.packet[i] = eigen::ploadu<VectorOf<Bits>>(
            reinterpret_cast<const Bits*>(&from(row, column + i)));
      }
      eigen::ptranspose(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        eigen::pstoreu(reinterpret_cast<Bits*>(&to(row + i, column)),
                       square.packet[i]);
      }
    }
  }

  static void MultiplyPanel(const Task& panel, bool adds, Prefetcher next) {
    constexpr int kMost = kTileRows / kParts;
    for (int64_t row = 0, left = panel.out.rows; left > 0;) {
      // A tile of one or two rows would wait for its own additions.
      const bool splits = left > kMost && left <= kMost + kMost / 3;
      const int rows = splits ? (left + 1) / 2 : std::min<int64_t>(left, kMost);
      next.Step();
      MultiplyStrip<kMost>(panel, row, rows, adds);
      row += rows;
      left -= rows;
    }
  }

  template <int kRows>
  EIGEN_ALWAYS_INLINE static void MultiplyStrip(const Task& panel, int64_t row,
                                                int rows, bool adds) {
    if constexpr (kRows > 1) {
      if (rows < kRows) return MultiplyStrip<kRows - 1>(panel, row, rows, adds);
    }
    MultiplyTiles<kRows, kVectors>(panel, row, 0, adds);
  }

  // Covers kRows rows, from `column` to the end.
  template <int kRows, int kCount>
  EIGEN_DONT_INLINE static void MultiplyTiles(const Task& panel, int64_t row,
                                              int64_t column, bool adds) {
    const int64_t columns = panel.out.columns;
    for (; columns - column > (kCount - 1) * kLanes;
         column += kCount * kLanes) {
      MultiplyTile<kRows, kCount>(panel, row, column, adds);
    }
    if constexpr (kCount > 1) {
      if (column < columns) {
        MultiplyTiles<kRows, kCount - 1>(panel, row, column, adds);
      }
    }
  }

  // The real and the imaginary part of a left element each get a row of sums.
  template <int kRows, int kCount>
  EIGEN_ALWAYS_INLINE static void MultiplyTile(const Task& panel, int64_t row,
                                               int64_t column, bool adds) {
    const int64_t overlap =
        std::max<int64_t>(column + kCount * kLanes - panel.out.columns, 0);
    const auto start = [overlap](int v) {
      return v * kLanes - (v == kCount - 1 ? overlap : 0);
    };
    Vector sums[kRows * kParts][kCount];
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kParts * kCount; ++i) {
      sums[i / kCount][i % kCount] = eigen::pset1<Vector>(0);
    }
    RowWalker<Left, kRows> lhs(panel.lhs, row);
    const T* rhs = panel.rhs.data + column;
    const int64_t rhs_step = panel.rhs.row_stride;
    const int64_t out_row = panel.out.row_stride;
    T* out = panel.out.data + row * out_row + column;
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      __builtin_prefetch(out + r * out_row + kCount * kLanes - 1);
    }
#pragma GCC unroll 2
    for (int64_t terms = panel.depth(); terms > 0; --terms) {
      Vector right[kCount];
#pragma GCC unroll 8
      for (int v = 0; v < kCount; ++v) right[v] = Load(rhs + start(v));
#pragma GCC unroll 8
      for (int r = 0; r < kRows * kParts; ++r) {
        const Vector left = eigen::pset1<Vector>(
            reinterpret_cast<const Real*>(lhs.At(r / kParts))[r % kParts]);
#pragma GCC unroll 8
        for (int v = 0; v < kCount; ++v) {
          sums[r][v] = eigen::pmadd(left, right[v], sums[r][v]);
        }
      }
      lhs.Next();
      rhs += rhs_step;
    }
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r, out += out_row) {
#pragma GCC unroll 8
      for (int v = 0; v < kCount; ++v) {
        Vector sum = sums[r * kParts][v];
        if constexpr (kParts == 2) {
          const VectorOf<T> imaginary(sums[2 * r + 1][v]);
          sum = eigen::padd(sum, eigen::pcplxflip(eigen::pconj(imaginary)).v);
        }
        if (adds) {
          if (v == kCount - 1) sum = WithoutFirst(overlap, sum);
          sum = eigen::padd(sum, Load(out + start(v)));
        }
        Store(out + start(v), sum);
      }
    }
  }

  // Zeroes the elements that the previous vector has added already.
  EIGEN_ALWAYS_INLINE static Vector WithoutFirst(int64_t count, Vector sum) {
    const Vector dropped = eigen::pcmp_lt(eigen::plset<Vector>(0),
                                          eigen::pset1<Vector>(count * kParts));
    return eigen::pandnot(sum, dropped);
  }
};

// Adds terms to the output in order, the sum of kGroup products at a time.
template <typename T, int kGroup>
class Updates {
 public:
  static void Run(const Product<T>& product) {
    for (int64_t begin = 0; begin < product.depth(); begin += kDepth) {
      const int64_t end = std::min(begin + kDepth, product.depth());
      const Product<T> part{product.lhs.Columns(begin, end),
                            product.rhs.Rows(begin, end), product.out};
      Columns<kVectorBytes, kTileVectors>(part, 0);
    }
  }

 private:
  // A pair needs further registers.
  static constexpr int kMostRows = kGroup == 1 ? kTileRows : 4;

  // Takes the widest tiles that fit, as an element must not be updated twice.
  template <int kBytes, int kCount>
  static void Columns(const Product<T>& product, int64_t left) {
    constexpr int kWidth = kCount * kBytes / sizeof(T);
    for (; left + kWidth <= product.out.columns; left += kWidth) {
      Panel<kBytes, kCount>(product.Columns(left, left + kWidth));
    }
    if constexpr (kCount > 1) {
      Columns<kBytes, 1>(product, left);
    } else if constexpr (kWidth > 1) {
      Columns<kBytes == kNarrowestPanelBytes ? sizeof(T) : kBytes / 2, 1>(
          product, left);
    }
  }

  template <int kBytes, int kCount>
  EIGEN_DONT_INLINE static void Panel(Product<T> panel) {
    constexpr int kWidth = kCount * kBytes / sizeof(T);
    alignas(64) T memory[kDepth * kWidth];
    const int64_t rows = panel.out.rows;
    if (kWidth > 1 &&
        (panel.rhs.column_stride != 1 || rows > kRowsWithoutCopy)) {
      const Matrix<T> copy{memory, panel.depth(), kWidth, kWidth, 1};
      Panels<T, kVectorBytes>::Copy(panel.rhs, copy);
      panel.rhs = copy;
    }
    int64_t row = 0;
    for (; row + kMostRows <= rows; row += kMostRows)
      Tile<kBytes, kCount, kMostRows>(panel, row);
    for (; row + 3 <= rows; row += 3) Tile<kBytes, kCount, 3>(panel, row);
    for (; row < rows; ++row) Tile<kBytes, kCount, 1>(panel, row);
  }

  template <int kBytes, int kCount, int kRows>
  EIGEN_ALWAYS_INLINE static void Tile(const Product<T>& panel, int64_t row) {
    constexpr int kLanes = kBytes / sizeof(T);
    using Vector = std::conditional_t<
        kLanes == 1, T,
        typename eigen::find_packet_by_size_helper<
            kLanes, typename eigen::packet_traits<T>::type>::type>;
    Vector sums[kRows][kCount];
    T* const out = &panel.out(row, 0);
    const int64_t out_row = panel.out.row_stride,
                  rhs_step = panel.rhs.row_stride;
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kCount; ++i) {
      const T* const at = out + i / kCount * out_row + i % kCount * kLanes;
      sums[i / kCount][i % kCount] = eigen::ploadu<Vector>(at);
      if (i % kCount == kCount - 1)
        __builtin_prefetch(at + kRows * out_row + kLanes - 1);
    }
    RowWalker<Matrix<T>, kRows> first(panel.lhs, row);
    const T* rhs = panel.rhs.data;
    for (int64_t terms = panel.depth(); terms > 0; terms -= kGroup) {
      Vector right[kGroup][kCount];
#pragma GCC unroll 8
      for (int i = 0; i < kGroup * kCount; ++i) {
        right[i / kCount][i % kCount] = eigen::ploadu<Vector>(
            rhs + i / kCount * rhs_step + i % kCount * kLanes);
      }
      RowWalker<Matrix<T>, kRows> last = first;
      if constexpr (kGroup == 2) last.Next();
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
        for (int v = 0; v < kCount; ++v) {
          Vector term =
              Rounded(eigen::pset1<Vector>(*first.At(r)) * right[0][v]);
          if constexpr (kGroup == 2) {
            term += Rounded(eigen::pset1<Vector>(*last.At(r)) * right[1][v]);
          }
          sums[r][v] += term;
        }
      }
      first = last;
      first.Next();
      rhs += kGroup * rhs_step;
    }
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kCount; ++i) {
      eigen::pstoreu(out + i / kCount * out_row + i % kCount * kLanes,
                     sums[i / kCount][i % kCount]);
    }
  }

  // Keeps the compiler from fusing a product with the addition that follows.
  template <typename Vector>
  EIGEN_ALWAYS_INLINE static Vector Rounded(Vector product) {
#if defined(__x86_64__)
    asm("" : "+v"(product));
#elif defined(__aarch64__)
    asm("" : "+w"(product));
#else
    asm("" : "+m"(product));
#endif
    return product;
  }
};

template <typename T>
constexpr UpdateKernels<T> kUpdateKernels = {Updates<T, 1>::Run,
                                             Updates<T, 2>::Run};

template <typename T>
constexpr PanelKernel<T> kKernel = {Panels<T, kVectorBytes>::Multiply,
                                    Panels<T, kVectorBytes>::Copy, kDepth};

template <typename T>
constexpr IndexedKernel<T> kIndexedKernel = {
    Panels<T, kVectorBytes, IndexedMatrix<T>>::Multiply};

}  // namespace

const PanelKernels kPanelKernels = {kUpdateKernels<float>,
                                    kUpdateKernels<double>,
                                    kIndexedKernel<float>,
                                    kIndexedKernel<double>,
                                    kKernel<float>,
                                    kKernel<double>,
                                    kKernel<std::complex<float>>,
                                    kKernel<std::complex<double>>};

}  // namespace xla::XLA_ISA
