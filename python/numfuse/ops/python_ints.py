"""Python's integer arithmetic on index expressions. What may pass 64 bits restarts in Python."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import INT64_MAX, INT64_MIN, Apply, Index, Symbol
from numfuse.hlo.ir import INT64, Value
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.values import FLOAT64, UINT64

EXACT_IN_FLOAT = 2**53
# Atoms in one expression, nested ones included. Proofs slow down sharply past this (an estimate).
_MAX_ATOMS = 24
# Bounds on parameters that are worth an entry guard, because two or three of them then multiply.
_MODEST_BOUNDS = (2**30, 2**20)
_TOO_BIG = "a Python int needs more than 64 bits"


def check_like(ok: Value, sample: Callable[[], Any]) -> None:
    """Unless `ok`, raises what `sample` does: the wording differs between Python versions."""
    try:
        sample()
    except (ArithmeticError, ValueError) as error:
        builder().check(ok, type(error), str(error))


def within(e: Index, limit: int = INT64_MAX) -> bool:
    low, high = algebra.interval(e)
    return -limit - 1 <= low and high <= limit


def value_of(e: Index) -> Value:
    if isinstance(e, int) and not within(e):
        raise Unsupported(_TOO_BIG)
    return builder().index(e)


def _size(e: Index) -> int:
    return sum(1 + _size(a.a) + _size(a.b) if isinstance(a, Apply) else 1 for a in algebra.atoms(e))


def is_simple(e: Index) -> bool:
    """Whether `e` may serve as a bound. Long chains of bounds make proofs exponentially slow."""
    pending = [e]
    for _ in range(2 * _MAX_ATOMS):
        for atom in algebra.atoms(pending.pop()):
            if isinstance(atom, Apply):
                pending += [atom.a, atom.b]
            elif isinstance(atom, Symbol):
                pending += [atom.low, atom.high]
        if not pending:
            return True
    return False


def _tame(e: Index) -> Index:
    """`e`, or a symbol that stands for it once it has grown large."""
    if _size(e) <= _MAX_ATOMS:
        return e
    x = value_of(e)
    op = builder().emit("assume", [x], [x.type], {"bounds": algebra.interval(e)})
    return op.result.symbol.expr


def _bounded(x: Value, low: int, high: int) -> Index:
    return builder().assume(x, max(low, INT64_MIN), min(high, INT64_MAX))


def _fits(e: Index) -> bool:
    """Whether `e` fits in 64 bits, if need be under guards that the parameters are modest."""
    b = builder()
    if within(e):
        return True
    examples = {s: b.example(s.expr) for s in algebra.symbols(e)}
    for bound in _MODEST_BOUNDS:
        for symbol, example in examples.items():
            if example is not None and abs(example) <= bound and not within(e):
                b.guard(bound - symbol.expr)
                b.guard(bound + symbol.expr)
        if within(e) or not all(within(s.expr, bound) for s in examples):
            break
    return within(e)


def _checked(name: str, exact: Index, x: Index, y: Index) -> Index:
    if _fits(exact):
        return _tame(exact)
    b, operands = builder(), (value_of(x), value_of(y))
    overflows = b.elementwise(f"{name}_overflows", *operands)
    b.check(b.elementwise("bit_not", overflows), None, _TOO_BIG)
    return _bounded(b.elementwise(name, *operands), *algebra.interval(exact))


def add(x: Index, y: Index) -> Index:
    return _checked("add", x + y, x, y)


def subtract(x: Index, y: Index) -> Index:
    return _checked("subtract", x - y, x, y)


def multiply(x: Index, y: Index) -> Index:
    return _checked("multiply", x * y, x, y)


def absolute(x: Index) -> Index:
    if algebra.nonnegative(x):
        return x
    result = algebra.maximum(x, subtract(0, x))
    return algebra.maximum(_tame(result), 0)


def compare(name: str, x: Index, y: Index) -> Value:
    """One of the comparing primitives. A constant may be of any size."""
    if any(isinstance(e, int) and not within(e) for e in (x, y)):
        function = {"less": operator.lt, "less_equal": operator.le, "equal": operator.eq}
        sides = [e if isinstance(e, int) else 0 for e in (x, y)]
        return builder().constant(function.get(name, operator.ne)(*sides))
    return builder().elementwise(name, value_of(x), value_of(y))


def _nonzero(y: Index, function: Callable[[int, int], Any]) -> None:
    check_like(compare("not_equal", y, 0), lambda: function(1, 0))


def divide_with_remainder(x: Index, y: Index, function: Callable[..., Any]) -> tuple[Index, Index]:
    """`divmod(x, y)`. A zero divisor raises as it does in `function`."""
    b = builder()
    if isinstance(x, int) and not isinstance(y, int):
        value_of(x)  # Refuses a constant that is too large.
    if within(y) and b.decide(y - 1):
        return _tame(algebra.floor_divide(x, y)), _tame(algebra.modulo(x, y))
    _nonzero(y, function)
    if algebra.nonnegative(y):
        value_of(y)  # Refuses a constant that is too large.
        y = algebra.maximum(y, 1)
        return _tame(algebra.floor_divide(x, y)), _tame(algebra.modulo(x, y))
    wraps = b.elementwise("bit_and", compare("equal", x, INT64_MIN), compare("equal", y, -1))
    b.check(b.elementwise("bit_not", wraps), None, _TOO_BIG)
    top, bottom = value_of(x), value_of(y)
    rest = b.elementwise("remainder", top, bottom)
    opposed = b.elementwise("less", b.elementwise("bit_xor", rest, bottom), value_of(0))
    step = b.elementwise("bit_and", opposed, b.elementwise("not_equal", rest, value_of(0)))
    quotient = b.elementwise("quotient", top, bottom)
    quotient = b.elementwise("subtract", quotient, b.convert(step, top.dtype))
    rest = b.elementwise("select", step, b.elementwise("add", rest, bottom), rest)
    reach, (low, high) = max(map(abs, algebra.interval(x))), algebra.interval(y)
    return _bounded(quotient, -reach, reach), _bounded(rest, min(low, 0), max(high, 0))


def to_float(x: Index) -> Value:
    b = builder()
    if isinstance(x, int):
        return b.constant(float(x))
    return b.elementwise("convert", b.index(x), dtype=FLOAT64, quiet=True)


def true_divide(x: Index, y: Index) -> Value:
    """The correctly rounded quotient."""
    b = builder()
    _nonzero(y, operator.truediv)
    rough = b.elementwise("divide", to_float(x), to_float(y), quiet=True)
    exact = b.constant(True)
    for e in (x, y):
        for low, high in ((-EXACT_IN_FLOAT, e), (e, EXACT_IN_FLOAT)):
            exact = b.elementwise("bit_and", exact, compare("less_equal", low, high))
    if within(x, EXACT_IN_FLOAT) and within(y, EXACT_IN_FLOAT):
        return rough
    return b.branch(exact, lambda: [rough], lambda: [_long_division(x, y, rough)])[0]


def _long_division(x: Index, y: Index, sign: Value) -> Value:
    """Finds 55 bits of the quotient, the last of them sticky, so that it is rounded only once."""
    b = builder()
    do = b.elementwise
    top, bottom = (b.convert(do("abs", value_of(e)), UINT64) for e in (x, y))

    def next_bit(_: Index, quotient: Value, rest: Value, scale: Value) -> list[Value]:
        doubled = do("add", rest, rest)
        bit = b.convert(do("less_equal", bottom, doubled), UINT64)
        updated = (
            do("add", do("add", quotient, quotient), bit),
            do("subtract", doubled, do("multiply", bit, bottom)),
            do("multiply", scale, b.constant(0.5)),
        )
        short = do("less", quotient, b.constant(2**55, UINT64))
        pairs = zip(updated, (quotient, rest, scale), strict=True)
        return [do("select", short, new, old) for new, old in pairs]

    start = do("quotient", top, bottom), do("remainder", top, bottom), b.constant(1.0)
    quotient, rest, scale = b.repeat(55 + 64, next_bit, *start)
    sticky = b.convert(do("not_equal", rest, b.constant(0, UINT64)), UINT64)
    rounded = b.convert(do("bit_or", quotient, sticky), FLOAT64)
    return do("copysign", do("multiply", rounded, scale), sign)


def power(x: Index, y: Index) -> Index:
    """`x ** y`, where `y` is not negative."""
    b = builder()
    if isinstance(y, int):
        if y <= 1:
            return x if y else 1
        half = power(x, y // 2)
        return multiply(multiply(half, half), x if y % 2 else 1)
    if x == -1:
        return 1 - 2 * algebra.modulo(y, 2)
    if x == 2:
        return shift_left(1, y)

    def next_bit(k: Index, result: Value) -> list[Value]:
        bit = b.elementwise("shift_right", value_of(y), value_of(62 - k))
        odd = compare("equal", b.as_index(b.elementwise("bit_and", bit, value_of(1))), 1)
        factor = b.elementwise("select", odd, value_of(x), value_of(1))
        square = multiply(b.as_index(result), b.as_index(result))
        return [value_of(multiply(square, b.as_index(factor)))]

    return b.as_index(b.repeat(63, next_bit, value_of(1))[0])


def _shift_count(y: Index) -> Value:
    check_like(compare("less_equal", 0, y), lambda: 1 << -1)
    return value_of(y)


def shift_left(x: Index, y: Index) -> Index:
    if isinstance(y, int) and 0 <= y < 63:
        return multiply(x, 1 << y)
    b, count = builder(), _shift_count(y)
    if not b.decide(62 - y):
        b.check(compare("less", y, 63), None, _TOO_BIG)
    factor = b.elementwise("shift_left", value_of(1), count)
    return multiply(x, b.assume(factor, 1, 1 << min(max(algebra.interval(y)[1], 0), 62)))


def shift_right(x: Index, y: Index) -> Index:
    if isinstance(y, int) and 0 <= y < 63:
        return _tame(algebra.floor_divide(x, 1 << y))
    low, high = algebra.interval(x)
    shifted = builder().elementwise("shift_right", value_of(x), _shift_count(y))
    return _bounded(shifted, min(low, 0), max(high, 0))


def bitwise(name: str, x: Index, y: Index) -> Index:
    result = builder().elementwise(name, value_of(x), value_of(y))
    ranges = [algebra.interval(e) for e in (x, y)]
    masks = [high for low, high in ranges if low >= 0]
    if name == "bit_and" and masks:
        return _bounded(result, 0, min(masks))
    reach = 1 << max(end.bit_length() for ends in ranges for end in ends)
    return _bounded(result, 0 if len(masks) == 2 else -reach, reach - 1)


def from_float(x: Value) -> Index:
    """`int(x)`, for a float64."""
    b = builder()
    size = b.elementwise("abs", x)
    check_like(b.elementwise("equal", x, x), lambda: int(np.nan))
    check_like(b.elementwise("less", size, b.constant(np.inf)), lambda: int(np.inf))
    # One bit is left spare, so that adding an offset to the result needs no further check.
    b.check(b.elementwise("less", size, b.constant(2.0**62)), None, _TOO_BIG)
    whole = b.elementwise("convert", x, dtype=INT64)
    return _bounded(whole, -(2**62), 2**62)
