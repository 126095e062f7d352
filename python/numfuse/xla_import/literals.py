"""Reads the values of constants."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from numfuse.xla_import.errors import Invalid, quoted, require
from numfuse.xla_import.scanner import Scanner
from numfuse.xla_import.shapes import ArrayShape, ElementType, Shape

_NUMBER = r"[^\s,{}()]++(?:\(0x[0-9a-fA-F]{1,16}\))?+"
_NUMBERS = re.compile(_NUMBER)
_PAIRS = re.compile(rf"\(\s*+{_NUMBER}\s*+,\s*+{_NUMBER}\s*+\)")
_SCALAR = re.compile(f"{_PAIRS.pattern}|{_NUMBER}")
_FILLER = re.compile(r"[\s,]++")
_PAYLOAD = re.compile(r"(-?nan)\((0x[0-9a-fA-F]+)\)")
_TRUTHS = {"true": True, "false": False, "1": True, "0": False}
_ELIDED = (
    "this constant was elided as {...}, so its values are not in the text; print the module with "
    "large constants (--xla_dump_large_constants, or print_large_constants in HloPrintOptions), "
    "or pass the array as an argument"
)


def read_literal(scanner: Scanner, shape: Shape) -> Any:
    """An array in its carrier, or nested tuples of them."""
    if not isinstance(shape, ArrayShape):
        scanner.expect("(", "to open a tuple constant")
        parts = []
        for k, part in enumerate(shape):
            if k:
                scanner.expect(",", "before the next part of a tuple constant")
            if isinstance(part, ArrayShape) and scanner.peek() != "(" and scanner.at_shape():
                scanner.shape()
            parts.append(read_literal(scanner, part))
        scanner.expect(")", "to close a tuple constant")
        return tuple(parts)
    is_braced, start = scanner.peek() == "{", scanner.at
    if shape.dims and not is_braced:
        raise scanner.unexpected(f"'{{' to open a constant of shape {shape}")
    text = scanner.brackets() if is_braced else scanner.need(_SCALAR, "a number")[0]
    try:
        return _array(text, shape)
    except Invalid as error:
        raise scanner.source.error(start, str(error)) from None


def _array(text: str, shape: ArrayShape) -> np.ndarray[Any, Any]:
    require("..." not in text, _ELIDED)
    is_complex, size = shape.type.kind == "c", math.prod(shape.dims)
    outline, count = (_PAIRS if is_complex else _NUMBERS).subn("x", text)
    if count != size:
        what = "(real, imaginary) pairs" if is_complex else "numbers"
        raise Invalid(f"a constant of shape {shape} needs {size} {what}, but {count} are given")
    outline, expected, words = _FILLER.sub("", outline), "x", _NUMBERS.findall(text)
    for n in reversed(shape.dims):
        if len(expected) * n > len(outline):
            expected = ""
            break
        expected = f"{{{expected * n}}}"
    if outline != expected and not (size == 0 and outline == "{}"):
        raise Invalid(f"the braces of this constant do not fit the shape {shape}")
    require(len(words) == size * (1 + is_complex), "this constant is malformed")
    return _numbers(words, shape.type.part).view(shape.type.carrier).reshape(shape.dims)


def _numbers(words: list[str], kind: ElementType) -> np.ndarray[Any, Any]:
    values: list[Any] = []
    payloads = {}
    read: Any = {"b": _TRUTHS.__getitem__, "f": float}.get(kind.kind, int)
    for word in words:
        try:
            values.append(read(word))
        except (ValueError, KeyError):
            if kind.kind != "f" or not (nan := _PAYLOAD.fullmatch(word)):
                raise Invalid(f"{quoted(word)} is not a value of type {kind}") from None
            payloads[len(values)] = int(nan[2], 16)
            values.append(float(nan[1]))
    if kind.kind != "f":
        low, high = kind.limits
        for extreme in min(values, default=0), max(values, default=0):
            if not low <= extreme <= high:
                raise Invalid(f"{quoted(str(extreme))} is outside the range of {kind}")
        return np.array(values, kind.carrier)
    with np.errstate(all="ignore"):
        array = kind.to_carrier(np.array(values, np.float64).astype(kind.dtype))
    bits, mantissa = array.view(f"u{array.itemsize}"), 2**kind.finfo.nmant - 1
    for k, payload in payloads.items():
        require(0 < payload <= mantissa, f"a NaN of type {kind} has no payload {payload:#x}")
        bits[k] = int(bits[k]) & ~mantissa | payload
    return array
