#include "xla/runtime/conv2d.h"

#include <algorithm>
#include <cstring>
#include <initializer_list>

#include "xla/runtime/dense_copy.h"
#include "xla/runtime/fp_scope.h"
#include "xla/runtime/matmul_kernels.h"
#include "xla/runtime/matmul_tile.h"
#include "xla/runtime/matrix.h"
#include "xla/runtime/parallel.h"
#include "xla/runtime/routine.h"
#include "xla/runtime/symbols.h"

namespace xla {
namespace {

// The most pixels, and bytes of output channels, in one task. On two Zen 3
// cores, over ResNet-50's layers, 768 rows were 6% faster than 192, and 256 to
// 1024 bytes were within 2%.
constexpr int64_t kMaxTileRows = 768, kMaxTileBytes = 1024;
// Tiles are cut at whole register tiles: rows, and bytes of a row.
constexpr int64_t kRowGrain = 6, kGrainBytes = 256;
static_assert(kMaxTileRows % kRowGrain == 0);
// Multiply-adds, or bytes to copy, from which threads pay: some ten
// microseconds of work (estimate).
constexpr double kMinParallelWork = 1 << 19;
// The bytes of output in a group of pixels, which fill an AVX2 register; and
// the groups in a row, and pixels, that repay making a wider filter
// (estimates).
constexpr int64_t kGroupBytes = 32, kMinGroups = 3, kMinPixels = 4096;

// Null if there is no memory for so many elements.
template <typename T>
T* Allocate(Context* context, std::initializer_list<int64_t> sizes) {
  int64_t bytes = sizeof(T);
  for (const int64_t size : sizes) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) return nullptr;
  }
  return static_cast<T*>(xla_allocate(context, bytes));
}

// Runs `task(context, index)` for each index, and polls if the work is large.
template <typename Task>
Status RunTasks(Context* context, int64_t count, double work, Task task) {
  const bool is_large = work >= kMinParallelWork;
  const auto run = [&](Context* context, int64_t begin, int64_t end) {
    Status status = kOk;
    for (int64_t i = begin; i < end && status == kOk; ++i) {
      status = is_large ? xla_poll(context) : kOk;
      if (status == kOk) status = task(context, i);
    }
    return status;
  };
  return is_large ? ParallelFor(context, count, run) : run(context, 0, count);
}

// One spatial axis. Positions count along the padded and dilated input.
struct Axis {
  Axis(const Operand& x, const Operand& filters, const Operand& geometry,
       const Operand& out, int axis)
      : size(x.shape[1 + axis]),
        stride(*geometry.At<int64_t>(4 * axis, 2)),
        before(*geometry.At<int64_t>(4 * axis + 1, 2)),
        dilation(*geometry.At<int64_t>(4 * axis + 2, 2)),
        spacing(*geometry.At<int64_t>(4 * axis + 3, 2)),
        span((out.shape[1 + axis] - 1) * stride +
             (filters.shape[axis] - 1) * dilation + 1) {}

  bool HasZeros() const {
    return spacing > 1 || before > 0 || span - before > size;
  }

  // The index in the input of a position, or -1 for a zero.
  int64_t Source(int64_t position) const {
    const int64_t offset = position - before;
    const bool exists =
        offset >= 0 && offset % spacing == 0 && offset / spacing < size;
    return exists ? offset / spacing : -1;
  }

  int64_t size, stride, before, dilation, spacing;
  int64_t span;  // The positions that windows cover.
};

// Fills in the offsets of the indices [begin, end), in C order, of three axes.
void ListOffsets(const int64_t* shape, const int64_t* steps, int64_t begin,
                 int64_t end, int64_t* offsets) {
  for (int64_t at = begin; at < end;) {
    const int64_t line = at / shape[2];
    const int64_t start =
        line / shape[1] * steps[0] + line % shape[1] * steps[1];
    for (int64_t k = at % shape[2]; k < shape[2] && at < end; ++k, ++at) {
      *offsets++ = start + k * steps[2];
    }
  }
}

template <typename T>
class Convolution {
 public:
  Convolution(const Operand& x, const Operand& filters, const Operand& geometry,
              const Operand& out)
      : x_(x),
        filters_(filters),
        out_(out),
        down_(x, filters, geometry, out, 0),
        across_(x, filters, geometry, out, 1),
        rows_(out.Count(3)),
        terms_(filters.Count(3)),
        width_(std::max(out.shape[3], kNarrowestPanelBytes / kSize)) {}

  Status Run(Context* context) {
    if (rows_ == 0 || out_.shape[3] == 0) return kOk;
    if (!PrepareFilters()) return kOutOfMemory;
    if (const Status status = PrepareImage(context)) return status;
    const double work = 1.0 * rows_ * width_ * (terms_ + 1);
    const int64_t threads = work >= kMinParallelWork ? NumThreads() : 1;
    const int64_t bands = CeilDiv(rows_, kRowGrain),
                  grain = kGrainBytes / kSize;
    const int64_t strips = std::max<int64_t>(width_ / grain, 1);
    int64_t down = CeilDiv(rows_, kMaxTileRows);
    int64_t across = std::min(CeilDiv(width_ * kSize, kMaxTileBytes), strips);
    // Cutting across comes first, as each tile of a column copies the filters.
    while (down * across < 4 * threads && down * across % threads != 0 &&
           (across < strips || down < bands)) {
      ++(2 * across <= strips || down == bands ? across : down);
    }
    return RunTasks(
        context, down * across, work, [&](Context* context, int64_t task) {
          const auto row = [&](int64_t i) {
            return std::min(bands * i / down * kRowGrain, rows_);
          };
          const auto column = [&](int64_t j) {
            return j == across ? width_ : strips * j / across * grain;
          };
          const int64_t i = task / across, j = task % across;
          return Tile(context, row(i), row(i + 1), column(j), column(j + 1));
        });
  }

 private:
  static constexpr int64_t kSize = sizeof(T);

  // Makes the filters a row-major matrix that is wide enough for the kernel.
  bool PrepareFilters() {
    const int64_t columns = out_.shape[3];
    weights_ = {reinterpret_cast<T*>(filters_.data), terms_, width_, width_, 1};
    if (columns == width_ && IsDense(filters_, kSize)) return true;
    weights_.data = Allocate<T>(&scratch_, {terms_, width_});
    if (weights_.data == nullptr) return false;
    for (int64_t term = 0; term < terms_; ++term) {
      CopyToDense(Line(filters_, filters_.At(term, 3)), kSize,
                  &weights_(term, 0));
      std::fill_n(&weights_(term, 0) + columns, width_ - columns, 0);
    }
    return true;
  }

  // The channels of one pixel or term.
  static Operand Line(const Operand& operand, char* start) {
    return {start, 1, operand.shape + 3, operand.strides + 3};
  }

  // Finds the windows in the input, or else in a copy that has its zeros.
  Status PrepareImage(Context* context) {
    const int64_t channels = x_.shape[3];
    if (terms_ == 0) return kOk;
    if (!down_.HasZeros() && !across_.HasZeros() &&
        IsDense(Line(x_, x_.data), kSize)) {
      const int64_t down = x_.strides[1] / kSize,
                    across = x_.strides[2] / kSize;
      SetImage(reinterpret_cast<T*>(x_.data) - down_.before * down -
                   across_.before * across,
               x_.strides[0] / kSize, down, across);
      return kOk;
    }
    T* const image = Allocate<T>(
        &scratch_, {x_.shape[0], down_.span, across_.span, channels});
    if (image == nullptr) return kOutOfMemory;
    const int64_t line = across_.span * channels,
                  lines = x_.shape[0] * down_.span;
    SetImage(image, down_.span * line, line, channels);
    return RunTasks(context, lines, 1.0 * lines * line * kSize,
                    [&](Context*, int64_t i) {
                      CopyLine(i / down_.span, down_.Source(i % down_.span),
                               image + i * line);
                      return kOk;
                    });
  }

  void CopyLine(int64_t image, int64_t source_row, T* to) const {
    const int64_t channels = x_.shape[3];
    char* const from =
        x_.data + image * x_.strides[0] + source_row * x_.strides[1];
    const bool has_runs =
        across_.spacing == 1 &&
        IsDense({from, 2, x_.shape + 2, x_.strides + 2}, kSize);
    for (int64_t at = 0, pixels; at < across_.span;
         at += pixels, to += pixels * channels) {
      const int64_t source = source_row < 0 ? -1 : across_.Source(at);
      pixels = 1;
      if (source < 0) {
        std::fill_n(to, channels, 0);
      } else if (has_runs) {
        pixels = std::min(across_.size - source, across_.span - at);
        std::memcpy(to, from + source * x_.strides[2],
                    pixels * channels * kSize);
      } else {
        CopyToDense(Line(x_, from + source * x_.strides[2]), kSize, to);
      }
    }
  }

  // The steps are in elements.
  void SetImage(T* image, int64_t batch_step, int64_t down, int64_t across) {
    image_ = image;
    row_steps_[0] = batch_step;
    row_steps_[1] = down * down_.stride;
    row_steps_[2] = across * across_.stride;
    term_steps_[0] = down * down_.dilation;
    term_steps_[1] = across * across_.dilation;
  }

  // Computes the pixels [top, bottom) of the channels [left, right).
  Status Tile(Context* context, int64_t top, int64_t bottom, int64_t left,
              int64_t right) const {
    const int64_t rows = bottom - top, columns = right - left;
    const bool is_in_place = width_ == out_.shape[3] && IsDense(out_, kSize);
    const Matrix<T> tile{is_in_place ? out_.At<T>(top, 3) + left
                                     : Allocate<T>(context, {rows, columns}),
                         rows, columns, is_in_place ? width_ : columns, 1};
    if (tile.data == nullptr) return kOutOfMemory;
    const PanelKernels& kernels = EffectivePanelKernels();
    const int64_t depth = kernels.PanelKernel<T>::depth;
    const int64_t chunks = std::max<int64_t>(CeilDiv(terms_, depth), 1);
    int64_t row_offsets[kMaxTileRows], term_offsets[kMaxPanelDepth];
    ListOffsets(out_.shape, row_steps_, top, bottom, row_offsets);
    for (int64_t chunk = 0; chunk < chunks; ++chunk) {
      const int64_t begin = terms_ * chunk / chunks,
                    end = terms_ * (chunk + 1) / chunks;
      ListOffsets(filters_.shape, term_steps_, begin, end, term_offsets);
      kernels.IndexedKernel<T>::multiply(
          {{image_, row_offsets, term_offsets, end - begin},
           weights_.Rows(begin, end).Columns(left, right),
           tile},
          /*adds=*/chunk > 0, /*prefetches=*/true);
    }
    if (is_in_place) return kOk;
    const int64_t wanted = std::min(right, out_.shape[3]) - left;
    for (int64_t row = 0; row < rows; ++row) {
      char* const start = out_.At(top + row, 3) + left * out_.strides[3];
      CopyFromDense(&tile(row, 0), kSize,
                    {start, 1, &wanted, out_.strides + 3});
    }
    xla_free(context, tile.data);
    return kOk;
  }

  const Operand x_, filters_, out_;
  const Axis down_, across_;
  const int64_t rows_, terms_, width_;  // Of the matrix product.
  Context scratch_;
  Matrix<T> weights_ = {};
  T* image_ = nullptr;
  int64_t row_steps_[3] = {}, term_steps_[3] = {0, 0, 1};
};

// Fills the kernel's lanes, when there are few output channels, by taking a
// group of neighbouring pixels for the channels of one wider filter. That has
// zeros, which spread a NaN or an infinity too far: `is_done` is then false.
template <typename T>
Status ConvolveInGroups(Context* context, const Operand& x,
                        const Operand& filters, const Operand& geometry,
                        const Operand& out, bool& is_done) {
  constexpr int64_t kSize = sizeof(T);
  const Axis across(x, filters, geometry, out, 1);
  const int64_t channels = out.shape[3], taps = filters.shape[1];
  const int64_t group = kGroupBytes / kSize / std::max<int64_t>(channels, 1);
  const int64_t wide_taps =
      (taps - 1) * across.dilation + 1 + (group - 1) * across.stride;
  if (group < 2 || out.Count(3) < kMinPixels || channels == 0 ||
      out.shape[2] < kMinGroups * group || wide_taps > taps * group ||
      !IsDense(out, kSize)) {
    return kOk;
  }
  Context scratch;
  const int64_t shape[] = {filters.shape[0], wide_taps, filters.shape[2],
                           group * channels};
  T* const weights =
      Allocate<T>(&scratch, {shape[0], shape[1], shape[2], shape[3]});
  if (weights == nullptr) return kOutOfMemory;
  const int64_t line = shape[3] * kSize;
  const int64_t strides[] = {shape[1] * shape[2] * line, shape[2] * line, line,
                             kSize};
  const Operand wide{reinterpret_cast<char*>(weights), 4, shape, strides};
  std::fill_n(weights, wide.Count(4), 0);
  for (int64_t pixel = 0; pixel < group; ++pixel) {
    const int64_t steps[] = {strides[0], strides[1] * across.dilation, line,
                             kSize};
    const Operand part{
        wide.data + pixel * (across.stride * strides[1] + channels * kSize), 4,
        filters.shape, steps};
    for (int64_t i = 0; i < filters.Count(4); ++i)
      *part.At<T>(i, 4) = *filters.At<T>(i, 4);
  }

  // The whole groups, and then the columns that are left.
  int64_t numbers[8];
  for (int i = 0; i < 8; ++i) numbers[i] = *geometry.At<int64_t>(i, 2);
  const int64_t dense[] = {32, 8}, whole = out.shape[2] / group;
  const Operand changed{reinterpret_cast<char*>(numbers), 2, geometry.shape,
                        dense};
  const auto run = [&](const Operand& filters, int64_t first, int64_t count,
                       int64_t width) {
    const int64_t sizes[] = {out.shape[0], out.shape[1], count,
                             width * channels};
    const int64_t steps[] = {out.shape[1] * out.shape[2] * channels * kSize,
                             out.shape[2] * channels * kSize, sizes[3] * kSize,
                             kSize};
    numbers[4] = across.stride * width;
    numbers[5] = across.before - first * across.stride;
    numbers[6] = width > 1 ? 1 : across.dilation;
    return Convolution<T>(
               x, filters, changed,
               {out.data + first * channels * kSize, 4, sizes, steps})
        .Run(context);
  };
  if (const Status status = run(wide, 0, whole, group)) return status;
  const T* const first = reinterpret_cast<T*>(out.data);
  const Status status = run(filters, whole * group, out.shape[2] % group, 1);
  is_done =
      std::none_of(first, first + out.Count(4), [](T y) { return y != y; });
  return status;
}

template <typename T>
Status Convolve(Context* context, const int64_t* operands) {
  OperandReader reader(operands);
  const Operand x = reader.Next(), filters = reader.Next();
  const Operand geometry = reader.Next(), out = reader.Next();
  const FpScope keeps_flags;
  bool is_done = false;
  const Status status =
      ConvolveInGroups<T>(context, x, filters, geometry, out, is_done);
  if (status != kOk || is_done) return status;
  return Convolution<T>(x, filters, geometry, out).Run(context);
}

}  // namespace

Status xla_conv2d_f32(Context* context, const void*, const int64_t* operands) {
  return Convolve<float>(context, operands);
}
XLA_REGISTER_SYMBOL(xla_conv2d_f32);

Status xla_conv2d_f64(Context* context, const void*, const int64_t* operands) {
  return Convolve<double>(context, operands);
}
XLA_REGISTER_SYMBOL(xla_conv2d_f64);

}  // namespace xla
