// What numfuse.ops.library needs of NumPy besides gufuncs: its sorts, calls
// back into it, and (in draws.cc) random draws.

#ifndef PYTHON_BINDINGS_LIBRARY_ROUTINES_H_
#define PYTHON_BINDINGS_LIBRARY_ROUTINES_H_

#include <pybind11/pybind11.h>

namespace numfuse {

// Adds sort_loop and can_draw_from_random_state, which _native.pyi specifies.
void BindLibraryRoutines(pybind11::module_& module);

}  // namespace numfuse

#endif  // PYTHON_BINDINGS_LIBRARY_ROUTINES_H_
