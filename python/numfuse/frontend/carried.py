"""What a rolled loop hands from one trip to the next, and how a guess at that is improved."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from numfuse.frontend.forms import Form, Int, Number, Union, join, join_all
from numfuse.frontend.growing import Growing, GrowingList, length_of
from numfuse.frontend.structures import Group, Outlook, Same
from numfuse.frontend.values import UNBOUND, Items, is_plain
from numfuse.hlo import algebra
from numfuse.hlo.algebra import INT64_MAX, INT64_MIN, Index
from numfuse.ops.python_ints import within
from numfuse.ops.python_numbers import kind_of, to_index

# Bounds to try for a carried int. Two ints within the first multiply without overflow.
_HIGHS = (2**31, 2**48, INT64_MAX)
_LOWS = (0, -(2**31), INT64_MIN)
# How far the literal steps of a counter can take it. At `syntax.MAX_COUNTER_STEP` a time, Python
# would need more than a year to get there.
_COUNTER_REACH = 2**58
_MAX_TREND = 2**62  # Leaves room for one more step.


def counted(value: Any) -> Index | None:
    """The number that a trend is about: an int itself, or the length of a list."""
    if isinstance(value, Items | GrowingList):
        return length_of(value)
    return to_index(value) if kind_of(value) is int else None


def with_count(form: Form, count: Int) -> Form:
    form = form.opened()
    if isinstance(form, Growing):
        return replace(form, length=count)
    return count if isinstance(form, Int) else form


@dataclass(frozen=True)
class Carried:
    """A guess at one cell. It is right if every trip that starts within it ends within it.

    `trend` bounds what one trip adds to the counted number.
    """

    form: Form
    trend: tuple[Index, Index] | None = None
    revisions: int = 0
    trusted: bool = False  # The bounds of `form` hold because time is finite, not by induction.

    def at(self, start: Any, trips: Index) -> Form:
        """The form after so many trips."""
        first = counted(start)
        if self.trend is None or first is None:
            return self.form
        return with_count(self.form, Int(*(first + step * trips for step in self.trend)))

    def portable(self) -> bool:
        """Whether this means the same the next time that the loop is traced."""
        return _portable(self.form) and all(isinstance(step, int) for step in self.trend or ())


def _portable(form: Form) -> bool:
    if isinstance(form, Same):
        return is_plain(form.value) or form.value is UNBOUND
    if isinstance(form, Union | Group):
        return all(map(_portable, form.members if isinstance(form, Union) else form.parts))
    if isinstance(form, Int):
        return form == form.numeric()
    return isinstance(form, Number)


@dataclass(frozen=True)
class Trip:
    """What one tracing of a loop's body did to a cell."""

    start: Any  # Before the loop.
    header: Any  # At the top of the body.
    ends: Sequence[tuple[Any, Outlook]]  # At each leaf.
    most: Index  # The most trips that there can be.
    steps: frozenset[int | None] | None  # As `syntax.counters` gives them.


def revised(guess: Carried, trip: Trip) -> Carried:
    """`guess` itself if it held, and otherwise a wider one."""
    ends = [at.form_of(value) for value, at in trip.ends]
    form = join_all([guess.form, *ends])
    numbers = [counted(value) for value in (trip.start, trip.header, *(v for v, _ in trip.ends))]
    counts = isinstance(form, Growing) or (isinstance(form, Int) and trip.steps is not None)
    if counts and None not in numbers and not guess.trusted:
        fresh = not isinstance(guess.form, Int | Growing)
        if trend := (fresh or guess.trend) and _trend(guess, trip, numbers):
            form = with_count(form, Int())
            same = form == guess.form and trend == guess.trend
            return guess if same else Carried(form, trend, guess.revisions + (not fresh))
    if isinstance(form, Int) and (counter := _counter(numbers[0], trip.steps)):
        return guess if counter == guess else counter
    if isinstance(form, Int | Union) and (guess.trend or guess.trusted):
        return Carried(_widened(join_all([trip.ends[0][1].form_of(trip.start), *ends]), 0), None, 1)
    wider = _widened(form, guess.revisions)
    if guess.form in (form, wider) and not guess.trend:
        return guess
    return Carried(wider, None, guess.revisions + 1)


def _trend(guess: Carried, trip: Trip, numbers: list[Any]) -> tuple[Index, Index] | None:
    start, header, *ends = numbers
    steps = [
        Int(at.bound(end - header, upper=False), at.bound(end - header, upper=True))
        for end, (_, at) in zip(ends, trip.ends, strict=True)
    ]
    step = join_all([*([Int(*guess.trend)] if guess.trend else []), *steps])
    assert isinstance(step, Int)
    trend = step.low, step.high
    if trend != guess.trend and guess.revisions >= 2:
        return None
    return trend if _in_range(start, trend, trip.most) else None


def _in_range(start: Index, trend: tuple[Index, Index], most: Index) -> bool:
    return all(within(e, _MAX_TREND) for step in trend for e in (start, start + step * most))


def _counter(start: Index | None, steps: frozenset[int | None] | None) -> Carried | None:
    if start is None or not steps or None in steps:
        return None
    if not within(start, INT64_MAX - 2 * _COUNTER_REACH):
        return None
    low, high = algebra.interval(start)
    bounds = Int(low - _COUNTER_REACH * (-1 in steps), high + _COUNTER_REACH * (1 in steps))
    return Carried(bounds, trusted=True)


def _widened(form: Form, revisions: int) -> Form:
    """Rounds the bounds of ints outwards, so that the guesses soon stop changing."""
    if isinstance(form, Int):
        low, high = algebra.interval(form.low)[0], algebra.interval(form.high)[1]
        lows, highs = (_LOWS, _HIGHS) if revisions < 2 else (_LOWS[::2], _HIGHS[2:])
        low = next((bound for bound in lows if bound <= low), INT64_MIN)
        return Int(low, next((bound for bound in highs if bound >= high), INT64_MAX))
    if isinstance(form, Growing):
        return replace(form, length=Int(0))
    if isinstance(form, Union):
        return Union(tuple(_widened(option, revisions) for option in form.members))
    if isinstance(form, Group):
        return replace(form, parts=tuple(_widened(part, revisions) for part in form.parts))
    return form


def hinted(start: Form, hint: Carried, trip: Trip) -> Carried:
    """A first guess that profits from the last tracing of the same loop."""
    first = counted(trip.start)
    if hint.trusted:
        return _counter(first, trip.steps) or Carried(start)
    if not hint.portable():
        return Carried(_widened(start.opened(), 0) if start.kind == hint.form.kind else start)
    if hint.trend:
        fits = first is not None and _in_range(first, hint.trend, trip.most)
        return replace(hint, revisions=0) if fits else Carried(start)
    return Carried(_widened(join(start, hint.form), 0), None, 1)
