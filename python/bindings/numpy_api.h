// NumPy's C API, shared by the files of the extension, and small helpers for
// mixing it with pybind11. Include this instead of NumPy's own headers.

#ifndef PYTHON_BINDINGS_NUMPY_API_H_
#define PYTHON_BINDINGS_NUMPY_API_H_

#include <pybind11/pybind11.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL numfuse_array_api
#define PY_UFUNC_UNIQUE_SYMBOL numfuse_ufunc_api
#ifndef NUMFUSE_DEFINE_NUMPY_API  // Only the file that imports it defines this.
#define NO_IMPORT_ARRAY
#define NO_IMPORT_UFUNC
#endif

#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>
#include <numpy/ufuncobject.h>

#include <cstdint>

namespace numfuse {

namespace py = pybind11;

static_assert(sizeof(npy_intp) == sizeof(int64_t));

// Takes a new reference from the C API, or throws the error that null means.
inline py::object Own(PyObject* object) {
  if (object == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(object);
}

inline py::object Share(py::handle object) {
  return py::reinterpret_borrow<py::object>(object);
}

// Throws the error that a negative result of the C API means.
inline int Checked(int result) {
  if (result < 0) throw py::error_already_set();
  return result;
}

inline PyArrayObject* AsArray(py::handle array) {
  return reinterpret_cast<PyArrayObject*>(array.ptr());
}

inline PyArray_Descr* AsDtype(py::handle dtype) {
  return reinterpret_cast<PyArray_Descr*>(dtype.ptr());
}

// np.dtype(like), which must be a native boolean or a number of up to 16 bytes.
inline py::object NumericDtype(py::handle like) {
  PyArray_Descr* dtype = nullptr;
  PyArray_DescrConverter(like.ptr(), &dtype);
  py::object owned = Own(reinterpret_cast<PyObject*>(dtype));
  if (!PyDataType_ISNUMBER(dtype) || PyDataType_ISBYTESWAPPED(dtype) ||
      PyDataType_ELSIZE(dtype) > 16) {
    throw py::value_error("compiled code cannot take " +
                          std::string(py::repr(owned)));
  }
  return owned;
}

// The 8-byte slots that one value of a dtype takes.
inline int SlotsOf(py::handle dtype) {
  return (PyDataType_ELSIZE(AsDtype(dtype)) + 7) / 8;
}

}  // namespace numfuse

#endif  // PYTHON_BINDINGS_NUMPY_API_H_
