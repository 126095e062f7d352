"""Lets one thread at a time into the compiler, and gives it room to work."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` is slow to import.
import contextlib
import contextvars
import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from numfuse.jit import faults, late_imports

T = TypeVar("T")

# Bytes of stack for the compiler's own threads: twice what Linux gives the main thread.
_STACK_BYTES = 16 * 2**20
# Python frames that tracing needs below the recursion limit. An estimate.
_TRACING_FRAMES = 250

_lock = threading.Lock()
_here = threading.local()


def is_inside() -> bool:
    """Whether this thread is in the compiler: in a pass, a listener or a signal handler, say."""
    return getattr(_here, "inside", False)


def is_busy() -> bool:
    return _lock.locked()


def has_room_to_trace() -> bool:
    try:
        sys._getframe(max(sys.getrecursionlimit() - _TRACING_FRAMES, _TRACING_FRAMES))
    except ValueError:
        return True
    return False


@contextlib.contextmanager
def _holding_errors_of_signals() -> Iterator[None]:
    """Raises a signal handler's error after the block, which would take it for one of its own."""
    errors: list[Exception] = []
    handlers = {
        number: handler
        for number in range(1, _signal.NSIG)
        if callable(handler := _signal.getsignal(number))
        and handler is not _signal.default_int_handler
        and threading.current_thread() is threading.main_thread()
    }

    def handle(number: int, frame: Any) -> None:
        try:
            handlers[number](number, frame)
        except Exception as error:
            errors.append(error)

    try:
        for number in handlers:
            _signal.signal(number, handle)
        yield
    finally:
        for number, handler in handlers.items():
            if _signal.getsignal(number) is handle:
                _signal.signal(number, handler)
        if errors:
            with faults.reaching_caller():
                raise errors.pop(0)


@contextlib.contextmanager
def compiler() -> Iterator[None]:
    """Must surround any use of the frontend, the passes or a backend. It may be nested."""
    if is_inside():
        yield
        return
    with _holding_errors_of_signals(), _lock, late_imports.for_compiler():
        try:
            _here.inside = True
            yield
        finally:
            _here.inside = False


@contextlib.contextmanager
def freeing_cycles() -> Iterator[None]:
    """Frees the cycles made in the block, since those of a trace hold the caller's arrays.

    With the collector paused they all stay in the youngest generation, which is quick to search.
    """
    if not gc.isenabled():
        yield
        return
    try:
        gc.disable()
        yield
    finally:
        gc.enable()
    gc.collect(0)


def start_thread(work: Callable[[], None]) -> threading.Thread:
    """Call it inside `compiler`, because the size of new stacks is a setting of the process."""
    run = contextvars.copy_context().run
    thread = threading.Thread(target=run, args=(work,), name="numfuse compiler", daemon=False)
    previous = threading.stack_size(_STACK_BYTES)
    try:
        thread.start()
    finally:
        threading.stack_size(previous)
    return thread


def on_deep_stack(work: Callable[[], T]) -> T:
    """Runs `work`, inside `compiler`, where neither a small stack nor a deep caller can stop it."""
    if threading.current_thread() is threading.main_thread():
        with contextlib.suppress(RecursionError):
            return work()
    outcome: dict[str, Any] = {}

    def run() -> None:
        _here.inside = True  # On behalf of the thread that waits.
        try:
            outcome["value"] = work()
        except BaseException as error:
            outcome["error"] = error

    start_thread(run).join()
    if "error" in outcome:
        raise outcome.pop("error")
    value: T = outcome["value"]
    return value


def _before_fork() -> None:
    """A child must not inherit LLVM, or any table of ours, in the middle of a change."""
    if not is_inside():
        _lock.acquire()


def _after_fork() -> None:
    if not is_inside():
        _lock.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
