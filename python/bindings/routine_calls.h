// Calls of the runtime's routines from Python, on real arrays. _native.pyi
// specifies them.

#ifndef PYTHON_BINDINGS_ROUTINE_CALLS_H_
#define PYTHON_BINDINGS_ROUTINE_CALLS_H_

#include "python/bindings/numpy_api.h"

namespace numfuse {

void BindRoutineCalls(py::module_& module);

}  // namespace numfuse

#endif  // PYTHON_BINDINGS_ROUTINE_CALLS_H_
