// Chooses a method for a batch of products, and shares it among threads in
// tiles.

#ifndef XLA_RUNTIME_MATMUL_BATCH_H_
#define XLA_RUNTIME_MATMUL_BATCH_H_

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "xla/runtime/matmul_tile.h"
#include "xla/runtime/matrix.h"
#include "xla/runtime/parallel.h"
#include "xla/runtime/routine.h"

namespace xla::matmul {

// In multiply-adds: up to here, plain loops beat the kernels' set-up. On Zen 3
// a batch of 4 by 4 products took 50 ns each with loops, and 6 by 6 took 160 ns
// with the kernels.
inline constexpr double kMaxWorkForLoops = 125;
// In multiply-adds of a large product: the least that repays another thread,
// about 5 us (estimate).
inline constexpr double kMinWorkPerThread = 1e5;
// What moving one element of an operand costs, in those multiply-adds
// (estimate).
inline constexpr double kWorkPerElement = 4;
// In elements. Each tile packs its operands afresh, so larger is faster until
// the packed rows leave the cache (estimate).
inline constexpr int64_t kMaxTileSide = 1056;
// In elements: a gemv's sums stay in the L1 or L2 cache (estimate).
inline constexpr int64_t kMaxGemvRows = 4 * kMaxTileSide;
// With this many tiles a thread, an uneven share costs little (estimate).
inline constexpr int64_t kAmpleTilesPerThread = 8;
// In bytes of the operand that panels copy. From here Eigen's kernel is faster,
// unless the other operand has at most kFewRows. On Zen 3 the two were level at
// 4 MiB, and at 16 MiB Eigen was 15% ahead; at 90 rows it was 15% behind.
inline constexpr double kLargeOperandBytes = 1 << 22, kFewRows = 96;
// Rows of the left operand that stay in the L2 cache while panels pass. On Zen
// 3 72 to 240 were within 4% of each other.
inline constexpr int64_t kMaxPanelRows = 144;
// In elements: the sides of the tiles of a symmetric product, which computes
// only those up to the diagonal. On Zen 3, 192 to 400 were within 5% of each
// other.
inline constexpr int64_t kMinSquareSide = 64, kMaxSquareSide = 288,
                         kSquareGrain = 16;
// Terms from which copying an element costs less than computing it (estimate).
inline constexpr int64_t kMinTermsToMirror = 32;

inline double Work(double m, double k, double n) {
  return m * n * k + kWorkPerElement * (m * k + k * n + m * n);
}

// An axis of the output, cut into nearly equal parts at multiples of a grain.
// No part is shorter than the grain, unless the axis is.
class Cuts {
 public:
  Cuts(int64_t length, int64_t grain, int64_t max_part)
      : length_(length),
        grain_(grain),
        grains_(std::max<int64_t>(length / grain, 1)),
        parts_(CeilDiv(length, max_part)) {}

  int64_t parts() const { return parts_; }
  int64_t part_length() const { return length_ / parts_; }
  bool CanCut() const { return parts_ < grains_; }
  void Cut() { ++parts_; }

  int64_t Begin(int64_t part) const {
    return part == parts_ ? length_ : grains_ * part / parts_ * grain_;
  }

 private:
  int64_t length_, grain_, grains_, parts_;
};

// The last two axes of an operand. The stride of an axis of length 1 means
// nothing, so it gets one that marks it as the outer axis.
template <typename T>
[[gnu::always_inline]] inline Matrix<T> MatrixOf(const Operand& operand) {
  constexpr int64_t kOuter = int64_t{1} << 40;
  const int row = operand.rank - 2, column = operand.rank - 1;
  const auto stride = [&](int axis) {
    if (operand.shape[axis] == 1) return kOuter;
    return operand.strides[axis] / static_cast<int64_t>(sizeof(T));
  };
  return {reinterpret_cast<T*>(operand.data), operand.shape[row],
          operand.shape[column], stride(row), stride(column)};
}

// A batch of products, divided into tiles for the threads.
template <typename T>
class BatchedProduct {
 public:
  BatchedProduct(Operand lhs, Operand rhs, Operand out, int max_threads)
      : lhs_(lhs),
        rhs_(rhs),
        out_(out),
        batch_rank_(out.rank - 2),
        batch_(out.Count(batch_rank_)),
        first_{MatrixOf<T>(lhs), MatrixOf<T>(rhs), MatrixOf<T>(out)},
        // The kernels write columns.
        transposed_(first_.out.IsRowMajor()),
        symmetric_(IsTimesOwnTranspose()),
        method_(ChooseMethod()),
        rows_(CutRows()),
        columns_(CutColumns()) {
    const double work =
        Work(shape().rows, first_.depth(), shape().columns) / (1 + symmetric_);
    threads_ =
        std::clamp<double>(batch_ * work / kMinWorkPerThread, 1, max_threads);
    symmetric_ ? CutIntoSquares() : CutIntoTiles();
    work_per_tile_ = work / tiles();
  }

  Status Run(Context* context) const {
    const auto body = [&](Context* context, int64_t begin, int64_t end) {
      double work = 0;
      for (int64_t index = begin; index < end; ++index) {
        if ((work += work_per_tile_) > kMatmulWorkPerPoll) {
          if (xla_poll(context) != kOk) return kInterrupted;
          work = 0;
        }
        const Product<T> product = ProductAt(index / tiles());
        const Status status = symmetric_
                                  ? RunSquare(context, product, index % tiles())
                                  : RunTile(context, product, index % tiles());
        if (status != kOk) return status;
      }
      return kOk;
    };
    const int64_t count = batch_ * tiles();
    return threads_ == 1 ? body(context, 0, count)
                         : ParallelFor(context, count, body);
  }

 private:
  Matrix<T> shape() const {
    return transposed_ ? first_.out.Transposed() : first_.out;
  }

  MatmulMethod ChooseMethod() const {
    const double m = shape().rows, n = shape().columns, k = first_.depth();
    if (m * n * std::max(k, 1.0) <= kMaxWorkForLoops) {
      return MatmulMethod::kLoops;
    }
    if (n == 1) return MatmulMethod::kGemv;
    if (!FitsPanels(shape().Transposed())) return MatmulMethod::kGemm;
    if (symmetric_ || m * k * sizeof(T) < kLargeOperandBytes)
      return MatmulMethod::kPanels;
    const Product<T> product = transposed_ ? first_ : first_.Transposed();
    if (n > kFewRows) return MatmulMethod::kGemm;
    if (product.rhs.column_stride != 1) return MatmulMethod::kPanels;
    return n > kRowsWithoutCopy ? MatmulMethod::kShallowPanels
                                : MatmulMethod::kStreams;
  }

  Cuts CutRows() const {
    if (symmetric_) return {shape().rows, kSquareGrain, kMaxSquareSide};
    if (UsesPanels(method_))
      return {shape().rows, 64 / sizeof(T), kMaxTileSide};
    return {shape().rows, EigenKernels().RealKernels<RealOf<T>>::row_grain,
            method_ == MatmulMethod::kGemv ? kMaxGemvRows : kMaxTileSide};
  }

  Cuts CutColumns() const {
    if (UsesPanels(method_)) return {shape().columns, 2, kMaxPanelRows};
    return {shape().columns, kColumnGrain, kMaxTileSide};
  }

  int64_t tiles() const {
    const int64_t parts = rows_.parts();
    return symmetric_ ? parts * (parts + 1) / 2 : parts * columns_.parts();
  }

  bool IsTimesOwnTranspose() const {
    const Matrix<T>&lhs = first_.lhs, &rhs = first_.rhs;
    // Panels are symmetric anyway, and quicker than a mirror for few terms.
    if (first_.depth() < kMinTermsToMirror &&
        FitsPanels(shape().Transposed()) &&
        shape().rows * first_.depth() * sizeof(T) < kLargeOperandBytes)
      return false;
    return std::is_floating_point_v<T> && lhs.data == rhs.data &&
           lhs.rows == rhs.columns && lhs.row_stride == rhs.column_stride &&
           lhs.column_stride == rhs.row_stride &&
           std::equal(lhs_.strides, lhs_.strides + batch_rank_, rhs_.strides);
  }

  // Only panels give the same bits wherever the cuts are.
  void CutIntoSquares() {
    while (UsesPanels(method_) && threads_ > 1 &&
           batch_ * tiles() < kAmpleTilesPerThread / 2 * threads_ &&
           rows_.part_length() > kMinSquareSide) {
      rows_.Cut();
    }
  }

  void CutIntoTiles() {
    while (batch_ * tiles() % threads_ != 0 &&
           batch_ * tiles() < kAmpleTilesPerThread * threads_) {
      // Eigen's columns have the finer grain, so they divide more evenly.
      const bool tall = rows_.part_length() >
                        (UsesPanels(method_) ? 1 : 2) * columns_.part_length();
      Cuts& cuts =
          rows_.CanCut() && (tall || !columns_.CanCut()) ? rows_ : columns_;
      if (!cuts.CanCut()) break;
      cuts.Cut();
    }
  }

  Product<T> ProductAt(int64_t index) const {
    Product<T> product = first_;
    product.lhs.data = lhs_.At<T>(index, batch_rank_);
    product.rhs.data = rhs_.At<T>(index, batch_rank_);
    product.out.data = out_.At<T>(index, batch_rank_);
    return transposed_ ? product.Transposed() : product;
  }

  Status RunTile(Context* context, const Product<T>& product,
                 int64_t index) const {
    const int64_t row = index % rows_.parts(), column = index / rows_.parts();
    return MultiplyTile(
        context, method_,
        product.Rows(rows_.Begin(row), rows_.Begin(row + 1))
            .Columns(columns_.Begin(column), columns_.Begin(column + 1)));
  }

  // The tiles on and below the diagonal are numbered row by row.
  Status RunSquare(Context* context, const Product<T>& product,
                   int64_t index) const {
    int64_t row = 0;
    while (index > row) index -= ++row;
    return MultiplyAndMirror(context, product, rows_.Begin(row),
                             rows_.Begin(row + 1), rows_.Begin(index),
                             rows_.Begin(index + 1));
  }

  Status MultiplyAndMirror(Context* context, const Product<T>& product,
                           int64_t top, int64_t bottom, int64_t left,
                           int64_t right) const {
    if (top == left && bottom - top > kMinSquareSide) {
      const int64_t middle =
          top + (bottom - top) / 2 / kSquareGrain * kSquareGrain;
      Status status =
          MultiplyAndMirror(context, product, top, middle, top, middle);
      if (status == kOk)
        status =
            MultiplyAndMirror(context, product, middle, bottom, top, middle);
      return status != kOk ? status
                           : MultiplyAndMirror(context, product, middle, bottom,
                                               middle, bottom);
    }
    const Status status = MultiplyTile(
        context, method_, product.Rows(top, bottom).Columns(left, right));
    const Matrix<T> out = product.out;
    for (int64_t first = left; first < right; first += kSquareGrain) {
      for (int64_t row = top; row < bottom; ++row) {
        const int64_t last = std::min({first + kSquareGrain, right, row});
        for (int64_t column = first; column < last; ++column)
          out(column, row) = out(row, column);
      }
    }
    return status;
  }

  Operand lhs_, rhs_, out_;
  int batch_rank_;
  int64_t batch_;
  Product<T> first_;
  bool transposed_;
  bool symmetric_;
  MatmulMethod method_;
  Cuts rows_, columns_;
  int threads_;
  double work_per_tile_;
};

}  // namespace xla::matmul

#endif  // XLA_RUNTIME_MATMUL_BATCH_H_
