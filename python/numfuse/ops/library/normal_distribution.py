"""`scipy.stats.norm`, which option prices and tests of significance lean on."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

from numfuse.ops.array import Tensor, array_or_scalar
from numfuse.ops.conversion import tensor
from numfuse.ops.library.control import require_all
from numfuse.ops.library.special import ufunc_named
from numfuse.ops.registry import checked, wraps, xp
from numfuse.ops.tracing import Traced, TracedNumber, Unsupported
from numfuse.ops.values import FLOAT64

_ROOT_OF_TAU = math.sqrt(math.tau)
_INVALID = "the arguments of a distribution are invalid"


# Each takes the standard score and the scale.
_OF_SCORE: dict[str, Callable[[Any, Any], Any]] = {
    "pdf": lambda z, scale: xp.exp(-(z * z) / 2.0) / _ROOT_OF_TAU / scale,
    "logpdf": lambda z, scale: -(z * z) / 2.0 - math.log(_ROOT_OF_TAU) - xp.log(scale),
    "cdf": lambda z, scale: ufunc_named("ndtr")(z),
    "sf": lambda z, scale: ufunc_named("ndtr")(-z),
}
# The sign with which each uses the quantile of the standard distribution.
_OF_PROBABILITY = {"ppf": 1.0, "isf": -1.0}
METHODS = [*_OF_SCORE, *_OF_PROBABILITY]


def _real(obj: Any) -> Tensor:
    x = tensor(obj)
    if x.dtype != FLOAT64 and x.dtype.kind != "i":
        raise Unsupported("scipy.stats.norm compiles for float64 and signed integers")
    return x


def _evaluate(name: str, x: Any, /, loc: Any = 0, scale: Any = 1) -> Tensor:
    point, centre, width = map(_real, (x, loc, scale))
    require_all((width > 0) & xp.isfinite(width) & xp.isfinite(centre), None, _INVALID)
    if name in _OF_SCORE:
        result = _OF_SCORE[name](xp.subtract(point, centre) / width, width)
    else:
        result = ufunc_named("ndtri")(point * 1.0) * _OF_PROBABILITY[name] * width + centre
    return array_or_scalar(result.read())


class _Normal(Traced):
    _type: type

    @property
    def python_type(self) -> type:
        return self._type

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in METHODS:
            raise Unsupported(f"of scipy.stats.norm, only these compile: {', '.join(METHODS)}")
        return checked(f"norm.{name}", functools.partial(_evaluate, name))


class _Frozen(_Normal):
    """`norm(loc, scale)`."""

    def __init__(self, loc: Any, scale: Any) -> None:
        self._type = sys.modules["scipy.stats._distn_infrastructure"].rv_continuous_frozen
        self._parameters = loc, scale

    def _held(self) -> tuple[Any, ...]:
        return self._parameters

    def __getattr__(self, name: str) -> Any:
        method = super().__getattr__(name)
        return lambda x, /: method(x, *self._parameters)


class _Family(_Normal):
    def __init__(self, obj: Any, read: Any) -> None:
        self._type = type(obj)

    def __call__(self, loc: Any = 0, scale: Any = 1) -> _Frozen:
        if not all(isinstance(x, Tensor | TracedNumber | int | float) for x in (loc, scale)):
            raise Unsupported("scipy.stats.norm compiles with numbers or arrays as parameters")
        return _Frozen(loc, scale)


wraps("scipy.stats._continuous_distns.norm_gen")(_Family)
