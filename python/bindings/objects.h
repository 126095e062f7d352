// Quick reads and comparisons of Python objects, for guards.
//
// A read returns a new reference or null. Null, or false from a comparison, may
// leave a Python exception set.

#ifndef PYTHON_BINDINGS_OBJECTS_H_
#define PYTHON_BINDINGS_OBJECTS_H_

#include <cstdint>

#include "python/bindings/numpy_api.h"

namespace numfuse {

PyObject* ReadAttribute(PyObject* object, PyObject* name);
// Does not call a dict's __missing__, which would change a defaultdict.
PyObject* ReadItem(PyObject* container, PyObject* key);
PyObject* ReadGlobal(PyObject* function, PyObject* name);
PyObject* ReadCell(PyObject* function, int64_t index);

// Whether two values have the same type and no program could tell them apart:
// 0.0 differs from -0.0, and (1,) from (1.0,), but a NaN matches itself.
bool AreInterchangeable(PyObject* first, PyObject* second);
// Whether `dict` has just the keys of the tuple, in order.
bool HasKeys(PyObject* dict, PyObject* keys);
bool LacksOwnAttribute(PyObject* object, PyObject* name);

// Where a numeric NumPy scalar keeps its value, whatever its dtype.
inline void* ScalarBytes(PyObject* scalar) {
  return &PyArrayScalar_VAL(scalar, Byte);
}

}  // namespace numfuse

#endif  // PYTHON_BINDINGS_OBJECTS_H_
