"""Cases that are called several times, to compare a function with its jitted twin.

A case is a function `make()` that returns a fresh `(fn, args)`. Some faults show only on a later
call: those carry `fn.between`, which changes outside state and may return new arguments.
"""

import copy
import types
import warnings

import numpy as np

from tests.support.compare import sharing

CASES = []


def case(where, raises=None, inexact=False, whole=True, restarts=False):
    """Registers a case. `where` is the public GitHub report of that kind of fault.

    `whole` is false if NumPy runs some of it: a side effect, a `try`, or a byte-swapped input.
    With `restarts` it compiles whole, but a guard or a check hands these calls to Python.
    """
    notes = {"raises": raises, "inexact": inexact, "whole": whole, "restarts": restarts}

    def register(make):
        CASES.append(types.SimpleNamespace(make=make, where=where, **notes))
        return make

    return register


def rep(values, dtype=np.float64):
    """Repeats to 67 elements, so that the values reach both a vector body and its tail."""
    return np.resize(np.array(values, dtype=dtype), 67)


def with_globals(fn, **names):
    """The same function with a private set of globals."""
    return types.FunctionType(fn.__code__, {"np": np, "__name__": fn.__module__, **names})


def observe(make, wrap=lambda fn: fn, calls=4):
    """Calls `wrap(fn)` several times. Gives it, and for each call all that a user could notice."""
    fn, args = make()
    between, run, seen = getattr(fn, "between", None), wrap(fn), []
    for number in range(calls):
        if number and between:
            args = between() or args
        result = error = None
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                result = run(*args)
            except Exception as raised:
                error = type(raised)
        seen.append(
            {
                "error": error,
                "result": copy.deepcopy(result),
                "args": copy.deepcopy([a for a in args if isinstance(a, np.ndarray | list)]),
                "warnings": sorted({str(w.message).split(" encountered")[0] for w in caught}),
                "sharing": sharing(args, result),
            }
        )
    return run, seen
