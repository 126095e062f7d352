"""The distributions of `Generator` and `RandomState`. Each takes its `Source` first."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from numfuse.hlo.algebra import Shape
from numfuse.hlo.ir import INT64, DType
from numfuse.ops.array import Array, Scalar, Tensor, allocate, new_array
from numfuse.ops.conversion import asarray, check_cast, tensor
from numfuse.ops.gradients import derivative_order
from numfuse.ops.library.control import require_all
from numfuse.ops.library.draws import Source, method_named, per_element
from numfuse.ops.python_numbers import from_index
from numfuse.ops.registry import xp
from numfuse.ops.sizes import broadcast_shapes, equal_value, stretch, to_shape
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.values import FLOAT32, FLOAT64, cast, fail, prim, to_dtype

_REQUIRED = inspect.Parameter.empty
# NumPy's limit, which keeps a Poisson draw within int64.
_GREATEST_RATE = 2**63 - 10 * 2**31.5

# What NumPy demands of a parameter, by the words of its complaint.
_RULES: dict[str, Callable[[Any], Any]] = {
    "< 0": lambda x: xp.isnan(x) | ~xp.signbit(x),
    "<= 0": lambda x: ~(x <= 0),
    "is outside [0, 1] or NaN": lambda x: (x >= 0) & (x <= 1),
    "is outside (0, 1] or NaN": lambda x: (x > 0) & (x <= 1),
    "is negative, too large or NaN": lambda x: (x >= 0) & (x <= _GREATEST_RATE),
}


class _Parameter(NamedTuple):
    name: str
    default: Any = _REQUIRED
    rule: str | None = None


_PLACE_AND_SCALE = _Parameter("loc", 0.0), _Parameter("scale", 1.0, "< 0")
# The result's dtype and the parameters of each distribution that is the C function random_<name>.
_ROWS: dict[str, tuple[DType, tuple[_Parameter, ...]]] = {
    "normal": (FLOAT64, _PLACE_AND_SCALE),
    "laplace": (FLOAT64, _PLACE_AND_SCALE),
    "gumbel": (FLOAT64, _PLACE_AND_SCALE),
    "logistic": (FLOAT64, _PLACE_AND_SCALE),
    "lognormal": (FLOAT64, (_Parameter("mean", 0.0), _Parameter("sigma", 1.0, "< 0"))),
    "exponential": (FLOAT64, _PLACE_AND_SCALE[1:]),
    "rayleigh": (FLOAT64, _PLACE_AND_SCALE[1:]),
    "gamma": (FLOAT64, (_Parameter("shape", rule="< 0"), _PLACE_AND_SCALE[1])),
    "standard_gamma": (FLOAT64, (_Parameter("shape", rule="< 0"),)),
    "beta": (FLOAT64, (_Parameter("a", rule="<= 0"), _Parameter("b", rule="<= 0"))),
    "chisquare": (FLOAT64, (_Parameter("df", rule="<= 0"),)),
    "standard_t": (FLOAT64, (_Parameter("df", rule="<= 0"),)),
    "standard_cauchy": (FLOAT64, ()),
    "pareto": (FLOAT64, (_Parameter("a", rule="<= 0"),)),
    "weibull": (FLOAT64, (_Parameter("a", rule="< 0"),)),
    "vonmises": (FLOAT64, (_Parameter("mu"), _Parameter("kappa", rule="< 0"))),
    "power": (FLOAT64, (_Parameter("a", rule="<= 0"),)),
    "wald": (FLOAT64, (_Parameter("mean", rule="<= 0"), _Parameter("scale", rule="<= 0"))),
    "f": (FLOAT64, (_Parameter("dfnum", rule="<= 0"), _Parameter("dfden", rule="<= 0"))),
    "noncentral_chisquare": (
        FLOAT64,
        (_Parameter("df", rule="<= 0"), _Parameter("nonc", rule="< 0")),
    ),
    "poisson": (INT64, (_Parameter("lam", 1.0, "is negative, too large or NaN"),)),
    "geometric": (INT64, (_Parameter("p", rule="is outside (0, 1] or NaN"),)),
}
# Under differentiation: the standard parameters to draw with (None keeps one), and the transform
# that then gives NumPy's numbers as a function of the real ones.
_TRANSFORMS: dict[str, tuple[tuple[float | None, ...], Callable[..., Any]]] = {
    **dict.fromkeys(
        ("normal", "laplace", "gumbel", "logistic"),
        ((0.0, 1.0), lambda z, place, scale: place + scale * z),
    ),
    "exponential": ((1.0,), lambda z, scale: scale * z),
    "rayleigh": ((1.0,), lambda z, scale: scale * z),
    "gamma": ((None, 1.0), lambda z, shape, scale: scale * z),
    "lognormal": ((0.0, 1.0), lambda z, mean, sigma: xp.exp(mean + sigma * xp.log(z))),
}

_LEGACY_ROUTINES = frozenset(
    ("standard_normal", "normal", "lognormal", "exponential")
    + ("standard_gamma", "gamma", "chisquare", "standard_t", "beta")
)
_MAX_INVERTED_MEAN = 30  # Beyond it, RandomState draws binomials in another way.


def _checked(obj: Any, name: str, rule: str | None = None) -> Tensor:
    x = tensor(obj)
    check_cast(x.dtype, FLOAT64, "safe")
    wide: Tensor = x.astype(FLOAT64, copy=False)
    if rule:
        require_all(_RULES[rule](wide), ValueError, f"{name} {rule}")
    return wide


def _shape_for(parameters: Sequence[Tensor], size: Any) -> Shape:
    return broadcast_shapes(*(x.sizes for x in parameters)) if size is None else to_shape(size)


def _delivered(x: Array, size: Any) -> Any:
    """A single draw is a Python number."""
    return x.item() if size is None and not x.ndim else x


def _drawn(
    source: Source, name: str, dtype: DType, values: Sequence[Tensor], size: Any, meaning: Any
) -> Any:
    shape = _shape_for(values, size)
    operands = [per_element(x, FLOAT64, shape) for x in values]
    symbol = f"{'d' if dtype == FLOAT64 else 'l'}{'d' * len(values)}"
    drawn = source.draw(symbol, f"random_{name}", meaning, dtype, shape, operands)
    return _delivered(drawn, size)


def _through_python(
    source: Source, name: str, dtype: DType, values: Sequence[Tensor], size: Any
) -> Array:
    """A call of the method itself, which would make a loop of single draws slower than NumPy."""
    if size is None and not any(x.ndim for x in values):
        raise Unsupported(f"a single RandomState.{name} does not compile; use default_rng()")

    def fill(generator: Any, out: Any, *parameters: Any) -> None:
        out[...] = getattr(generator, name)(*parameters, size=out.shape)

    result = allocate(dtype, _shape_for(values, size))
    source.call_back(name, fill, [result, *map(asarray, values)], [0])
    return result


def _legacy(source: Source, name: str, values: Sequence[Tensor], size: Any) -> Array:
    """The older algorithms that RandomState keeps, and NumPy does not export."""
    if name not in _LEGACY_ROUTINES:
        return _through_python(source, name, _ROWS[name][0], values, size)
    shape = _shape_for(values, size)
    operands = [per_element(x, FLOAT64, shape) for x in values]
    return source.draw(f"legacy_{name}", None, method_named(name), FLOAT64, shape, operands)


def _from_row(name: str) -> Callable[..., Any]:
    dtype, parameters = _ROWS[name]
    everything = (_Parameter("source"), *parameters, _Parameter("size", None))
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature(
        [inspect.Parameter(p.name, kind, default=p.default) for p in everything]
    )

    def distribution(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        source, *given, size = bound.args
        values = [_checked(x, p.name, p.rule) for x, p in zip(given, parameters, strict=True)]
        if derivative_order() and name in _TRANSFORMS:
            standard, transform = _TRANSFORMS[name]
            fixed = [x if s is None else tensor(s) for x, s in zip(values, standard, strict=True)]
            shape = tuple(map(from_index, _shape_for(values, size)))
            base = draw(source, fixed, shape)
            return _delivered(asarray(transform(base, *values)), size)
        return draw(source, values, size)

    def draw(source: Source, values: Sequence[Tensor], size: Any) -> Any:
        if source.is_legacy and name not in ("laplace", "gumbel", "logistic", "poisson"):
            return _delivered(_legacy(source, name, values, size), size)
        return _drawn(source, name, dtype, values, size, method_named(name))

    distribution.__signature__ = signature  # type: ignore[attr-defined]
    return distribution


def _standard(name: str, function: str) -> Callable[..., Any]:
    def standard(source: Source, size: Any = None, dtype: Any = np.float64) -> Any:
        precision = to_dtype(dtype)
        if precision not in (FLOAT32, FLOAT64):
            fail(TypeError(f"Unsupported dtype {precision!r} for {name}"))
        if name == "random" and precision == FLOAT64:
            return random_sample(source, size)
        c_name = f"random_{function}{'_f' * (precision == FLOAT32)}"
        meaning = method_named(name, dtype=precision)
        drawn = source.draw(precision.char, c_name, meaning, precision, _shape_for([], size))
        return _delivered(drawn, size)

    return standard


def _uniform_from_width(generator: Any, start: Any, width: Any, size: Any) -> Any:
    return start + width * generator.random(size)


def uniform(source: Source, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    start, stop = _checked(low, "low"), _checked(high, "high")
    shape = broadcast_shapes(start.sizes, stop.sizes)
    ends = [stretch(x.read(), shape) for x in (stop, start)]
    width = new_array(prim.subtract(*ends, quiet=not shape))
    require_all(xp.isfinite(width), OverflowError, "Range exceeds valid bounds")
    if not source.is_legacy:
        _checked(width, "high - low", "< 0")
    if derivative_order():
        fractions = source.fractions(_shape_for([start, width], size))
        return _delivered(asarray(start + width * fractions), size)
    return _drawn(source, "uniform", FLOAT64, [start, width], size, _uniform_from_width)


def binomial(source: Source, n: Any, p: Any, size: Any = None) -> Any:
    trials, chance = tensor(n), _checked(p, "p", "is outside [0, 1] or NaN")
    if not np.can_cast(trials.dtype, INT64):
        raise Unsupported("a binomial draw compiles with an integer number of trials")
    require_all(trials >= 0, ValueError, "n < 0")
    shape = _shape_for([trials, chance], size)
    operands = [per_element(trials, INT64, shape), per_element(chance, FLOAT64, shape)]
    meaning = method_named("binomial")
    if not source.is_legacy:
        drawn = source.draw("binomial", "random_binomial", meaning, INT64, shape, operands)
        return _delivered(drawn, size)
    result = allocate(INT64, shape)

    def by_inversion() -> None:
        result[...] = source.draw("legacy_binomial", None, meaning, INT64, shape, operands)

    def in_python() -> None:
        result[...] = _through_python(source, "binomial", INT64, [trials, chance], result.shape)

    is_small = xp.all(xp.minimum(chance, 1 - chance) * trials <= _MAX_INVERTED_MEAN)
    builder().branch(is_small.read(), by_inversion, in_python)
    return _delivered(result, size)


def triangular(source: Source, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
    low, peak, high = ends = [_checked(x, "a corner") for x in (left, mode, right)]
    is_wrong = (low > peak) | (peak > high) | (low == high)
    require_all(~is_wrong, ValueError, "left > mode, mode > right or left == right")
    return _drawn(source, "triangular", FLOAT64, ends, size, method_named("triangular"))


def bounded(source: Source, low: Any, high: Any, size: Any, dtype: DType, endpoint: bool) -> Array:
    """Integers from `low` up to `high`."""
    ends = [tensor(x) for x in ((0, low) if high is None else (low, high))]
    if dtype.kind not in "iu" or any(x.ndim or not np.can_cast(x.dtype, INT64) for x in ends):
        raise Unsupported("random integers compile between two integers that fit in int64")
    start, stop = (x.astype(INT64)[()] for x in ends)
    shape, limits = _shape_for([], size), np.iinfo(dtype)
    last = prim.subtract(stop.read(), int(not endpoint))
    is_valid = (start <= stop if endpoint else start < stop) & (start >= limits.min)
    is_valid &= stop <= limits.max + (not endpoint)
    for n in shape:
        is_valid |= Scalar(equal_value(n, 0))
    require_all(is_valid, ValueError, f"low >= high, or a bound does not fit in {dtype}")
    operands = [
        new_array(cast(x, dtype)) for x in (start.read(), prim.subtract(last, start.read()))
    ]

    def meaning(generator: Any, first: Any, span: Any, size: Any) -> Any:
        method = getattr(generator, "randint" if hasattr(generator, "randint") else "integers")
        return method(int(first), int(first) + int(span) % 2**limits.bits + 1, size, dtype)

    function = f"random_bounded_uint{limits.bits}_fill"
    return source.draw(f"bounded_{limits.bits}", function, meaning, dtype, shape, operands)


def _integer_result(drawn: Array, size: Any, dtype: Any) -> Any:
    return drawn if size is not None else drawn.item() if dtype is int else drawn[()]


def integers(
    source: Source,
    low: Any,
    high: Any = None,
    size: Any = None,
    dtype: Any = np.int64,
    endpoint: Any = False,
) -> Any:
    drawn = bounded(source, low, high, size, to_dtype(dtype), bool(endpoint))
    return _integer_result(drawn, size, dtype)


def randint(source: Source, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    return _integer_result(bounded(source, low, high, size, to_dtype(dtype), False), size, dtype)


def random_sample(source: Source, size: Any = None) -> Any:
    return _delivered(source.fractions(_shape_for([], size)), size)


def legacy_standard_normal(source: Source, size: Any = None) -> Any:
    return _delivered(_legacy(source, "standard_normal", [], size), size)


def _vectors(source: Source, name: str, dtype: DType, size: Any, *parameters: Array) -> Array:
    """Draws of vectors that are as long as the last parameter, by a call of the method itself."""

    def fill(generator: Any, out: Any, *given: Any) -> None:
        out[...] = getattr(generator, name)(*(x[()] for x in given), size=out.shape[:-1])

    result = allocate(dtype, (*_shape_for([], size), parameters[-1].sizes[0]))
    source.call_back(name, fill, [result, *parameters], [0])
    return result


def _of_rank(obj: Any, rank: int) -> Array:
    a = asarray(obj)
    if a.ndim != rank:
        raise Unsupported(f"this parameter of a distribution compiles with {rank} dimensions")
    return a


def multivariate_normal(source: Source, mean: Any, cov: Any, size: Any = None) -> Array:
    parameters = _of_rank(mean, 1), _of_rank(cov, 2)
    return _vectors(source, "multivariate_normal", FLOAT64, size, *parameters)


def multinomial(source: Source, n: Any, pvals: Any, size: Any = None) -> Array:
    return _vectors(source, "multinomial", INT64, size, _of_rank(n, 0), _of_rank(pvals, 1))


def dirichlet(source: Source, alpha: Any, size: Any = None) -> Array:
    return _vectors(source, "dirichlet", FLOAT64, size, _of_rank(alpha, 1))


_SHARED: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (uniform, binomial, triangular)},
    **{f.__name__: f for f in (multivariate_normal, multinomial, dirichlet)},
    **{name: _from_row(name) for name in _ROWS},
}
GENERATOR_METHODS: dict[str, Callable[..., Any]] = {
    **_SHARED,
    "random": _standard("random", "standard_uniform"),
    "standard_normal": _standard("standard_normal", "standard_normal"),
    "standard_exponential": _standard("standard_exponential", "standard_exponential"),
    "integers": integers,
}
LEGACY_METHODS: dict[str, Callable[..., Any]] = {
    **_SHARED,
    "random": random_sample,
    "random_sample": random_sample,
    "rand": lambda source, *shape: random_sample(source, shape or None),
    "standard_normal": legacy_standard_normal,
    "randn": lambda source, *shape: legacy_standard_normal(source, shape or None),
    "randint": randint,
}
