#include "python/bindings/objects.h"

#include <cstring>

namespace numfuse {
namespace {

template <typename T>
bool HaveSameBits(T first, T second) {
  return std::memcmp(&first, &second, sizeof(T)) == 0;
}

// The size of a NumPy float's or complex number's value, else 0.
size_t InexactScalarSize(PyObject* value) {
  if (PyArray_IsScalar(value, Half)) return 2;
  if (PyArray_IsScalar(value, Float)) return 4;
  if (PyArray_IsScalar(value, Double)) return 8;
  if (PyArray_IsScalar(value, CFloat)) return 8;
  return PyArray_IsScalar(value, CDouble) ? 16 : 0;
}

bool AreInterchangeableTuples(PyObject* first, PyObject* second) {
  if (PyTuple_GET_SIZE(first) != PyTuple_GET_SIZE(second)) return false;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(first); ++i) {
    if (!AreInterchangeable(PyTuple_GET_ITEM(first, i),
                            PyTuple_GET_ITEM(second, i))) {
      return false;
    }
  }
  return true;
}

}  // namespace

PyObject* ReadAttribute(PyObject* object, PyObject* name) {
  if (PyModule_CheckExact(object)) {
    PyObject* value = PyDict_GetItemWithError(PyModule_GetDict(object), name);
    if (value != nullptr || PyErr_Occurred()) return Py_XNewRef(value);
  }
  return PyObject_GetAttr(object, name);
}

PyObject* ReadItem(PyObject* container, PyObject* key) {
  if (PyDict_CheckExact(container)) {
    return Py_XNewRef(PyDict_GetItemWithError(container, key));
  }
  if (PyDict_Check(container) && PyDict_Contains(container, key) != 1) {
    return nullptr;
  }
  return PyObject_GetItem(container, key);
}

PyObject* ReadGlobal(PyObject* function, PyObject* name) {
  if (!PyFunction_Check(function)) return nullptr;
  const auto* fields = reinterpret_cast<PyFunctionObject*>(function);
  PyObject* value = ReadItem(fields->func_globals, name);
  if (value != nullptr || PyErr_Occurred()) return value;
  return ReadItem(fields->func_builtins, name);
}

PyObject* ReadCell(PyObject* function, int64_t index) {
  if (!PyFunction_Check(function)) return nullptr;
  PyObject* closure = PyFunction_GET_CLOSURE(function);
  if (closure == nullptr || index >= PyTuple_GET_SIZE(closure)) return nullptr;
  return PyCell_Get(PyTuple_GET_ITEM(closure, index));
}

bool AreInterchangeable(PyObject* first, PyObject* second) {
  if (first == second) return true;
  if (Py_TYPE(first) != Py_TYPE(second)) return false;
  if (PyLong_CheckExact(first) || PyUnicode_CheckExact(first)) {
    return PyObject_RichCompareBool(first, second, Py_EQ) == 1;
  }
  if (PyTuple_Check(first)) return AreInterchangeableTuples(first, second);
  if (PyFloat_CheckExact(first)) {
    return HaveSameBits(PyFloat_AS_DOUBLE(first), PyFloat_AS_DOUBLE(second));
  }
  if (PyComplex_CheckExact(first)) {
    return HaveSameBits(PyComplex_AsCComplex(first),
                        PyComplex_AsCComplex(second));
  }
  if (PySlice_Check(first)) {
    const auto *a = reinterpret_cast<PySliceObject*>(first),
               *b = reinterpret_cast<PySliceObject*>(second);
    return AreInterchangeable(a->start, b->start) &&
           AreInterchangeable(a->stop, b->stop) &&
           AreInterchangeable(a->step, b->step);
  }
  if (const size_t size = InexactScalarSize(first)) {
    return std::memcmp(ScalarBytes(first), ScalarBytes(second), size) == 0;
  }
  return PyObject_RichCompareBool(first, second, Py_EQ) == 1;
}

bool HasKeys(PyObject* dict, PyObject* keys) {
  if (!PyDict_Check(dict) || PyDict_GET_SIZE(dict) != PyTuple_GET_SIZE(keys)) {
    return false;
  }
  // A subclass such as OrderedDict may keep an order of its own.
  if (!PyDict_CheckExact(dict)) {
    const auto actual =
        py::reinterpret_steal<py::object>(PySequence_Tuple(dict));
    return actual && AreInterchangeableTuples(actual.ptr(), keys);
  }
  Py_ssize_t position = 0;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(keys); ++i) {
    PyObject* key;
    if (!PyDict_Next(dict, &position, &key, nullptr) ||
        !AreInterchangeable(Share(key).ptr(), PyTuple_GET_ITEM(keys, i))) {
      return false;
    }
  }
  return true;
}

bool LacksOwnAttribute(PyObject* object, PyObject* name) {
  PyTypeObject* type = Py_TYPE(object);
  if (type->tp_dictoffset == 0 &&
      !PyType_HasFeature(type, Py_TPFLAGS_MANAGED_DICT)) {
    return true;
  }
  const auto attributes = py::reinterpret_steal<py::object>(
      PyType_Check(object) ? PyObject_GetAttrString(object, "__dict__")
                           : PyObject_GenericGetDict(object, nullptr));
  return attributes && PySequence_Contains(attributes.ptr(), name) == 0;
}

}  // namespace numfuse
