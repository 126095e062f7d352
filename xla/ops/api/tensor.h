// Views of the arrays that a kernel reads and writes. They own nothing.

#ifndef XLA_OPS_API_TENSOR_H_
#define XLA_OPS_API_TENSOR_H_

#include <complex>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <vector>

#include "xla/ops/api/abi.h"
#include "xla/ops/api/status.h"

namespace xla::op {

using DataType = XLA_DataType;
using TensorShape = std::vector<int64_t>;

// The bits of an IEEE half-precision number.
enum class Half : uint16_t {};

// An element of a string tensor. KernelContext::CopyString() makes one.
struct String : XLA_Text {
  std::string_view view() const { return {data, size}; }
};

// NumPy's name for a dtype, or "string".
inline const char* DataTypeName(DataType dtype) {
  const char* const names[] = {"bool",      "int8",       "int16",   "int32",
                               "int64",     "uint8",      "uint16",  "uint32",
                               "uint64",    "float16",    "float32", "float64",
                               "complex64", "complex128", "string"};
  return names[dtype];
}

template <typename T>
constexpr DataType DataTypeOf() {
  if constexpr (std::is_same_v<T, bool>) {
    return XLA_BOOL;
  } else if constexpr (std::is_integral_v<T> && sizeof(T) <= 8) {
    const int first = std::is_signed_v<T> ? XLA_INT8 : XLA_UINT8;
    return static_cast<DataType>(first + __builtin_ctz(sizeof(T)));
  } else if constexpr (std::is_same_v<T, Half>) {
    return XLA_FLOAT16;
  } else if constexpr (std::is_same_v<T, float>) {
    return XLA_FLOAT32;
  } else if constexpr (std::is_same_v<T, double>) {
    return XLA_FLOAT64;
  } else if constexpr (std::is_same_v<T, std::complex<float>>) {
    return XLA_COMPLEX64;
  } else if constexpr (std::is_same_v<T, std::complex<double>>) {
    return XLA_COMPLEX128;
  } else {
    static_assert(std::is_same_v<T, String>, "no dtype has this C++ type");
    return XLA_STRING;
  }
}

// Consecutive elements. Indices are not checked.
template <typename T>
class Span {
 public:
  Span(T* data, int64_t size) : data_(data), size_(size) {}

  T* data() const { return data_; }
  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](int64_t index) const { return data_[index]; }

 private:
  T* data_;
  int64_t size_;
};

// An input, or the value of an attr.
class Tensor {
 public:
  explicit Tensor(const XLA_Tensor& raw) : raw_(raw) {}

  DataType dtype() const { return static_cast<DataType>(raw_.dtype); }
  int rank() const { return raw_.rank; }
  TensorShape shape() const { return {raw_.shape, raw_.shape + raw_.rank}; }

  int64_t dim(int axis) const {
    OP_REQUIRES(
        axis >= 0 && axis < rank(),
        InvalidArgument("a tensor of rank ", rank(), " has no axis ", axis));
    return raw_.shape[axis];
  }

  int64_t size() const {
    int64_t size = 1;
    for (int axis = 0; axis < rank(); ++axis) size *= raw_.shape[axis];
    return size;
  }

  // All the elements, in C order. T must match the dtype.
  template <typename T>
  Span<const T> flat() const {
    OP_REQUIRES(dtype() == DataTypeOf<T>(),
                Internal("the kernel took a tensor of ", DataTypeName(dtype()),
                         " for one of ", DataTypeName(DataTypeOf<T>())));
    return {static_cast<const T*>(raw_.data), size()};
  }

 private:
  XLA_Tensor raw_;
};

// An output. Its elements start unspecified, so the kernel must write them all.
class MutableTensor : public Tensor {
 public:
  using Tensor::Tensor;

  template <typename T>
  Span<T> flat() const {
    const Span<const T> elements = Tensor::flat<T>();
    return {const_cast<T*>(elements.data()), elements.size()};
  }
};

}  // namespace xla::op

#endif  // XLA_OPS_API_TENSOR_H_
