"""LLVM code for the primitives of HLO. A number is a tuple of parts: two if complex, else one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from numfuse.backends.llvm_builder import Function, Type, Value
from numfuse.backends.x86 import select_by_comparison
from numfuse.hlo.ir import DType

Number: TypeAlias = tuple[Value, ...]
_F32_INFINITY = 0x7F800000


def element_of(dtype: DType) -> str:
    """The LLVM type of one part, in registers. float16 is carried as its bits."""
    if dtype.kind == "b":
        return "i1"
    if dtype.kind in "iu" or dtype == np.float16:
        return f"i{8 * dtype.itemsize}"
    return "float" if dtype.char in "fF" else "double"


def constant(f: Function, value: Any) -> Number:
    parts = (value.real, value.imag) if value.dtype.kind == "c" else (value,)
    raw = value.dtype == np.float16
    kind = Type(element_of(value.dtype))
    return tuple(f.constant(kind, (p.view(np.uint16) if raw else p).item()) for p in parts)


def emit(name: str, source: DType, result: DType, args: Sequence[Number]) -> Number:
    """The primitive on numbers whose last has dtype `source`."""
    if name == "select":
        return tuple(args[0][0].select(a, b) for a, b in zip(args[1], args[2], strict=True))
    if name == "convert":
        return _convert(args[0], source, result)
    if name == "complex":
        return args[0] + args[1]
    if name in ("real", "imag"):
        return (args[0][name == "imag"],)
    if name.startswith("signal_"):
        _signal(name, args[0][0])
        return args[1]
    if name == "bitcast":
        return (args[0][0].cast("bitcast", element_of(result)),)
    if name == "multiply" and source.kind == "c":
        (a, b), (c, d) = args
        return a.function.multiply_add(a, c, -(b * d)), a.function.multiply_add(a, d, b * c)
    code = _BY_KIND[source.kind].get(name) or _ANY_KIND[name]
    return tuple(code(*parts) for parts in zip(*args, strict=True))


def multiply_add(a: Number, b: Number, total: Number) -> Number:
    """`total + a * b`, fused where the target can."""
    fma = a[0].function.multiply_add
    if len(a) == 1:
        return (fma(a[0], b[0], total[0]),)
    real = fma(a[0], b[0], fma(-a[1], b[1], total[0]))
    return real, fma(a[0], b[1], fma(a[1], b[0], total[1]))


def _signal(name: str, condition: Value) -> None:
    f = condition.function
    top, bottom = {"divide": (1.0, 0.0), "overflow": (1e308, 1e-308), "invalid": (0.0, 0.0)}[
        name.removeprefix("signal_")
    ]
    with f.when(condition.any(), likely=False):
        # Volatile accesses keep LLVM from folding or dropping the division.
        slot, double = f.slot("double", align=8), Type("double")
        f.line(f"store volatile {f.constant(double, bottom)}, {slot}")
        quotient = top / f.emit(double, f"load volatile double, {slot}")
        f.line(f"store volatile {quotient}, {slot}")


def _convert(x: Number, source: DType, result: DType) -> Number:
    if result.kind == "c":
        part = np.finfo(result).dtype
        origin = np.finfo(source).dtype if source.kind == "c" else source
        parts = tuple(_convert_real(p, origin, part) for p in x)
        return parts if len(parts) == 2 else (parts[0], parts[0].like(0.0))
    return (_convert_real(x[0], source, result),)


def _convert_real(x: Value, source: DType, result: DType) -> Value:
    element = element_of(result)
    if source == result:
        return x
    if source == np.float16:
        return _convert_real(_from_half(x), np.dtype(np.float32), result)
    if result == np.float16:
        wide = x if source.kind == "f" else _convert_real(x, source, np.dtype(np.float32))
        return _to_half(wide)
    if result.kind == "b":
        return x.ne(0)
    if source.kind == "b":
        return x.select(x.function.constant(Type(element), 1), 0)
    if source.kind in "iu":
        signed = source.kind == "i"
        if result.kind == "f":
            if x.type.bits < 32:
                x, signed = x.cast("sext" if signed else "zext", "i32"), True
            if signed and x.type.bits == 64 and x.has_wide_masks:
                narrow = x.cast("trunc", "i32")
                wide = (x + 2**31).binary("lshr", 32).ne(0)
                return _unless(
                    wide, narrow.cast("sitofp", element), lambda: x.cast("sitofp", element)
                )
            return x.cast("sitofp" if signed else "uitofp", element)
        narrows = result.itemsize < source.itemsize
        return x.cast("trunc" if narrows else "sext" if signed else "zext", element)
    if result.kind == "f":
        return x.cast("fptrunc" if result.itemsize < source.itemsize else "fpext", element)
    # As C compilers do, narrow integers go through the next signed type that the hardware has.
    through = "i64" if result.itemsize == 8 or result == np.uint32 else "i32"
    if result == np.int64 and x.has_wide_masks:
        fits = abs(x) < 2.0**31
        narrow = fits.select(x, 0.0).cast("fptosi", "i32").cast("sext", "i64")
        whole = _unless(~fits, narrow, lambda: x.cast("fptosi", "i64"))
    else:
        whole = x.cast("fptoui" if result == np.uint64 else "fptosi", through)
    return x.function.emit(whole.type, f"freeze {whole}").cast("trunc", element)


def _unless(rare: Value, usual: Value, general: Callable[[], Value]) -> Value:
    """Before AVX-512 only 32-bit lanes convert at once, which is enough for most numbers."""
    f, slot = usual.function, usual.function.slot(usual.type)
    f.store(usual, slot)
    with f.when(rare.any(), likely=False):
        f.store(general(), slot)
    return f.load(usual.type, slot)


def _from_half(bits: Value) -> Value:
    wide = bits.cast("zext", "i32")
    magnitude = (wide & 0x7FFF) << 13
    special = magnitude >= (0x1F << 23)
    # Scaling by 2**112 corrects the exponent's bias, and normalises subnormals.
    scaled = (magnitude.cast("bitcast", "float") * 2.0**112).cast("bitcast", "i32")
    unsigned = special.select(magnitude | _F32_INFINITY, scaled)
    return (unsigned | ((wide & 0x8000) << 16)).cast("bitcast", "float")


def _to_half(x: Value) -> Value:
    """Rounds a float or a double once, to nearest even."""
    bits, fraction, bias = (32, 23, 127) if x.type.element == "float" else (64, 52, 1023)
    size, dropped = abs(x), fraction - 10
    raw = size.cast("bitcast", f"i{bits}")
    # Adding this number leaves a subnormal half's bits, rounded, at the bottom of the sum.
    magic = size.like(2.0 ** (fraction - 24))
    is_small = size < 2.0**-14
    small = (is_small.select(size, 0.0) + magic).cast("bitcast", f"i{bits}")
    small = small - magic.cast("bitcast", f"i{bits}")
    rounding = ((raw >> dropped) & 1) + ((1 << (dropped - 1)) - 1)
    normal = (raw - ((bias - 15) << fraction) + rounding) >> dropped
    too_big = size >= 65520.0
    _signal("signal_overflow", too_big & (size < np.inf))
    result = size.ne(size).select(0x7E00, too_big.select(0x7C00, is_small.select(small, normal)))
    sign = x.cast("bitcast", f"i{bits}").binary("lshr", bits - 16) & 0x8000
    return (result | sign).cast("trunc", "i16")


def _intrinsic(name: str) -> Callable[..., Value]:
    return lambda *args: args[0].function.intrinsic(name, *args)


def _float_op(name: str) -> Callable[..., Value]:
    return lambda x: x.function.float_op(name, x)


def _shift(opcode: str) -> Callable[[Value, Value], Value]:
    def shift(x: Value, count: Value) -> Value:
        limited = x.function.intrinsic("umin", count, count.like(x.type.bits - 1))
        if opcode == "shl" and x.type.bits == 32 and x.function.module.target.isa == "SSE4_2":
            # There LLVM multiplies by a converted float, and 2**31 sets the invalid flag.
            first = limited.binary("lshr", 1)
            shifted = x.binary(opcode, first).binary(opcode, limited - first)
        else:
            shifted = x.binary(opcode, limited)
        return shifted if opcode == "ashr" else count.eq(limited).select(shifted, 0)

    return shift


def _overflows(name: str) -> Callable[[Value, Value], Value]:
    def overflows(a: Value, b: Value) -> Value:
        b = a.like(b)
        a, f = a.splat(b.type.lanes), a.function
        pair = Type(f"{{{a.type}, {a.type.of('i1')}}}")
        result = f.call(f"llvm.{name}.with.overflow.{a.type.suffix}", pair, a, b)
        return f.emit(a.type.of("i1"), f"extractvalue {result}, 1")

    return overflows


def _integer_rules(sign: str) -> dict[str, Callable[..., Value]]:
    return {
        "maximum": _intrinsic(f"{sign}max"),
        "minimum": _intrinsic(f"{sign}min"),
        "quotient": lambda a, b: a.binary(f"{sign}div", b),
        "remainder": lambda a, b: a.binary(f"{sign}rem", b),
        "less": lambda a, b: a.compare("", f"{sign}lt", b),
        "less_equal": lambda a, b: a.compare("", f"{sign}le", b),
        "shift_left": _shift("shl"),
        "shift_right": _shift("ashr" if sign == "s" else "lshr"),
        "add_overflows": _overflows(f"{sign}add"),
        "subtract_overflows": _overflows(f"{sign}sub"),
        "multiply_overflows": _overflows(f"{sign}mul"),
    }


def _extremum(keeps_first: str) -> Callable[[Value, Value], Value]:
    def extremum(a: Value, b: Value) -> Value:
        # Two selects compile better than one on the union of two conditions.
        return select_by_comparison("uno", a, a, a, select_by_comparison(keeps_first, a, b, a, b))

    return extremum


_ANY_KIND: dict[str, Callable[..., Value]] = {
    "add": Value.__add__,
    "subtract": Value.__sub__,
    "multiply": Value.__mul__,
    "divide": Value.__truediv__,
    "negate": Value.__neg__,
    "abs": Value.__abs__,
    "bit_and": Value.__and__,
    "bit_or": Value.__or__,
    "bit_xor": Value.__xor__,
    "bit_not": Value.__invert__,
    "equal": Value.eq,
    "not_equal": Value.ne,
    "less": Value.__lt__,
    "less_equal": Value.__le__,
}
_BY_KIND: dict[str, dict[str, Callable[..., Value]]] = {
    "b": _integer_rules("u"),
    "u": _integer_rules("u"),
    "i": _integer_rules("s"),
    "c": {},
    "f": {
        "sqrt": _float_op("sqrt"),
        "floor": _float_op("floor"),
        "ceil": _float_op("ceil"),
        "trunc": _float_op("trunc"),
        "rint": _float_op("roundeven"),
        "copysign": _intrinsic("copysign"),
        "maximum": _extremum("ogt"),
        "minimum": _extremum("olt"),
    },
}
