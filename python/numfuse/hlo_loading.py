"""`load_hlo`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numfuse.jit.hlo_function import HloFunction


def load_hlo(text: str | bytes | os.PathLike[str]) -> HloFunction:
    """Makes a function on NumPy arrays from XLA's HLO text, or from the `Path` of a file of it.

    The function takes one argument for each parameter of the entry computation, and returns new
    arrays; a tuple root gives a tuple. It compiles on its first call.

    Raises:
        HloError: The text is malformed or not supported. It has `line`, `column` and `cause`.
    """
    from numfuse.jit.hlo_function import HloFunction  # This takes longer than importing numfuse.

    if isinstance(text, os.PathLike):
        with open(text, "rb") as file:
            return HloFunction(file.read(), os.fspath(text))
    if not isinstance(text, str | bytes):
        raise TypeError(f"load_hlo takes HLO text or a Path, not {type(text).__name__}")
    if isinstance(text, str) and "{" not in text and os.path.isfile(text):
        raise TypeError(f"load_hlo takes HLO text; to read a file, pass pathlib.Path({text!r})")
    return HloFunction(text)
