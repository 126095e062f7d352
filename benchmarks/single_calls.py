"""The one-line functions that `benchmarks.calls` times, and their operands."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

LAYOUTS = {"contiguous": 1, "strided": 2}  # The step along the last axis, in elements.


@dataclass(frozen=True)
class Call:
    function: Callable[..., Any]
    ranks: tuple[int, ...]  # 1: a vector; 2: a square matrix; 3: a stack of 8 by 8 matrices.

    @property
    def name(self) -> str:
        return self.function.__name__


CALLS: dict[str, Call] = {}


def call(*ranks: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        CALLS[function.__name__] = Call(function, ranks)
        return function

    return register


def operands(call: Call, layout: str, size: int, dtype: str) -> tuple[np.ndarray, ...]:
    """Arrays in [0.5, 1.5], of which the largest has about `size` elements."""
    rng = np.random.default_rng(size)
    side, step = round(math.sqrt(size)), LAYOUTS[layout]
    length = side if 2 in call.ranks else size
    shapes = {1: (length,), 2: (side, side), 3: (max(1, size // 64), 8, 8)}
    return tuple(
        rng.uniform(0.5, 1.5, (*outer, step * last)).astype(dtype)[..., ::step]
        for *outer, last in (shapes[rank] for rank in call.ranks)
    )


@call(1, 1)
def add(a, b):
    return a + b


@call(1, 1, 1)
def multiply_add(a, b, c):
    return a * b + c


@call(2, 1)
def add_row(a, b):
    return a + b


@call(1, 1)
def where(a, b):
    return np.where(a > b, a, b)


@call(1)
def cast(a):
    return a.astype(np.int32)


@call(1)
def sqrt(a):
    return np.sqrt(a)


@call(1)
def exp(a):
    return np.exp(a)


@call(1)
def log(a):
    return np.log(a)


@call(1)
def sin(a):
    return np.sin(a)


@call(1)
def tanh(a):
    return np.tanh(a)


@call(1, 1)
def power(a, b):
    return a**b


@call(1)
def sum_all(a):
    return a.sum()


@call(2)
def sum_axis0(a):
    return a.sum(axis=0)


@call(2)
def sum_axis1(a):
    return a.sum(axis=1)


@call(1)
def std(a):
    return a.std()


@call(1)
def max_all(a):
    return a.max()


@call(1)
def argmax(a):
    return a.argmax()


@call(1)
def cumsum(a):
    return np.cumsum(a)


@call(1)
def sort(a):
    return np.sort(a)


@call(1)
def select(a):
    return a[a > 1]


@call(1, 1)
def concatenate(a, b):
    return np.concatenate([a, b])


@call(2)
def transposed_copy(a):
    return a.T.copy()


@call(1, 1)
def dot(a, b):
    return a @ b


@call(2, 1)
def matvec(a, b):
    return a @ b


@call(2, 2)
def matmul(a, b):
    return a @ b


@call(2, 2, 1)
def matmul_relu(a, b, c):
    return np.maximum(a @ b + c, 0)


@call(3, 3)
def matmul_batched(a, b):
    return a @ b
