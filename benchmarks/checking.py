"""Compares a tool's results with NumPy's."""

from typing import Any

import numpy as np


def leaves(result: Any) -> list[Any]:
    """The arrays and scalars inside nested tuples and lists, in order."""
    if isinstance(result, tuple | list):
        return [leaf for item in result for leaf in leaves(item)]
    return [result]


def mismatch(got: Any, want: Any, rtol: float) -> str:
    """Describes the first difference from NumPy's results; empty if there is none.

    Shapes, dtypes, integers, infinities and NaNs must be equal. The finite entries of each result
    may differ by `rtol` in the 2-norm.
    """
    got, want = leaves(got), leaves(want)
    if len(got) != len(want):
        return f"{len(got)} results, expected {len(want)}"
    for position, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        if difference := _difference(np.asarray(ours), np.asarray(theirs), rtol):
            return f"result {position} {difference}"
    return ""


def _difference(got: np.ndarray, want: np.ndarray, rtol: float) -> str:
    if got.shape != want.shape or got.dtype != want.dtype:
        return f"is {got.dtype}{got.shape}, expected {want.dtype}{want.shape}"
    if want.dtype.kind not in "fc":
        return "" if np.array_equal(got, want) else "differs in integer or boolean entries"
    finite = np.isfinite(want)
    if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
        return "differs in non-finite entries"
    wide = np.result_type(want, np.float64)
    got, want = got[finite].astype(wide), want[finite].astype(wide)
    error = np.linalg.norm(got - want) / (np.linalg.norm(want) or 1.0)
    return "" if error <= rtol else f"has relative error {error:.1e} > {rtol:.0e}"
