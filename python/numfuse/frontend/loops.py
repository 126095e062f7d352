"""Decides whether a loop is rolled into one region or unrolled, and does the unrolling."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numfuse.frontend import regions
from numfuse.frontend.errors import NeedsTables, NeedsUnrolling, Problem, Reported
from numfuse.frontend.machine import Machine
from numfuse.frontend.regions import NEXT, Leaf, Tree
from numfuse.frontend.rolling import MAX_PEELED, Loop, roll
from numfuse.frontend.values import Run
from numfuse.hlo.algebra import Index
from numfuse.ops.tracing import Unsupported

SHORT = 32  # Trips of a loop that is unrolled as soon as rolling it would be awkward.
MAX_UNROLLED = 512  # Trips of a loop that cannot be rolled at all.
# Trips of a comprehension that is unrolled whatever its body holds. A body with a sort or a
# histogram took 60 to 200 ms a copy to compile.
_FEW_TRIPS = 4
_MAX_LIGHT_OPS = 1000  # In all the copies of a longer one. Each takes about 1 ms to compile.
# Steps of the budget past which a loop over a list of numbers is rolled: about half a second of
# compiling. Putting an item in memory takes some steps too. Both are estimates.
_MAX_UNROLLED_STEPS, _STEPS_PER_ITEM = 2000, 16


def run_through(m: Machine, run: Run, loop: Loop, eager: bool = False) -> Tree:
    """Traces a counted loop. If `eager`, it is unrolled whenever it is short and light."""
    count = run.count
    short = isinstance(count, int) and count <= SHORT
    unrolls = not run.rolled or count == 0 or (short and m.strategy.unrolls_short_loops)
    if unrolls or (eager and short and _is_light(m, count, loop)):
        return m.then(_unrolled(m, count, loop), lambda: _finish(m, run))
    b, state, known = m.builder, m.state, len(m.problems)
    parent, depth = b.current, len(m.short_loops)
    b.current, m.state = b.block(), dict(state)
    try:
        m.rolled_a_short_loop |= short
        tree: Tree | None = _try_rolling(m, count, loop, short)
    except NeedsUnrolling as wish:
        if wish.trip not in m.short_loops[depth:]:
            raise
        tree = None
    finally:
        del m.short_loops[depth:]
    example = b.example(count)
    m.sizes_matter |= len(m.problems) > known and (example or 0) > MAX_UNROLLED
    wants_tables = m.strategy.prefers_tables and m.wanted_tables - m.strategy.tables
    if len(m.problems) > known and not short and wants_tables:
        raise NeedsTables
    # A long count that varies is better made static, with all else: the loop may then be rolled.
    most = MAX_UNROLLED if isinstance(count, int) else SHORT
    if tree is None or (len(m.problems) > known and example is not None and example <= most):
        del m.problems[known:]
        b.current = parent
        b.current, m.state = b.block(), dict(state)
        tree = _unrolled(m, count, loop)
    return m.then(regions.spliced(tree, parent), lambda: _finish(m, run))


def run_through_objects(m: Machine, run: Run, loop_over: Callable[[Run], Loop]) -> Tree:
    """Unrolls a loop over a tuple or list, unless that is costly and its items fit in memory."""
    b, count, loop = m.builder, run.count, loop_over(run)
    if (
        m.strategy.unrolls_objects
        or not isinstance(count, int)
        or not MAX_PEELED < count <= MAX_UNROLLED
    ):
        return run_through(m, run, loop)
    parent, state, location, known = b.current, m.state, b.location, len(m.problems)
    key, first = (loop.key, location, count), None
    if key not in m.heavy_loops:
        b.current, m.state, steps = b.block(), dict(state), m.budget.steps
        first = m.attempt(lambda: loop.body(0))
        cost = (m.budget.steps - steps - _STEPS_PER_ITEM) * (count - 1)
        if cost > _MAX_UNROLLED_STEPS and len(m.problems) == known:
            m.heavy_loops.add(key)
    if key in m.heavy_loops:
        b.current, b.location, m.state = parent, location, state
        if rolled := run.in_memory and run.in_memory():
            m.rolled_objects = True
            return run_through(m, rolled, loop_over(rolled))
        return run_through(m, run, loop)
    assert first is not None
    tree = _continued(m, regions.spliced(first, parent), range(1, count), loop, known)
    return m.then(tree, lambda: _finish(m, run))


def _is_light(m: Machine, count: Any, loop: Loop) -> bool:
    """Whether so many copies of the body compile quickly, judging by a trace that is dropped."""
    if count <= _FEW_TRIPS:
        return True
    b, state, known = m.builder, m.state, len(m.problems)
    m.state, branches = dict(state), False
    with b.inside(b.block()) as trial:
        try:
            branches = not isinstance(m.attempt(lambda: loop.body(0)), Leaf)
        except (Unsupported, Reported):
            pass
    m.state = state
    del m.problems[known:]
    if branches or count * len(trial.ops) > _MAX_LIGHT_OPS:
        return False
    return not trial.close(()).opcodes & {"loop", "call", "scatter", "compress"}


def _try_rolling(m: Machine, count: Index | None, loop: Loop, short: bool) -> Tree:
    """`roll`, with every refusal recorded as a problem, since unrolling may yet avoid it."""
    start = m.here()
    try:
        return roll(m, count, loop, short)
    except Unsupported as error:
        m.problems.append(Problem(m.builder.location, str(error)))
    except Reported:
        pass
    return start


def _finish(m: Machine, run: Run) -> Tree:
    run.finish()
    return m.here()


def _unrolled(m: Machine, count: Index, loop: Loop) -> Tree:
    trips, known = m.builder.specialize(count), len(m.problems)
    if trips is None:
        raise Unsupported("a loop over Python objects needs a length that is known on entry")
    if trips > MAX_UNROLLED:
        m.sizes_matter = True
        raise Unsupported(f"this loop cannot be rolled, and has more than {MAX_UNROLLED} trips")
    return _continued(m, m.here(), range(trips), loop, known)


def _continued(m: Machine, tree: Tree, trips: range, loop: Loop, known: int) -> Tree:
    """Traces these trips after `tree`, for as long as there are only `known` problems."""
    costs: list[int] = []
    for k in trips:
        if NEXT in tree.kinds and len(m.problems) == known:
            m.budget.foresee(costs, trips.stop - k)
            before = m.budget.steps
            tree = m.then(tree, lambda: loop.body(k))  # noqa: B023
            costs.append(m.budget.steps - before)
    return tree


def repeat_until_exit(m: Machine, loop: Loop) -> Tree:
    """Traces a `while` loop. If it cannot be rolled, it is unrolled as far as its test is known."""
    b, state, known = m.builder, m.state, len(m.problems)
    parent = b.current
    b.current, m.state = b.block(), dict(state)
    tree = _try_rolling(m, None, loop, False)
    if len(m.problems) > known:
        problems, m.problems[known:] = m.problems[known:], []
        b.current = parent
        b.current, m.state = b.block(), dict(state)
        unrolled: Tree = m.here()
        for k in range(MAX_UNROLLED):
            if isinstance(unrolled, Leaf) and unrolled.kind == NEXT and len(m.problems) == known:
                unrolled = m.then(unrolled, lambda: loop.body(k))  # noqa: B023
        if NEXT in unrolled.kinds or len(m.problems) > known:
            m.problems[known:] = problems
        else:
            tree = unrolled
    return regions.spliced(tree, parent)
