"""Forms: what is known about a value that arrives by several ways, and how it crosses a region.

A form takes a value apart into the scalars and references that a region can hand on (its slots),
and builds it again on the other side. A slot that is None may hold anything.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from numfuse.frontend.identities import Identities
from numfuse.frontend.values import UNBOUND, Choice, Lost, State, either, tag_is
from numfuse.hlo import algebra, ir
from numfuse.hlo.algebra import INT64_MAX, INT64_MIN, Index
from numfuse.hlo.ir import INT64, DType, Op, RefType, TensorType, Type, Value, now
from numfuse.ops import python_numbers as numbers
from numfuse.ops.array import Array, Scalar
from numfuse.ops.python_ints import EXACT_IN_FLOAT, is_simple
from numfuse.ops.tracing import TracedNumber, Unsupported, builder
from numfuse.ops.values import FLOAT64

Slots: TypeAlias = "list[Value | None]"


@dataclass(eq=False)
class Horizon:
    """A point outside a region, as seen from one way of leaving it with `state`."""

    state: State
    copies: dict[Op, Value]  # The stores that put arrays in lists, and the arrays they read.
    time: int = field(default_factory=now)
    identities: Identities = field(default_factory=Identities)
    met: set[int] = field(default_factory=set)  # The containers taken apart so far.

    def form_of(self, value: Any) -> Form:
        """The narrowest form that admits `value`."""
        raise NotImplementedError

    def sees(self, value: Value) -> bool:
        return value.serial < self.time or (not value.op and value in builder().entry.params)

    def sees_index(self, e: Index) -> bool:
        return all(self.sees(symbol.source.value) for symbol in algebra.symbols(e))

    def bound(self, e: Index, upper: bool) -> Index:
        """A bound on `e` that means something outside the region."""
        limit = min(max(algebra.interval(e)[upper], INT64_MIN), INT64_MAX)
        while hidden := [s for s in algebra.symbols(e) if not self.sees(s.source.value)]:
            line = algebra.split_linear(e, hidden[-1])
            if line is None or not isinstance(line[0], int):
                return limit
            e = line[0] * (hidden[-1].high if upper == (line[0] > 0) else hidden[-1].low) + line[1]
        return e


class Form:
    """Values of one `kind` join into one form. Unlike kinds make a `Union`."""

    absorbs = False  # Whether this form does the joining, whichever side it is on.
    is_sequence = False
    is_wrapper = False  # Whether its one part is the contents of a mutable object.
    has_token = False  # Whether its last slot says which object this is; see `identities`.

    @property
    def kind(self) -> Hashable:
        raise NotImplementedError

    @property
    def options(self) -> tuple[Form, ...]:
        return (self,)

    def opened(self) -> Form:
        """A form that admits other values of the same kind."""
        return self

    def detached(self) -> Form:
        """A form for the elements of a list, which keeps only types and shapes."""
        return self

    def with_zeros(self) -> Form:
        """A form that holds even if the slots were left empty, as in an option not chosen."""
        return self

    def joined(self, other: Any) -> Form:
        return self

    def types(self) -> list[Type]:
        return []

    def flatten(self, value: Any, at: Horizon) -> Slots:
        return []

    def build(self, slots: Iterator[Value], state: State, within: Any) -> Any:
        """The value in `slots`, which is known to fit the narrower form `within` too."""
        raise NotImplementedError


def join(a: Form, b: Form) -> Form:
    if a == b or isinstance(a, Gone):
        return a
    if isinstance(b, Gone):
        return b
    options = {option.kind: option for option in a.options}
    for option in b.options:
        known = options.setdefault(option.kind, option)
        if known != option:
            options[option.kind] = _join_alike(known.opened(), option.opened())
    found = tuple(options.values())
    gone = [option for option in found if isinstance(option, Gone)]
    return gone[0] if gone else found[0] if len(found) == 1 else Union(found)


def _join_alike(a: Form, b: Form) -> Form:
    if isinstance(a, Gone) or isinstance(b, Gone):
        return join(a, b)
    return b.joined(a) if b.absorbs else a.joined(b)


def join_all(forms: Sequence[Form]) -> Form:
    return functools.reduce(join, forms)


def build(form: Form, slots: Iterator[Value], state: State, within: Form | None = None) -> Any:
    if not isinstance(form, Union):
        within = within.opened() if within else None
        within = within if type(within) is type(form) else None
    return form.build(slots, state, within or form)


@dataclass(frozen=True)
class Gone(Form):
    """A value that cannot cross."""

    lost: Lost
    kind = "gone"

    def build(self, slots: Iterator[Value], state: State, within: Any) -> Any:
        return self.lost


@dataclass(frozen=True)
class Number(Form):
    """A NumPy scalar, or (if `python`) a bool, float or complex."""

    dtype: DType
    python: bool

    @property
    def kind(self) -> Hashable:
        return "number", self.dtype.char, self.python

    def types(self) -> list[Type]:
        return [TensorType(self.dtype)]

    def flatten(self, value: Any, at: Horizon) -> Slots:
        return [scalar_of(value)]

    def build(self, slots: Iterator[Value], state: State, within: Any) -> Any:
        return (numbers.from_value if self.python else Scalar)(next(slots))


@dataclass(frozen=True)
class Int(Form):
    low: Index = INT64_MIN
    high: Index = INT64_MAX
    kind = "int"
    dtype, python = INT64, True

    def detached(self) -> Form:
        return Int()

    def with_zeros(self) -> Int:
        return self.numeric().joined(Int(0, 0))

    def numeric(self) -> Int:
        low, high = algebra.interval(self.low)[0], algebra.interval(self.high)[1]
        return Int(max(low, INT64_MIN), min(high, INT64_MAX))

    def joined(self, other: Int) -> Int:
        a, b = self.numeric(), other.numeric()
        lows = [x for x, y in ((self.low, other.low), (other.low, self.low))
                if algebra.nonnegative(y - x)]  # fmt: skip
        highs = [x for x, y in ((self.high, other.high), (other.high, self.high))
                 if algebra.nonnegative(x - y)]  # fmt: skip
        lows.append(algebra.minimum(a.low, b.low))
        highs.append(algebra.maximum(a.high, b.high))
        return Int(lows[0], highs[0])

    def types(self) -> list[Type]:
        return [TensorType(INT64)]

    def flatten(self, value: Any, at: Horizon) -> Slots:
        return [scalar_of(value)]

    def build(self, slots: Iterator[Value], state: State, within: Int) -> Any:
        slot, low, high = next(slots), within.low, within.high
        if low == high:
            return numbers.from_index(low)
        low = low if is_simple(low) else algebra.interval(low)[0]
        high = high if is_simple(high) else algebra.interval(high)[1]
        # A bound whose own range passes 64 bits would make the value seem to.
        low = low if algebra.interval(low)[0] >= INT64_MIN else INT64_MIN
        high = high if algebra.interval(high)[1] <= INT64_MAX else INT64_MAX
        return numbers.from_index(builder().assume(slot, low, high))


@dataclass(frozen=True)
class Ref(Form):
    """An array. None is a size or stride that varies; it is dense in each of the `orders`."""

    dtype: DType
    shape: tuple[Index | None, ...]
    strides: tuple[Index | None, ...]
    orders: frozenset[tuple[int, ...]]
    writable: bool
    has_token: bool = False

    @staticmethod
    def of(array: Array, at: Horizon) -> Ref:
        ref, tracked = array.ref, at.identities.are_tracked
        axes = tuple(range(len(ref.shape)))
        by_stride = sorted(axes, key=lambda k: -algebra.interval(ref.strides[k])[1])
        orders = {
            order
            for order in {axes, axes[::-1], tuple(by_stride)}
            for wanted in [ir.dense(ref.dtype, ref.shape, order).strides]
            if all(ref.shape[k] == 1 or ref.strides[k] == wanted[k] for k in axes)
        }
        shape, strides = (
            tuple(e if at.sees_index(e) else None for e in part)
            for part in (ref.shape, ref.strides)
        )
        return Ref(ref.dtype, shape, strides, frozenset(orders), array.writable, tracked)

    @property
    def kind(self) -> Hashable:
        # Memory order shows in results, so arrays in another order than C's are kept apart.
        order = min(self.orders, default=())
        order = () if list(order) == sorted(order) else order
        return "array", self.dtype.char, len(self.shape), order, self.writable

    def detached(self) -> Form:
        if None in self.shape:
            return Gone(Lost("a list that grows at run time needs arrays of one shape"))
        orders = frozenset([min(self.orders, default=tuple(range(len(self.shape))))])
        return Ref(self.dtype, self.shape, (None,) * len(self.shape), orders, True)

    def joined(self, other: Ref) -> Form:
        shape, strides = (
            tuple(x if x == y else None for x, y in zip(*pair, strict=True))
            for pair in ((self.shape, other.shape), (self.strides, other.strides))
        )
        return replace(self, shape=shape, strides=strides, orders=self.orders & other.orders)

    def types(self) -> list[Type]:
        return [self._type(), *[TensorType(INT64)] * self.has_token]

    def _type(self) -> RefType:
        shape = tuple(ir.own_size(k) if n is None else n for k, n in enumerate(self.shape))
        if self.orders:
            return ir.dense(self.dtype, shape, min(self.orders))
        strides = tuple(ir.own_stride(k) if s is None else s for k, s in enumerate(self.strides))
        return RefType(self.dtype, shape, strides)

    def flatten(self, value: Array, at: Horizon) -> Slots:
        return [value.ref, at.identities.token_of(value)] if self.has_token else [value.ref]

    def build(self, slots: Iterator[Value], state: State, within: Any) -> Any:
        result = Array(next(slots), self.writable)
        result.token = next(slots) if self.has_token else None
        return result


@dataclass(frozen=True)
class Union(Form):
    """The form of a `Choice`. Its slots are the tag, the blend if any, and those of the options."""

    members: tuple[Form, ...]

    @property
    def kind(self) -> Hashable:
        return frozenset(option.kind for option in self.members)

    @property
    def options(self) -> tuple[Form, ...]:
        return self.members

    def detached(self) -> Form:
        return join_all([option.detached() for option in self.members])

    def with_zeros(self) -> Form:
        return Union(tuple(option.with_zeros() for option in self.members))

    @functools.cached_property
    def blend(self) -> tuple[DType, bool] | None:
        """The dtype that NumPy would give every option beside the NumPy one; whether exactly."""
        options = [o for o in self.members if getattr(o, "value", None) is not UNBOUND]
        opened = [o for option in options if isinstance(o := option.opened(), Number | Int)]
        strong = [o.dtype for o in opened if not o.python] or [FLOAT64]
        if len(opened) < max(len(options), 2) or len(strong) > 1:
            return None
        dtype = strong[0]
        if any("buifc".index(o.dtype.kind) > "buifc".index(dtype.kind.replace("u", "i"))
               for o in opened):  # fmt: skip
            return None
        exact = all(_fits_exactly(option, dtype) for option in options)
        return (dtype, exact) if exact or dtype.kind in "fc" else None

    def is_blend(self, option: Form) -> bool:
        return bool(self.blend) and isinstance(option, Number) and not option.python

    def types(self) -> list[Type]:
        own = [t for option in self.members if not self.is_blend(option) for t in option.types()]
        return [TensorType(INT64), *([TensorType(self.blend[0])] if self.blend else []), *own]

    def flatten(self, value: Any, at: Horizon) -> Slots:
        b, kinds = builder(), [option.kind for option in self.members]
        given = value.options if isinstance(value, Choice) else {0: value}
        found = {k: at.form_of(option).kind for k, option in given.items()}
        if any(kind not in kinds for kind in found.values()):
            raise Unsupported("a list of run-time length and mixed types cannot hold this array")
        places = {k: kinds.index(kind) for k, kind in found.items()}

        def pick(values: dict[int, Value]) -> Value | None:
            result = None
            for k, x in values.items():
                result = either(tag_is(value.tag, k), x, result) if result else x
            return result

        if isinstance(value, Choice) and all(k == place for k, place in places.items()):
            slots: Slots = [value.tag]
        else:
            slots = [pick({k: b.index(place) for k, place in places.items()})]
        if self.blend:
            dtype = self.blend[0]
            if isinstance(value, Choice) and value.blend is not None and value.blend.dtype == dtype:
                slots.append(value.blend.value)
            else:
                bound = {k: option for k, option in given.items() if option is not UNBOUND}
                slots.append(pick({k: scalar_of(option, dtype) for k, option in bound.items()}))
        present = {place: given[k] for k, place in places.items()}
        for place, option in enumerate(self.members):
            if not self.is_blend(option):
                absent: Slots = [None] * len(option.types())
                slots += option.flatten(present[place], at) if place in present else absent
        return slots

    def build(self, slots: Iterator[Value], state: State, within: Form) -> Any:
        tag = next(slots)
        blend = Scalar(next(slots)) if self.blend else None
        possible = {option.kind: option for option in within.options}
        options = {}
        for place, option in enumerate(self.members):
            own = iter([] if self.is_blend(option) else [next(slots) for _ in option.types()])
            if option.kind in possible:
                known = possible[option.kind] if len(possible) == 1 else option.with_zeros()
                options[place] = (
                    blend if self.is_blend(option) else build(option, own, state, known)
                )
        exact = bool(self.blend and self.blend[1])
        return Choice(tag, options, blend, exact).only(lambda k, option: True)


def _fits_exactly(option: Form, dtype: DType) -> bool:
    constant, form = getattr(option, "value", None), option.opened()
    if isinstance(form, Int):
        low, high = algebra.interval(form.low)[0], algebra.interval(form.high)[1]
        if dtype.kind in "iu":
            return bool(np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max)
        return max(-low, high) <= min(EXACT_IN_FLOAT, 2 ** (np.finfo(dtype).nmant + 1))
    assert isinstance(form, Number)
    if type(constant) in (float, complex):
        with np.errstate(all="ignore"):
            return bool(dtype.type(constant).item() == constant or constant != constant)
    return bool(np.can_cast(form.dtype, dtype))


def scalar_of(number: Any, dtype: DType | None = None) -> Value:
    """Any number as a scalar, in its own dtype or silently converted to another."""
    b = builder()
    if isinstance(number, Scalar | TracedNumber):
        value = number.value
    else:
        value = b.constant(number) if isinstance(number, np.generic) else numbers.to_value(number)
    if dtype is None or dtype == value.dtype:
        return value
    return b.elementwise("convert", value, dtype=dtype, quiet=True)
