"""Iterates over anything: ranges, arrays, containers, generators, and adaptors around them."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from types import GeneratorType
from typing import Any

import numpy as np

from numfuse.frontend import choices, loops
from numfuse.frontend.bridge import contents, usable
from numfuse.frontend.growing import GrowingList, length_of
from numfuse.frontend.machine import Machine
from numfuse.frontend.number_sets import NumberSet
from numfuse.frontend.number_tables import tabulated
from numfuse.frontend.objects import special_method
from numfuse.frontend.regions import Tree
from numfuse.frontend.rolling import Loop
from numfuse.frontend.values import (
    DICTS,
    LISTS_AND_DICTS,
    Cell,
    Choice,
    Items,
    Lost,
    Mutable,
    Run,
    Stream,
    containers_in,
    type_of,
)
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.ops import python_ints as ints
from numfuse.ops import sizes
from numfuse.ops.array import Array
from numfuse.ops.indexing import slice_range
from numfuse.ops.python_numbers import from_index, static_int, to_index
from numfuse.ops.tracing import AlwaysRaises, Traced, Unsupported, builder

_SPENT = Lost("an iterator is used a second time; make a list of it")
_ITEMS_PER_STEP = 256  # Of a list that is copied to append to it, for the budget. An estimate.


def iterator(m: Machine, source: Run | Stream, cls: type = GeneratorType) -> Mutable:
    """A one-shot iterator."""
    return m.new(cls, source)


def make_range(*args: Any) -> range | Run:
    bounds = [to_index(arg) for arg in args]
    if all(isinstance(e, int) for e in bounds):
        try:
            return range(*bounds)  # type: ignore[arg-type]
        except (TypeError, ValueError) as error:
            raise AlwaysRaises(error) from None
    start, stop, step = [*([0] if len(bounds) == 1 else []), *bounds, 1][:3]
    b, span = builder(), ints.subtract(stop, start)
    rising = b.decide(step - 1)
    if not rising and not (rising is False and b.decide(-step - 1)):
        ints.check_like(ints.compare("not_equal", step, 0), lambda: range(0, 0, 0))
        backwards = ints.compare("less", step, 0)
        signed = b.elementwise("select", backwards, b.index(ints.subtract(0, span)), b.index(span))
        span, stride = b.as_index(signed), algebra.maximum(ints.absolute(step), 1)
    else:
        span, stride = (span, step) if rising else (ints.subtract(0, span), ints.subtract(0, step))
    whole = span if stride == 1 else algebra.floor_divide(ints.subtract(span, 1), stride) + 1
    return Run(
        algebra.maximum(whole, 0), lambda i: _item_of_range(start, stop, step, i), True, range
    )


def _item_of_range(start: Index, stop: Index, step: Index, i: Index) -> Any:
    """`start + step * i`, which lies between the two ends whatever its terms suggest."""
    e = start + step * i
    if ints.within(e):
        return from_index(e)
    b, ends = builder(), [end for bound in (start, stop) for end in algebra.interval(bound)]
    offset = b.elementwise("multiply", b.index(step), b.index(i))
    value = b.elementwise("add", b.index(start), offset)
    return from_index(b.assume(value, min(ends), max(ends)))


def source_of(m: Machine, value: Any) -> Run | Stream:
    """How to iterate over `value`. An iterator is spent by this."""
    match usable(value):
        case Run():
            return value
        case range(start=start, stop=stop, step=step):
            if not all(map(ints.within, (start, stop, step, stop - start))):
                raise Unsupported("this range needs more than 64 bits")
            return Run(len(value), lambda i: _item_of_range(start, stop, step, i), True)
        case Array():
            return Run(to_index(value.length()), lambda i: value[from_index(i)], True)
        case Traced() if type_of(value) is np.flatiter:
            flat: Any = value
            return Run(flat[:].sizes[0], lambda i: flat[from_index(i)], True)
        case NumberSet():
            return source_of(m, value.in_pythons_order())
        case Choice():
            raise Unsupported("the type of what this iterates over is known only at run time")
    if method := special_method(m, value, "__iter__"):
        return source_of(m, m.call(method, (), {}))
    if isinstance(value, tuple | str | bytes):
        items = (
            *iter(value),
        )  # A named tuple may have a `__len__` and a `__getitem__` of its own.
        return _rollable(m, Run(len(items), items.__getitem__, False), lambda: items)
    held = contents(m, value)
    if isinstance(held, Run | Stream):
        m.state[value] = _SPENT
        return held
    if isinstance(held, Items | GrowingList):
        return _over_list(m, value, held)
    if type_of(value) in DICTS:
        return over_dict(m, value, lambda key, item: key)
    raise Unsupported(f"iterating over a {type_of(value).__name__} does not compile")


def _over_list(m: Machine, value: Any, held: Items | GrowingList) -> Run:
    may_change = isinstance(value, Mutable) or bool(m.changes.places)

    def current() -> Items | GrowingList:
        found: Items | GrowingList = contents(m, value) if may_change else held
        if length_of(found) != length_of(held):
            raise Unsupported("a list changes length while it is iterated over")
        return found

    def at(i: Any) -> Any:
        found = current()
        return found.values[i] if isinstance(found, Items) else found.get(i, m.outlook())

    def finish() -> None:
        current()

    run = Run(length_of(held), at, isinstance(held, GrowingList), finish=finish)
    return run if run.rolled else _rollable(m, run, lambda: getattr(current(), "values", ()))


def _rollable(m: Machine, run: Run, items: Callable[[], Sequence[Any]]) -> Run:
    """`run`, which is over these items, with a way to take them from memory."""

    def in_memory() -> Run | None:
        before = items()
        if (get := tabulated(m, before)) is None:
            return None

        def at(i: Index) -> Any:
            if isinstance(i, int):
                return run.at(i)
            if len(found := items()) != len(before) or any(map(operator.is_not, found, before)):
                raise Unsupported("a list changes while it is iterated over")
            return get(i)

        return replace(run, at=at, rolled=True)

    return replace(run, in_memory=in_memory)


def _derived(make: Callable[..., Run], *runs: Run) -> Run:
    """`make(*runs)`, which can be rolled if all of them can."""

    def in_memory() -> Run | None:
        parts = [run if run.rolled else run.in_memory and run.in_memory() for run in runs]
        return make(*parts) if all(parts) else None

    possible = all(run.rolled or run.in_memory for run in runs)
    return replace(make(*runs), in_memory=in_memory if possible else None)


def over_dict(m: Machine, value: Any, pick: Callable[[Any, Any], Any]) -> Run:
    keys = list(contents(m, value))

    def finish() -> None:
        if list(contents(m, value)) != keys:
            raise Unsupported("the keys of a dict change while it is iterated over")

    def at(i: int) -> Any:
        finish()
        return pick(keys[i], contents(m, value)[keys[i]])

    return Run(len(keys), at, False, finish=finish)


def each(
    m: Machine,
    source: Run | Stream,
    body: Callable[[Any], Tree],
    key: Hashable,
    counters: Mapping[Cell, frozenset[int | None]] | None = None,
    eager: bool = False,
) -> Tree:
    """Traces `body(item)` for every item. Leaves of other kinds than `NEXT` leave the loop."""
    if isinstance(source, Stream):
        tree: Tree = source.drive(body)
        return tree
    location = m.builder.location

    def loop_over(run: Run) -> Loop:
        def trip(i: Index) -> Tree:
            m.builder.location = location
            return body(run.at(i))

        return Loop(trip, key, counters or {})

    if not source.rolled and source.in_memory:
        return loops.run_through_objects(m, source, loop_over)
    return loops.run_through(m, source, loop_over(source), eager)


def collect(m: Machine, value: Any) -> Mutable:
    """`list(value)`."""
    result = m.new(list, Items(()))

    def body(item: Any) -> Tree:
        m.state[result] = appended(m, contents(m, result), item)
        return m.here()

    m.settle(each(m, source_of(m, value), body, collect, eager=True))
    return result


def appended(m: Machine, held: Items | GrowingList, item: Any) -> Items | GrowingList:
    if isinstance(held, Items):
        m.budget.spend(len(held.values) // _ITEMS_PER_STEP)
        return Items((*held.values, item))
    note_listed(m, item)
    return held.appended(item, m.outlook())


def note_listed(m: Machine, item: Any) -> None:
    """Before a list in memory takes a copy of `item`, which it may hold already."""
    is_old = (each.frozen or each.serial < m.loop_start for each in containers_in(item))
    m.identities.repeats_a_container |= any(is_old)


def elements(m: Machine, value: Any, count: int | None = None) -> Sequence[Any]:
    """The items, whose number must be known when compiling unless it is to be `count`."""
    if type(value) is tuple and count in (None, len(value)):
        return value
    if isinstance(value, Choice):
        found: Sequence[Any] = choices.split(m, value, lambda v: tuple(elements(m, v, count)))
        if isinstance(found, tuple):
            return found
    source = _by_position(m, value)
    if count is None:
        count = static_int(from_index(source.count))
        if count > loops.MAX_UNROLLED:
            raise Unsupported(f"over {loops.MAX_UNROLLED} items cannot be taken one by one")
    message = f"values to unpack (expected {count}"
    enough = sizes.at_most_value(count, source.count)
    sizes.require(enough, ValueError, f"not enough {message}, got {{}})", source.count)
    sizes.require(sizes.at_most_value(source.count, count), ValueError, f"too many {message})")
    items = [source.at(k) for k in range(count)]
    source.finish()
    return items


def _by_position(m: Machine, value: Any) -> Run:
    """Runs a generator to its end first."""
    source = source_of(m, value)
    return source if isinstance(source, Run) else run_of(m, collect(m, iterator(m, source)))


def run_of(m: Machine, value: Any) -> Run:
    source = source_of(m, value)
    if isinstance(source, Stream):
        raise Unsupported("this generator cannot be stepped through in turn; make a list of it")
    return source


def zipped(m: Machine, *values: Any, strict: bool = False) -> Mutable:
    runs = [run_of(m, value) for value in values]
    counts = [run.count for run in runs]

    def finish() -> None:
        for k, run in enumerate(runs):
            run.finish()
            others = "argument 1" if k == 1 else f"arguments 1-{k}"
            for word, pair in (("shorter", (0, k)), ("longer", (k, 0))) if strict and k else ():
                ok = sizes.at_most_value(*(counts[n] for n in pair))
                sizes.require(ok, ValueError, f"zip() argument {k + 1} is {word} than {others}")

    count = functools.reduce(algebra.minimum, counts) if runs else 0

    def together(*parts: Run) -> Run:
        rolled = all(part.rolled for part in parts)
        return Run(count, lambda i: tuple(part.at(i) for part in parts), rolled, zip, finish)

    return iterator(m, _derived(together, *runs), zip)


def enumerated(m: Machine, iterable: Any, start: Any = 0) -> Mutable:
    source, first = source_of(m, iterable), to_index(choices.as_index(start))

    def counted(run: Run) -> Run:
        pairs = lambda i: (from_index(ints.add(first, i)), run.at(i))  # noqa: E731
        return Run(run.count, pairs, run.rolled, finish=run.finish)

    if isinstance(source, Run):
        return iterator(m, _derived(counted, source), enumerate)

    def drive(body: Callable[[Any], Tree]) -> Any:
        position = Cell()
        m.state[position] = from_index(first)

        def numbered(item: Any) -> Tree:
            number = m.state[position]
            m.state[position] = number + 1
            return body((number, item))

        return source.drive(numbered)

    return iterator(m, Stream(drive), enumerate)


def backwards(m: Machine, sequence: Any) -> Mutable:
    if isinstance(sequence, Mutable | NumberSet) and type_of(sequence) not in LISTS_AND_DICTS:
        raise Unsupported(f"a {type_of(sequence).__name__} is not reversible")

    def turned(run: Run) -> Run:
        last = algebra.last_iteration(run.count)
        return Run(run.count, lambda i: run.at(last - i), run.rolled, finish=run.finish)

    return iterator(m, _derived(turned, run_of(m, sequence)), reversed)


def pairwise(m: Machine, iterable: Any, /) -> Mutable:
    """Each item is read once, and only when its pair is due."""
    previous = Cell()
    m.state[previous] = None

    def paired(run: Run) -> Run:
        def at(i: Index) -> tuple[Any, Any]:
            is_first = ints.compare("equal", i, 0)
            first = m.choose(is_first, lambda: run.at(0), lambda: m.state[previous])
            second = m.state[previous] = run.at(i + 1)
            return first, second

        return Run(algebra.maximum(run.count - 1, 0), at, run.rolled, finish=run.finish)

    return iterator(m, _derived(paired, _by_position(m, iterable)), itertools.pairwise)


def sliced_range(m: Machine, value: Any, key: slice) -> Run:
    run = run_of(m, value)
    start, step, count = slice_range(key, run.count)
    return Run(count, lambda i: run.at(start + step * i), True, range)


def product(m: Machine, *values: Any, repeat: Any = 1) -> Mutable:
    """`itertools.product`. It copies its inputs first, which only a range makes needless."""
    pools = [v if type_of(v) in (range, tuple) else collect(m, v) for v in values]

    def drive(body: Callable[[Any], Tree], rest: list[Any], taken: tuple[Any, ...] = ()) -> Tree:
        if not rest:
            return body(taken)
        source, key = source_of(m, rest[0]), (product, len(rest))
        return each(m, source, lambda item: drive(body, rest[1:], (*taken, item)), key)

    return iterator(m, Stream(lambda body: drive(body, pools * static_int(repeat))))
