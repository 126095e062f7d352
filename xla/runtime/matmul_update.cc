// Adds products to a matrix one term after another, as a Python loop does.

#include <algorithm>

#include "xla/runtime/fp_state.h"
#include "xla/runtime/matmul.h"
#include "xla/runtime/matmul_batch.h"
#include "xla/runtime/parallel.h"
#include "xla/runtime/routine.h"
#include "xla/runtime/symbols.h"

namespace xla {
namespace {

// In elements: the most that one task covers. Each copies its part of the right
// operand, which costs about as much as six rows (estimate).
constexpr int64_t kTaskRows = 96, kTaskColumns = 256;

template <typename T>
class Updater {
 public:
  Updater(const int64_t* words, int group) : group_(group) {
    OperandReader reader(words);
    product_.lhs = matmul::MatrixOf<T>(reader.Next());
    product_.rhs = matmul::MatrixOf<T>(reader.Next());
    product_.out = matmul::MatrixOf<T>(reader.Next());
    spans_ = matmul::MatrixOf<int64_t>(reader.Next());
  }

  Status Run(Context* context) const {
    const int64_t m = product_.out.rows, n = product_.out.columns;
    const int64_t down = CeilDiv(m, kTaskRows),
                  across = CeilDiv(n, kTaskColumns);
    const auto body = [&](Context* context, int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        if (xla_poll(context) != kOk) return kInterrupted;
        const int64_t top = task / across * kTaskRows,
                      left = task % across * kTaskColumns;
        Cover(top, std::min(top + kTaskRows, m), left,
              std::min(left + kTaskColumns, n));
      }
      return kOk;
    };
    const bool is_large =
        1.0 * m * n * product_.depth() >= 2 * matmul::kMinWorkPerThread;
    return is_large ? ParallelFor(context, down * across, body)
                    : body(context, 0, down * across);
  }

 private:
  // In elements: the columns that a wide register tile takes, and the largest
  // part of a ragged edge that is treated as a rectangle.
  static constexpr int64_t kGrain = 64 / sizeof(T), kEdgeRows = 12,
                           kEdgeColumns = 12 + 2 * kGrain;

  // Updates the columns that all these rows have, and halves the rows for what
  // is left on either side.
  void Cover(int64_t top, int64_t bottom, int64_t left, int64_t right) const {
    int64_t first = right, last = left, begin = left, end = right;
    for (int64_t row = top; row < bottom; ++row) {
      first = std::min(first, spans_(row, 0));
      last = std::max(last, spans_(row, 1));
      begin = std::max(begin, spans_(row, 0));
      end = std::min(end, spans_(row, 1));
    }
    first = std::max(first, left), last = std::min(last, right);
    if (first >= last) return;
    const bool is_ragged = first < begin || end < last;
    const bool fits = bottom - top <= kEdgeRows && last - first <= kEdgeColumns;
    if (is_ragged && fits && TryEdge(top, bottom, first, last)) return;
    if (is_ragged && bottom - top > kEdgeRows) {
      if (begin > first) begin = CeilDiv(begin, kGrain) * kGrain;
      if (end < last) end = end / kGrain * kGrain;
    }
    if (begin >= end) begin = end = right;
    Update(product_.Rows(top, bottom).Columns(begin, end));
    if (!is_ragged) return;
    const int64_t middle = (top + bottom) / 2;
    for (const auto& [from, to] : {std::pair(left, begin), {end, right}}) {
      Cover(top, middle, from, to);
      Cover(middle, bottom, from, to);
    }
  }

  // Updates a copy of the whole rectangle, and keeps what is wanted of it,
  // unless that raised a flag, which may have come from the rest.
  bool TryEdge(int64_t top, int64_t bottom, int64_t left, int64_t right) const {
    T memory[kEdgeRows * kEdgeColumns] = {};
    Product<T> tile = product_.Rows(top, bottom).Columns(left, right);
    const Matrix<T> out = tile.out;
    tile.out = {memory, out.rows, out.columns, kEdgeColumns, 1};
    const auto copy = [&](const Matrix<T>& from, const Matrix<T>& to) {
      for (int64_t row = 0; row < out.rows; ++row) {
        const int64_t end = std::min(spans_(top + row, 1), right) - left;
        for (int64_t i = std::max(spans_(top + row, 0), left) - left; i < end;
             ++i) {
          to(row, i) = from(row, i);
        }
      }
    };
    copy(out, tile.out);
    const int32_t before = FpFlags();
    Update(tile);
    const bool is_quiet = FpFlags() == before;
    is_quiet ? copy(tile.out, out) : SetFpFlags(before);
    return is_quiet;
  }

  void Update(const Product<T>& tile) const {
    const UpdateKernels<T>& kernels = EffectivePanelKernels();
    const auto update = group_ == 1 ? kernels.by_terms : kernels.by_pairs;
    if (tile.out.column_stride == 1) return update(tile);
    if (tile.out.row_stride == 1) return update(tile.Transposed());
    for (int64_t column = 0; column < tile.out.columns; ++column) {
      update(tile.Columns(column, column + 1));
    }
  }

  Product<T> product_;
  Matrix<int64_t> spans_;
  int group_;
};

}  // namespace

#define XLA_DEFINE_UPDATE(T, name, group)                               \
  Status name(Context* context, const void*, const int64_t* operands) { \
    return Updater<T>(operands, group).Run(context);                    \
  }                                                                     \
  XLA_REGISTER_SYMBOL(name)

XLA_DEFINE_UPDATE(float, xla_matmul_update_f32, 1);
XLA_DEFINE_UPDATE(double, xla_matmul_update_f64, 1);
XLA_DEFINE_UPDATE(float, xla_matmul_update_pairs_f32, 2);
XLA_DEFINE_UPDATE(double, xla_matmul_update_pairs_f64, 2);

}  // namespace xla
