"""Questions about shapes and dtypes, and the way from arrays back to Python numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.ir import BOOL, INT64
from numfuse.ops.array import Tensor
from numfuse.ops.conversion import asarray, fits, is_scalar, stand_in, tensor
from numfuse.ops.python_numbers import from_index, from_value
from numfuse.ops.registry import attribute, implements, xp
from numfuse.ops.sizes import to_axes
from numfuse.ops.tracing import Traced, TracedNumber, builder
from numfuse.ops.values import FLOAT64, UINT64, ask, cast, run_in_python_unless

# Elements. Each becomes a value of its own; an estimate of where compiling stops being quick.
_LONGEST_LIST = 64


@implements(np.shape)
def shape(a: Any) -> tuple[Any, ...]:
    return tensor(a).shape


@implements(np.ndim)
def ndim(a: Any) -> int:
    return tensor(a).ndim


@implements(np.size)
def size(a: Any, axis: Any = None) -> Any:
    x = tensor(a)
    return from_index(algebra.product(x.sizes[k] for k in to_axes(axis, x.ndim)))


@attribute("itemsize")
def itemsize(a: Tensor) -> int:
    return a.dtype.itemsize


@attribute("nbytes")
def nbytes(a: Tensor) -> Any:
    return from_index(algebra.product(a.sizes) * a.dtype.itemsize)


@implements(np.isscalar)
def isscalar(element: Any) -> bool:
    return is_scalar(element) or isinstance(element, str | bytes)


@implements(np.iterable)
def iterable(y: Any) -> bool:
    return isinstance(y, list | tuple | range | str | dict) or bool(tensor(y).ndim)


@implements(np.iscomplexobj)
def iscomplexobj(x: Any) -> bool:
    return tensor(x).dtype.kind == "c"


@implements(np.isrealobj)
def isrealobj(x: Any) -> bool:
    return not iscomplexobj(x)


def _concrete(obj: Any) -> Any:
    """A concrete object of the same type, for questions that no element's value bears on."""
    if isinstance(obj, TracedNumber):
        return obj.kind(1)
    if isinstance(obj, Traced):
        x = tensor(obj)
        return stand_in(x) if is_scalar(x) else np.ones((1,) * x.ndim, x.dtype)
    return obj


def _define_query(function: Any) -> None:
    @implements(function)
    def query(*args: Any, **kwargs: Any) -> Any:
        return ask(function, *map(_concrete, args), **{k: _concrete(v) for k, v in kwargs.items()})


for _function in (
    np.dtype,
    np.finfo,
    np.iinfo,
    np.result_type,
    np.promote_types,
    np.can_cast,
    np.issubdtype,
    np.isdtype,
):
    _define_query(_function)


@implements(method="item")
def item(a: Tensor, *index: Any) -> Any:
    if index:
        key = index[0] if len(index) == 1 else index
        a = a[key] if isinstance(key, tuple) else xp.take(a, key)
    x = a.only_element("can only convert an array of size 1 to a Python scalar")
    if x.dtype == UINT64:
        run_in_python_unless(fits(x, INT64), "a Python integer does not fit in 64 bits")
    if x.dtype.kind in "iu":
        return from_index(builder().as_index(x))
    return from_value(x if x.dtype == BOOL else cast(x, np.result_type(x.dtype, FLOAT64)))


def is_short(a: Tensor) -> bool:
    """Whether `tolist` can take the elements one by one. The frontend loops over other arrays."""
    return all(isinstance(n, int) for n in a.sizes) and math.prod(a.shape) <= _LONGEST_LIST


@implements(method="tolist")
def tolist(a: Tensor) -> Any:
    return [tolist(row) for row in asarray(a)] if a.ndim else item(a)
