#include "python/bindings/array_guard.h"

#include <algorithm>
#include <cstdlib>

namespace numfuse {
namespace {

// NumPy's private flag on results of np.broadcast_arrays: a write must warn.
constexpr unsigned kWarnOnWrite = 1u << 31;

std::optional<int64_t> OptionalInt(py::handle value) {
  if (value.is_none()) return std::nullopt;
  return ToInt64(value);
}

bool IsEmpty(PyArrayObject* array) {
  const npy_intp* shape = PyArray_DIMS(array);
  return std::count(shape, shape + PyArray_NDIM(array), 0) > 0;
}

struct ByteRange {
  int64_t begin;
  int64_t end;
};

// The bytes that an array spans. Given a `period`, it leaves out axes that move
// by multiples of that, so that the range covers the array modulo the period.
ByteRange Span(PyArrayObject* array, int64_t period = 0) {
  const auto data = reinterpret_cast<int64_t>(PyArray_DATA(array));
  ByteRange range{data, data + PyArray_ITEMSIZE(array)};
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
    const int64_t stride = PyArray_STRIDE(array, axis);
    if (period != 0 && stride % period == 0) continue;
    (stride < 0 ? range.begin : range.end) +=
        stride * (PyArray_DIM(array, axis) - 1);
  }
  return range;
}

// Whether the arrays keep to different parts of some stride of the first.
bool AreInterleaved(PyArrayObject* first, PyArrayObject* second) {
  for (int axis = 0; axis < PyArray_NDIM(first); ++axis) {
    const int64_t period = std::abs(PyArray_STRIDE(first, axis));
    if (period == 0 || PyArray_DIM(first, axis) == 1) continue;
    const ByteRange a = Span(first, period), b = Span(second, period);
    const int64_t gap = ((b.begin - a.begin) % period + period) % period;
    if (a.end - a.begin <= gap && gap + (b.end - b.begin) <= period) {
      return true;
    }
  }
  return false;
}

}  // namespace

ArrayGuard::ArrayGuard(Description& description)
    : dtype_(NumericDtype(description.Next())),
      item_size_log2_(__builtin_ctzll(PyDataType_ELSIZE(AsDtype(dtype_)))) {
  for (py::handle length : description.NextTuple()) {
    axes_.push_back({OptionalInt(length), std::nullopt});
  }
  ReadStrides(description);
  writable_ = description.NextBool();
}

void ArrayGuard::ReadStrides(Description& description) {
  const py::tuple strides = description.NextTuple();
  if (strides.empty() || !py::isinstance<py::str>(strides[0])) {
    if (strides.size() != axes_.size()) {
      description.Fail("the shape and strides differ in length");
    }
    for (int axis = 0; axis < rank(); ++axis) {
      axes_[axis].stride = OptionalInt(strides[axis]);
    }
    return;
  }
  Description dense(strides);
  if (dense.kind() != "dense") dense.Fail("unknown layout");
  std::vector<int>& order = dense_from_innermost_;
  for (py::handle axis : dense.NextTuple()) {
    order.insert(order.begin(), ToInt64(axis));
  }
  bool is_permutation = order.size() == axes_.size();
  for (int axis = 0; axis < rank(); ++axis) {
    is_permutation &= std::count(order.begin(), order.end(), axis) == 1;
  }
  if (!is_permutation) description.Fail("the order must name each axis once");
}

bool ArrayGuard::HasDtype(PyArrayObject* array) const {
  PyArray_Descr *actual = PyArray_DESCR(array), *wanted = AsDtype(dtype_);
  // Dtypes such as long and long long, or unpickled ones, are equal but apart.
  return actual == wanted ||
         (PyDataType_ISNUMBER(actual) && actual->kind == wanted->kind &&
          PyDataType_ELSIZE(actual) == PyDataType_ELSIZE(wanted) &&
          !PyDataType_ISBYTESWAPPED(actual));
}

bool ArrayGuard::HasStrides(PyArrayObject* array) const {
  const npy_intp *shape = PyArray_DIMS(array),
                 *strides = PyArray_STRIDES(array);
  const int64_t item_size = int64_t{1} << item_size_log2_;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == 1) continue;
    if ((strides[axis] & (item_size - 1)) != 0) return false;
    const std::optional<int64_t>& wanted = axes_[axis].stride;
    if (wanted && *wanted != strides[axis] >> item_size_log2_) return false;
  }
  int64_t dense_stride = item_size;
  for (const int axis : dense_from_innermost_) {
    if (shape[axis] != 1 && strides[axis] != dense_stride) return false;
    dense_stride *= shape[axis];
  }
  return true;
}

bool ArrayGuard::Pass(PyArrayObject* array, Frame& frame) const {
  const int rank = this->rank();
  if (PyArray_NDIM(array) != rank || !HasDtype(array) ||
      !PyArray_ISALIGNED(array)) {
    return false;
  }
  if (writable_ &&
      (!PyArray_ISWRITEABLE(array) || (PyArray_FLAGS(array) & kWarnOnWrite))) {
    return false;
  }
  int64_t* slots = frame.AddSlots(ArraySlots(rank));
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t length = PyArray_DIM(array, axis);
    if (axes_[axis].length.value_or(length) != length) return false;
    slots[2 + axis] = length;
    slots[2 + rank + axis] = PyArray_STRIDE(array, axis) >> item_size_log2_;
  }
  slots[0] = frame.AddOwner(reinterpret_cast<PyObject*>(array));
  slots[1] = reinterpret_cast<int64_t>(PyArray_DATA(array));
  return HasStrides(array) || IsEmpty(array);
}

bool AreDisjoint(PyArrayObject* first, PyArrayObject* second) {
  const ByteRange a = Span(first), b = Span(second);
  return a.end <= b.begin || b.end <= a.begin || IsEmpty(first) ||
         IsEmpty(second) || AreInterleaved(first, second) ||
         AreInterleaved(second, first);
}

}  // namespace numfuse
