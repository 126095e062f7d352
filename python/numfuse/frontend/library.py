"""Python's builtins, and the parts of its standard library that numerical code uses."""

from __future__ import annotations

import abc
import bisect
import collections
import copy
import enum
import functools
import itertools
import math
import numbers
import operator
import random
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import FunctionType, ModuleType, UnionType
from typing import Any, cast, get_args

import numpy as np

from numfuse.frontend import (
    choices,
    containers,
    dicts,
    iteration,
    lists,
    loops,
    objects,
    operators,
    prelude,
    prelude_containers,
    prelude_hooks,
    prelude_math,
    prelude_random,
)
from numfuse.frontend.bridge import call_ops, contents, evaluate, known, prefer_unrolling
from numfuse.frontend.changes import may_be_unchanged
from numfuse.frontend.forms import Int, Number
from numfuse.frontend.machine import Machine
from numfuse.frontend.number_sets import NumberSet
from numfuse.frontend.outside import is_atom
from numfuse.frontend.structures import Group
from numfuse.frontend.values import (
    LISTS_AND_DICTS,
    UNBOUND,
    Choice,
    Native,
    Outside,
    Partial,
    Run,
    Stream,
    is_number,
    is_plain,
    real_class,
    type_of,
)
from numfuse.hlo import algebra
from numfuse.hlo.ir import now
from numfuse.hlo.primitives import FLAGS
from numfuse.ops import python_math, python_numbers, registry
from numfuse.ops.array import Array
from numfuse.ops.gradients import changing_like
from numfuse.ops.python_ints import within
from numfuse.ops.python_numbers import from_index, kind_of, to_index
from numfuse.ops.queries import is_short
from numfuse.ops.registry import xp
from numfuse.ops.tracing import Traced, Unsupported

_MAX_SORTED = 12  # Items for which `sorted` is traced as a network of exchanges.
_MAX_PAIRED = 8  # Items whose pairs are listed when compiling, rather than looped over.
_GREATEST_FACTORIAL = 20  # That fits in 64 bits.
_TRACED_METHODS: dict[tuple[type, str], Callable[..., Any]] = {
    (list, "sort"): prelude.sort,
    (list, "index"): prelude.index_of,
    (tuple, "index"): prelude.index_of,
    (list, "count"): prelude.count_of,
    (tuple, "count"): prelude.count_of,
    (list, "remove"): prelude.remove,
    (int, "bit_length"): prelude_math.bit_length,
    (int, "bit_count"): prelude_math.bit_count,
}


@dataclass(frozen=True)
class ErrorState:
    """`np.errstate(...)`; `ignored` is a sum of `primitives.FLAGS`."""

    ignored: int


def _errstate(m: Machine, **modes: Any) -> ErrorState:
    if any(mode != "ignore" for mode in modes.values()) or modes.keys() - {*FLAGS, "all", "under"}:
        raise Unsupported("np.errstate compiles only when it asks to ignore errors")
    return ErrorState(sum(bit for name, bit in FLAGS.items() if {name, "all"} & modes.keys()))


def _numeric(function: Callable[..., Any], m: Machine, /, *args: Any, **kwargs: Any) -> Any:
    reals = tuple(map(choices.as_real, args))
    # `round` keeps the type when it is given digits, and takes Python's booleans but not NumPy's.
    if function is not round or (
        len(args) + len(kwargs) == 1 and np.bool_ not in map(type_of, reals)
    ):
        args = reals
    return call_ops(m, python_math.FUNCTIONS[function], args, kwargs)


def _extreme(function: Any, m: Machine, /, *args: Any, key: Any = None, default: Any = ...) -> Any:
    beats = operator.lt if function is min else operator.gt

    def pick(old: Any, new: Any) -> Any:
        if kind_of(old) is kind_of(new) is int and all(within(to_index(x)) for x in (old, new)):
            better = algebra.minimum if function is min else algebra.maximum
            return from_index(better(to_index(old), to_index(new)))
        keys = (new, old) if key is None else (new[0], old[0])
        return m.choose(
            operators.truth(m, operators.binary(m, beats, *keys)), lambda: new, lambda: old
        )

    if len(args) > 1 and key is None and default is ...:
        return functools.reduce(pick, args)
    if len(args) > 1 and default is not ...:
        raise Unsupported(f"{function.__name__} takes no default with several arguments")
    items = args[0] if len(args) == 1 else args
    return m.call(prelude.extreme, (function.__name__, Native(pick), items, key, default), {})


def _power(m: Machine, base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return operators.binary(m, operator.pow, base, exp)
    if any(kind_of(x) is not int for x in (base, exp, mod)) or not m.builder.decide(to_index(exp)):
        raise Unsupported(
            "pow() with a modulus needs Python ints, and an exponent known to be >= 0"
        )
    return m.call(prelude.modular_power, (base, exp, mod), {})


def _by_type(m: Machine, value: Any, question: Callable[[type], Any]) -> Any:
    if isinstance(value, Choice):
        answers = {question(real_class(type_of(option))) for option in value.options.values()}
        if len(answers) > 1:
            return choices.split(m, value, lambda option: _by_type(m, option, question))
        return answers.pop()
    source = m.reader.arrays.source_of(value) if isinstance(value, Array) else None
    return question(type(source.obj) if source else real_class(type_of(value)))


def _isinstance(m: Machine, value: Any, classes: Any, /) -> Any:
    if not is_plain(classes) and not isinstance(classes, UnionType):
        raise Unsupported("the second argument of isinstance() must be a class, or a tuple of them")
    if _looks_at_instances(classes):
        raise Unsupported("isinstance() does not compile for a class with `__instancecheck__`")
    return _by_type(m, value, lambda cls: evaluate(m, issubclass, cls, classes))


def _looks_at_instances(classes: Any) -> bool:
    if members := classes if isinstance(classes, tuple) else get_args(classes):
        return any(map(_looks_at_instances, members))
    check = objects.class_member(type(classes), "__instancecheck__")
    return isinstance(check, FunctionType) and check is not abc.ABCMeta.__instancecheck__


def _has(m: Machine, value: Any, name: str, /) -> bool:
    if isinstance(value, Outside) and hasattr(value.obj, "__dict__"):
        if (assigned := m.changes.current(m.state, value, name)) is not UNBOUND:
            if not may_be_unchanged(assigned):
                return True
            raise Unsupported("whether this attribute exists is known only at run time")
        if name in vars(value.obj):
            m.reader.attr(value, name)
            return True
        m.reader.check("missing", value, name)
    elif objects.is_user_class(type_of(value)) and not isinstance(value, tuple):
        raise Unsupported("hasattr() of this object does not compile")
    cls = type_of(value)
    home = value.obj if isinstance(value, Outside) and cls is ModuleType else cls
    runs_code = hasattr(home, "__getattr__") or isinstance(
        objects.class_member(cls, name), property
    )
    if isinstance(value, Choice | type) or runs_code:
        raise Unsupported("hasattr() of this object does not compile")
    return hasattr(value if is_atom(value) else cls, name)


def _getattr(m: Machine, value: Any, name: Any, *default: Any) -> Any:
    name = known(m, name)
    if default and not _has(m, value, name):
        return default[0]
    return attribute(m, value, name)


def _is_method_of_all(choice: Choice, name: str) -> bool:
    options = [x for x in choice.options.values() if x is not None]
    are_data = all(isinstance(x, Traced) or is_number(x) for x in options)
    return are_data and all(callable(getattr(type_of(x), name, None)) for x in options)


def _call_on_option(m: Machine, choice: Choice, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return choices.split(m, choice, lambda x: m.call(attribute(m, x, name), args, kwargs))


def attribute(m: Machine, value: Any, name: str) -> Any:
    if isinstance(value, Choice) and _is_method_of_all(value, name):
        # A bound method could not leave the branch that looked it up.
        return Native(functools.partial(_call_on_option, m, value, name))
    if isinstance(value, Choice):
        return choices.split(m, value, lambda option: attribute(m, option, name))
    if (type_of(value), name) in _TRACED_METHODS and not is_plain(value):
        return Partial(_TRACED_METHODS[type_of(value), name], (value,))
    if isinstance(value, Array) and name == "tolist" and not is_short(value):
        return Partial(prelude.to_list, (value,))
    if name == "shuffle" and type_of(value) in (np.random.Generator, np.random.RandomState):
        of_array, permutation = (objects.attribute(m, value, n) for n in (name, "permutation"))
        return Native(functools.partial(_shuffle, of_array, permutation, m))
    return containers.method_of(m, value, name) or objects.attribute(m, value, name)


def _shuffle(of_array: Any, permutation: Any, m: Machine, x: Any) -> Any:
    if type_of(x) is list:
        return m.call(prelude.shuffle, (x, permutation), {})
    return m.call(of_array, (x,), {})


def _sorted_positions(m: Machine, keys: Any) -> Any:
    held = lists.in_memory(m, contents(m, keys))
    is_tuple = isinstance(held.element, Group) and issubclass(held.element.cls, tuple)
    parts = cast(Group, held.element).parts if is_tuple else (held.element,)
    if not all(isinstance(part, Number | Int) and part.dtype.kind != "c" for part in parts):
        raise Unsupported("a long list is sorted by real numbers of one type, or tuples of them")
    columns = [Array(column)[: from_index(held.length)] for column in held.columns]
    for column in columns:
        m.builder.check(xp.all(column == column).read(), None, prelude.UNORDERED)
    order = xp.argsort(columns.pop(), kind="stable")
    for column in reversed(columns):
        order = order[xp.argsort(column[order], kind="stable")]
    return order


def _sorted(m: Machine, iterable: Any, /, **options: Any) -> Any:
    if isinstance(iterable, NumberSet) and not options:
        return iteration.collect(m, iterable.items)
    if type_of(iterable) is prelude_containers.Set and "key" not in options:
        iterable = m.call(prelude_containers.Set.members, (iterable,), {})
    listed = iteration.collect(m, iterable)
    items: Any = getattr(contents(m, listed), "values", None)
    if items is not None and is_plain((items, *options.values())) and options.get("key") is None:
        return evaluate(m, sorted, items, **options)
    if items is None or len(items) > _MAX_SORTED:
        order_of = Native(lambda keys: _sorted_positions(m, keys))
        return m.call(prelude.ordered_by_array, (listed, order_of), options)
    return m.call(prelude.ordered, (items,), options)


def _copy(m: Machine, value: Any, /) -> Any:
    if isinstance(value, Array):
        return call_ops(m, value.copy, (), {"order": "K"})
    if type_of(value) in LISTS_AND_DICTS:
        return m.call(attribute(m, value, "copy"), (), {})
    if issubclass(type_of(value), int | float | complex | np.generic):
        return value
    raise Unsupported(f"copying a {type_of(value).__name__} does not compile")


def _deep_copy(m: Machine, value: Any, /) -> Any:
    if type_of(value) in LISTS_AND_DICTS:
        raise Unsupported("deepcopy() compiles only for arrays and numbers")
    return _copy(m, value)


def _arrangements(function: Any, m: Machine, /, iterable: Any, *args: Any, **kwargs: Any) -> Any:
    if function is itertools.combinations and known(m, args) == (2,):
        pool = iterable if type_of(iterable) is range else iteration.collect(m, iterable)
        count = containers.length(m, pool)
        if not isinstance(count, int) or count > _MAX_PAIRED:
            return m.call(prelude.pairs, (pool,), {})
    items = iteration.elements(m, iterable)
    made = function(items, *known(m, args), **kwargs)
    taken = tuple(itertools.islice(made, loops.MAX_UNROLLED + 1))
    return iteration.iterator(m, iteration.source_of(m, taken))


def _index_range(m: Machine, *shape: Any) -> Any:
    sizes = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return iteration.product(m, *map(iteration.make_range, sizes))


def _index_enumerate(m: Machine, array: Any) -> Any:
    indices = iteration.source_of(m, _index_range(m, attribute(m, array, "shape")))
    assert isinstance(indices, Stream)
    pairs = Stream(lambda body: indices.drive(lambda index: body((index, array[index]))))
    return iteration.iterator(m, pairs)


def vectorize(m: Machine, pyfunc: Any, otypes: Any = None) -> Partial:
    dtypes = [None] if otypes is None else iteration.elements(m, otypes)
    if len(dtypes) != 1:
        raise Unsupported("np.vectorize compiles for functions with one result")

    def single(*args: Any) -> Any:
        result = m.call(pyfunc, args, {})
        if (
            _by_type(m, result, lambda cls: issubclass(cls, numbers.Number | np.generic))
            is not True
        ):
            raise Unsupported("np.vectorize compiles for functions that return one number")
        return result

    return Partial(prelude.vectorized, (Native(single), dtypes[0]))


def _factorial(m: Machine, n: Any, /) -> Any:
    if kind_of(n) is int and algebra.interval(to_index(n))[1] > _GREATEST_FACTORIAL:
        prefer_unrolling(m, to_index(n))
    return m.call(prelude.factorial, (n,), {})


def _next(m: Machine, iterator: Any, *default: Any) -> Any:
    if not hasattr(type_of(iterator), "__next__"):
        raise Unsupported(f"a {type_of(iterator).__name__} is not an iterator")
    run = m.state.get(iterator)
    if isinstance(run, Run) and m.builder.decide(run.count - 1):
        m.state[iterator] = replace(
            run, count=run.count - 1, at=lambda i: run.at(i + 1), in_memory=None, serial=now()
        )
        return run.at(0)
    return m.call(prelude.first, (iterator, *default), {})


def _changing_like(m: Machine, x: Any, smooth: Any) -> Any:
    def attach(*both: Any) -> Any:
        return python_numbers.from_value(changing_like(*map(python_numbers.to_float, both)))

    return call_ops(m, attach, [x, smooth])


def _leave_to_python(m: Machine, reason: str) -> None:
    raise m.restart(reason)


def _warn(m: Machine, *args: Any, **kwargs: Any) -> None:
    """Python gives the warning, if the branch or loop that holds it is taken."""
    b = m.builder
    if b.current is b.entry:
        raise Unsupported("warnings.warn() does not compile; call it outside the function")
    b.detours += (b.location,)
    raise m.restart("the function warns")


def _refuse(m: Machine, reason: str) -> None:
    raise Unsupported(reason)


def _set(m: Machine, items: Any = (), /) -> Any:
    if isinstance(items, Array) and items.ndim == 1 and items.dtype.kind in "biu":
        return call_ops(m, NumberSet.of, [items])
    return m.call(prelude_containers.Set, (items,), {})


def _partial(m: Machine, function: Any, /, *args: Any, **kwargs: Any) -> Partial:
    return Partial(function, args, kwargs, functools.partial)


def _traced(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda m, /, *args, **kwargs: m.call(function, args, kwargs)


def _operator(apply: Callable[..., Any], function: Any) -> Callable[..., Any]:
    return lambda m, /, *args: apply(m, function, *args)


_BINARY = "add sub mul truediv floordiv mod pow matmul and_ or_ xor lt le gt ge eq ne".split()
# Each handler takes the machine, and then the arguments of the call.
HANDLERS: dict[Any, Callable[..., Any]] = {
    **{f: functools.partial(_numeric, f) for f in python_math.FUNCTIONS},
    **{f: functools.partial(_extreme, f) for f in (min, max)},
    **{f: _operator(operators.unary, f) for f in (abs, operator.neg, operator.pos, operator.abs)},
    **{
        f: _operator(operators.binary, f)
        for f in (divmod, *(getattr(operator, n) for n in _BINARY))
    },
    **{
        f: functools.partial(_arrangements, f)
        for f in (
            itertools.combinations,
            itertools.combinations_with_replacement,
            itertools.permutations,
        )
    },
    bool: lambda m, x=False: operators.as_bool(operators.truth(m, x)),
    len: containers.length,
    pow: _power,
    range: lambda m, *args: choices.resolve(m, choices.as_index(args), iteration.make_range),
    slice: lambda m, *args: slice(*args),
    tuple: lambda m, items=(): tuple(iteration.elements(m, items)),
    list: lambda m, items=(): iteration.collect(m, items),
    dict: dicts.make_dict,
    collections.OrderedDict: dicts.make_ordered_dict,
    set: _set,
    zip: iteration.zipped,
    enumerate: iteration.enumerated,
    reversed: iteration.backwards,
    iter: lambda m, items: iteration.iterator(m, iteration.source_of(m, items)),
    next: _next,
    sorted: _sorted,
    type: lambda m, value: _by_type(m, value, lambda cls: cls),
    isinstance: _isinstance,
    callable: lambda m, value: _by_type(m, value, lambda cls: "__call__" in dir(cls)),
    hasattr: _has,
    getattr: _getattr,
    **{function: _traced(traced) for function, traced in prelude_math.FUNCTIONS.items()},
    **{function: _traced(traced) for function, traced in prelude_containers.FUNCTIONS.items()},
    random.Random: _traced(prelude_random.Random),
    prelude_hooks.refuse: _refuse,
    prelude_hooks.changing_like: _changing_like,
    prelude_hooks.leave_to_python: _leave_to_python,
    prelude_hooks.is_item: lambda m, x, y: operators.as_bool(operators.is_item(m, x, y)),
    itertools.pairwise: iteration.pairwise,
    operator.itemgetter: _traced(prelude.item_getter),
    itertools.groupby: _traced(prelude.grouped),
    warnings.warn: _warn,
    itertools.takewhile: _traced(prelude.taken_while),
    itertools.dropwhile: _traced(prelude.dropped_while),
    itertools.compress: _traced(prelude.compressed),
    itertools.islice: _traced(prelude.sliced),
    itertools.repeat: _traced(prelude.repeated),
    itertools.starmap: _traced(prelude.star_mapped),
    itertools.chain.from_iterable: _traced(prelude.flattened),
    sum: _traced(prelude.total),
    any: _traced(prelude.any_of),
    all: _traced(prelude.all_of),
    map: _traced(prelude.mapped),
    filter: _traced(prelude.filtered),
    math.prod: _traced(prelude.product),
    math.gcd: _traced(prelude.gcd),
    math.factorial: _factorial,
    math.lcm: _traced(prelude.lcm),
    math.dist: _traced(prelude.distance),
    bisect.bisect_left: _traced(prelude.bisect_left),
    bisect.bisect_right: _traced(prelude.bisect_right),
    itertools.count: _traced(prelude.count_from),
    math.comb: _traced(prelude.comb),
    math.isclose: _traced(prelude.isclose),
    operator.index: lambda m, x: choices.resolve(m, [x], lambda v: from_index(to_index(v))),
    functools.reduce: _traced(prelude.reduce),
    functools.partial: _partial,
    itertools.product: iteration.product,
    itertools.chain: _traced(prelude.chain),
    itertools.accumulate: _traced(prelude.accumulate),
    copy.copy: _copy,
    copy.deepcopy: _deep_copy,
    np.errstate: _errstate,
    np.random.shuffle: functools.partial(
        _shuffle, Native(xp.random.shuffle, raw=False), np.random.permutation
    ),
    np.vectorize: vectorize,
    np.apply_along_axis: _traced(prelude.apply_along_axis),
    np.fromiter: _traced(prelude.from_iterable),
    np.ndindex: _index_range,
    np.ndenumerate: _index_enumerate,
}
# Given plain arguments, these are simply run.
PURE = frozenset(
    {abs, bool, int, float, complex, round, divmod, str, repr, format, ord, chr, issubclass}
    | set(python_math.FUNCTIONS)
    | {f for f in vars(math).values() if callable(f) and not isinstance(f, type)}
)


def is_foreign(function: Any) -> bool:
    """Whether this is a library's function that compiles for no arguments at all."""
    if not is_atom(function) or isinstance(function, type | enum.Enum) or not callable(function):
        return False
    return not (function in PURE or function in HANDLERS or registry.lookup(function))
