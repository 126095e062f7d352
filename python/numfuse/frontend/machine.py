"""The state of one trace, and run-time control flow.

Tracing a statement gives a tree. Its forks are branches whose regions are still open, and each
leaf is a way out of the statement. Later code is traced into the leaf that falls through, so an
early exit costs no flag; regions are closed only when several leaves must go on together.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from numfuse.frontend import regions
from numfuse.frontend.changes import Changes, UndoingBuilder
from numfuse.frontend.errors import Dead, Problem, as_template
from numfuse.frontend.forms import Form, Slots, build, join_all
from numfuse.frontend.identities import Identities
from numfuse.frontend.outside import Reader
from numfuse.frontend.regions import DEAD, NEXT, Fork, Leaf, Tree, leaves
from numfuse.frontend.structures import Outlook
from numfuse.frontend.values import Cell, Choice, Mutable, State, tag_is
from numfuse.hlo import folding
from numfuse.hlo.algebra import Symbol
from numfuse.hlo.ir import INT64, Location, Op, TensorType, Type, Value, now
from numfuse.ops.tracing import AlwaysRaises

Step: TypeAlias = Callable[[], Tree]
_CELLS_PER_STEP = 32  # That a merge compares in about the time of one step of the budget.
# Early exits in a row after which they are closed, so that later code is not nested ever deeper.
_MAX_OPEN_FORKS = 40


class Strategy(NamedTuple):
    """One way of tracing a call. `tracer` goes on to another if this one fails."""

    static: bool = False  # Leaves no int, bool or size to run time.
    unrolls_short_loops: bool = False
    unrolls_objects: bool = False  # Loops over tuples and lists.
    only_usual_types: bool = False  # See `Either`.
    tables: frozenset[Location] = frozenset()  # Where a dict is made as a hash table.
    prefers_tables: bool = True  # To unrolling a long loop.
    tracks_identities: bool = False


class Machine:
    """The current position is `builder.current` together with `state`.

    After a problem, it looks for others in `patience` more statements.
    """

    call: Callable[..., Any]  # (function, args, kwargs): traces a call of any callable value.

    def __init__(
        self,
        builder: UndoingBuilder,
        reader: Reader,
        changes: Changes,
        strategy: Strategy,
        patience: float,
    ) -> None:
        self.builder, self.reader, self.changes = builder, reader, changes
        self.budget, self.strategy, self.patience = builder.budget, strategy, patience
        self.state = changes.initial_state()
        self.problems: list[Problem] = []
        self.copies: dict[Op, Value] = {}
        self.identities = Identities(strategy.tracks_identities)
        self.chores: list[Location] = []  # Draws from `random`, and the making of stand-ins.
        self.has_own_loop = False  # Whether the user's code, and not only a library's, loops.
        self.last_return: Location = ()
        self.short_loops: list[Symbol] = []  # The counters of open loops that could be unrolled.
        self.loop_hints: dict[Hashable, Any] = {}
        self.heavy_loops: set[Hashable] = set()  # Over Python objects, and too costly to unroll.
        self.loop_start = 0  # The time at which the innermost rolled loop began.
        self.depth = 0  # Of calls.
        # What another strategy would do otherwise.
        self.rolled_a_short_loop = self.rolled_objects = self.took_unusual_type = False
        self.sizes_matter = False  # Whether other sizes might avoid the problems.
        self.wanted_tables: set[Location] = set()  # Where a hash table might avoid one.

    def outlook(self, time: int | None = None, state: State | None = None) -> Outlook:
        state = self.state if state is None else state
        return Outlook(state, self.copies, time or now(), self.identities)

    def new(self, cls: type, contents: Any) -> Mutable:
        result = Mutable(cls, self.builder.location)
        self.state[result] = contents
        return result

    def here(self, kind: Hashable = NEXT) -> Leaf:
        return Leaf(self.builder.current, kind, self.state)

    def enter(self, leaf: Leaf) -> None:
        self.builder.current, self.state = leaf.block, leaf.state

    def fail(self, error: BaseException) -> None:
        """A TypeError is left to Python, which takes more types than tracing knows of."""
        message = str(error.args[0]) if isinstance(error, KeyError) else str(error)
        cls = None if isinstance(error, TypeError) else type(error)
        self.builder.check(self.builder.constant(False), cls, as_template(message))

    def restart(self, reason: str) -> Dead:
        """Ends this path by handing the call to Python. The caller raises the result."""
        self.builder.check(self.builder.constant(False), None, reason)
        return Dead()

    def attempt(self, step: Step) -> Tree:
        """Traces a step, turning an error that is certain into a dead end."""
        block = self.builder.current
        try:
            return step()
        except AlwaysRaises as raised:
            self.builder.current = block
            self.fail(raised.error)
        except Dead:
            self.builder.current = block
        return self.here(DEAD)

    def fork(self, condition: Value | bool, *steps: Step, narrow: bool = True) -> Tree:
        """Traces the first step where `condition` holds, and the second where it does not."""
        known = condition if isinstance(condition, bool) else folding.constant_of(condition)
        if known is not None:
            return self.attempt(steps[not known])
        assert isinstance(condition, Value)
        b, state, time = self.builder, self.state, now()
        parent, location, arms = b.current, b.location, []
        try:
            for holds, step in zip((True, False), steps, strict=True):
                b.current, b.location = parent, location
                b.current = b.block()
                self.state = _narrowed(state, condition, holds) if narrow else dict(state)
                arms.append(self.attempt(step))
        finally:
            b.current, b.location, self.state = parent, location, state
        return regions.fork(Fork(parent, condition, time, state, arms))

    def then(self, tree: Tree, step: Step, kind: Hashable = NEXT) -> Tree:
        """Goes on with `step` from the leaves of this kind."""
        if isinstance(tree, Fork) and _depth(tree, kind) > _MAX_OPEN_FORKS:
            tree = self.merge(tree, kind)
        return self._then(tree, step, kind)

    def _then(self, tree: Tree, step: Step, kind: Hashable) -> Tree:
        if isinstance(tree, Leaf):
            if tree.kind != kind:
                return tree
            self.enter(tree)
            return self.attempt(step)
        found = [k for k, arm in enumerate(tree.arms) if kind in arm.kinds]
        if len(found) == 2:
            return self._then(self.merge(tree, kind), step, kind)
        if found:
            arms = list(tree.arms)
            arms[found[0]] = self._then(arms[found[0]], step, kind)
            return regions.fork(Fork(tree.block, tree.condition, tree.time, tree.state, arms))
        return tree

    def settle(self, tree: Tree) -> None:
        """Closes a tree whose leaves are all of one kind, and moves to the point after it."""
        if isinstance(tree, Fork):
            tree = self.merge(tree, NEXT)
        assert isinstance(tree, Leaf)
        self.enter(tree)
        if tree.kind == DEAD:
            raise Dead

    def choose(self, condition: Value | bool, *arms: Callable[[], Any], narrow: bool = True) -> Any:
        """`arms[0]() if condition else arms[1]()`."""
        if isinstance(condition, bool):
            return arms[not condition]()
        cell = Cell()

        def step(arm: Callable[[], Any]) -> Tree:
            value = arm()
            self.state[cell] = value
            return self.here()

        self.settle(
            self.fork(condition, lambda: step(arms[0]), lambda: step(arms[1]), narrow=narrow)
        )
        return self.state.pop(cell)

    def merge(self, tree: Fork, first: Hashable) -> Tree:
        """Closes a fork. The tree that replaces it has one leaf of each kind."""
        return self.cross(tree, tree.time, tree.state, first, lambda values, types: values)

    def cross(
        self,
        tree: Tree,
        time: int,
        before: State,
        first: Hashable,
        leave: Callable[[Slots, list[Type]], Slots],
    ) -> Tree:
        """Takes the leaves of `tree` out to where the state was `before`, by way of `leave`."""
        b = self.builder
        self.budget.spend(len(before) // _CELLS_PER_STEP)
        kinds = sorted(dict.fromkeys(leaf.kind for leaf in leaves(tree)), key=lambda k: k != first)
        types: list[Type] = [TensorType(INT64)]
        slots: dict[Leaf, Slots] = {}
        layouts: dict[Hashable, tuple[int, State, dict[Cell, Form]]] = {}
        for number, kind in enumerate(kinds):
            group = {
                leaf: self.outlook(time, leaf.state) for leaf in leaves(tree) if leaf.kind == kind
            }
            kept, forms = _compare(group, before, time)
            layouts[kind] = len(types), kept, forms
            for leaf, outlook in group.items():
                with b.inside(leaf.block):
                    slots[leaf] = [b.index(number) if len(kinds) > 1 else None]
                    slots[leaf] += [None] * (len(types) - 1)
                    for cell, form in forms.items():
                        slots[leaf] += form.flatten(leaf.state[cell], outlook)
            types += [t for form in forms.values() for t in form.types()]
        b.current = tree.block
        values = leave(regions.close(tree, types, slots), types)

        def arrive(kind: Hashable) -> Tree:
            start, kept, forms = layouts[kind]
            self.state = dict(kept)
            remaining = regions.filled(values[start:], types[start:])
            for cell, form in forms.items():
                self.state[cell] = build(form, remaining, self.state)
            return self.here(kind)

        self.state = {}
        return self.switch(values[0], list(enumerate(kinds)), arrive)

    def switch(
        self, tag: Value | None, cases: Sequence[tuple[int, Any]], step: Callable[[Any], Tree]
    ) -> Tree:
        """Traces `step(case)` for the case whose number is `tag`."""
        if not cases:
            return self.here(DEAD)
        (number, case), *others = cases
        if not others:
            return step(case)
        assert tag is not None
        return self.fork(
            tag_is(tag, number),
            lambda: step(case),
            lambda: self.switch(tag, others, step),
            narrow=False,
        )


def _depth(tree: Tree, kind: Hashable) -> int:
    """The forks above the first leaf of this kind."""
    depth = 0
    while isinstance(tree, Fork) and kind in tree.kinds:
        tree, depth = next(arm for arm in tree.arms if kind in arm.kinds), depth + 1
    return depth


def _compare(
    group: dict[Leaf, Outlook], before: State, time: int
) -> tuple[State, dict[Cell, Form]]:
    """The cells that no leaf has changed, and the forms of the others."""
    kept, forms = {}, {}
    states = [leaf.state for leaf in group]
    everywhere = set(states[0]).intersection(*states[1:])
    changed = {
        c for state in states for c, v in state.items() if c not in before or before[c] is not v
    }
    for cell in states[0]:
        if cell.serial < time and cell in everywhere:
            if cell not in changed:
                kept[cell] = before[cell]
            else:
                forms[cell] = join_all([at.form_of(at.state[cell]) for at in group.values()])
    return kept, forms


def _narrowed(state: State, condition: Value, holds: bool) -> State:
    """A copy of `state` without the options that `condition` rules out, as `x is None` does."""
    while condition.op and condition.op.opcode == "bit_not":
        condition, holds = condition.op.operands[0], not holds
    result = dict(state)
    for cell, value in state.items():
        if isinstance(value, Choice) and value.blend is None:
            excluded = set(_excluded(value, condition, holds))
            if excluded and value.options.keys() - excluded:
                value.tested = True
                result[cell] = value.only(lambda k, option: k not in excluded)  # noqa: B023
    return result


def _excluded(choice: Choice, condition: Value, holds: bool) -> Iterator[int]:
    tag, test = choice.tag.op, condition.op
    if tag and tag.opcode == "select" and tag.operands[0] is condition:
        number, holds = folding.constant_of(tag.operands[2 - holds]), True
    elif test and test.opcode == "equal" and test.operands[0] is choice.tag:
        number = folding.constant_of(test.operands[1])
    else:
        return
    if number is not None:
        yield from (k for k in choice.options if (k == number) != holds)
