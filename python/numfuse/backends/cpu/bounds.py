"""In a debug build, generated code checks that each access lies within its buffer.

Only a fault of the compiler's fails such a check: the program's own indices have theirs in HLO.
"""

from __future__ import annotations

from collections.abc import Callable

from numfuse import _native
from numfuse.backends.llvm_builder import Value
from numfuse.hlo.algebra import Index, Shape
from numfuse.loops.nodes import Buffer

ARE_CHECKED = _native.build_info()["debug"]


def is_outside(buffer: Buffer, index: Shape, emit: Callable[[Index], Value]) -> Value:
    """For each lane. It goes by offsets, since a collapsed loop runs one axis on past its end."""
    offset, lowest, highest = emit(buffer.offset(index)), emit(0), emit(0)
    is_empty = lowest.ne(0)
    for size, stride in zip(map(emit, buffer.shape), map(emit, buffer.strides), strict=True):
        reach = (size - 1) * stride
        lowest = lowest + (reach < 0).select(reach, 0)
        highest = highest + (reach < 0).select(0, reach)
        is_empty = is_empty | size.eq(0)
    return (offset < lowest) | (offset > highest) | is_empty
