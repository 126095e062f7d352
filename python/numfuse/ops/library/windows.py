"""The window functions of signal processing."""

from __future__ import annotations

from typing import Any

import numpy as np

from numfuse.ops.conversion import asarray
from numfuse.ops.library.special import i0
from numfuse.ops.python_numbers import from_index, to_index
from numfuse.ops.registry import implements, xp
from numfuse.ops.sizes import at_most_value, larger, require


def _phases(points: Any) -> tuple[Any, Any]:
    """Twice each point's offset from the middle, and the greatest of those, or else 1."""
    count: Any = from_index(larger(to_index(points), 0))
    return 2.0 * xp.arange(count) + (1 - count), from_index(larger(to_index(count) - 1, 1))


def _define_cosine_sum(function: Any, *weights: float) -> None:
    @implements(function)
    def window(M: Any) -> Any:
        phase, span = _phases(M)
        terms = (w * xp.cos(k * np.pi * phase / span) for k, w in enumerate(weights[1:], 1))
        return xp.where(phase.size == 1, 1.0, sum(terms, weights[0]))


_define_cosine_sum(np.hanning, 0.5, 0.5)
_define_cosine_sum(np.hamming, 0.54, 0.46)
_define_cosine_sum(np.blackman, 0.42, 0.5, 0.08)


@implements(np.bartlett)
def bartlett(M: Any) -> Any:
    phase, span = _phases(M)
    return 1 - abs(phase) / span


@implements(np.kaiser)
def kaiser(M: Any, beta: Any) -> Any:
    count, shape = to_index(M), asarray(beta, float)
    require(at_most_value(2, count), None, "a window has fewer than two points")
    middle = xp.float64(from_index(count - 1)) / 2
    offsets = (xp.arange(from_index(count)) - middle) / middle
    return i0(shape * xp.sqrt(1 - offsets**2)) / i0(shape)
