"""Draws that continue the stream of one of NumPy's generators, with NumPy's own C functions.

The runtime locks a generator at its first draw in a call, and restores it if the call restarts.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numfuse import _native
from numfuse.hlo.algebra import Shape
from numfuse.hlo.ir import INT64, DType, Routine, Value
from numfuse.ops.array import Array, Tensor, allocate, new_array
from numfuse.ops.library.routines import call_back, in_memory, private
from numfuse.ops.sizes import broadcast_map
from numfuse.ops.tracing import Traced, Unsupported, builder

# In place of an address: the RandomState behind `np.random.rand` and its like.
GLOBAL = 0


def _generator_at(address: Any) -> Any:
    if address == GLOBAL:
        return private("numpy.random.mtrand", "_rand")
    return ctypes.cast(int(address), ctypes.py_object).value


@functools.cache
def c_function(name: str) -> Any:
    """One of the functions of `numpy/random/distributions.h`, from the running NumPy."""
    try:
        return getattr(ctypes.CDLL(private("numpy.random._generator", "__file__")), name)
    except AttributeError:
        raise Unsupported(f"NumPy {np.__version__} does not export {name}") from None


class Source(Traced):
    """A Generator, or if `is_legacy` a RandomState, whose object lies at `address`."""

    def __init__(self, address: Value, is_legacy: bool) -> None:
        if is_legacy and not _has_random_state():
            raise Unsupported(f"the RandomState of NumPy {np.__version__} does not compile")
        self.address, self.is_legacy = address, is_legacy

    @property
    def python_type(self) -> type:
        return np.random.RandomState if self.is_legacy else np.random.Generator

    def truth(self) -> Value:
        return builder().constant(True)

    def draw(
        self,
        symbol: str,
        function: str | None,
        meaning: Callable[..., Any],
        dtype: DType,
        shape: Shape,
        parameters: Sequence[Array] = (),
    ) -> Array:
        """A new array, filled by the routine `symbol` with NumPy's C `function`.

        For the reference interpreter, `meaning(generator, *parameters, size=...)` does the same.
        """

        def evaluate(address: Any, out: Any, *arrays: Any) -> None:
            out[...] = meaning(_generator_at(address), *arrays, size=out.shape)

        data = ctypes.cast(c_function(function), ctypes.c_void_p).value if function else None
        name = f"{function or symbol}_{dtype.char}"
        routine = Routine(name, f"numfuse_draw_{symbol}", evaluate, data or 0, generator=0)
        result = allocate(dtype, shape)
        builder().call(
            routine, [x.ref for x in (new_array(self.address), result, *parameters)], [1]
        )
        return result

    def fractions(self, shape: Shape) -> Array:
        """Doubles in [0, 1)."""
        meaning = method_named("random")
        return self.draw("fraction", None, meaning, np.dtype(float), shape)

    def call_back(
        self, name: str, function: Callable[..., Any], operands: Sequence[Array], writes: list[int]
    ) -> None:
        """Runs `function(generator, *operands)` in Python."""
        self.fractions((0,))  # Has the runtime save the state.
        call_back(
            name,
            lambda address, *arrays: function(_generator_at(address), *arrays),
            [new_array(self.address), *operands],
            [k + 1 for k in writes],
            on_generator=True,
        )


def _save_state(address: Any, handle: Any) -> Any:
    generator = _generator_at(address)
    is_legacy = isinstance(generator, np.random.RandomState)
    state = generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state
    handle[...] = id(state)
    return state


def _restore_state(address: Any, handle: Any) -> None:
    generator, state = _generator_at(address), ctypes.cast(int(handle), ctypes.py_object).value
    if isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state


def saved_state(address: Value) -> Value:
    """A number that stands for the present state of a generator, until the call ends."""
    handle = allocate(INT64, ())
    call_back("save_state", _save_state, [new_array(address), handle], [1], on_generator=True)
    return handle.read()


def restore_state(address: Value, handle: Value) -> None:
    operands = [new_array(address), new_array(handle)]
    call_back("restore_state", _restore_state, operands, [], on_generator=True)


_has_random_state = functools.cache(_native.can_draw_from_random_state)


def method_named(name: str, **options: Any) -> Callable[..., Any]:
    return lambda generator, *args, size: getattr(generator, name)(*args, size=size, **options)


def per_element(x: Tensor, dtype: DType, shape: Shape) -> Array:
    """A parameter of a distribution, with one value for each draw."""
    return in_memory(x, dtype).viewed(broadcast_map(x.sizes, shape), shape)
