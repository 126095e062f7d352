// NumPy's own inner loops, callable from generated code without the
// interpreter: the symbols numfuse_ufunc and numfuse_gufunc.

#ifndef PYTHON_BINDINGS_NUMPY_LOOPS_H_
#define PYTHON_BINDINGS_NUMPY_LOOPS_H_

#include <pybind11/pybind11.h>

namespace numfuse {

// Adds ufunc_loop and gufunc_loop, which _native.pyi specifies.
void BindNumpyLoops(pybind11::module_& module);

}  // namespace numfuse

#endif  // PYTHON_BINDINGS_NUMPY_LOOPS_H_
