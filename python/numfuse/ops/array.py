"""Traced arrays and NumPy scalars. Their operators and methods come from the registry."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.ir import BOOL, DType, Value, now
from numfuse.ops.python_numbers import from_index, static_int
from numfuse.ops.registry import ATTRIBUTES, METHODS
from numfuse.ops.sizes import equal_value, require, stretch
from numfuse.ops.tracing import Traced, Unsupported, builder
from numfuse.ops.values import UINT64, cast, fail, prim, run_in_python_unless


def _operator(name: str) -> Callable[..., Any]:
    return lambda self, *args: METHODS[f"__{name}__"](self, *args)


def _binary(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(name), _operator(f"r{name}")


class Tensor(Traced):
    """What arrays and scalars share. `sizes` is `shape` in the integer algebra."""

    dtype: DType
    sizes: Shape

    __array_ufunc__ = None  # Makes a concrete NumPy scalar defer to the reflected operators.
    __hash__ = Traced.__hash__
    __add__, __radd__ = _binary("add")
    __sub__, __rsub__ = _binary("sub")
    __mul__, __rmul__ = _binary("mul")
    __truediv__, __rtruediv__ = _binary("truediv")
    __floordiv__, __rfloordiv__ = _binary("floordiv")
    __mod__, __rmod__ = _binary("mod")
    __divmod__, __rdivmod__ = _binary("divmod")
    __pow__, __rpow__ = _binary("pow")
    __matmul__, __rmatmul__ = _binary("matmul")
    __and__, __rand__ = _binary("and")
    __or__, __ror__ = _binary("or")
    __xor__, __rxor__ = _binary("xor")
    __lshift__, __rlshift__ = _binary("lshift")
    __rshift__, __rrshift__ = _binary("rshift")
    __eq__, __ne__ = _operator("eq"), _operator("ne")
    __lt__, __le__ = _operator("lt"), _operator("le")
    __gt__, __ge__ = _operator("gt"), _operator("ge")
    __neg__, __pos__ = _operator("neg"), _operator("pos")
    __abs__, __invert__ = _operator("abs"), _operator("invert")
    __getitem__ = _operator("getitem")

    def read(self) -> Value:
        """The elements, as they are now."""
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.sizes)

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(from_index, self.sizes))

    @property
    def size(self) -> Any:
        return from_index(algebra.product(self.sizes))

    def only_element(self, message: str) -> Value:
        require(equal_value(algebra.product(self.sizes), 1), ValueError, message)
        return builder().reindex(self.read(), [0] * self.ndim, ())

    def truth(self) -> Value:
        message = "The truth value of an array is ambiguous unless it has one element"
        return cast(self.only_element(f"{message}. Use a.any() or a.all()"), BOOL)

    def as_index(self) -> Index:
        """`operator.index(self)`."""
        if self.ndim or self.dtype.kind not in "iu":
            fail(TypeError("only integer scalars can be interpreted as an integer"))
        value = self.read()
        if self.dtype == UINT64:
            run_in_python_unless(prim.less(value, 2**63), "an index does not fit in 64 bits")
        return builder().as_index(value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        kind = self.python_type
        if not hasattr(kind, name):
            raise AttributeError(f"'numpy.{kind.__name__}' object has no attribute '{name}'")
        if name in ATTRIBUTES:
            return self._apply(ATTRIBUTES[name])
        if name in METHODS:
            return functools.partial(self._apply, METHODS[name])
        raise Unsupported(f"{kind.__name__}.{name} does not compile")

    def _apply(self, member: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return member(self, *args, **kwargs)


class Scalar(Tensor):
    """A NumPy scalar."""

    sizes = ()
    __round__ = _operator("round")

    def __init__(self, value: Value) -> None:
        self.value, self.dtype = value, value.dtype

    @property
    def python_type(self) -> type:
        return self.dtype.type

    def read(self) -> Value:
        return self.value

    def _apply(self, member: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        result = member(self, *args, **kwargs)
        return Scalar(result.read()) if isinstance(result, Array) and not result.ndim else result


class Array(Tensor):
    """One ndarray object. Writing to it raises unless it is `writable`."""

    __iadd__, __isub__, __imul__ = map(_operator, ("iadd", "isub", "imul"))
    __itruediv__, __ifloordiv__, __imod__ = map(_operator, ("itruediv", "ifloordiv", "imod"))
    __ipow__, __imatmul__ = map(_operator, ("ipow", "imatmul"))
    __iand__, __ior__, __ixor__ = map(_operator, ("iand", "ior", "ixor"))
    __ilshift__, __irshift__ = map(_operator, ("ilshift", "irshift"))
    __setitem__ = _operator("setitem")
    # Gives a traced bool, so it must be called by name: `in` would ask for its truth.
    __contains__ = _operator("contains")

    def __init__(self, ref: Value, writable: bool = True) -> None:
        self.ref, self.writable = ref, writable
        self.dtype, self.sizes = ref.dtype, ref.shape
        self.serial = now()
        self.token: Value | None = None  # Which object this is, if that is known only at run time.

    @property
    def python_type(self) -> type:
        return np.ndarray

    def read(self) -> Value:
        return builder().load(self.ref)

    def check_writable(self) -> None:
        if not self.writable:
            fail(ValueError("assignment destination is read-only"))

    def write(self, x: Value) -> None:
        """Stores `x`, cast and broadcast as needed."""
        self.check_writable()
        builder().store(self.ref, cast(stretch(x, self.sizes), self.dtype))

    def viewed(self, index_map: Sequence[Index], shape: Sequence[Index]) -> Array:
        """The view `result[i] = self[index_map(i)]`, with the map over `algebra.dims(shape)`."""
        return Array(builder().view(self.ref, index_map, shape), self.writable)

    def length(self) -> Any:
        """`len(self)`, as an int or a PyInt."""
        if not self.ndim:
            fail(TypeError("len() of unsized object"))
        return from_index(self.sizes[0])

    def __iter__(self) -> Iterator[Any]:
        """Unrolled iteration, for short arrays whose length is known when compiling."""
        return (self[k] for k in range(static_int(self.length())))


def allocate(dtype: DType, shape: Sequence[Index], order: Sequence[int] | None = None) -> Array:
    """A new array with unspecified contents. `order` lists its axes, outermost first."""
    return Array(builder().alloc(dtype, shape, order))


def new_array(x: Value, order: Sequence[int] | None = None) -> Array:
    """A new array that holds `x`."""
    result = allocate(x.dtype, x.shape, order)
    builder().store(result.ref, x)
    return result


def array_or_scalar(x: Value, order: Sequence[int] | None = None) -> Tensor:
    """What most NumPy functions return: a new array, or a scalar in place of a 0-d one."""
    return new_array(x, order) if x.shape else Scalar(x)


def refs_of(*operands: Any) -> list[Value]:
    """The references of those operands that are arrays."""
    return [x.ref for x in operands if isinstance(x, Array)]
