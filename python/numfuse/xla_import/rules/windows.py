"""Sliding windows: their attribute, `reduce-window` and `select-and-scatter`."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from numfuse.hlo import algebra, primitives
from numfuse.hlo.algebra import Index
from numfuse.hlo.index_maps import ravel
from numfuse.hlo.ir import BOOL, Value
from numfuse.hlo.terms import Term
from numfuse.xla_import.arrays import Dims, dims_of
from numfuse.xla_import.rules import reductions
from numfuse.xla_import.rules.combiners import combiners_of, unknown
from numfuse.xla_import.rules.indexing import Starts
from numfuse.xla_import.rules.rearranging import Padding, padded
from numfuse.xla_import.rules.scatter import Scatter
from numfuse.xla_import.shapes import PRED, S32, S64, ArrayShape
from numfuse.xla_import.syntax import INTEGER, Computation, Instruction
from numfuse.xla_import.translator import Tensor, Translator, require_shape, rule, shape_of

# A running sum of float32 that is longer is kept in float64, as its error grows with its length.
_SHORT_SCAN = 64
_MAX_NUMBER = 2**40
_FIELDS = {"size": 1, "stride": 1, "pad": 2, "lhs_dilate": 1, "rhs_dilate": 1, "rhs_reversal": 1}


class Window(NamedTuple):
    """Along one axis."""

    size: int = 1
    stride: int = 1
    low: int = 0
    high: int = 0
    spacing: int = 1  # Between the elements of the array.
    dilation: int = 1  # Between those of the window.
    is_reversed: bool = False

    @property
    def padding(self) -> Padding:
        return Padding(self.low, self.high, self.spacing - 1)

    def count(self, n: int) -> int:
        span = (self.size - 1) * self.dilation + 1 if self.size else 0
        return max((self.padding.size(n) - span) // self.stride + 1, 0)


def read_windows(i: Instruction, rank: int) -> list[Window]:
    text = i.text("window", "{}")
    bad = i.bad("window", f"{{size=... stride=... pad=...}} with valid numbers for {rank} axes")
    columns = {
        name: [[int(name not in ("pad", "rhs_reversal"))] * n] * rank for name, n in _FIELDS.items()
    }
    given = set()
    for field in re.sub(r"\s*+=\s*+", "=", " ".join(text[1:-1].split())).split():
        name, _, value = field.partition("=")
        rows = [word.split("_") for word in value.split("x")]
        if name in given or len(rows) != rank or any(len(row) != _FIELDS.get(name) for row in rows):
            raise bad
        if not all(
            re.fullmatch(INTEGER, n) and abs(int(n)) < _MAX_NUMBER for row in rows for n in row
        ):
            raise bad
        columns[name] = [list(map(int, row)) for row in rows]
        given.add(name)
    numbers: Any = (itertools.chain(*axis) for axis in zip(*columns.values(), strict=True))
    windows = [Window(*axis) for axis in numbers]
    is_valid = all(w.size >= 0 and min(w.stride, w.spacing, w.dilation) > 0 for w in windows)
    if text[0] != "{" or (rank and "size" not in given) or not is_valid:
        raise bad
    return windows


def counts_of(windows: Sequence[Window], dims: Dims) -> Dims:
    return tuple(w.count(n) for w, n in zip(windows, dims, strict=True))


def under(windows: Sequence[Window], index: Sequence[Index], tap: Sequence[Index]) -> list[Index]:
    """Where an element of a window lies in the padded array."""
    return [d * w.stride + k * w.dilation for w, d, k in zip(windows, index, tap, strict=True)]


def combine_windows(
    t: Translator, combiner: str, dims: Dims, taps: Dims, term: Callable[..., Term]
) -> Term:
    """Combines `term(index, tap, dims)` over the taps, for each index."""
    if math.prod(taps) <= reductions.MAX_UNROLLED_TERMS:
        terms = (term(algebra.dims(dims), tap, dims) for tap in np.ndindex(*taps))
        return functools.reduce(lambda total, x: total.apply(combiner, x), terms)
    both = algebra.dims((*dims, *taps))
    terms_of_all = term(both[: len(dims)], both[len(dims) :], (*dims, *taps)).value
    return t.term(t.reduce(terms_of_all, combiner, range(len(dims), len(both))))


class _Sliding:
    """The elements under each tap of all the windows."""

    def __init__(self, t: Translator, windows: Sequence[Window], dims: Dims) -> None:
        self.t, self.windows, self.dims = t, windows, dims
        self.counts, self.taps = counts_of(windows, dims), tuple(w.size for w in windows)

    def pad(self, x: Value, fill: Value) -> Value:
        return padded(self.t, x, fill, [w.padding for w in self.windows])

    def at(self, x: Value, tap: Sequence[Index]) -> Value:
        return self.t.reindex(x, under(self.windows, algebra.dims(self.counts), tap), self.counts)

    def is_real(self, tap: Sequence[Index]) -> Term:
        """Whether it is neither padding nor a hole."""
        t, tests = self.t, list[Term]()
        places = under(self.windows, algebra.dims(self.counts), tap)
        for w, place, n in zip(self.windows, places, self.dims, strict=True):
            offset = t.positions(place - w.low, self.counts)
            tests += offset >= 0, offset <= (n - 1) * w.spacing
            tests.append(t.positions((place - w.low) % w.spacing, self.counts).eq(0))
        return functools.reduce(operator.and_, tests, t.term(t.full(True, BOOL, self.counts)))

    def fold(self, start: Sequence[Tensor], step: Any, computation: Computation) -> list[Tensor]:
        totals = [x.holding(self.t.broadcast(x.value, self.counts)) for x in start]
        return reductions.fold(self.t, self.taps, totals, step, computation)


def _chosen(condition: Term, yes: Sequence[Tensor], no: Sequence[Tensor]) -> list[Tensor]:
    b = condition.builder
    pairs = zip(yes, no, strict=True)
    return [x.holding(b.elementwise("select", condition.value, x.value, y.value)) for x, y in pairs]


@rule("reduce-window", "window to_apply")
def reduce_window(t: Translator, i: Instruction, *operands: Tensor) -> Any:
    arrays, initials = reductions.split_operands(operands)
    types, computation = [x.type for x in arrays], i.computation("to_apply")
    sliding = _Sliding(t, read_windows(i, arrays[0].rank), arrays[0].dims)
    combiners: list[Any] = combiners_of(t, computation, types)
    is_simple = reductions.is_reorderable(combiners, types, math.prod(sliding.taps))
    results: Sequence[Tensor]
    if 0 in (*sliding.counts, *sliding.taps, *sliding.dims):
        results = [x.holding(t.broadcast(x.value, sliding.counts)) for x in initials]
    elif (scan := _scan_of(sliding)) and is_simple:
        triples = zip(arrays, combiners, initials, strict=True)
        results = [_simple_scan(t, *triple, *scan) for triple in triples]
    elif scan:
        results = _general_scan(t, computation, arrays, initials, *scan)
    elif is_simple:
        triples = zip(arrays, combiners, initials, strict=True)
        results = [_simple_windows(sliding, *triple) for triple in triples]
    else:
        wide = [sliding.pad(x.value, y.value) for x, y in zip(arrays, initials, strict=True)]

        def step(totals: list[Tensor], tap: Sequence[Index]) -> Sequence[Tensor]:
            terms = [y.holding(sliding.at(x, tap)) for x, y in zip(wide, totals, strict=True)]
            return _chosen(sliding.is_real(tap), t.map(computation, totals + terms, types), totals)

        results = sliding.fold(initials, step, computation)
    return reductions.one_or_many(results)


def _simple_windows(sliding: _Sliding, x: Tensor, combiner: str, initial: Tensor) -> Tensor:
    t, values = sliding.t, sliding.t.number(x).value
    wide = sliding.pad(values, t.constant(primitives.identity(combiner, values.dtype)))

    def term(index: Sequence[Index], tap: Sequence[Index], dims: Dims) -> Term:
        return t.term(t.reindex(wide, under(sliding.windows, index, tap), dims))

    total = combine_windows(t, combiner, sliding.counts, sliding.taps, term)
    return reductions.with_initial(t, total, combiner, initial)


def _scan_of(sliding: _Sliding) -> tuple[int, bool] | None:
    """If each window reaches to one end of an axis: the axis, and whether it is the far end."""
    axes = [axis for axis, w in enumerate(sliding.windows) if w != Window()]
    if len(axes) == 1:
        window, n = sliding.windows[axes[0]], sliding.dims[axes[0]]
        if window in (Window(n, low=n - 1), Window(n, high=n - 1)):
            return axes[0], window.low == 0
    return None


def _scan(
    t: Translator,
    arrays: Sequence[Value],
    initials: Sequence[Value],
    axis: int,
    backwards: bool,
    combine: Callable[[Sequence[Value], Sequence[Value]], Sequence[Value]],
) -> list[Value]:
    """The running totals, which have the dtypes of `initials` until they are stored."""
    dims = dims_of(arrays[0])
    refs, inner = [t.new_array(x.dtype, dims) for x in arrays], dims[axis + 1 :]

    def scan(outer: Sequence[Index]) -> None:
        totals = [t.copy_of(t.broadcast(x, inner)) for x in initials]

        def step(k: Index) -> None:
            at = (*outer, dims[axis] - 1 - k if backwards else k, *algebra.dims(inner))
            new = combine(list(map(t.load, totals)), [t.reindex(x, at, inner) for x in arrays])
            for total, y in zip(totals, new, strict=True):
                t.store(total, y)
            for ref, y in zip(refs, new, strict=True):
                t.store(t.view(ref, at, inner), t.convert(y, ref.dtype))

        t.repeat(dims[axis], step)

    t.for_each(dims[:axis], scan)
    return list(map(t.load, refs))


def _simple_scan(
    t: Translator, x: Tensor, combiner: str, initial: Tensor, axis: int, backwards: bool
) -> Tensor:
    start = t.number(initial)
    if combiner == "add" and start.dtype.char in "fF" and x.dims[axis] > _SHORT_SCAN:
        start = start.astype(np.result_type(start.dtype, np.float64))

    def combine(totals: Sequence[Value], terms: Sequence[Value]) -> list[Value]:
        return [t.elementwise(combiner, totals[0], t.convert(terms[0], start.dtype))]

    (result,) = _scan(t, [t.number(x).value], [start.value], axis, backwards, combine)
    return t.tensor(t.term(result), x.type)


def _general_scan(
    t: Translator,
    computation: Computation,
    arrays: Sequence[Tensor],
    initials: Sequence[Tensor],
    axis: int,
    backwards: bool,
) -> list[Tensor]:
    types = [x.type for x in arrays]

    def combine(totals: Sequence[Value], terms: Sequence[Value]) -> list[Value]:
        operands = (*terms, *totals) if backwards else (*totals, *terms)
        return [y.value for y in t.map(computation, list(map(Tensor, types * 2, operands)), types)]

    values, starts = ([x.value for x in tensors] for tensors in (arrays, initials))
    return list(map(Tensor, types, _scan(t, values, starts, axis, backwards, combine)))


@rule("select-and-scatter", "window select scatter")
def select_and_scatter(
    t: Translator, i: Instruction, x: Tensor, source: Tensor, initial: Tensor
) -> Tensor:
    sliding = _Sliding(t, read_windows(i, x.rank), x.dims)
    select, scatter = i.computation("select"), i.computation("scatter")
    require_shape("the source", shape_of(source), ArrayShape(source.type, sliding.counts))
    require_shape("the initial value", shape_of(initial), ArrayShape(source.type))
    t.try_out(select, [unknown(x.type), unknown(x.type)], [PRED])
    combiners_of(t, scatter, [source.type])
    if 0 in (*sliding.counts, *sliding.taps, *x.dims):
        return source.holding(t.broadcast(initial.value, x.dims))
    size = math.prod(x.dims)
    wide, kind = sliding.pad(x.value, t.constant(0, x.value.dtype)), S32 if size < 2**31 else S64

    def step(totals: list[Tensor], tap: Sequence[Index]) -> Sequence[Tensor]:
        """The totals are the best element so far and its flat position, which is -1 for none."""
        places = under(sliding.windows, algebra.dims(sliding.counts), tap)
        index = [
            (place - w.low) // w.spacing for place, w in zip(places, sliding.windows, strict=True)
        ]
        position = Tensor(kind, t.from_index(ravel(index, x.dims), kind.carrier, sliding.counts))
        candidate = x.holding(sliding.at(wide, tap))
        stays = t.term(t.map(select, [totals[0], candidate], [PRED])[0].value)
        wins = sliding.is_real(tap) & ((t.term(totals[1].value) < 0) | ~stays)
        return _chosen(wins, [candidate, position], totals)

    nothing = x.holding(t.constant(0, x.value.dtype)), Tensor(kind, t.constant(-1, kind.carrier))
    starts = Starts(sliding.counts, {0: sliding.fold(nothing, step, select)[1].value}, {})
    ref = t.copy_of(t.broadcast(initial.value, x.dims))
    flat = t.view(ref, algebra.unravel(algebra.dims((size,))[0], x.dims), (size,))
    Scatter(t, scatter, [source], starts, {}, (size - 1,)).write(flat)
    return source.holding(t.load(ref))
