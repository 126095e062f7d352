#include "python/bindings/call_key.h"

#include "python/bindings/objects.h"

namespace numfuse {
namespace {

// Enough for a dozen arrays. It also ends the walk of a list that holds itself.
constexpr size_t kMaxBytes = 1024;

}  // namespace

CallKey::CallKey(py::handle args, py::handle kwargs) {
  bytes_.reserve(256);
  bool is_plain = Describe(args.ptr());
  PyObject *name, *value;
  Py_ssize_t position = 0;
  while (is_plain && !kwargs.is_none() &&
         PyDict_Next(kwargs.ptr(), &position, &name, &value)) {
    is_plain = Describe(name) && Describe(value);
  }
  if (!is_plain) bytes_.clear();
}

void CallKey::Append(const void* data, size_t size) {
  bytes_.append(static_cast<const char*>(data), size);
}

// Only built-in types are described, so the address of one identifies it.
bool CallKey::Describe(PyObject* object) {
  if (bytes_.size() > kMaxBytes) return false;
  Append(reinterpret_cast<int64_t>(Py_TYPE(object)));
  if (PyArray_CheckExact(object)) return DescribeArray(object);
  if (PyTuple_CheckExact(object) || PyList_CheckExact(object)) {
    const Py_ssize_t size = PySequence_Fast_GET_SIZE(object);
    Append(size);
    for (Py_ssize_t i = 0; i < size; ++i) {
      if (!Describe(PySequence_Fast_GET_ITEM(object, i))) return false;
    }
    return true;
  }
  if (PyLong_CheckExact(object) || PyBool_Check(object)) {
    int overflow;
    Append(PyLong_AsLongLongAndOverflow(object, &overflow));
    return overflow == 0;
  }
  if (PyFloat_CheckExact(object) || Py_IS_TYPE(object, &PyDoubleArrType_Type)) {
    const double number = PyFloat_AS_DOUBLE(object);
    Append(&number, sizeof(number));
    return true;
  }
  if (PyUnicode_CheckExact(object) && PyUnicode_IS_COMPACT_ASCII(object)) {
    const size_t size = PyUnicode_GET_LENGTH(object);
    if (size > kMaxBytes) return false;
    Append(size);
    Append(PyUnicode_DATA(object), size);
    return true;
  }
  if (Py_IS_TYPE(object, &PyLongArrType_Type)) {
    Append(ScalarBytes(object), sizeof(int64_t));
    return true;
  }
  if (Py_IS_TYPE(object, &PyFloatArrType_Type)) {
    Append(ScalarBytes(object), sizeof(float));
    return true;
  }
  return false;
}

bool CallKey::DescribeArray(PyObject* object) {
  PyArrayObject* array = AsArray(object);
  arrays_.push_back(Share(object));
  size_t position = 0;
  while (arrays_[position].ptr() != object) ++position;
  Append(position << 16 | PyArray_TYPE(array) << 8 | PyArray_NDIM(array));
  Append(PyArray_DIMS(array), PyArray_NDIM(array) * sizeof(npy_intp));
  return PyArray_ISNUMBER(array) && PyArray_ISBEHAVED_RO(array);
}

}  // namespace numfuse
