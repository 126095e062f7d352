// Strided views of matrices, and of the three that make up a product.

#ifndef XLA_RUNTIME_MATRIX_H_
#define XLA_RUNTIME_MATRIX_H_

#include <cstdint>
#include <cstdlib>

namespace xla {

template <typename T>
struct Matrix {
  T& operator()(int64_t row, int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }

  Matrix Rows(int64_t begin, int64_t end) const {
    return {data + begin * row_stride, end - begin, columns, row_stride,
            column_stride};
  }

  Matrix Columns(int64_t begin, int64_t end) const {
    return Transposed().Rows(begin, end).Transposed();
  }

  Matrix Transposed() const {
    return {data, columns, rows, column_stride, row_stride};
  }

  // Whether walking along a row is the quicker way through memory.
  bool IsRowMajor() const {
    return std::abs(column_stride) < std::abs(row_stride);
  }

  T* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;  // In elements, from one row to the next.
  int64_t column_stride;
};

// A matrix whose element (i, j) is data[row_offsets[i] + column_offsets[j]].
template <typename T>
struct IndexedMatrix {
  const T* data;
  const int64_t* row_offsets;
  const int64_t* column_offsets;
  int64_t columns;
};

// out = lhs * rhs
template <typename T, typename Left = Matrix<T>>
struct Product {
  int64_t depth() const { return lhs.columns; }

  Product Rows(int64_t begin, int64_t end) const {
    return {lhs.Rows(begin, end), rhs, out.Rows(begin, end)};
  }

  Product Columns(int64_t begin, int64_t end) const {
    return {lhs, rhs.Columns(begin, end), out.Columns(begin, end)};
  }

  Product Transposed() const {
    return {rhs.Transposed(), lhs.Transposed(), out.Transposed()};
  }

  Left lhs;
  Matrix<T> rhs;
  Matrix<T> out;
};

}  // namespace xla

#endif  // XLA_RUNTIME_MATRIX_H_
