// The callable that picks an entry for each call. _native.pyi specifies it.

#ifndef PYTHON_BINDINGS_DISPATCHER_H_
#define PYTHON_BINDINGS_DISPATCHER_H_

#include <pybind11/pybind11.h>

namespace numfuse {

// Adds the class Dispatcher.
void BindDispatcher(pybind11::module_& module);

}  // namespace numfuse

#endif  // PYTHON_BINDINGS_DISPATCHER_H_
