"""The object that `jit` returns, and what it does when no compiled version fits a call."""

from __future__ import annotations

import functools
import inspect
import math
import sys
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from numfuse import _native, flags
from numfuse.jit import activity, exclusion, faults, pickling, pythons, watchers
from numfuse.jit.guards import Call, Signature, describe_miss, matches
from numfuse.jit.policy import Policy
from numfuse.jit.versions import CALLS_BEFORE_REVIEW, MAX_UNCOMPILED, Version, Versions

if TYPE_CHECKING:
    from numfuse.frontend import History, Trace, UncompilableError
    from numfuse.jit.cache_key import Fingerprint
    from numfuse.jit.executable import Built
    from numfuse.jit.families import Member
    from numfuse.jit.overruns import Overruns

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R", covariant=True)

# Statements traced after a problem, to report others. Library code has thousands, in its helpers.
_PATIENCE = 50
_SUSPENDING = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)


@dataclass(frozen=True)
class Stats:
    compiles: int
    disk_hits: int
    compiled_calls: int
    fallback_calls: int


def _forwarded(name: str) -> property:
    return property(
        lambda self: getattr(self.__wrapped__, name),
        lambda self, value: setattr(self.__wrapped__, name, value),
    )


def _while_unchanged(function: Any, driver: Callable[..., Any]) -> Callable[..., Any]:
    """`driver`, for calls that no guard has seen. It holds a copy of the code and the defaults."""
    code, defaults, named = function.__code__, function.__defaults__, function.__kwdefaults__

    def call(*args: Any, **kwargs: Any) -> Any:
        same = function.__defaults__ is defaults and function.__kwdefaults__ is named
        return (driver if same and function.__code__ is code else function)(*args, **kwargs)

    return call


def _new_history() -> History:
    """Loads the frontend, so that a first call that finds its code on disk is quick."""
    from numfuse.frontend import History, tracer  # noqa: F401

    return History()


class JittedFunction(_native.Dispatcher, Generic[P, R]):
    """Behaves as the function that it wraps, and compiles it for the arguments that it meets.

    A cluster is a subclass with its own `traced`, `rival`, `refused` and `compiled`, listed in its
    parent's `clusters`. The compiler is imported in stages, to keep importing numfuse quick.
    """

    # Slots keep all this out of `__dict__`, which another decorator may copy.
    __slots__ = (
        "_background",
        "_background_error",
        "_checked",
        "_compiles",
        "_disk_hits",
        "_family",
        "_history",
        "_pickled",
        "_policy",
        "_speculate",
        "_versions",
        "_warned",
        "clusters",
        "is_unpickled",
        "label",
        "last_recompile",
        "strict",
        "workshops",
    )
    device = "cpu"
    __wrapped__: Callable[P, R]
    __name__: str
    __qualname__: str

    def __init__(
        self, function: Callable[P, R], strict: bool = False, label: str | None = None
    ) -> None:
        super().__init__(self.on_host(function))
        functools.update_wrapper(
            self, function, updated=["__dict__"] * inspect.isfunction(function)
        )
        self.strict = strict
        self.label: str = label or str(getattr(function, "__name__", type(function).__name__))
        self.clusters: list[JittedFunction[..., Any]] = []
        self.workshops: dict[int, Any] = {}  # What clustering knows, for each setting of the flags.
        self.last_recompile: str | None = None  # The failed guard, in words.
        self._history = None if pythons.objection() else _new_history()
        self._checked: list[_native.Entry] = []  # Calls known to compile, while it is watched.
        self.is_unpickled = False
        self._family: Member | None = None
        self._pickled: Callable[..., Any] | None = None
        self._policy, self._versions = Policy(), Versions()
        self._compiles = self._disk_hits = 0
        self._speculate = True
        self._warned: set[str] = set()
        self._background: threading.Thread | None = None
        self._background_error: Exception | None = None
        if not strict and any(test(function) for test in _SUSPENDING):
            self.ignored_misses = sys.maxsize

    if TYPE_CHECKING:

        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

        @overload
        def __get__(self, instance: None, owner: type | None = None, /) -> Self: ...
        @overload
        def __get__(
            self: JittedFunction[Concatenate[Any, Q], R], instance: object, owner: Any = None, /
        ) -> JittedFunction[Q, R]: ...
        def __get__(self, instance: Any, owner: Any = None, /) -> Any: ...

    # With these, `inspect` sees a generator or coroutine function for what it is.
    __code__ = _forwarded("__code__")
    __defaults__ = _forwarded("__defaults__")
    __kwdefaults__ = _forwarded("__kwdefaults__")
    __globals__ = _forwarded("__globals__")
    __closure__ = _forwarded("__closure__")

    _twin = property(pickling.twin)

    @property
    def overruns(self) -> Overruns:
        return self._policy.overruns

    def __reduce__(self) -> str | tuple[Any, ...]:
        return pickling.reduce(self)

    def __deepcopy__(self, memo: object = None) -> JittedFunction[P, R]:
        return self

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        return f"<jitted {self.__wrapped__!r}>"

    def stats(self) -> Stats:
        """Counts since the function was decorated, with those of its clusters."""
        own = self._compiles, self._disk_hits, self.compiled_calls, self.fallback_calls
        parts = [astuple(cluster.stats()) for cluster in self.clusters]
        return Stats(*map(sum, zip(own, *parts, strict=True)))

    def explain(self, /, *args: Any, **kwargs: Any) -> Any:
        """A report of what compiles for these arguments, and of what does not and why."""
        from numfuse.jit.explain import explain

        with exclusion.compiler():
            return explain(self, args, kwargs)

    def compiler_ir(self, /, *args: Any, stage: str = "hlo", **kwargs: Any) -> str:
        """The whole function for these arguments, as text, at one stage of compilation."""
        from numfuse import frontend
        from numfuse.jit.compilation import for_device

        with exclusion.compiler():
            module = frontend.trace(self.__wrapped__, args, kwargs, frontend.History()).module
            device = "cpu" if stage in ("hlo", "ptx") else self.device  # Alike for both.
            return exclusion.on_deep_stack(lambda: for_device(device, module).text(stage))

    def traced(self, call: Call, history: History) -> Trace:
        """Raises `UncompilableError` if the call is not to be compiled."""
        from numfuse import frontend

        patience = math.inf if self.strict else _PATIENCE
        trace = frontend.trace(self.__wrapped__, *call, history, patience)
        if not self.strict:
            self.judge(trace)
        return trace

    def on_host(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """What the dispatcher calls in order to run `function` in Python."""
        return function

    def rival(self) -> Callable[..., Any]:
        """What compiled code is timed against."""
        return self.__wrapped__

    def judge(self, trace: Trace) -> None:
        """Unless strict, may refuse a trace by raising `UncompilableError` with its steps."""
        from numfuse.jit.clustering import limits

        limits.admit(self, trace)

    def refused(self, refusal: UncompilableError, call: Call) -> Callable[..., Any] | None:
        """What is to run such calls in place of the function, if anything."""
        from numfuse.jit.clustering.decorated import driver_after

        for problem in refusal.problems:
            self.remark("unsupported", str(problem))
        driver = driver_after(self, refusal, call)
        if driver is None:
            self.warn_once("refusal", f"{refusal}\nNo part of it compiles, so it runs in NumPy.")
        return driver

    def compiled(self, trace: Trace) -> None:
        """Follows each compilation."""
        from numfuse.jit.clustering import limits

        activity.broadcast(activity.Clustering(self.label, (limits.size_of(trace.module),)))

    def remark(self, topic: activity.Topic, message: str) -> None:
        activity.broadcast(activity.Remark(self.label, topic, message))

    def warn_once(self, subject: str, message: str) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            faults.warn(self.__wrapped__, message)

    def _on_miss(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        call, additions = Call(args, kwargs), self._versions.additions
        if error := self._background_error:
            self._background_error = None
            raise error
        if reason := pythons.objection():
            return self._refuse_this_python(reason)
        if self._is_watched(args, kwargs) or (not self.strict and self._must_wait()):
            return False
        with exclusion.compiler(), exclusion.freeing_cycles():
            if additions != self._versions.additions:
                return ...  # Another thread may have compiled just what this call needs.
            if flags.tf_xla_auto_jit < 0:
                return self._leave_to_python(Signature.of(call))
            return self._surviving_faults(call, functools.partial(self._specialize, call))

    def _refuse_this_python(self, reason: str) -> bool:
        if self.strict:
            from numfuse.frontend import Problem, UncompilableError
            from numfuse.hlo.ir import Frame

            here = Frame(*faults.definition_of(self.__wrapped__), self.label)
            raise UncompilableError(self.label, [Problem((here,), reason)])
        self.ignored_misses = sys.maxsize
        self.warn_once("python", f"{self.label} runs in NumPy, because {reason}.")
        return False

    def _is_watched(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Whether to run in Python for a debugger. A strict function must still be compilable."""
        if not watchers.is_watched(self.__wrapped__):
            return False
        call = Call(args, kwargs)
        if self.strict and flags.tf_xla_auto_jit >= 0:
            if not any(matches(entry, call) for entry in self._checked):
                assert self._history
                with exclusion.compiler(), exclusion.freeing_cycles():
                    steps = self.traced(call, self._history).steps
                entry = Signature.of(call, steps).entry()
                self._checked = [entry, *self._checked][:MAX_UNCOMPILED]
        return True

    def _must_wait(self) -> bool:
        """Whether this call should run in NumPy, and leave compiling to a later one."""
        if exclusion.is_inside() or not exclusion.has_room_to_trace():
            return True
        if self._background and self._background.is_alive():
            return True
        return bool(flags.tf_xla_async_compilation and exclusion.is_busy())

    def _surviving_faults(self, call: Call, work: Callable[[], object]) -> object:
        try:
            return work()
        except Exception as error:
            if self.strict or not faults.is_fault(error):
                raise
            details = "".join(traceback.format_exception(error))
            summary = f"{type(error).__name__}: {error}"
        self._leave_to_python(Signature.of(call).for_types_of(call))
        self._note_fruitless_trace()
        self.remark("fault", details)
        message = f"numfuse failed while compiling {self.label}, so it runs in NumPy ({summary})"
        self.warn_once("fault", f"{message}. Please report this; strict=True shows the traceback.")
        return True

    def _specialize(self, call: Call) -> object:
        from numfuse import frontend

        if self.is_unpickled and self._borrow(call):
            return True
        signature = Signature.of(call)
        runs = self.compiled_calls + self.fallback_calls
        if not self.strict and (reason := self._policy.megamorphism(runs)):
            self.ignored_misses = sys.maxsize
            self.remark("megamorphic", f"{reason}, so new signatures now run in NumPy")
            return False
        try:
            assert self._history
            trace = self.traced(call, self._history)
        except frontend.UncompilableError as refusal:
            if self.strict:
                raise
            self._note_fruitless_trace()
            self.overruns.note_call(refusal)
            driver = self.refused(refusal, call)
            if driver and hasattr(self, "__code__"):
                self.fallback = self.on_host(_while_unchanged(self.__wrapped__, driver))
            driver = driver and self.on_host(driver)
            return self._leave_to_python(signature._replace(steps=refusal.steps), driver)
        return self._request(signature._replace(steps=trace.steps), trace, call)

    def _borrow(self, call: Call) -> bool:
        """Takes code for this call from an earlier unpickled copy, if one has it."""
        from numfuse.jit.families import Member

        if self._family is None:
            function: Any = self.__wrapped__
            options: Any = type(self), self.strict
            self._family = Member(function, options)
            self._history = self._family.history
        found = self._family.find(call) if self._speculate else None
        if found is None or self._versions.has(found.fingerprint.digest, call):
            return False
        return self._compile(*found[:3], True, found.built) is True

    def _request(self, signature: Signature, trace: Trace, call: Call) -> object:
        from numfuse.jit.cache_key import Fingerprint

        if not matches(signature.entry(), call):
            reason = describe_miss(self.__wrapped__, [signature], call)
            raise RuntimeError(f"the guards of {self.label} fail on their own call: {reason}")
        fingerprint = Fingerprint(trace.module, self._speculate, self.device)
        if self._versions.has(fingerprint.digest, call):
            self._note_fruitless_trace()
            return True
        if not self.strict and flags.tf_xla_always_defer_compilation:
            return self._leave_to_python(signature.for_any_size())
        if not self.strict and self.device == "cpu" and self._policy.defers(signature, call):
            self._note_fruitless_trace()
            return False
        if earlier := self._versions.compiled_signatures():
            self.last_recompile = describe_miss(self.__wrapped__, earlier, call)
            self.remark("recompile", self.last_recompile)
        only_sizes = any(matches(known.for_any_size().entry(), call) for known in earlier)
        work = functools.partial(self._compile, signature, trace, fingerprint, only_sizes)
        if self.strict or not flags.tf_xla_async_compilation:
            return work()
        self._background = exclusion.start_thread(lambda: self._in_background(call, work))
        return False

    def _in_background(self, call: Call, work: Callable[[], object]) -> None:
        with exclusion.compiler():
            try:
                self._surviving_faults(call, work)
            except Exception as error:
                self._background_error = error

    def _compile(
        self,
        signature: Signature,
        trace: Trace,
        fingerprint: Fingerprint,
        only_sizes: bool,
        borrowed: Built | None = None,
    ) -> object:
        from numfuse.jit import executable, linking

        start = time.perf_counter()
        built = borrowed or executable.obtain(fingerprint, self.label, signature.flags_id)
        if built is None:
            return ...  # Another thread has changed the flags meanwhile.
        version = linking.link(self.__wrapped__, self.label, signature, trace, built, self.device)
        if self.strict:
            version.trial = None
        if version.speculates or not self.strict:
            version.entry.review_at = CALLS_BEFORE_REVIEW
        self._versions.add(self, version)
        if self._family and not borrowed:
            self._family.share(signature, trace, fingerprint, built)
        self._policy.note_compile(signature, only_sizes)
        self._disk_hits += built.from_disk
        self._compiles += not built.from_disk
        count, seconds = self._compiles + self._disk_hits, time.perf_counter() - start
        if not self.strict:
            self.compiled(trace)
        activity.broadcast(activity.Compile(self.label, count, seconds, built.from_disk))
        return True

    def _note_fruitless_trace(self) -> None:
        if not self.strict:
            self.ignored_misses = self._policy.note_fruitless_trace()

    def _leave_to_python(
        self, signature: Signature, fallback: Callable[..., Any] | None = None
    ) -> bool:
        self._versions.add(self, Version(signature, signature.entry(fallback=fallback)))
        return True

    def _on_review(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], entry: _native.Entry
    ) -> None:
        from numfuse.jit import review

        version = self._versions.get(entry)
        if version and (verdict := review.verdict(self.rival(), version, Call(args, kwargs))):
            with exclusion.compiler():
                if version.speculates and verdict[0] == "restarts":
                    self._speculate = False  # The next miss compiles it again, more cautiously.
                    self._versions.remove(self, entry)
                else:
                    self._versions.demote(self, version)
                self.remark(*verdict)
