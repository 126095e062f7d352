"""Measures traced code, and applies the flags that say what may be compiled."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from weakref import WeakKeyDictionary

from numfuse import flags
from numfuse.frontend import Problem, Trace, UncompilableError
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Shape, Symbol
from numfuse.hlo.aliasing import Aliasing
from numfuse.hlo.ir import BOOL, INT64, Frame, Location, Module, Op, Region
from numfuse.hlo.primitives import ELEMENTWISE
from numfuse.jit.failures import written_before_restart
from numfuse.jit.review import sizes_in

# What NumPy spends at the least, in seconds. Estimates, from timing `a + b` on float64 values.
_PER_SCALAR_OP, _PER_ARRAY_OP, _PER_ELEMENT = 30e-9, 300e-9, 0.2e-9
_PER_TERM = 0.01e-9  # Of a matrix product, at 200 GFLOP/s.
# NumPy's time, by the low estimate, for work that compiled code ends before anyone reacts.
_UNNOTICED_SECONDS = 1.0
_WORK = (ELEMENTWISE - {"convert"}) | frozenset(
    "reduce arg_reduce matmul gather scatter compress expand call".split()
)
# NumPy's names for the ops that HLO calls otherwise.
_SYNONYMS = {
    "matmul": ("dot",),
    "select": ("where",),
    "negate": ("negative",),
    "abs": ("absolute",),
    "divide": ("true_divide",),
    "reduce add": ("sum", "mean"),
    "reduce multiply": ("prod",),
    "reduce maximum": ("max",),
    "reduce minimum": ("min",),
    "arg_reduce maximum": ("argmax",),
    "arg_reduce minimum": ("argmin",),
}


def is_eager() -> bool:
    """Whether all that can be compiled should be, even if it is unlikely to win."""
    return bool(flags.tf_xla_auto_jit == 2)


def work_of(module: Module) -> list[Op]:
    """The ops that count towards a size. Integer scalars mostly just keep track of indices."""
    return [op for op in module.body.walk() if op.opcode in _WORK and not _is_bookkeeping(op)]


def _is_bookkeeping(op: Op) -> bool:
    values = (*op.operands, *op.results)
    return all(x.dtype in (INT64, BOOL) and not x.shape for x in values)


def size_of(module: Module) -> int:
    return len(work_of(module))


def numpy_seconds(region: Region, known: Mapping[Symbol, int] = {}) -> float:
    """A low estimate of NumPy's time. It is infinite if some loop's count is not known."""
    return sum(op_seconds(op, known) for op in region.ops)


def op_seconds(op: Op, known: Mapping[Symbol, int] = {}) -> float:
    if op.opcode == "loop":
        count = None if op.attrs["count"] is None else algebra.substitute(op.attrs["count"], known)
        if not isinstance(count, int):
            return math.inf
        middle = {**known, op.regions[0].params[0].symbol: count // 2} if known else known
        return max(count, 1) * (_PER_SCALAR_OP + numpy_seconds(op.regions[0], middle))
    if op.regions:
        return max(numpy_seconds(region, known) for region in op.regions)
    if op.opcode not in _WORK or _is_bookkeeping(op):
        return 0.0
    shapes = [
        tuple(algebra.substitute(n, known) for n in x.shape) for x in (*op.operands, *op.results)
    ]
    size = max(map(_known_elements, shapes))
    terms = _known_elements((*op.result.shape, *shapes[0][-1:])) if op.opcode == "matmul" else 0
    return (
        _PER_ARRAY_OP + size * _PER_ELEMENT + terms * _PER_TERM if any(shapes) else _PER_SCALAR_OP
    )


def _known_elements(shape: Shape) -> int:
    return math.prod(n for n in shape if isinstance(n, int))


def undoing_costs_more(module: Module) -> bool:
    """Whether copying the arrays that a restart must restore takes longer than NumPy's work."""
    saved = [param.shape for param in written_before_restart(module)]
    if not all(isinstance(n, int) for shape in saved for n in shape):
        return False
    elements = sum(map(_known_elements, saved))
    return elements * _PER_ELEMENT > numpy_seconds(module.body) + _PER_ARRAY_OP


def has_effects(trace: Trace) -> bool:
    """Whether it writes to an argument or an outside object, or draws random numbers."""
    module = trace.module
    calls = (op.attrs["routine"] for op in module.body.walk() if op.opcode == "call")
    writes = trace.changes or Aliasing(module).written_parameters()
    return bool(writes) or not all(routine.stateless for routine in calls)


def refusal(trace: Trace, reason: str, location: Location = ()) -> UncompilableError:
    """Turns down a trace that succeeded, for the calls that its guards admit."""
    name = trace.module.name
    located = (op.location for op in trace.module.body.walk() if op.location)
    location = location or next(located, (Frame("", 0, name),))
    return UncompilableError(name, [Problem(location, reason)], trace.steps)


def _check_changes(trace: Trace) -> None:
    """Outside objects are changed when the code ends, so Ctrl-C and other threads must not tell."""
    module = trace.module
    if "loop" not in module.body.opcodes or undoing_costs_more(module):
        reason = "this changes an object from outside, which is as quick in Python"
    elif numpy_seconds(module.body, sizes_in(module, trace.arguments)) > _UNNOTICED_SECONDS:
        reason = "this changes an object from outside in a long loop; use a local variable"
    else:
        return
    raise UncompilableError(module.name, [Problem(at, reason) for at in trace.changes], trace.steps)


def check_flags(trace: Trace) -> None:
    """Raises UncompilableError for an excluded op, too many ops, or what should not wait."""
    restart = "an error or a warning here would restart the call; move it outside the function"
    problems = [Problem(at, restart) for at in trace.detours]
    problems += [Problem(at, "without a loop, this is as quick in Python") for at in trace.chores]
    if problems:
        raise UncompilableError(trace.module.name, problems, trace.steps)
    if trace.changes:
        _check_changes(trace)
    work, most = work_of(trace.module), flags.tf_xla_max_cluster_size
    if excluded := {name.lower() for name in flags.tf_xla_cluster_exclude_ops}:
        for op in work:
            for name in excluded.intersection(_names(op)):
                reason = f"{name} is in tf_xla_cluster_exclude_ops; take it out of that flag"
                raise refusal(trace, reason, op.location)
    if len(work) > most:
        reason = f"this takes a cluster past {most} ops; raise tf_xla_max_cluster_size"
        raise refusal(trace, reason, work[most].location)


def _names(op: Op) -> Iterator[str]:
    yield op.opcode
    yield from _SYNONYMS.get(f"{op.opcode} {op.attrs.get('combiner', '')}".strip(), ())
    if op.opcode == "ufunc":
        yield op.attrs["ufunc"].__name__
    if op.opcode == "call":
        yield from "".join(c if c.isalpha() else " " for c in op.attrs["routine"].name).split()


class _Fuel:
    """Counts the clusters formed since tf_xla_clustering_fuel last changed."""

    def __init__(self) -> None:
        self._given, self._used = -1, 0

    def take(self) -> bool:
        if self._given != flags.tf_xla_clustering_fuel:
            self._given, self._used = flags.tf_xla_clustering_fuel, 0
        self._used += 1
        return self._used <= self._given


take_fuel = _Fuel().take
OUT_OF_FUEL = "tf_xla_clustering_fuel has run out; raise it"
_fuelled: WeakKeyDictionary[object, int] = WeakKeyDictionary()  # The flag's value at the time.


def admit(jitted: object, trace: Trace) -> None:
    """Applies the flags to a function that compiles whole."""
    check_flags(trace)
    if _fuelled.get(jitted) != flags.tf_xla_clustering_fuel and not take_fuel():
        raise refusal(trace, OUT_OF_FUEL)
    _fuelled[jitted] = flags.tf_xla_clustering_fuel
