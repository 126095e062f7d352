"""Judges a case: runs it with and without numfuse, and compares all that a caller can notice."""

import gc
import re
import traceback
from typing import NamedTuple

import numpy as np

import numfuse as nf
from numfuse import _native
from tests.support import compare, tuning
from tests.support.programs.exactness import is_exact


class Verdict(NamedTuple):
    """`status` is `exact`, `inexact` (it differs, and may), `refused` or `failed`."""

    status: str
    kind: str = ""  # The same for failures that probably have one cause.
    detail: str = ""
    steps: frozenset = frozenset()  # What the loop scheduler did.


class _Fault(Exception):
    """Its arguments are the kind and the detail."""


def _failing_on_faults(event):
    if event.kind == "remark" and event.topic == "fault":
        raise RuntimeError(event.message)


def judge(case, wrap=None):
    strict = case.min_cluster_size is None
    wrap = wrap or nf.jit(strict=strict, device=case.device)
    before = _blocks_in_use()
    with (
        tuning.instruction_set(case.isa),
        nf.flags.override(xla_backend_optimization_level=case.llvm_level),
        nf.flags.override(tf_xla_min_cluster_size=case.min_cluster_size or 0),
        nf.flags.override(tf_xla_auto_jit=2 * (case.min_cluster_size == 1)),
        nf.add_activity_listener(_failing_on_faults),
        tuning.tuned(*case.tunings),
        tuning.watching_steps() as steps,
    ):
        try:
            function = case.function()
            jitted = wrap(function)
            exact = [_judge_call(case, call, function, jitted) for call in case.calls]
        except nf.UncompilableError as refusal:
            return Verdict("refused", refusal.problems[0].reason, str(refusal))
        except _Fault as fault:
            return Verdict("failed", *fault.args)
    if _blocks_in_use() != before:
        gc.collect()  # A traceback can hold arrays in a cycle.
        if (after := _blocks_in_use()) > before:
            return Verdict("failed", "leak", f"{after - before} blocks")
    if jitted.stats().fallback_calls:
        steps.add("a call ran in Python")
    return Verdict("exact" if all(exact) else "inexact", steps=frozenset(steps))


def _blocks_in_use():
    stats = _native.buffer_pool_stats()
    return stats["large_in_use"] + stats["small_in_use"]


def _judge_call(case, call, function, jitted):
    """Whether the outcomes are the same. Raises `_Fault` unless they are allowed to differ."""
    args = case.arguments(call)
    want = compare.observe(function, args)
    with tuning.thread_count(case.threads):
        got = compare.observe(jitted, args)
    if isinstance(got[2], nf.UncompilableError):
        raise got[2]
    if type(got[2]) is not type(want[2]) and (inside := _raised_by_compiler(got[2])):
        raise _Fault(inside, f"{call}\n{''.join(traceback.format_exception(got[2], limit=-6))}")
    difference = _difference(case, args, got, want)
    if difference is None:
        return True
    if is_exact(case, call):
        raise _Fault(difference[0], f"{call}\n{difference[1]}")
    for count in (1, 2, 5):
        with tuning.thread_count(count):
            if other := _difference(case, args, compare.observe(jitted, args), got):
                raise _Fault("threads change the bits", f"{call}\n{other[1]}")
    return False


def _raised_by_compiler(error):
    last = error and traceback.extract_tb(error.__traceback__)[-1]
    if last and not last.filename.startswith("<") and last.filename != compare.__file__:
        return f"{type(error).__name__} in {last.filename.rpartition('/')[2]}:{last.name}"
    return None


def _difference(case, args, got, want):
    """The kind of the first difference between two outcomes and its detail, or None."""
    got_args, got_result, got_error, got_warnings = got
    want_args, want_result, want_error, want_warnings = want
    if type(got_error) is not type(want_error):
        kind = f"raised {type(got_error).__name__}, not {type(want_error).__name__}"
        return kind, f"{got_error!r}, not {want_error!r}"
    # Memory order is promised only where the operands agree on it.
    arrays = [a for a in args if isinstance(a, np.ndarray)]
    ordered = all(a.flags.c_contiguous for a in arrays)
    ordered &= not re.search(r"\.T\b|transpose|:, [(p]", case.source)
    try:
        compare.assert_equal(_settled(got_result, ordered), _settled(want_result, ordered))
        compare.assert_equal(_owners(got_args), _owners(want_args), where="arguments")
    except AssertionError as error:
        described = "is not of the type" in str(error) or " != " in str(error).partition("\n")[0]
        return "type, shape or order" if described else "values", str(error)[:1500]
    if compare.sharing(got_args, got_result) != compare.sharing(want_args, want_result):
        return "sharing", ""
    if spurious := got_warnings - want_warnings:
        return "spurious warning", str(spurious)
    missing = set() if want_error or case.device != "cpu" else want_warnings - got_warnings
    if missing and (case.all_used or _left_a_trace(args, want, missing, got_warnings)):
        return "missing warning", str(missing)
    return None


def _settled(result, ordered):
    if isinstance(result, tuple):
        return tuple(_settled(item, ordered) for item in result)
    return result.copy("C") if isinstance(result, np.ndarray) and not ordered else result


def _owners(args):
    return [a if a.base is None else a.base for a in args if isinstance(a, np.ndarray)]


def _left_a_trace(args, outcome, missing, given):
    """Whether a NaN or an infinity shows that the work behind a missing warning was used."""
    results = outcome[1] if isinstance(outcome[1], tuple) else ()
    found = [x for x in (*outcome[0], *results) if isinstance(x, np.ndarray | np.generic)]
    if not all(np.isfinite(x).all() for x in args):
        return False
    if "invalid value" in missing and any(np.isnan(x).any() for x in found):
        return True
    causes = {"overflow", "divide by zero"}
    return bool(causes & missing and not causes & given) and any(np.isinf(x).any() for x in found)
