// Reads the tuples, such as ("attr", 3, "shape"), that describe an entry.

#ifndef PYTHON_BINDINGS_DESCRIPTION_H_
#define PYTHON_BINDINGS_DESCRIPTION_H_

#include <cstdint>
#include <string>

#include "python/bindings/numpy_api.h"

namespace numfuse {

inline int64_t ToInt64(py::handle number) {
  const int64_t value = PyLong_AsLongLong(number.ptr());
  if (value == -1 && PyErr_Occurred()) throw py::error_already_set();
  return value;
}

// Dictionaries find an interned string by its address.
inline py::object Interned(py::handle name) {
  return Own(PyUnicode_InternFromString(name.cast<std::string>().c_str()));
}

// Hands out the fields after the kind, in order.
class Description {
 public:
  explicit Description(py::handle fields) : fields_(Share(fields)) {
    kind_ = py::str(Next());
  }

  const std::string& kind() const { return kind_; }
  bool HasNext() const { return next_ < fields_.size(); }

  py::object Next() {
    if (!HasNext()) Fail("too few fields");
    return fields_[next_++];
  }

  py::tuple NextTuple() { return Next(); }
  int64_t NextInt() { return ToInt64(Next()); }
  bool NextBool() { return py::bool_(Next()); }

  // An index into `count` things of some kind.
  int NextIndex(int64_t count, const std::string& what) {
    const int64_t index = NextInt();
    if (index < 0 || index >= count) Fail("no such " + what);
    return index;
  }

  void ExpectEnd() const {
    if (HasNext()) Fail("too many fields");
  }

  [[noreturn]] void Fail(const std::string& reason) const {
    throw py::value_error(reason + " in " + std::string(py::repr(fields_)));
  }

 private:
  py::tuple fields_;
  size_t next_ = 0;
  std::string kind_;
};

}  // namespace numfuse

#endif  // PYTHON_BINDINGS_DESCRIPTION_H_
