"""Judges the derivatives of the programs that `tests.support.programs` generates."""

import contextlib
import copy
from unittest import mock

import numpy as np

import numfuse as nf
from numfuse.autodiff import sweeps, taping
from numfuse.jit.derivatives import OnlyInPython

_STEP = 1e-6


@contextlib.contextmanager
def always_checkpointing():
    """Cuts every loop that has a tape into segments, as if it were long."""
    with (
        mock.patch.multiple(taping, TAPE_BYTES=0, _STATES_PER_TAPE=0),
        mock.patch.object(sweeps, "SEGMENT_BYTES", 0),
    ):
        yield


def _is_float(x):
    return (
        isinstance(x, float | complex | np.ndarray | np.inexact)
        and np.asarray(x).dtype.kind in "fc"
    )


def _noise(rng, like):
    like = np.asarray(like)
    parts = rng.uniform(-1, 1, (2, *like.shape))
    return parts[0] + 1j * parts[1] if like.dtype.kind == "c" else parts[0]


def _smooth(rng, x):
    """In double precision, finite, and with no ties."""
    moved = np.clip(np.nan_to_num(np.real(x)), -6, 6) + 0.3 * _noise(rng, x)
    return np.array(moved, order="K") if isinstance(x, np.ndarray) else moved.item()


def _of_floats(function, args):
    """The function of the floating-point arguments, which also returns what became of them."""
    chosen = [k for k, x in enumerate(args) if _is_float(x)]
    others = [k for k in range(len(args)) if k not in chosen]
    order = tuple((chosen + others).index(k) for k in range(len(args)))
    fixed = tuple(copy.deepcopy(args[k]) for k in others)

    def of_floats(*floats):
        everything = floats + fixed
        return function(*[everything[k] for k in order]) + floats

    return of_floats


def _flat(values, like=None):
    pairs = zip(values, like or values, strict=True)
    return np.concatenate([np.ravel(x).astype(complex) for x, y in pairs if _is_float(y)])


def judge(case, calls=2):
    """`checked` against differences, `consistent` between the modes alone, or why it is skipped."""
    function, found = case.function(), []
    for call in case.calls[:calls]:
        with np.errstate(all="ignore"):
            found.append(_judge_call(function, case.arguments(call)))
    return min(found, key=lambda verdict: verdict != "checked")


def _judge_call(function, args):
    rng = np.random.default_rng(0)
    point = [_smooth(rng, x) for x in args if _is_float(x)]
    direction = [_noise(rng, x) for x in point]

    def run(step):
        moved = [x + step * d for x, d in zip(point, direction, strict=True)]
        pairs = zip(moved, point, strict=True)
        return _of_floats(function, args)(
            *(type(x)(y) if np.isscalar(x) else np.array(y) for y, x in pairs)
        )

    try:
        value, *others = (run(k * _STEP) for k in (0, 1, -1))
        centre, above, below = (_flat(x) for x in (value, *others))
        rising, falling = (above - centre) / _STEP, (centre - below) / _STEP
    except Exception:
        return "raises"
    if not point or not np.isfinite(centre).all() or np.abs(centre).max(initial=0) > 1e12:
        return "not finite"
    weights = tuple(_noise(rng, x) if _is_float(x) else None for x in value)
    try:
        result, tangents = nf.jvp(_of_floats(function, args), point, direction)
        gradient = nf.vjp(_of_floats(function, args), *point)[1](weights)
    except (nf.UncompilableError, OnlyInPython) as error:
        return f"refused: {error.problems[0].reason if hasattr(error, 'problems') else error}"
    tangent = _flat(tangents, value)
    scale = 1 + np.abs(centre).max(initial=0) + np.abs(rising).max(initial=0)
    if not np.allclose(_flat(result, value), centre, 1e-6, 1e-9 * scale):
        return "inexact"
    is_smooth = np.allclose(rising, falling, 1e-3, 1e-7 * scale)
    is_smooth &= all(np.asarray(x).dtype.char not in "efF" for x in value)
    if is_smooth:
        np.testing.assert_allclose(tangent, (rising + falling) / 2, 1e-4, 1e-6 * scale)
    if is_smooth or np.isfinite(tangent).all() and np.isfinite(_flat(gradient)).all():
        forward, reverse = _flat(weights, value) @ tangent, _flat(gradient) @ _flat(direction)
        size = scale + np.abs(tangent).sum()
        np.testing.assert_allclose(
            reverse.real, forward.real, 0, (1e-9 if is_smooth else 1e-3) * size
        )
    return "checked" if is_smooth else "consistent"
