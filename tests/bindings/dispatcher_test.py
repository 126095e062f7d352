"""Choosing an entry, statuses, and the dispatcher as a Python object."""

import ctypes
import functools
import gc
import traceback
import weakref

import numpy as np
import pytest

from numfuse import _native, flags
from tests.bindings.native_code import (
    FALLBACK,
    FIRST_CHECK,
    GUARD_FAILED,
    INTERRUPTED,
    OUT_OF_MEMORY,
    RESTART,
    allocate,
    array_step,
    blocks_in_use,
    dispatcher,
    llvm_entry,
    make_entry,
    python_entry,
)

HAVE_VECTORCALL = 1 << 11


def giving(value, positional=0, **fields):
    return llvm_entry("ret i32 0", positional, result=("constant", value), **fields)


def counts(call):
    return call.compiled_calls, call.fallback_calls


def test_a_miss_adds_an_entry():
    misses = []

    def on_miss(args, kwargs):
        misses.append((args, kwargs))
        call.add_entry(llvm_entry("ret i32 0", 1, keywords=["k"], result=("register", 1)))
        return True

    call = _native.Dispatcher(None, on_miss)
    assert [call(1, k=2), call(3, k=4)] == [2, 4]
    assert misses == [((1,), {"k": 2})] and counts(call) == (2, 0)


@pytest.mark.parametrize("answer", [False, True])
def test_a_miss_that_adds_nothing_runs_the_function(answer):
    call = _native.Dispatcher(lambda a, *, k: (a, k), lambda args, kwargs: answer)
    assert call(1, k=2) == (1, 2) and counts(call) == (0, 1)


def test_errors_of_on_miss_and_the_function_pass_through():
    with pytest.raises(ZeroDivisionError):
        _native.Dispatcher(None, lambda args, kwargs: 1 / 0)()
    with pytest.raises(ZeroDivisionError):
        dispatcher(function=lambda: 1 / 0)()


def test_a_refusal_is_remembered():
    call = _native.Dispatcher(lambda: FALLBACK, lambda args, kwargs: pytest.fail("a miss"))
    call.add_entry(make_entry())
    assert call() == FALLBACK and counts(call) == (0, 1)


def test_a_refusal_may_name_a_fallback():
    call = dispatcher(make_entry(1, address=0, keywords=["k"], fallback=lambda a, k: a - k))
    assert call(5, k=2) == 3 and counts(call) == (0, 0)


def test_ignored_misses_skip_on_miss():
    misses = []
    call = _native.Dispatcher(lambda: "function", lambda *_: misses.append(1))
    call.ignored_misses = 2
    assert call() == "function"
    call.fallback = lambda: "fallback"
    assert [call(), call(), len(misses)] == ["fallback", "function", 1]


def test_on_miss_may_ask_to_be_asked_again():
    answers = [False, ..., ...]
    call = _native.Dispatcher(lambda: "function", lambda *_: answers.pop())
    assert call() == "function" and not answers


def test_a_review_comes_once_before_the_call():
    class Reviewed(_native.Dispatcher):
        def _on_review(self, args, kwargs, entry):
            reviews.append((args, entry.calls))

    reviews, entry, call = [], giving("done", 1), Reviewed(print)
    entry.review_at = 2
    call.add_entry(entry)
    assert [call(k) for k in range(4)] == ["done"] * 4
    assert reviews == [((2,), 2)]


def test_the_calls_shape_and_the_flags_are_guards():
    call = dispatcher(giving("hit", 1, keywords=("a", "b")))
    assert call(0, a=1, b=2) == "hit"
    assert {call(0, b=2, a=1), call(0, 1, b=2), call(a=1, b=2), call(0)} == {FALLBACK}
    with flags.override(xla_cpu_enable_fast_math=True):
        assert call(0, a=1, b=2) == FALLBACK
    assert call(0, a=1, b=2) == "hit"


def test_the_last_hit_comes_first():
    a, b, c = (giving(k, 1, steps=[("equal", 0, k)]) for k in "abc")
    call = dispatcher(a, b, c)
    assert call("c") == "c" and call.entries == (c, a, b)
    call.remove_entry(a)
    call.remove_entry(a)
    assert call("a") == FALLBACK and call.entries == (c, b)
    call.clear()
    assert call.entries == ()


def test_a_guard_in_the_code_moves_on_to_the_next_entry():
    assert dispatcher(llvm_entry("ret i32 1"), giving("next"))() == "next"


def test_entries_may_change_while_one_runs():
    def code(context, args):
        call.clear()
        gc.collect()
        call.add_entry(giving("new"))
        assert call() == "new"
        return status

    for status, expected in [(0, ["old"]), (GUARD_FAILED, "new")]:  # noqa: B007
        call = dispatcher(python_entry(code, result=("list", [("constant", "old")])))
        assert call() == expected


def test_a_restart_restores_the_snapshot():
    def code(context, args):
        ctypes.c_double.from_address(args[1]).value = -1
        return RESTART

    entry = python_entry(code, 1, steps=[array_step(0, writable=True)], snapshot=[0])
    call = dispatcher(entry, function=lambda x: x.tolist())
    assert call(np.arange(4.0)[::-2]) == [3, 1] and counts(call) == (0, 1)


def test_a_failed_check_raises_what_on_error_returns():
    def code(context, args):
        context[0], context[1], context[2], context[3] = 5, -6, 7, 8
        return FIRST_CHECK + 2

    def users_line(number, details):
        try:
            raise IndexError(number, details)
        except IndexError as error:
            return error

    call = dispatcher(python_entry(code, on_error=users_line))
    with pytest.raises(IndexError) as caught:
        call()
    assert caught.value.args == (2, (5, -6, 7, 8)) and counts(call) == (1, 0)
    assert traceback.extract_tb(caught.tb)[-1].name == "users_line"


@pytest.mark.parametrize(
    "status, on_error, expected",
    [
        (GUARD_FAILED, None, ZeroDivisionError),
        (RESTART, None, ZeroDivisionError),
        (OUT_OF_MEMORY, None, MemoryError),
        (INTERRUPTED, None, SystemError),
        (FIRST_CHECK, None, SystemError),
        (FIRST_CHECK, lambda *_: KeyError(), KeyError),
        (FIRST_CHECK, lambda *_: [][0], IndexError),
        (FIRST_CHECK, lambda *_: "no exception", TypeError),
    ],
)
def test_every_failure_frees_the_blocks(status, on_error, expected):
    def code(context, args):
        allocate(context, 8)
        allocate(context, 1 << 20)
        return status

    gc.collect()
    before = blocks_in_use()
    with pytest.raises(expected):
        dispatcher(python_entry(code, on_error=on_error), function=lambda: 1 / 0)()
    assert blocks_in_use() == before


def test_a_subclass_wraps_a_method_and_keeps_vectorcall():
    class Jitted(_native.Dispatcher):
        def __init__(self, function):
            super().__init__(function, lambda args, kwargs: False)
            functools.update_wrapper(self, function)

    class Holder:
        @Jitted
        def method(self, x):
            """Its docstring."""
            return self, x

    holder = Holder()
    assert holder.method(1) == Holder.method(holder, x=1) == (holder, 1)
    assert holder.method.__doc__ == "Its docstring." and holder.method.fallback_calls == 2
    assert Jitted.__flags__ & HAVE_VECTORCALL


def test_a_subclass_may_define_call():
    class Loud(_native.Dispatcher):
        def __call__(self):
            return super().__call__().upper()

    assert Loud(lambda: "a", lambda args, kwargs: False)() == "A"


def test_calling_before_init_is_an_error():
    with pytest.raises(TypeError, match="__init__"):
        _native.Dispatcher.__new__(_native.Dispatcher)()


def test_endless_recursion_is_a_recursion_error():
    call = dispatcher(function=lambda: call())
    with pytest.raises(RecursionError):
        call()


@pytest.mark.parametrize(
    "tie",
    [
        lambda call: setattr(call, "attribute", call),
        lambda call: call.__init__(call, call),
        lambda call: call.add_entry(make_entry(keepalive=call)),
        lambda call: call.add_entry(make_entry(on_error=call)),
        lambda call: call.add_entry(make_entry(steps=[("constant", call)])),
        lambda call: call.add_entry(make_entry(result=("list", [("constant", call)]))),
    ],
)
def test_cycles_are_collected(tie):
    call = dispatcher()
    tie(call)
    reference = weakref.ref(call)
    del call
    gc.collect()
    assert reference() is None
