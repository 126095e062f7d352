// Describes the arguments of a call, apart from the elements and strides of
// their arrays. Two calls with the same key pass the same checks, and give
// outputs of the same dtypes and shapes.

#ifndef PYTHON_BINDINGS_CALL_KEY_H_
#define PYTHON_BINDINGS_CALL_KEY_H_

#include <string>
#include <vector>

#include "python/bindings/numpy_api.h"

namespace numfuse {

class CallKey {
 public:
  // `kwargs` is a dict or None. No Python code runs.
  CallKey(py::handle args, py::handle kwargs);

  // Empty unless the arguments are a few plain numeric arrays, numbers and
  // strings, or lists and tuples of those.
  const std::string& bytes() const { return bytes_; }
  // In order. The key tells which of them are one object.
  const std::vector<py::object>& arrays() const { return arrays_; }

 private:
  bool Describe(PyObject* object);
  bool DescribeArray(PyObject* object);
  void Append(const void* data, size_t size);
  void Append(int64_t word) { Append(&word, sizeof(word)); }

  std::string bytes_;
  std::vector<py::object> arrays_;
};

}  // namespace numfuse

#endif  // PYTHON_BINDINGS_CALL_KEY_H_
