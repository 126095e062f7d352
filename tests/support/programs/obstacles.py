"""Statements that do not compile, for programs that must be clustered.

What a program shows goes into its `trail`, which is part of its result. So each side effect must
happen once, in order, and see the right values.
"""

import dataclasses

from tests.support.programs import families

_PREAMBLE = """
from collections import deque
from contextlib import suppress
from operator import call as opaque


def helper(trail, value):
    value = (value + value) * 2 - value
    trail.append(np.copy(value))
    return value * 2 - value + 1

"""


def _variable(w):
    return w.choose.pick(w.arrays() + w.scalars() + w.variables[-2:])


def show(w):
    w.line(f"trail.append(np.copy({_variable(w).name}))")


def show_operand(w):
    w.line(f"trail.append(np.copy({w.value(w.choose.pick('fi'), w.some_axes())}))")


def show_sometimes(w):
    w.branch(lambda: show(w))


def pass_through(w):
    """Gives a second name to an object, or to a view, by a call that the compiler cannot see."""
    name, kind, axes = _variable(w)
    view = w.choose.pick(["", "[...]"]) if axes else ""
    w.bind(kind, axes, f"opaque(lambda it: it, {name}{view})")


def in_the_middle(w):
    """A call that changes an array, between operands that read it."""
    name, kind, axes = w.choose.pick([v for v in w.arrays() if v.kind == "f"] or w.arrays())
    call = f"(opaque(np.copyto, {name}, np.flip({name})), 1)[1]"
    call = w.choose.pick([f"opaque(lambda {name}: {call}, {name})", f"helper(trail, {name})"])
    w.bind(kind, axes, f"{w.value(kind, axes)} + ({name} + {call}) * 2 + {name}")


def change_unseen(w):
    name = w.choose.pick(w.arrays()).name
    w.line(f"opaque(np.copyto, {name}, np.flip({name}))")


def call_helper(w):
    axes = w.some_axes()
    w.bind("f", axes, f"helper(trail, {w.value('f', axes, 1)})")


def capture(w):
    """A closure that reads a variable, which then changes."""
    variable, name = _variable(w), w.fresh("look")
    w.line(f"{name} = lambda: {variable.name}")
    w.line(f"trail.append(np.copy(opaque({name})))")
    if variable.name not in ("steps", "p"):
        w.rebind(variable)
    w.bind(variable.kind, variable.axes, f"{name}()")


def append(w):
    w.line(f"kept.append({w.choose.pick([_variable(w).name, w.value('f')])})")


def _may_fail(w):
    name = w.choose.pick(w.arrays()).name
    forms = [f"{name}[steps * 3]", f"{name}[int({w.value('b')}) * 999]", "1 // (steps % 2)"]
    w.line(f"{w.fresh('t')} = {w.choose.pick(forms)}")


def _risky(w):
    """Statements with an error among them. Gives a name that may or may not get bound."""
    w.statement() if w.choose.chance(50) else w.rebind()
    first = w.assign() if w.choose.chance(50) else None
    _may_fail(w)
    second = w.assign()
    if w.choose.chance(50):
        w.statement()
    return (first or second).name


def _show_if_bound(w, name):
    with w.block("try:"):
        w.line(f"trail.append(np.copy({name}))")
    with w.block("except NameError:"):
        w.line("trail.append(np.zeros(0))")


def guard(w):
    if w.nesting > 2:
        return show(w)
    with w.block("try:"):
        name = _risky(w)
    with w.block(f"except {w.choose.pick(['Exception', '(LookupError, ZeroDivisionError)'])}:"):
        w.choose.pick([show, lambda w: w.statement()])(w)
    for clause in ("else:", "finally:"):
        if w.choose.chance(25):
            with w.block(clause):
                w.choose.pick([show, lambda w: w.store()])(w)
    _show_if_bound(w, name)


def swallow(w):
    if w.nesting > 2:
        return show(w)
    with w.block("with suppress(LookupError, ZeroDivisionError):"):
        name = _risky(w)
    _show_if_bound(w, name)


def delete(w):
    kind, axes = "f", w.some_axes()
    name = w.fresh("t")
    w.line(f"{name} = {w.value(kind, axes)}")
    w.bind(kind, axes, f"{name} * 2")
    if w.choose.chance(50):
        show(w)
    w.line(f"del {name}")
    if w.choose.chance(30):
        _show_if_bound(w, name)


_EXTRAS = [show, show, show_operand, show_sometimes, pass_through, change_unseen, call_helper]
_EXTRAS += [capture, append, guard, guard, swallow, delete, in_the_middle]


def small(w):
    """A few statements, at least one of which does not compile."""
    families._take_some(w, w.choose.pick(["x", "xy", "a"]), "u")
    w.structure, w.rare = 3, 3
    deep = w.value
    w.value = lambda kind, axes=(), depth=2, *rest: deep(kind, axes, min(depth, 1), *rest)

    def mixed():
        if w.choose.chance(60):
            w.statement()
        w.choose.pick(_EXTRAS)(w)

    if w.choose.chance(40):
        with w.loop():
            mixed()
            w.choose.pick([w.leave, w.rebind, w.store])()
    else:
        mixed()


def generate(choose, family=None):
    """A case with statements that do not compile. Most are small, as they are quick to judge."""
    family = family or (None if choose.chance(2) else small)
    tries = 1 if family is not small or choose.chance(15) else 4
    cases = (families.generate(choose, _EXTRAS, family) for _ in range(tries))
    case = min(cases, key=lambda case: len(case.source))
    header, *body, last = case.source.splitlines(True)
    start = "    trail, kept = deque(), []\n"
    ending = f"{last.rstrip().removesuffix(')')}*trail, *kept)\n"
    source = "".join([_PREAMBLE, header, start, *body, ending])
    return dataclasses.replace(
        case,
        source=source,
        calls=case.calls if choose.chance(15) else case.calls[:1],
        all_used=False,
        tunings=(),
        llvm_level=3 if choose.chance(3) else 0,
        min_cluster_size=choose.pick([1, 2, 4]),
    )
