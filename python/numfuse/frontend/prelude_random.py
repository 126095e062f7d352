"""More of the prelude: the C half of the `random` module. Its Python half is inlined as it is.

A state is an array of uint32: the position of the next word, and then the Mersenne Twister's words.
"""

from __future__ import annotations

import ctypes
import operator
import random
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from numfuse.frontend.prelude_hooks import leave_to_python, refuse
from numfuse.ops.tracing import Unsupported

_WORDS, _MIDDLE = 624, 397
_states: WeakKeyDictionary[random.Random, np.ndarray] = WeakKeyDictionary()


def state_of(generator: random.Random) -> np.ndarray:
    """The object's own memory, so that a call that restarts restores it like any argument."""
    if generator not in _states:
        memory = (ctypes.c_uint32 * (_WORDS + 1)).from_address(id(generator) + object.__basicsize__)
        state = np.frombuffer(memoryview(memory), np.uint32)
        *words, position = random.Random.getstate(generator)[1]
        if state.tolist() != [position, *words]:
            raise Unsupported("the `random` module of this Python does not compile; use np.random")
        _states[generator] = state
    return _states[generator]


def _word(state: Any) -> int:
    words = state[1:]
    if state[0] >= _WORDS:
        for k in range(_WORDS):
            y = words[k] & 0x80000000 | words[(k + 1) % _WORDS] & 0x7FFFFFFF
            words[k] = words[(k + _MIDDLE) % _WORDS] ^ y >> 1 ^ (y & 1) * 0x9908B0DF
        state[0] = 0
    y = words[state[0] % _WORDS]
    state[0] += 1
    y ^= y >> 11
    y ^= y << 7 & 0x9D2C5680
    y ^= y << 15 & 0xEFC60000
    return int(y ^ y >> 18)


def fraction(state: Any) -> float:
    result = 0.0
    for shift in range(5, 7):
        result = result * 2.0**26 + (_word(state) >> shift)
    return result / 2.0**53


def bits(state: Any, k: Any, /) -> int:
    count, result = operator.index(k), 0
    if not 0 <= count < 64:
        leave_to_python("the number of bits is negative or large")
    for done in range(0, count, 32):
        result |= _word(state) >> max(32 - count + done, 0) << done
    return result


def seed(state: Any, generator: Any, a: Any = None) -> None:
    if type(a) is not int:
        refuse("only a Python int compiles as a seed of the `random` module")
    low, high, words = abs(a) % 2**32, abs(a) // 2**32, state[1:]
    y = 19650218
    for k in range(_WORDS):
        words[k] = y
        y = (1812433253 * (y ^ y >> 30) + k + 1) % 2**32
    for step in range(2 * _WORDS - 1):
        k = step % (_WORDS - 1) + 1
        y = int(words[k - 1] ^ words[k - 1] >> 30)
        if step < _WORDS:
            y = (int(words[k]) ^ y * 1664525) + (high + 1 if high and step % 2 else low)
        else:
            y = (int(words[k]) ^ y * 1566083941) - k
        words[k] = y % 2**32
        if k == _WORDS - 1:
            words[0] = words[k]
    state[0], words[0] = _WORDS, 0x80000000
    if generator.gauss_next is not None:
        generator.gauss_next = None


class Random(random.Random):
    """Stands in for a generator that the function makes."""

    stands_for = random.Random
    __new__ = object.__new__

    def __init__(self, x: Any = None) -> None:
        self._state, self.gauss_next = np.empty(_WORDS + 1, np.uint32), None
        self.seed(x)

    def seed(self, a: Any = None) -> None:  # type: ignore[override]
        seed(self._state, self, a)

    def random(self) -> float:
        return fraction(self._state)

    def getrandbits(self, k: Any, /) -> int:
        return bits(self._state, k)


# The methods that are written in C. Each takes the state first.
METHODS = {"random": fraction, "getrandbits": bits}
