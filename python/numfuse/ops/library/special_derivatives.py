"""The partial derivatives of SciPy's ufuncs, in the form of `ops.derivatives`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from numfuse.hlo.terms import Term
from numfuse.ops.derivatives import (
    SPECIAL_ROWS,
    UFUNC_ROWS,
    Row,
    apply,
    special_ufunc,
)

_ERF_SLOPE = 2 / math.sqrt(math.pi)
_LOG_ROOT_TAU = math.log(math.tau) / 2
# Of an elliptic integral. Here four terms of a series and the closed form both err by about 1e-12.
_SMALL_PARAMETER = 1e-3


def _at(name: str, *terms: Any) -> Term:
    return apply(special_ufunc(name), *terms)


def _exp(x: Term) -> Term:
    return apply(np.exp, x)


def _log(x: Term) -> Term:
    return apply(np.log, x)


def _log_density(x: Term) -> Term:
    return -0.5 * x * x - _LOG_ROOT_TAU


def _over(x: Term, y: Term) -> Term:
    """`x / y`, where a zero `x` wins over a zero `y`."""
    return x / (x.eq(0) & y.eq(0)).where(1, y)


def _gamma_density(a: Term, x: Term) -> Term:
    return _exp(_at("xlogy", a - 1, x) - x - _at("gammaln", a))


def _beta_density(y: Term, a: Term, b: Term, x: Term) -> Term:
    return _exp(_at("xlogy", a - 1, x) + _at("xlog1py", b - 1, -x) - _at("betaln", a, b))


def _bessel(name: str, below: float, above: float) -> Row:
    """By the recurrence over the order, whose own derivative has no closed form."""
    return None, lambda y, n, x: below * _at(name, n - 1, x) + above * _at(name, n + 1, x)


def _first_order(zeroth: str, sign: int = 1) -> Callable[..., Term]:
    return lambda y, x: sign * _at(zeroth, x) - y / x


def _regular_first_order(name: str, sign: int) -> Row:
    return (lambda y, x: 0.5 * (_at(name, 0, x) + sign * _at(name, 2, x)),)


def _exprel(y: Term, x: Term) -> Term:
    series = 0.5 + x * (1 / 3 + x * (1 / 8 + x * (1 / 30 + x / 144)))
    return (abs(x) < 1e-2).where(series, (_exp(x) - y) / x)


def _log_ndtr(y: Term, x: Term) -> Term:
    """In the lower tail, the logarithms of the density and of `ndtr` would cancel."""
    is_low = x.real < 0
    tail = math.sqrt(2 / math.pi) / _at("erfcx", is_low.where(x, 0) * -math.sqrt(0.5))
    return is_low.where(tail, _exp(_log_density(x) - y))


def _times_psi(y: Term, x: Term, envelope: Term) -> Term:
    """`y * psi(x)`, where `y` is `envelope * sin(pi * x) / pi`, and so zero at the poles."""
    is_pole = y.eq(0) & (x.real <= 0)
    product = y * _at("psi", is_pole.where(1 - x, x))
    return is_pole.where(product - envelope * apply(np.cos, math.pi * x), product)


def _by_binomial_side(y: Term, n: Term, k: Term) -> Term:
    return _times_psi(y, k + 1, _at("beta", n + 1, -k))


def _ellipk(y: Term, m: Term) -> Term:
    series = math.pi / 8 * (1 + m * (9 / 8 + m * (75 / 64 + m * (1225 / 1024))))
    return (abs(m) < _SMALL_PARAMETER).where(series, (_at("ellipe", m) / (1 - m) - y) / (2 * m))


def _ellipe(y: Term, m: Term) -> Term:
    series = -math.pi / 8 * (1 + m * (3 / 8 + m * (15 / 64 + m * (175 / 1024))))
    return (abs(m) < _SMALL_PARAMETER).where(series, (y - _at("ellipk", m)) / (2 * m))


def _by_beta(y: Term, a: Term, b: Term) -> Term:
    return _at("psi", a) - _at("psi", a + b)


def _huber_by_limit(y: Term, delta: Term, r: Term) -> Term:
    return apply(np.maximum, abs(r) - delta, 0)


def _boxcox_by_power(y: Term, x: Term, power: Term) -> Term:
    logarithm = _log(x)
    scaled = power * logarithm
    return logarithm * logarithm * _exprel(_at("exprel", scaled), scaled)


SPECIAL_ROWS.update(
    cbrt=UFUNC_ROWS[np.cbrt],
    exp2=UFUNC_ROWS[np.exp2],
    expm1=UFUNC_ROWS[np.expm1],
    log1p=UFUNC_ROWS[np.log1p],
    exp10=(lambda y, x: y * math.log(10),),
    exprel=(_exprel,),
    cosm1=UFUNC_ROWS[np.cos],
    erf=(lambda y, x: _ERF_SLOPE * _exp(-(x * x)),),
    erfc=(lambda y, x: -_ERF_SLOPE * _exp(-(x * x)),),
    erfcx=(lambda y, x: 2 * x * y - _ERF_SLOPE,),
    erfi=(lambda y, x: _ERF_SLOPE * _exp(x * x),),
    erfinv=(lambda y, x: _exp(y * y) / _ERF_SLOPE,),
    erfcinv=(lambda y, x: _exp(y * y) / -_ERF_SLOPE,),
    dawsn=(lambda y, x: 1 - 2 * x * y,),
    wofz=(lambda y, z: 1j * _ERF_SLOPE - 2 * z * y,),
    ndtr=(lambda y, x: _exp(_log_density(x)),),
    log_ndtr=(_log_ndtr,),
    ndtri=(lambda y, x: _exp(-_log_density(y)),),
    expit=(lambda y, x: y * (1 - y),),
    log_expit=(lambda y, x: _at("expit", -x),),
    logit=(lambda y, x: 1 / (x * (1 - x)),),
    gamma=(lambda y, x: y * _at("psi", x),),
    rgamma=(lambda y, x: -_times_psi(y, x, _at("gamma", 1 - x)),),
    gammaln=(lambda y, x: _at("psi", x),),
    loggamma=(lambda y, x: _at("psi", x),),
    gammasgn=(),
    psi=(lambda y, x: _at("_zeta", 2, x),),
    _zeta=(None, lambda y, s, q: -s * _at("_zeta", s + 1, q)),
    gammainc=(None, lambda y, a, x: _gamma_density(a, x)),
    gammaincc=(None, lambda y, a, x: -_gamma_density(a, x)),
    betaln=(_by_beta, lambda y, a, b: _by_beta(y, b, a)),
    beta=(lambda y, a, b: y * _by_beta(y, a, b), lambda y, a, b: y * _by_beta(y, b, a)),
    betainc=(None, None, _beta_density),
    binom=(
        lambda y, n, k: y * _at("psi", n + 1) - _by_binomial_side(y, n, n - k),
        lambda y, n, k: _by_binomial_side(y, n, n - k) - _by_binomial_side(y, n, k),
    ),
    xlogy=(lambda y, a, b: _log(b), lambda y, a, b: _over(a, b)),
    xlog1py=(lambda y, a, b: apply(np.log1p, b), lambda y, a, b: _over(a, 1 + b)),
    entr=(lambda y, x: -1 - _log(x),),
    rel_entr=(lambda y, a, b: 1 + _log(a / b), lambda y, a, b: -_over(a, b)),
    kl_div=(lambda y, a, b: _log(a / b), lambda y, a, b: 1 - _over(a, b)),
    huber=(_huber_by_limit, lambda y, d, r: apply(np.minimum, apply(np.maximum, r, -d), d)),
    boxcox=(lambda y, x, power: apply(np.power, x, power - 1), _boxcox_by_power),
    exp1=(lambda y, x: -_exp(-x) / x,),
    expi=(lambda y, x: _exp(x) / x,),
    ellipk=(_ellipk,),
    ellipe=(_ellipe,),
    j0=(lambda y, x: -_at("j1", x),),
    y0=(lambda y, x: -_at("y1", x),),
    i0=(lambda y, x: _at("i1", x),),
    k0=(lambda y, x: -_at("k1", x),),
    j1=_regular_first_order("jv", -1),
    i1=_regular_first_order("iv", 1),
    y1=(_first_order("y0"),),
    k1=(_first_order("k0", -1),),
    i0e=(lambda y, x: _at("i1e", x) - apply(np.sign, x) * y,),
    i1e=(lambda y, x: 0.5 * (_at("i0e", x) + _at("ive", 2, x)) - apply(np.sign, x) * y,),
    k0e=(lambda y, x: y - _at("k1e", x),),
    k1e=(lambda y, x: y - _at("k0e", x) - y / x,),
    jv=_bessel("jv", 0.5, -0.5),
    yv=_bessel("yv", 0.5, -0.5),
    iv=_bessel("iv", 0.5, 0.5),
    kv=_bessel("kv", -0.5, -0.5),
)
