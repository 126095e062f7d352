"""Bits packed into bytes."""

from __future__ import annotations

from typing import Any

import numpy as np

from numfuse.ops import layout
from numfuse.ops.array import new_array
from numfuse.ops.conversion import asarray
from numfuse.ops.library.control import leave_empty_to_numpy
from numfuse.ops.python_numbers import to_index
from numfuse.ops.registry import implements, xp
from numfuse.ops.values import ask


def _lines(function: Any, obj: Any, axis: Any, bitorder: str) -> tuple[Any, Any]:
    """The array with its axis last, and the place in a byte of each of eight bits."""
    a = asarray(obj)
    ask(function, np.zeros(1, a.dtype), bitorder=bitorder)
    leave_empty_to_numpy(to_index(a.size))
    places = xp.arange(8, dtype=np.uint8)
    lines = a.reshape(-1) if axis is None or not a.ndim else xp.moveaxis(a, axis, -1)
    return lines, 7 - places if bitorder.startswith("b") else places


def _restored(lines: Any, obj: Any, axis: Any) -> Any:
    if axis is None:
        return lines
    a, moved = asarray(obj), xp.moveaxis(lines, -1, axis)
    return new_array(moved.read(), layout.named_order("A", moved.ndim, a.ref))


@implements(np.packbits)
def packbits(a: Any, /, axis: Any = None, bitorder: str = "big") -> Any:
    lines, places = _lines(np.packbits, a, axis, bitorder)
    *outer, count = lines.shape
    bits = xp.zeros((*outer, (count + 7) // 8 * 8), np.uint8)
    bits[..., :count] = lines != 0
    octets = bits.reshape(*outer, (count + 7) // 8, 8)
    return _restored((octets << places).sum(-1, np.uint8), a, axis)


@implements(np.unpackbits)
def unpackbits(a: Any, /, axis: Any = None, *, bitorder: str = "big") -> Any:
    lines, places = _lines(np.unpackbits, a, axis, bitorder)
    bits = (lines[..., None] >> places) & 1
    return _restored(bits.reshape(*lines.shape[:-1], lines.shape[-1] * 8), a, axis)
