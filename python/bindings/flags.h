// Reads and sets the flags of xla/flags from Python.

#ifndef PYTHON_BINDINGS_FLAGS_H_
#define PYTHON_BINDINGS_FLAGS_H_

#include <pybind11/pybind11.h>

namespace numfuse {

// Adds the functions behind numfuse.flags to the extension module.
void BindFlags(pybind11::module_& module);

}  // namespace numfuse

#endif  // PYTHON_BINDINGS_FLAGS_H_
