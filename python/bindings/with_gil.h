// Running Python from a routine.

#ifndef PYTHON_BINDINGS_WITH_GIL_H_
#define PYTHON_BINDINGS_WITH_GIL_H_

#include <exception>
#include <new>

#include "python/bindings/interpreter.h"
#include "python/bindings/numpy_api.h"
#include "xla/runtime/fp_state.h"

namespace numfuse {

// Runs `work` with the GIL, and leaves the floating-point flags as they were.
// Generated code cannot be unwound, so if `work` throws this returns false with
// a Python exception set. Only for the thread that called the generated code.
template <typename Work>
bool WithGil(Work work) {
  const int32_t flags = xla::FpFlags();
  const PyGILState_STATE state = WithoutUnwinding(PyGILState_Ensure);
  try {
    if (!PyErr_Occurred()) work();
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  const bool succeeded = !PyErr_Occurred();
  PyGILState_Release(state);
  xla::SetFpFlags(flags);
  return succeeded;
}

}  // namespace numfuse

#endif  // PYTHON_BINDINGS_WITH_GIL_H_
