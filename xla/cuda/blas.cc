#include <algorithm>

#include "xla/cuda/library_api.h"
#include "xla/cuda/routines.h"
#include "xla/cuda/shared_library.h"

namespace xla::cuda {
namespace {

// By default cuBLAS neither rounds float32 to TF32 nor uses atomics, so on one
// stream its results are repeatable.
struct Blas {
  explicit Blas(Device& device) {
    const SharedLibrary library(
        {"libcublas.so.13", "libcublas.so.12"},
        "a matrix product on the GPU needs cuBLAS; pip install nvidia-cublas",
        "libcublasLt");
    XLA_CUBLAS_FUNCTIONS(XLA_BIND_FUNCTION)
    CheckLibrary(cublasCreate_v2(&handle), kCublasNoMemory, "starting cuBLAS");
    CheckLibrary(cublasSetStream_v2(handle, device.stream.Flush()),
                 kCublasNoMemory, "starting cuBLAS");
  }

  XLA_CUBLAS_FUNCTIONS(XLA_DECLARE_FUNCTION)
  void* handle;
};

// cuBLAS stores by columns, so it sees the transpose of a matrix of rows.
struct Transposed {
  Transposed(const Operand& matrix, int64_t item_size) {
    const int last = matrix.rank - 1;
    const int64_t rows = matrix.shape[last - 1], columns = matrix.shape[last];
    const int64_t row_step = matrix.strides[last - 1] / item_size;
    const int64_t column_step = matrix.strides[last] / item_size;
    const bool by_rows = column_step == 1 && row_step >= columns;
    operation = by_rows ? kCublasPlain : kCublasTransposed;
    leading = by_rows ? row_step : std::max(column_step, rows);
  }

  int operation;
  int64_t leading;
};

// The first of the last batch axes along which one stride walks the operand.
int FirstMergedAxis(const Operand& x) {
  int axis = x.rank - 3;
  while (axis > 0 && x.strides[axis - 1] == x.strides[axis] * x.shape[axis]) {
    --axis;
  }
  return std::max(axis, 0);
}

}  // namespace

void MatMul(Device& device, Precision precision, bool is_complex,
            OperandReader operands) {
  const Operand lhs = operands.Next(), rhs = operands.Next(),
                out = operands.Next();
  const bool is_double = precision == Precision::kDouble;
  const int64_t item_size = (is_double ? 8 : 4) * (is_complex ? 2 : 1);
  const int batch_rank = out.rank - 2;
  const int64_t m = out.shape[batch_rank], n = out.shape[batch_rank + 1],
                k = lhs.shape[batch_rank + 1];
  if (out.Count(out.rank) == 0) return;
  if (k == 0) return Clear(device, out, item_size);

  const int outer = std::max(FirstMergedAxis(lhs), FirstMergedAxis(rhs));
  const int64_t count = out.Count(batch_rank) / out.Count(outer);
  const auto stride = [&](const Operand& x) {
    return batch_rank > 0 ? x.strides[batch_rank - 1] / item_size : 0;
  };
  const Transposed a(lhs, item_size), b(rhs, item_size);
  // A real one is the first half of a complex one.
  alignas(16) static constexpr float kSingleOne[] = {1, 0};
  alignas(16) static constexpr double kDoubleOne[] = {1, 0}, kZero[] = {0, 0};
  const void* const one =
      is_double ? static_cast<const void*>(kDoubleOne) : kSingleOne;

  With<Blas>(device, [&](const Blas& blas) {
    GemmBatched* const gemms[2][2] = {
        {blas.cublasSgemmStridedBatched_64, blas.cublasCgemmStridedBatched_64},
        {blas.cublasDgemmStridedBatched_64, blas.cublasZgemmStridedBatched_64}};
    device.stream.Flush();
    for (int64_t i = 0; i < out.Count(outer); ++i) {
      CheckLibrary(
          gemms[is_double][is_complex](
              blas.handle, b.operation, a.operation, n, m, k, one,
              rhs.At(i, outer), b.leading, stride(rhs), lhs.At(i, outer),
              a.leading, stride(lhs), kZero, out.At(i, outer), n, m * n, count),
          kCublasNoMemory, "cuBLAS's matrix product");
    }
  });
}

}  // namespace xla::cuda
