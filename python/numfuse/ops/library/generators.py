"""Random generators as objects: outside ones, NumPy's global one, and those made in a function."""

from __future__ import annotations

import ctypes
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import INT64
from numfuse.ops.array import Array, allocate, new_array
from numfuse.ops.conversion import asarray, tensor
from numfuse.ops.creation import positions
from numfuse.ops.library.control import leave_empty_to_numpy, require_all, unwrapped
from numfuse.ops.library.distributions import GENERATOR_METHODS, LEGACY_METHODS, bounded
from numfuse.ops.library.draws import GLOBAL, Source, c_function
from numfuse.ops.library.routines import call_back
from numfuse.ops.library.searching import places_in_sorted
from numfuse.ops.python_numbers import from_index, to_index
from numfuse.ops.registry import checked, implements, wraps, xp
from numfuse.ops.sizes import equal_value, larger, require, to_shape
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.values import FLOAT64

# NumPy accepts probabilities whose sum is within about 1.5e-8 of 1. Near that, it decides itself.
_SUM_TOLERANCE = 1e-8
_SINGLE_TOLERANCE = 1e-4  # Likewise for float32, where its limit is 3.5e-4.


def _intervals(generator: Any, tops: Any, size: Any) -> list[int]:
    function = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_void_p, ctypes.c_uint64)
    draw = function(ctypes.cast(c_function("random_interval"), ctypes.c_void_p).value or 0)
    bits = generator._bit_generator.ctypes.bit_generator
    return [draw(bits, int(top)) for top in tops]


def _shuffled_positions(source: Source, n: Index) -> Array:
    """Fisher and Yates: from the end, each place trades with one that is not after it."""
    b, swaps = builder(), larger(n - 1, 0)
    tops = new_array(positions((swaps,), 0, n - 1, -1))
    partners = source.draw("ll", "random_interval", _intervals, INT64, (swaps,), [tops])
    order = new_array(positions((n,)))

    def swap(k: Index) -> None:
        partner = b.assume(partners.viewed([k], ()).read(), 0, n - 1)
        first, second = order.viewed([n - 1 - k], ()), order.viewed([partner], ())
        x, y = first.read(), second.read()
        first.write(y)
        second.write(x)

    b.repeat(swaps, swap)
    return order


def _rows_shuffled(source: Source, x: Any) -> Any:
    if not isinstance(x, Array) or not x.ndim:
        raise Unsupported("only an array of one or more dimensions can be shuffled")
    leave_empty_to_numpy(algebra.product(x.sizes))
    return x[_shuffled_positions(source, x.sizes[0])]


def shuffle(source: Source, x: Any) -> None:
    if isinstance(x, Array):
        x.check_writable()
    x[...] = _rows_shuffled(source, x)


def permutation(source: Source, x: Any) -> Any:
    items = tensor(x)
    if not isinstance(items, Array) and items.dtype == INT64:
        return _shuffled_positions(source, larger(to_index(x), 0))
    return _rows_shuffled(source, items)


def _choose_distinct(generator: Any, out: Any, count: Any, p: Any = None) -> None:
    out[...] = generator.choice(int(count), out.shape, replace=False, p=p)


def _chosen_positions(source: Source, n: Index, size: Any, replace: bool, p: Any) -> Any:
    shape = () if size is None else to_shape(size)
    if not replace:
        out = allocate(INT64, shape)
        operands = [out, new_array(builder().index(n)), *([] if p is None else [asarray(p)])]
        source.call_back("choose_distinct", _choose_distinct, operands, [0])
        return out
    if p is None:
        return bounded(source, from_index(n), None, size, INT64, endpoint=False)
    chances = asarray(p)
    if chances.ndim != 1 or chances.dtype.kind == "c":
        raise Unsupported("the probabilities of a choice must be a real vector")
    require(equal_value(chances.sizes[0], n), ValueError, "a and p must have same size")
    totals = chances.astype(FLOAT64).cumsum()
    tolerance = _SINGLE_TOLERANCE if chances.dtype == np.float32 else _SUM_TOLERANCE
    is_valid = xp.all(chances >= 0) & (abs(totals[-1] - 1) < tolerance)
    require_all(is_valid, None, "the probabilities may be invalid")
    return asarray(places_in_sorted(totals / totals[-1], source.fractions(shape), "right"))


def choice(source: Source, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    items = tensor(a)
    if not items.ndim and items.dtype.kind not in "iu" or items.ndim > 1 and source.is_legacy:
        raise Unsupported("a choice compiles from an integer, or from a vector")
    n = items.sizes[0] if items.ndim else to_index(items)
    leave_empty_to_numpy(n)
    chosen = _chosen_positions(source, larger(n, 1), size, bool(replace), p)
    if not items.ndim:
        return chosen.item() if size is None else chosen
    result = xp.take(items, chosen, 0)
    return unwrapped(result) if size is None else asarray(result)


_ARRANGING: dict[str, Callable[..., Any]] = {
    "shuffle": shuffle,
    "permutation": permutation,
    "choice": choice,
}


def _seed_of(seed: Any) -> list[Array]:
    """The operands, none or one, that carry a seed."""
    if seed is not None and (tensor(seed).ndim or tensor(seed).dtype.kind not in "iu"):
        raise Unsupported("only an integer or None compiles as a seed")
    return [] if seed is None else [asarray(seed)]


def _reseed(source: Source, seed: Any = None) -> None:
    def reseed(generator: Any, *given: Any) -> None:
        is_global = generator is np.random.rand.__self__  # type: ignore[attr-defined]
        (np.random if is_global else generator).seed(*map(int, given))

    source.call_back("seed", reseed, _seed_of(seed), [])


# By whether the generator is a RandomState.
METHODS: dict[bool, dict[str, Callable[..., Any]]] = {
    False: {**GENERATOR_METHODS, **_ARRANGING},
    True: {**LEGACY_METHODS, **_ARRANGING, "seed": _reseed},
}


class Generator(Source):
    """A source with the methods of its Python class."""

    def __getattr__(self, name: str) -> Any:
        kind = self.python_type
        if not hasattr(kind, name) or name.startswith("_"):
            raise AttributeError(f"'{kind.__name__}' object has no attribute '{name}'")
        if name not in METHODS[self.is_legacy]:
            raise Unsupported(f"{kind.__name__}.{name} does not compile")
        method = checked(f"{kind.__name__}.{name}", METHODS[self.is_legacy][name])
        return functools.partial(method, self)


@wraps(np.random.Generator)
@wraps(np.random.RandomState)
def _outside(obj: Any, read: Any) -> Generator:
    return Generator(read.address(), isinstance(obj, np.random.RandomState))


def _define_global(name: str) -> None:
    def on_global(*args: Any, **kwargs: Any) -> Any:
        source = Generator(builder().constant(GLOBAL, INT64), is_legacy=True)
        return METHODS[True][name](source, *args, **kwargs)

    signature = inspect.signature(functools.partial(METHODS[True][name], None))
    on_global.__signature__ = signature  # type: ignore[attr-defined]
    implements(getattr(np.random, name))(on_global)


for _name in METHODS[True]:
    _define_global(_name)


def _define_constructor(construct: Any, is_legacy: bool) -> None:
    def create(address: Any, *seed: Any) -> Any:
        generator = construct(*map(int, seed))
        address[...] = id(generator)
        return generator

    @implements(construct)
    def constructor(seed: Any = None) -> Generator:
        if isinstance(seed, Generator) and not (is_legacy or seed.is_legacy):
            return seed
        # Each generator lives until the call ends, so a long loop would pile them up.
        block = builder().current
        while block.isolated and block.parent:
            block = block.parent
        if block is not builder().entry:
            raise Unsupported("create the generator outside of loops and branches")
        address = allocate(INT64, ())
        call_back(construct.__name__, create, [address, *_seed_of(seed)], [0])
        return Generator(address.read(), is_legacy)


_define_constructor(np.random.default_rng, is_legacy=False)
_define_constructor(np.random.RandomState, is_legacy=True)
