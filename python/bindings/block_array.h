// Turns the runtime's blocks into ndarrays.

#ifndef PYTHON_BINDINGS_BLOCK_ARRAY_H_
#define PYTHON_BINDINGS_BLOCK_ARRAY_H_

#include "python/bindings/numpy_api.h"

namespace numfuse {

// Makes `array` the owner of its data, which must be the start of a block that
// is live in a context. NumPy then resizes and frees it through the runtime.
void AdoptBlock(PyArrayObject* array);

// An unfilled array in C order, which owns a block. Its size must be possible.
py::object NewBlockArray(py::handle dtype, int rank, const npy_intp* shape);

}  // namespace numfuse

#endif  // PYTHON_BINDINGS_BLOCK_ARRAY_H_
