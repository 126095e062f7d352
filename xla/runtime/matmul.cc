#include "xla/runtime/matmul.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "xla/runtime/matmul_tile.h"
#include "xla/runtime/matrix.h"
#include "xla/runtime/parallel.h"
#include "xla/runtime/routine.h"
#include "xla/runtime/symbols.h"

namespace xla {
namespace {

// In multiply-adds: up to here, plain loops beat the kernels' set-up. On Zen 3
// a batch of 4 by 4 products took 50 ns each with loops, and 6 by 6 took 160 ns
// with the kernels.
constexpr double kMaxWorkForLoops = 125;
// In multiply-adds of a large product: the least that repays another thread,
// about 5 us (estimate).
constexpr double kMinWorkPerThread = 1e5;
// What moving one element of an operand costs, in those multiply-adds
// (estimate).
constexpr double kWorkPerElement = 4;
// In elements. Each tile packs its operands afresh, so larger is faster until
// the packed rows leave the cache (estimate).
constexpr int64_t kMaxTileSide = 1056;
// In elements: a gemv's sums stay in the L1 or L2 cache (estimate).
constexpr int64_t kMaxGemvRows = 4 * kMaxTileSide;
// With this many tiles a thread, an uneven share costs little (estimate).
constexpr int64_t kAmpleTilesPerThread = 8;
// A symmetric product skips the tiles above the diagonal, so it wants about
// this many columns of tiles, unless they get narrower than that (estimates).
constexpr int64_t kSymmetricStrips = 8, kMinSymmetricStrip = 40;
// The shared axis is cut only for outputs up to this many elements a side, into
// this many chunks, whose partial sums are this many times smaller than the
// operands (estimates).
constexpr double kMaxSideForChunks = 512, kMinChunks = 4, kMaxChunks = 64,
                 kOperandsPerPartial = 32;

double Work(double m, double k, double n) {
  return m * n * k + kWorkPerElement * (m * k + k * n + m * n);
}

int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

template <typename T>
bool FitsPanels(const Matrix<T>& out) {
  return !std::is_same_v<T, Half> && out.column_stride == 1 &&
         out.columns * sizeof(T) >= kNarrowestPanelBytes;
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
  int64_t RoundDown(int64_t index) const { return index / grain_ * grain_; }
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
Matrix<T> MatrixOf(const Operand& operand) {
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
        method_(ChooseMethod()),
        rows_(CutRows()),
        columns_(CutColumns()) {
    const double m = shape().rows, n = shape().columns, k = first_.depth();
    symmetric_ = IsTimesOwnTranspose();
    const double work = Work(m, k, n);
    threads_ =
        std::clamp<double>(batch_ * work / kMinWorkPerThread, 1, max_threads);
    CutIntoTiles();
    work_per_tile_ = work / tiles();
  }

  Status Run(Context* context) const {
    const Status status = ForEach(context, batch_ * tiles(),
                                  [&](Context* context, int64_t index) {
                                    return RunTile(context, index);
                                  });
    if (status != kOk || !symmetric_) return status;
    return ForEach(context, batch_ * columns_.parts(),
                   [&](Context*, int64_t index) { return Mirror(index); });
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
    const bool fits = FitsPanels(shape().Transposed());
    return fits && m * k * sizeof(T) < (1 << 21) ? MatmulMethod::kPanels
                                                 : MatmulMethod::kGemm;
  }

  Cuts CutRows() const {
    if (method_ == MatmulMethod::kPanels)
      return {shape().rows, 64 / sizeof(T), 1024};
    return {shape().rows, EigenKernels().RealKernels<RealOf<T>>::row_grain,
            method_ == MatmulMethod::kGemv ? kMaxGemvRows : kMaxTileSide};
  }

  Cuts CutColumns() const {
    if (method_ == MatmulMethod::kPanels) return {shape().columns, 6, 144};
    return {shape().columns, kColumnGrain, kMaxTileSide};
  }

  int64_t tiles() const { return rows_.parts() * columns_.parts(); }

  bool IsTimesOwnTranspose() const {
    const Matrix<T>&lhs = first_.lhs, &rhs = first_.rhs;
    return std::is_floating_point_v<T> && lhs.data == rhs.data &&
           lhs.rows == rhs.columns && lhs.row_stride == rhs.column_stride &&
           lhs.column_stride == rhs.row_stride &&
           std::equal(lhs_.strides, lhs_.strides + batch_rank_, rhs_.strides);
  }

  void CutIntoTiles() {
    while (symmetric_ && columns_.parts() < kSymmetricStrips &&
           columns_.part_length() > kMinSymmetricStrip) {
      columns_.Cut();
    }
    while (batch_ * tiles() % threads_ != 0 &&
           batch_ * tiles() < kAmpleTilesPerThread * threads_) {
      // Columns have the finer grain, so they divide more evenly.
      const bool tall = rows_.part_length() > 2 * columns_.part_length();
      Cuts& cuts =
          rows_.CanCut() && (tall || !columns_.CanCut()) ? rows_ : columns_;
      if (!cuts.CanCut()) break;
      cuts.Cut();
    }
  }

  template <typename Task>
  Status ForEach(Context* context, int64_t count, Task task) const {
    const auto body = [&](Context* context, int64_t begin, int64_t end) {
      double work = 0;
      for (int64_t index = begin; index < end; ++index) {
        if ((work += work_per_tile_) > kMatmulWorkPerPoll) {
          if (xla_poll(context) != kOk) return kInterrupted;
          work = 0;
        }
        if (const Status status = task(context, index)) return status;
      }
      return kOk;
    };
    return threads_ == 1 ? body(context, 0, count)
                         : ParallelFor(context, count, body);
  }

  Product<T> ProductAt(int64_t index) const {
    Product<T> product = first_;
    product.lhs.data = lhs_.At<T>(index, batch_rank_);
    product.rhs.data = rhs_.At<T>(index, batch_rank_);
    product.out.data = out_.At<T>(index, batch_rank_);
    return transposed_ ? product.Transposed() : product;
  }

  Status RunTile(Context* context, int64_t index) const {
    if (tiles() == 1) {
      return MultiplyTile(context, method_, ProductAt(index));
    }
    const int64_t row = index % rows_.parts();
    const int64_t column = index / rows_.parts() % columns_.parts();
    const int64_t left = columns_.Begin(column), bottom = rows_.Begin(row + 1);
    const int64_t top =
        std::max(rows_.Begin(row), symmetric_ ? rows_.RoundDown(left) : 0);
    if (top >= bottom) return kOk;
    return MultiplyTile(context, method_,
                        ProductAt(index / tiles())
                            .Rows(top, bottom)
                            .Columns(left, columns_.Begin(column + 1)));
  }

  // Copies what lies below the diagonal in one column of tiles to above it.
  Status Mirror(int64_t index) const {
    const Matrix<T> out = ProductAt(index / columns_.parts()).out;
    const int64_t strip = index % columns_.parts();
    const int64_t last = columns_.Begin(strip + 1);
    for (int64_t left = columns_.Begin(strip); left < last;
         left += kColumnGrain) {
      for (int64_t row = left + 1; row < out.rows; ++row) {
        const int64_t right = std::min({left + kColumnGrain, last, row});
        for (int64_t column = left; column < right; ++column) {
          out(column, row) = out(row, column);
        }
      }
    }
    return kOk;
  }

  Operand lhs_, rhs_, out_;
  int batch_rank_;
  int64_t batch_;
  Product<T> first_;
  bool transposed_;
  MatmulMethod method_;
  Cuts rows_, columns_;
  bool symmetric_;
  int threads_;
  double work_per_tile_;
};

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
        EffectivePanelKernels().PanelKernel<T>::multiply(product);
        return kOk;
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
