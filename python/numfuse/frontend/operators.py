"""Python's operators, on any values."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

from numfuse.frontend import choices, containers, dicts, iteration, lists, prelude
from numfuse.frontend.bridge import call_ops, contents, evaluate
from numfuse.frontend.machine import Machine
from numfuse.frontend.number_sets import NumberSet
from numfuse.frontend.objects import class_member, is_overridden, is_user_class, special_method
from numfuse.frontend.outside import is_atom
from numfuse.frontend.values import (
    DICTS,
    LISTS_AND_DICTS,
    Choice,
    Mutable,
    Outside,
    Run,
    is_number,
    is_plain,
    type_of,
)
from numfuse.hlo import folding
from numfuse.hlo.aliasing import root
from numfuse.hlo.ir import Value
from numfuse.ops.array import Array, Scalar, Tensor
from numfuse.ops.python_numbers import from_value, kind_of
from numfuse.ops.registry import xp
from numfuse.ops.tracing import Traced, Unsupported, builder

_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_SHARED_INTS = range(-5, 257)  # CPython has one object for each.
_MAX_BITS = 1 << 16  # Of an int that is worked out when compiling.


def truth(m: Machine, value: Any) -> Value | bool:
    """`bool(value)`; a plain bool if it is known."""
    if isinstance(value, Choice):
        if value.blend is not None and value.exact:
            return truth(m, value.blend)
        return truth(m, choices.split(m, value, lambda option: as_bool(truth(m, option))))
    if isinstance(value, Traced):
        result = value.truth()
        constant = folding.constant_of(result)
        return result if constant is None else bool(constant)
    cls = type_of(value)
    if method := special_method(m, value, "__bool__"):
        if type_of(answer := m.call(method, (), {})) is not bool:
            raise Unsupported("__bool__ compiles only when it gives a Python bool")
        return truth(m, answer)
    if method := special_method(m, value, "__len__"):
        return truth(m, m.call(method, (), {}))
    if isinstance(value, Run) or cls in LISTS_AND_DICTS:
        return truth(m, containers.length(m, value))
    if isinstance(value, Outside | Mutable) and (
        hasattr(cls, "__len__") or hasattr(cls, "__bool__")
    ):
        raise Unsupported(f"the truth of a {cls.__name__} does not compile")
    return bool(value)


def as_bool(condition: Value | bool) -> Any:
    return condition if isinstance(condition, bool) else from_value(condition)


def negated(condition: Value | bool) -> Value | bool:
    if isinstance(condition, bool):
        return not condition
    return builder().elementwise("bit_not", condition)


def unary(m: Machine, function: Callable[[Any], Any], x: Any) -> Any:
    if isinstance(x, Choice):
        return choices.split(m, x, lambda option: unary(m, function, option))
    if method := special_method(m, x, f"__{function.__name__}__"):
        return m.call(method, (), {})
    return evaluate(m, function, x) if is_plain(x) else call_ops(m, function, [x])


def binary(m: Machine, function: Callable[[Any, Any], Any], x: Any, y: Any) -> Any:
    """An arithmetic operator, in place or not, or a comparison."""
    name = function.__name__.rstrip("_")
    x, y = choices.beside(x, choices.dtype_of(y)), choices.beside(y, choices.dtype_of(x))
    if name in _MIRRORED and (result := choices.compared(function, x, y)) is not None:
        return result
    if isinstance(x, Choice):
        return choices.split(m, x, lambda option: binary(m, function, option, y))
    if isinstance(y, Choice):
        return choices.split(m, y, lambda option: binary(m, function, x, option))
    if is_plain(x) and is_plain(y):
        _limit_size(name, x, y)
        return evaluate(m, function, x, y)
    if _is_numeric(x) and _is_numeric(y):
        if isinstance(x, np.generic) and not isinstance(y, Tensor):
            x = Scalar(builder().constant(x))
        if isinstance(y, np.generic) and not isinstance(x, Tensor):
            y = Scalar(builder().constant(y))
        return call_ops(m, function, [x, y])
    return _on_objects(m, function, name, x, y)


def _is_numeric(value: Any) -> bool:
    return isinstance(value, Traced | np.number | np.bool_) or kind_of(value) is not None


def _limit_size(name: str, x: Any, y: Any) -> None:
    if type(y) is int and name.removeprefix("i") in ("pow", "lshift", "mul"):
        growth = x.bit_length() - 1 if type(x) is int else len(x) if type(x) in (tuple, str) else 0
        if growth * y > _MAX_BITS and (name.removeprefix("i") != "mul" or type(x) is not int):
            raise Unsupported("this value is too large to work out when compiling")


def _by_methods(m: Machine, name: str, x: Any, y: Any) -> Any:
    """The result of the first method written in Python that takes the operands, if any does."""
    plain = name.removeprefix("i")
    mirrored = _MIRRORED.get(name, f"r{plain}")
    tries = [(x, y, plain), (y, x, mirrored)]
    left, right = type_of(x), type_of(y)
    if right is not left and issubclass(right, left):
        methods = [class_member(cls, f"__{mirrored}__") for cls in (left, right)]
        if name in _MIRRORED or methods[0] is not methods[1]:
            tries.reverse()
    for owner, other, attribute in [(x, y, name)] * (name != plain) + tries:
        if method := special_method(m, owner, f"__{attribute}__"):
            result = m.call(method, (other,), {})
            if isinstance(result, Choice) and any(
                v is NotImplemented for v in result.options.values()
            ):
                raise Unsupported(f"whether __{attribute}__ takes this is known only at run time")
            if result is not NotImplemented:
                return result
    return NotImplemented


def _on_objects(m: Machine, function: Callable[..., Any], name: str, x: Any, y: Any) -> Any:
    plain = name.removeprefix("i")
    if not isinstance(x, Tensor) and (result := _by_methods(m, name, x, y)) is not NotImplemented:
        return result
    left, right = (tuple if isinstance(v, tuple) else type_of(v) for v in (x, y))
    if plain == "mul" and not isinstance(x, Array) and not isinstance(y, Array):
        for sequence, cls, times in ((x, left, y), (y, right, x)):
            if cls in (list, tuple) and not (name == "imul" and left is list):
                return lists.repeated(m, sequence, times)
    if name == "iadd" and left is list and not isinstance(y, Tensor):
        lists.extend(m, x, y)
        return x
    if isinstance(x, Tensor) or isinstance(y, Tensor):
        if name in ("eq", "ne") and not isinstance(x, Array) and not isinstance(y, Array):
            if others := [v for v in (x, y) if v is None or type(v) is str]:
                return function((left if others[0] is y else right)(0), others[0])
        return call_ops(m, function, [x, y])
    if left is right and left in (list, tuple):
        return _on_sequences(m, plain, x, y)
    if left is right is dict and name == "or":
        return m.new(dict, contents(m, x) | contents(m, y))
    if name in ("eq", "ne") and not (_has_own_equality(x) or _has_own_equality(y)):
        if {left, right} & {type(None), str, tuple, list} or is_atom(x) and is_atom(y):
            return function(x, y) if is_atom(x) and is_atom(y) else name == "ne"
    raise Unsupported(f"`{name}` of a {left.__name__} and a {right.__name__} does not compile")


def _has_own_equality(value: Any) -> bool:
    """Whether it may equal an object of another class, as a `np.str_` does."""
    cls = type_of(value)
    is_foreign = isinstance(value, Outside) and cls not in (list, tuple, *DICTS, MethodType)
    return (is_foreign or is_user_class(cls)) and is_overridden(cls, "__eq__")


def is_item(m: Machine, item: Any, wanted: Any) -> Value | bool:
    """`item is wanted or item == wanted`, as containers compare what they hold."""
    if item is wanted:
        return True
    if isinstance(item, Array) and isinstance(wanted, Array) and identical(m, item, wanted):
        return True
    if all(_may_be_nan(x) for x in (item, wanted)):
        ordinary = (as_bool(truth(m, binary(m, operator.eq, x, x))) for x in (item, wanted))
        if (ok := truth(m, binary(m, operator.or_, *ordinary))) is not True:
            m.builder.check(ok or m.builder.constant(False), None, "NaN is found by its identity")
    return truth(m, binary(m, operator.eq, item, wanted))


def _may_be_nan(value: Any) -> bool:
    if isinstance(value, Choice):
        return any(map(_may_be_nan, value.options.values()))
    is_inexact = issubclass(type_of(value), float | complex | np.inexact)
    return is_inexact and (isinstance(value, Traced) or value != value)


def _on_sequences(m: Machine, name: str, x: Any, y: Any) -> Any:
    if name == "add" and not isinstance(x, tuple):
        result = iteration.collect(m, x)
        lists.extend(m, result, y)
        return result
    first, second = (tuple(iteration.elements(m, v)) for v in (x, y))
    if name == "add":
        return first + second
    if name not in _MIRRORED:
        raise Unsupported(f"`{name}` of two sequences does not compile")

    def from_position(k: int) -> Any:
        if k == min(len(first), len(second)):
            return getattr(operator, name)(len(first), len(second))
        same = is_item(m, first[k], second[k])
        return m.choose(same, lambda: from_position(k + 1), lambda: decided_by(k))

    def decided_by(k: int) -> Any:
        if name in ("eq", "ne"):
            return name == "ne"
        return binary(m, getattr(operator, name), first[k], second[k])

    return from_position(0)


def identical(m: Machine, x: Any, y: Any) -> Value | bool:
    """`x is y`."""
    for choice, other in ((x, y), (y, x)):
        if isinstance(choice, Choice):
            if other is None or other is ...:
                choice.tested = True
                return choices.holds(choice, functools.partial(operator.is_, other))
            each = lambda option: as_bool(identical(m, option, other))  # noqa: B023, E731
            return truth(m, choices.split(m, choice, each))
    cls = type_of(x)
    if cls is not type_of(y):
        return False
    if cls in (bool, np.bool_):
        return truth(m, binary(m, operator.eq, x, y))
    if x is y and not _is_numeric(x) or x is y and isinstance(x, Array):
        return True
    if is_atom(x) and is_atom(y):
        return False
    if type(x) is type(y) is int and x in _SHARED_INTS:
        return x == y
    sources = [m.reader.arrays.source_of(v) if isinstance(v, Array) else v for v in (x, y)]
    if isinstance(sources[0], Outside) and isinstance(sources[1], Outside):
        same = sources[0].obj is sources[1].obj
        m.reader.check("same" if same else "distinct", sources[0], sources[1].register)
        return same
    if all(_has_fixed_identity(m, v) for v in (x, y)):
        return False
    raise Unsupported(f"`is` between these two {cls.__name__} objects does not compile")


def _has_fixed_identity(m: Machine, value: Any) -> bool:
    if isinstance(value, Array):
        made_here = root(value.ref) is not value.ref or value.ref.opcode == "alloc"
        return made_here or m.reader.arrays.source_of(value) is not None
    return isinstance(value, Outside) or (isinstance(value, Mutable) and not value.frozen)


def contains(m: Machine, container: Any, item: Any) -> Value | bool:
    """`item in container`."""
    if isinstance(container, Choice):
        each = lambda option: as_bool(contains(m, option, item))  # noqa: E731
        return truth(m, choices.split(m, container, each))
    if method := special_method(m, container, "__contains__"):
        return truth(m, m.call(method, (item,), {}))
    if is_plain(container) and is_plain(item):
        return bool(evaluate(m, operator.contains, container, item))
    if isinstance(item, Choice) and isinstance(container, str | NumberSet):
        return truth(m, choices.split(m, item, lambda x: as_bool(contains(m, container, x))))
    if isinstance(container, str) or (isinstance(container, NumberSet) and not is_number(item)):
        kinds = f"a {type_of(item).__name__} in a {type_of(container).__name__}"
        raise Unsupported(f"looking for {kinds} does not compile")
    if isinstance(container, NumberSet) and issubclass(type_of(item), int | np.integer):
        container = container.items
    if isinstance(container, Array):
        return truth(m, xp.any(binary(m, operator.eq, container, item)))
    if type_of(container) in DICTS:
        return truth(m, dicts.contains_key(m, container, item))
    if isinstance(container, range) and container.step == 1 and kind_of(item) is int:
        bounds = ((container.start, item), (item, container.stop - 1))
        low, high = (binary(m, operator.le, *pair) for pair in bounds)
        return truth(m, binary(m, operator.and_, low, high))
    items = tuple(container) if isinstance(container, frozenset) else container
    return truth(m, m.call(prelude.search, (items, item), {}))
