"""Inline vector code for NumPy's transcendental ufuncs, for any width and instruction set.

    kernel = vector_math.find(np.exp, (np.dtype("f8"), np.dtype("f8")), target)
    result = kernel.emit(x)

Results are within 2 ULP (float64) or 4 ULP (float32), with NumPy's special values and its divide,
overflow and invalid flags. A lane's result depends on that lane's arguments alone. The code may
start new basic blocks, and calls the C library for rare arguments.
"""

from numfuse.backends.vector_math.kernels import Kernel, find

__all__ = ["Kernel", "find"]
