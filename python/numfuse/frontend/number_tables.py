"""Puts the items of a tuple or list in memory, so that a loop over them can be rolled."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from numfuse.frontend.growing import GrowingList, element_form
from numfuse.frontend.machine import Machine
from numfuse.frontend.values import Items
from numfuse.hlo.algebra import Index
from numfuse.ops.array import Scalar
from numfuse.ops.python_ints import within
from numfuse.ops.python_numbers import from_index, kind_of


def _layout(value: Any) -> Hashable | None:
    """Equal for two numbers, and for tuples that nest them alike. None for anything else."""
    if type(value) is tuple:
        parts = tuple(map(_layout, value))
        return None if None in parts else parts
    if type(value) is int and not within(value):
        return None
    return "number" if kind_of(value) or isinstance(value, Scalar) else None


def tabulated(m: Machine, values: Sequence[Any]) -> Callable[[Index], Any] | None:
    """What gives the item at a run-time position, if all are numbers or like tuples of them."""
    b, at, layouts = m.builder, m.outlook(), set(map(_layout, values))
    if len(layouts) != 1 or None in layouts:
        return None
    if all(type(value) is int for value in values):
        table, bounds = b.constant(values, np.dtype(np.int64)), (min(values), max(values))
        return lambda i: from_index(b.assume(b.reindex(table, [i], ()), *bounds))
    element = element_form([at.form_of(value) for value in values])
    held = GrowingList.of(Items(tuple(values)), element, len(values), at)
    return lambda i: held.get(i, m.outlook())
