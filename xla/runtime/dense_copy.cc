#include "xla/runtime/dense_copy.h"

#include <cstring>

namespace xla {
namespace {

template <int kSize>
void CopyElements(const char* from, int64_t from_step, char* to,
                  int64_t to_step, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_step, from + i * from_step, kSize);
  }
}

void CopyRow(const char* from, int64_t from_step, char* to, int64_t to_step,
             int64_t count, int64_t size) {
  if (from_step == to_step) {
    std::memcpy(to, from, count * size);
    return;
  }
  const auto copy = size == 1   ? CopyElements<1>
                    : size == 2 ? CopyElements<2>
                    : size == 4 ? CopyElements<4>
                    : size == 8 ? CopyElements<8>
                                : CopyElements<16>;
  copy(from, from_step, to, to_step, count);
}

// Calls `visit(row, step, offset, count)` for each line along the last axis.
// The offset is that of the line in dense memory.
template <typename Visit>
void ForEachRow(const Operand& operand, int64_t size, Visit visit) {
  if (operand.rank == 0) return visit(operand.data, size, 0, 1);
  const int last = operand.rank - 1;
  const int64_t count = operand.shape[last];
  const int64_t rows = count > 0 ? operand.Count(last) : 0;
  for (int64_t row = 0; row < rows; ++row) {
    visit(operand.At(row, last), operand.strides[last], row * count * size,
          count);
  }
}

}  // namespace

bool IsDense(const Operand& operand, int64_t element_size) {
  int64_t step = element_size;
  for (int axis = operand.rank - 1; axis >= 0; step *= operand.shape[axis--]) {
    if (operand.shape[axis] > 1 && operand.strides[axis] != step) return false;
  }
  return true;
}

void CopyToDense(const Operand& from, int64_t size, void* to) {
  ForEachRow(
      from, size, [&](char* row, int64_t step, int64_t offset, int64_t count) {
        CopyRow(row, step, static_cast<char*>(to) + offset, size, count, size);
      });
}

void CopyFromDense(const void* from, int64_t size, const Operand& to) {
  ForEachRow(to, size,
             [&](char* row, int64_t step, int64_t offset, int64_t count) {
               CopyRow(static_cast<const char*>(from) + offset, size, row, step,
                       count, size);
             });
}

}  // namespace xla
