"""Derives the polynomials of `numfuse.backends.vector_math` and rewrites its `coefficients.py`.

Each is a weighted minimax fit, found by the Remez exchange on a grid. Run it with no arguments.
"""

import itertools
import struct
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import mpmath as mp

mp.mp.prec = 200
OUTPUT = Path(__file__).parent.parent / "python/numfuse/backends/vector_math/coefficients.py"
GRID_POINTS = 400  # Even, so that no point is the middle of an interval, where ratios are 0 / 0.
# The leading coefficients are rounded one by one, and the rest fitted again to make up for it.
# That divides by the variable, so it is skipped for intervals with zero inside.
REFITS = 3
MAX_EXCHANGES = 30

Curve = Callable[[mp.mpf], mp.mpf]


class Fit(NamedTuple):
    """Minimises `abs((P(v) - target(v)) * weight(v))`. Pairs are for float32 and float64."""

    name: str
    formula: str
    target: Curve
    weight: Curve
    intervals: tuple[tuple[float, float], tuple[float, float]]
    terms: tuple[int, int]


def odd(name: str, formula: str, function: Curve, ends: tuple[float, float], terms) -> Fit:
    """Fits `function(r) = r + r^3 P(r^2)` in relative error, for `abs(r)` up to an end."""
    return Fit(
        name,
        f"{formula} = r + r^3 P(r^2)",
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        ((0, ends[0] ** 2), (0, ends[1] ** 2)),
        terms,
    )


def both(low: float, high: float) -> tuple[tuple[float, float], tuple[float, float]]:
    return (low, high), (low, high)


HALF_LN2 = 0.3467
# A little past pi / 4: a large argument can be given to the neighbouring quadrant.
OCTANT = (0.83, 0.7855)
ATANH_END = 0.1716  # (sqrt(2) - 1) / (sqrt(2) + 1)


def two_atanh(name: str, terms: tuple[int, int]) -> Fit:
    return Fit(
        name,
        "2 atanh(s) = 2 s + s^3 P(s^2)",
        lambda z: (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z,
        lambda z: z / 2,
        both(0, ATANH_END**2),
        terms,
    )


FITS = [
    Fit(
        "EXP",
        "exp(r) = 1 + r + r^2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.exp(r),
        both(-HALF_LN2, HALF_LN2),
        (4, 10),
    ),
    Fit(
        "EXP2",
        "2^r = 1 + r P(r)",
        lambda r: (2**r - 1) / r,
        lambda r: r / 2**r,
        both(-0.5001, 0.5001),
        (6, 11),
    ),
    Fit(
        "EXPM1",
        "exp(r) = 1 + r + r^2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
        both(-HALF_LN2, HALF_LN2),
        (5, 11),
    ),
    two_atanh("LOG", (3, 7)),
    two_atanh("LOG_PRECISE", (4, 8)),
    odd("SIN", "sin(r)", mp.sin, OCTANT, (3, 6)),
    Fit(
        "COS",
        "cos(r) = 1 + r^2 P(r^2)",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.cos(mp.sqrt(z)),
        ((0, OCTANT[0] ** 2), (0, OCTANT[1] ** 2)),
        (3, 7),
    ),
    odd("TAN", "tan(r)", mp.tan, OCTANT, (6, 14)),
    odd("ARCSIN", "arcsin(r)", mp.asin, (0.5, 0.5), (5, 12)),
    odd("ARCTAN", "arctan(r)", mp.atan, (1, 0.5501), (9, 13)),
    Fit(
        "CBRT",
        "(1 - e)^(-1/3) = 1 + e P(e)",
        lambda e: (1 / mp.cbrt(1 - e) - 1) / e,
        lambda e: e,
        both(-0.108, 0.102),
        (3, 6),
    ),
    Fit(
        "ERF_NEAR",
        "erf(a) = a + a P(a^2), up to 1",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        both(0, 1),
        (6, 12),
    ),
    Fit(
        "ERF_FAR",
        "log(erfc(1 + t)) = P(t)",
        lambda t: mp.log(mp.erfc(1 + t)),
        lambda t: mp.erfc(1 + t),
        ((0, 3), (0, 5)),
        (6, 18),
    ),
]


def alternating_peaks(errors: list[mp.mpf], count: int) -> list[int]:
    """The positions of `count` neighbouring extremes of alternating sign."""
    runs = itertools.groupby(range(len(errors)), key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(grid: list, values: list, weights: list, terms: int) -> list[mp.mpf]:
    points = [(2 * k + 1) * len(grid) // (2 * terms + 3) for k in range(terms + 1)]
    for _ in range(MAX_EXCHANGES):
        rows = [
            [grid[i] ** power for power in range(terms)] + [(-1) ** k / weights[i]]
            for k, i in enumerate(points)
        ]
        solution = list(mp.lu_solve(rows, [values[i] for i in points]))[:terms]
        peaks = alternating_peaks(errors_of(solution, grid, values, weights), terms + 1)
        if peaks == points:
            break
        points = peaks
    return solution


def errors_of(coefficients: list, grid: list, values: list, weights: list) -> list[mp.mpf]:
    return [
        (mp.fdot((c, v**k) for k, c in enumerate(coefficients)) - y) * w
        for v, y, w in zip(grid, values, weights, strict=True)
    ]


def solve(fit: Fit, which: int) -> tuple[list[float], float]:
    """The rounded coefficients for one precision, and the largest weighted error."""
    (low, high), terms, code = fit.intervals[which], fit.terms[which], "fd"[which]
    cosines = (mp.cospi(mp.mpf(2 * k + 1) / (2 * GRID_POINTS)) for k in range(GRID_POINTS))
    grid = [low + (high - low) * (1 - c) / 2 for c in cosines]
    values, weights = [fit.target(v) for v in grid], [abs(fit.weight(v)) for v in grid]
    fixed: list[float] = []
    rest, rest_weights = values, weights
    while len(fixed) < terms:
        solution = remez(grid, rest, rest_weights, terms - len(fixed))
        rounded = [struct.unpack(code, struct.pack(code, float(c)))[0] for c in solution]
        fixed += rounded[:1] if low == 0 and len(fixed) < REFITS else rounded
        rest = [(y - rounded[0]) / v for y, v in zip(rest, grid, strict=True)]
        rest_weights = [w * abs(v) for w, v in zip(rest_weights, grid, strict=True)]
    return fixed, float(max(map(abs, errors_of(fixed, grid, values, weights))))


def main() -> None:
    lines = [
        '"""Polynomials, lowest power first, by the bits of the type. Do not edit.',
        "",
        "Written by tools/fit_vector_math.py. Errors are those of the fit, before any rounding.",
        '"""',
    ]
    for fit in FITS:
        lines += ["", f"# {fit.formula}", f"{fit.name} = {{"]
        for which, bits in enumerate((32, 64)):
            coefficients, error = solve(fit, which)
            print(f"{fit.name} float{bits}: {error:.1e}")
            lines += [f"    {bits}: (  # Error {error:.1e}."]
            lines += [f"        {c!r}," for c in coefficients] + ["    ),"]
        lines += ["}"]
    OUTPUT.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
