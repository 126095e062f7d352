// Python's access to xla/ops. _native.pyi specifies it.

#ifndef PYTHON_BINDINGS_CUSTOM_OPS_H_
#define PYTHON_BINDINGS_CUSTOM_OPS_H_

#include "python/bindings/numpy_api.h"

namespace numfuse {

void BindCustomOps(py::module_& module);

}  // namespace numfuse

#endif  // PYTHON_BINDINGS_CUSTOM_OPS_H_
