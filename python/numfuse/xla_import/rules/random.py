"""Random bits, by the counter-based generators of Salmon and others (2011), laid out as XLA's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.index_maps import ravel
from numfuse.hlo.ir import Value
from numfuse.hlo.terms import Term
from numfuse.xla_import.arrays import Dims, dims_of, replaced
from numfuse.xla_import.errors import require
from numfuse.xla_import.rules.conversions import reinterpreted
from numfuse.xla_import.rules.rearranging import joined
from numfuse.xla_import.shapes import TYPES, U64, ArrayShape
from numfuse.xla_import.syntax import Instruction
from numfuse.xla_import.translator import (
    Tensor,
    Translator,
    require_kind,
    require_shape,
    rule,
    shape_of,
)

_THREEFRY_ROTATIONS, _THREEFRY_PARITY = ((13, 15, 26, 6), (17, 29, 16, 24)), 0x1BD11BDA
_PHILOX_FACTORS, _PHILOX_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)


def _halves(x: Term) -> list[Term]:
    return [x.astype(np.uint32), (x >> 32).astype(np.uint32)]


def _whole(low: Term, high: Term) -> Term:
    return low.astype(np.uint64) | (high.astype(np.uint64) << 32)


def _counting(t: Translator, start: Term, dims: Dims) -> Term:
    return start + t.positions(ravel(algebra.dims(dims), dims), dims).astype(np.uint64)


def _interleaved(t: Translator, parts: Sequence[Term], axis: int, dims: Dims) -> Value:
    """The parts in turn along an axis, cut to these sizes."""
    own = dims_of(parts[0].value)
    columns = [t.reshape(x.value, (*own[: axis + 1], 1, *own[axis + 1 :])) for x in parts]
    merged = t.reshape(joined(t, columns, axis + 1), replaced(own, {axis: own[axis] * len(parts)}))
    return t.reindex(merged, algebra.dims(dims), dims)


def _threefry(t: Translator, key: Term, counter: Term, bits: int, dims: Dims) -> tuple[Value, int]:
    """The words, and how many counts they took."""
    sizes = dims or (1,)
    axis = next((k for k, n in enumerate(sizes) if n % 2 == 0), sizes.index(max(sizes)))
    blocks = sizes if bits == 64 else replaced(sizes, {axis: (sizes[axis] + 1) // 2})
    keys = _halves(key)
    keys.append(keys[0] ^ keys[1] ^ _THREEFRY_PARITY)
    x, y = (half + k for half, k in zip(_halves(_counting(t, counter, blocks)), keys, strict=False))
    for step in range(1, 6):
        for rotation in _THREEFRY_ROTATIONS[1 - step % 2]:
            x += y
            y = x ^ (y << rotation | y >> (32 - rotation))
        x, y = x + keys[step % 3], y + keys[(step + 1) % 3] + step
    words = _whole(x, y).value if bits == 64 else _interleaved(t, [x, y], axis, sizes)
    return t.reshape(words, dims), math.prod(blocks)


def _philox(
    t: Translator, key: Term, low: Term, high: Term, bits: int, dims: Dims
) -> tuple[Value, int]:
    size = math.prod(dims)
    blocks = -(-size // (2 if bits == 64 else 4))
    counts, keys = _counting(t, low, (blocks,)), _halves(key)
    x = _halves(counts) + _halves(high + (counts < low).astype(np.uint64))
    for _ in range(10):
        a, b = (_halves(x[2 * k].astype(np.uint64) * _PHILOX_FACTORS[k]) for k in (0, 1))
        x = [b[1] ^ x[1] ^ keys[0], b[0], a[1] ^ x[3] ^ keys[1], a[0]]
        keys = [k + step for k, step in zip(keys, _PHILOX_STEPS, strict=True)]
    parts = [_whole(*x[:2]), _whole(*x[2:])] if bits == 64 else x
    return t.reshape(_interleaved(t, parts, 0, (size,)), dims), blocks


def _advanced(low: Term, high: Term, count: int) -> list[Term]:
    return [low + count, high + (low + count < low).astype(np.uint64)]


def _vector(t: Translator, words: Sequence[Term]) -> Value:
    return joined(t, [t.reshape(x.value, (1,)) for x in words], 0)


@rule("rng-bit-generator", "algorithm")
def bit_generator(t: Translator, i: Instruction, state: Tensor) -> Any:
    algorithm = i.choice("algorithm", "RNG_DEFAULT RNG_PHILOX RNG_THREE_FRY")
    shape = i.shape[1] if isinstance(i.shape, tuple) and len(i.shape) == 2 else None
    require(isinstance(shape, ArrayShape), "its shape must be a tuple of the state and an array")
    assert isinstance(shape, ArrayShape)
    require_kind(shape.type, "iuf")
    is_threefry, bits = algorithm == "RNG_THREE_FRY", shape.type.bits
    is_valid = state.type is U64 and state.dims in ((2,), (3 - is_threefry,))
    require(is_valid, f"its state must be u64[2]{' or u64[3]' * (not is_threefry)}, not {state}")
    key, low, *high = (t.term(t.element(state.value, [k])) for k in range(state.dims[0]))
    if is_threefry:
        words, count = _threefry(t, key, low, bits, shape.dims)
    else:  # With two words of state, the key is also the high word of the counter.
        words, count = _philox(t, key, low, (*high, key)[0], bits, shape.dims)
    after = [key, *_advanced(low, (*high, key)[0], count)][: state.dims[0]]
    unsigned = t.tensor(t.term(words), TYPES[f"u{bits}"])
    return state.holding(_vector(t, after)), reinterpreted(t, unsigned, shape.type)


def _next_counts(t: Translator, count: int) -> list[Term]:
    """Takes counts from a 128-bit counter that lasts from one call of the module to the next."""
    counter = t.hidden_argument("random counter", np.zeros(2, np.uint64))
    low, high = (t.term(t.load(t.view(counter, [k], ()))) for k in (0, 1))
    for k, word in enumerate(_advanced(low, high, count)):
        t.store(t.view(counter, [k], ()), word.value)
    return [low, high]


@rule("rng-get-and-update-state", "delta")
def update_state(t: Translator, i: Instruction) -> Tensor:
    return Tensor(U64, _vector(t, _next_counts(t, i.integer("delta") % 2**64)))


@rule("rng", "distribution")
def rng(t: Translator, i: Instruction, a: Tensor, b: Tensor) -> Tensor:
    kind, dims = i.array.type, i.array.dims
    is_normal = i.choice("distribution", "RNG_UNIFORM RNG_NORMAL") == "RNG_NORMAL"
    require_kind(kind, "f" if is_normal else "iuf")
    for x in a, b:
        require_shape("a parameter of the distribution", shape_of(x), ArrayShape(kind))
    first, second = t.number(a), t.number(b)

    def words() -> Term:
        low, high = _next_counts(t, math.prod(dims))
        return t.term(_philox(t, low.like(0), low, high, 64, dims)[0])

    def fractions() -> Term:
        return (words() >> 11).astype(np.float64) * 2.0**-53

    if kind.kind != "f":
        width = second.astype(np.uint64) - first.astype(np.uint64)
        return t.tensor(
            first + words().apply("remainder", width.apply("maximum", 1)).astype(first.dtype), kind
        )
    start, other = first.astype(np.float64), second.astype(np.float64)
    if is_normal:
        radius = ((1 - fractions()).call(np.log) * -2).apply("sqrt")
        return t.tensor(start + other * radius * (fractions() * math.tau).call(np.cos), kind)
    y = t.tensor(start + (other - start) * fractions(), kind)
    is_inside = t.number(y) < second  # Rounding may have reached the upper end.
    return y.holding(t.elementwise("select", is_inside.value, y.value, a.value))
