"""Follows each bit of an integer through a program, as an exclusive-or of the bits of its inputs.

A form is a set of input bits, written as a Python int whose lowest bit stands for the constant 1.
A word is 64 forms, lowest first, extended past its type's width as a conversion would extend it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from numfuse.hlo import algebra, folding
from numfuse.hlo.algebra import Apply, Index, Symbol
from numfuse.hlo.integer_ranges import Range, limits, never_overflows
from numfuse.hlo.ir import INT64, DType, Op, Region, Value
from numfuse.hlo.primitives import PRIMITIVES

Word: TypeAlias = tuple[int, ...]
# Ops that one analysis may follow, each in about 20 microseconds.
_MAX_STEPS = 2500


class NotLinear(Exception):
    """Some bit is not an exclusive-or of input bits."""


def word_of(number: int) -> Word:
    return tuple(number >> k & 1 for k in range(64))


def number_of(word: Word) -> int | None:
    """The signed number that a word always is."""
    if max(word) > 1:
        return None
    return sum(bit << k for k, bit in enumerate(word[:63])) - (word[63] << 63)


def width_of(word: Word) -> int:
    """The bits up to the highest that may be set."""
    return next((k + 1 for k in reversed(range(64)) if word[k]), 0)


def wrapped(word: Word, dtype: DType) -> Word:
    bits = 1 if dtype.kind == "b" else 8 * dtype.itemsize
    return word[:bits] + (word[bits - 1] if dtype.kind == "i" else 0,) * (64 - bits)


def _and(a: int, b: int) -> int:
    if a <= 1 or b <= 1:
        return a * b
    if a ^ b > 1:
        raise NotLinear
    return a if a == b else 0


def _not(word: Word) -> Word:
    return tuple(bit ^ 1 for bit in word)


def _sum(a: Word, b: Word, carry: int = 0) -> Word:
    """65 forms, the last of them the carry."""
    total = []
    for x, y in zip(a, b, strict=True):
        total.append(x ^ y ^ carry)
        carry ^= _and(x ^ carry, y ^ carry)
    return (*total, carry)


def _difference(a: Word, b: Word) -> Word:
    return _sum(a, _not(b), 1)


def _shifted(word: Word, left: int, fill: int = 0) -> Word:
    left = max(min(left, 64), -64)
    return ((0,) * left + word)[:64] if left >= 0 else word[-left:] + (fill,) * -left


def _product(a: Word, b: Word) -> Word:
    a, factor = (a, number_of(b)) if max(b) <= 1 else (b, number_of(a))
    if factor is None:
        raise NotLinear
    copies = [_shifted(a, k) for k in range(64) if factor >> k & 1]
    return functools.reduce(lambda x, y: _sum(x, y)[:64], copies or [word_of(0)])


def _chosen(condition: int, yes: Word, no: Word) -> Word:
    return tuple(y ^ _and(condition, x ^ y) for x, y in zip(yes, no, strict=True))


def _truth(form: int) -> Word:
    return (form, *(0,) * 63)


def _equal(a: Word, b: Word) -> int:
    return functools.reduce(_and, sorted({x ^ y ^ 1 for x, y in zip(a, b, strict=True)}))


def _at_least(a: Word, b: Word, dtype: DType) -> int:
    sign = int(dtype.kind == "i")
    return _difference((*a[:63], a[63] ^ sign), (*b[:63], b[63] ^ sign))[64]


def _range_of(word: Word, dtype: DType) -> Range:
    return limits(dtype) if word[63] else (0, 2 ** width_of(word) - 1)


def _shift_count(word: Word) -> int:
    if (count := number_of(word)) is None:
        raise NotLinear
    return count if count >= 0 else 64


# Each takes the dtype of the last operand, and then the operands.
_RULES: dict[str, Callable[..., Word]] = {
    "bit_and": lambda _, a, b: tuple(map(_and, a, b)),
    "bit_or": lambda _, a, b: tuple(x ^ y ^ _and(x, y) for x, y in zip(a, b, strict=True)),
    "bit_xor": lambda _, a, b: tuple(x ^ y for x, y in zip(a, b, strict=True)),
    "bit_not": lambda _, a: _not(a),
    "add": lambda _, a, b: _sum(a, b)[:64],
    "subtract": lambda _, a, b: _difference(a, b)[:64],
    "negate": lambda _, a: _difference(word_of(0), a)[:64],
    "multiply": lambda _, a, b: _product(a, b),
    "shift_left": lambda _, a, b: _shifted(a, _shift_count(b)),
    "shift_right": lambda t, a, b: _shifted(a, -_shift_count(b), a[63] * (t.kind == "i")),
    "equal": lambda _, a, b: _truth(_equal(a, b)),
    "not_equal": lambda _, a, b: _truth(_equal(a, b) ^ 1),
    "less": lambda t, a, b: _truth(_at_least(a, b, t) ^ 1),
    "less_equal": lambda t, a, b: _truth(_at_least(b, a, t)),
    "select": lambda _, c, a, b: _chosen(c[0], a, b),
    "convert": lambda _, a: a,
}


class Follower:
    """Runs regions on words. `outside` gives the values that they take, and `memory` the rest."""

    def __init__(
        self, outside: Callable[[Value], Word], memory: Callable[[Op, Word | None], Word]
    ) -> None:
        self._outside, self._memory = outside, memory
        self._words: dict[Value, Word] = {}
        self.steps = 0  # The ops so far that were not constant.
        self._budget = _MAX_STEPS

    def word(self, x: Value) -> Word:
        if x not in self._words:
            if x.is_ref or x.dtype.kind not in "biu":
                raise NotLinear
            known = folding.constant_of(folding.splat_of(x) or x)
            self._words[x] = self._outside(x) if known is None else word_of(int(known))
        return self._words[x]

    def trip(self, body: Region, counter: Word | None, carried: Sequence[Word]) -> list[Word]:
        """The carried words after one trip of a counted loop."""
        self._words.update(zip(body.params[1:], carried, strict=True))
        if counter:
            self._words[body.params[0]] = counter
        proceed, *updated = self._run(body)
        if proceed[0] != 1:
            raise NotLinear
        return updated

    def loop(self, op: Op) -> list[Word]:
        carried = [self.word(x) for x in op.operands]
        count = None if op.attrs["count"] is None else number_of(self._index(op.attrs["count"]))
        if count is None or count > 64:
            raise NotLinear
        for k in range(count):
            carried = self.trip(op.regions[0], word_of(k), carried)
        return carried

    def _run(self, region: Region) -> list[Word]:
        for op in region.ops:
            if op.opcode not in ("constant", "view"):
                self._budget -= 1
                if self._budget < 0 or any(x.dtype.kind not in "biu" for x in op.results):
                    raise NotLinear
                words = self._op(op)
                self._words.update(zip(op.results, words, strict=True))
                self.steps += op.opcode != "assume" and any(max(word) > 1 for word in words)
        return [self.word(x) for x in region.results]

    def _op(self, op: Op) -> Sequence[Word]:
        if op.opcode == "loop":
            return self.loop(op)
        if op.opcode == "load":
            return [self._memory(op, None)]
        if op.opcode == "store":
            self._memory(op, self.word(op.operands[1]))
            return []
        if op.opcode == "index" and not op.result.shape:
            return [self._index(op.attrs["expr"])]
        words = [self.word(x) for x in op.operands]
        if op.opcode == "cond" and all(a.opcodes.isdisjoint(("load", "store")) for a in op.regions):
            arms = (self._run(arm) for arm in op.regions)
            return [_chosen(words[0][0], *pair) for pair in zip(*arms, strict=True)]
        if op.opcode == "check" and words[0][0] == 1:
            return []
        if op.opcode == "assume" or (op.opcode == "reindex" and not op.operands[0].shape):
            return words
        if op.opcode.startswith("signal_") and words[0][0] == 0:
            return words[1:]
        if op.opcode not in PRIMITIVES:
            raise NotLinear
        return [wrapped(self._primitive(op, words), op.result.dtype)]

    def _primitive(self, op: Op, words: Sequence[Word]) -> Word:
        dtype = op.operands[-1].dtype
        if op.opcode == "convert" and op.result.dtype.kind == "b":
            return _truth(_equal(words[0], word_of(0)) ^ 1)
        if op.opcode in _RULES:
            return _RULES[op.opcode](dtype, *words)
        if op.opcode.endswith("_overflows"):
            if never_overflows(op.opcode, dtype, *(_range_of(word, dtype) for word in words)):
                return word_of(0)
        numbers = [number_of(word) for word in words]
        if None in numbers or op.opcode not in ("minimum", "maximum"):
            raise NotLinear
        operands = (np.array(number, INT64).astype(dtype) for number in numbers)
        return word_of(int(PRIMITIVES[op.opcode].evaluate(*operands)))

    def _index(self, e: Index) -> Word:
        if isinstance(e, int):
            return word_of(e)
        if any(symbol.source.kind != "value" for symbol in algebra.symbols(e)):
            raise NotLinear
        numbers = {s: number_of(self.word(s.source.value)) for s in algebra.symbols(e)}
        terms = dict(algebra.terms_of(algebra.substitute(e, numbers)))  # type: ignore[arg-type]
        total = word_of(terms.pop((), 0))
        for monomial, c in terms.items():
            term = functools.reduce(_product, map(self._atom, monomial), word_of(abs(c)))
            total = (_sum if c > 0 else _difference)(total, term)[:64]
        return total

    def _atom(self, atom: algebra.Atom) -> Word:
        if isinstance(atom, Symbol):
            return self.word(atom.source.value)
        assert isinstance(atom, Apply)
        if atom.kind not in ("div", "mod") or not isinstance(atom.b, int) or atom.b & atom.b - 1:
            raise NotLinear
        word, bits = self._index(atom.a), atom.b.bit_length() - 1
        return (
            _shifted(word, -bits, word[63])
            if atom.kind == "div"
            else word[:bits] + (0,) * (64 - bits)
        )
