"""`load_op_library`."""

import os
from types import ModuleType
from typing import Any


def load_op_library(path: str | bytes | os.PathLike[Any]) -> ModuleType:
    """Loads a shared library of custom C++ ops, and gives a module with a function for each.

    The functions take plain arrays, and `jit` compiles their calls. Loading a library again gives
    the same module.

    Raises:
        FileNotFoundError: There is no such file.
        ImportError: It is not an op library, is for another ABI, or declares an op wrongly.
    """
    from numfuse.ops.custom import functions  # This takes longer than importing numfuse.

    return functions.load(path)
