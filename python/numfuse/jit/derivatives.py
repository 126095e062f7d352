"""Compiles and calls derivatives. With no NumPy to fall back on, all of each must compile."""

from __future__ import annotations

import copy
import functools
import inspect
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import numpy as np

from numfuse import _native, frontend
from numfuse.frontend import History, Trace, UncompilableError, gradients
from numfuse.frontend.errors import Problem
from numfuse.frontend.intrinsics import Intrinsic
from numfuse.frontend.machine import Machine
from numfuse.frontend.values import Native, Partial
from numfuse.hlo.ir import Frame, Op
from numfuse.jit import exclusion, pythons
from numfuse.jit.function import JittedFunction
from numfuse.jit.guards import Call
from numfuse.ops.gradients import carefully
from numfuse.passes.rewriter import Rewriter

_WAY_OUT = (
    "All of a differentiated function must compile. Move these lines out of it, or write them as "
    "docs/python.md and docs/supported.md allow."
)
# Functions whose compiled derivatives are kept after the last wrapper of them has gone.
_KEPT_FUNCTIONS = 128


class DifferentiationError(UncompilableError, TypeError):
    """A derivative cannot be made. `problems` lists each offending line."""

    def __str__(self) -> str:
        lines = [f"{self.name} cannot be differentiated:", *map(str, self.problems)]
        reasons = [problem.reason for problem in self.problems]
        lacks_advice = any("compile" in reason and ";" not in reason for reason in reasons)
        return "\n".join([*lines, _WAY_OUT] if lacks_advice else lines)


class OnlyInPython(TypeError):
    """A call has met one of the rare cases that compiled code leaves to Python."""


class Transformation(Intrinsic):
    """What a derivative computes. Its first argument is the function, if it has one."""

    __name__ = "derivative"

    def plain_call(self, /, *args: Any, **kwargs: Any) -> None:
        """Runs the function itself, so that it raises what it would."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes the calls that the usual code gives up."""
        key = _identify(args[0])[0] if args and callable(args[0]) else None
        try:
            with np.errstate(all="ignore"):
                result = _cautious(self, key)(*args, **kwargs)
        except OnlyInPython as error:
            obstacle = error
        else:
            if "raise" in np.geterr().values() and not _is_finite(result):
                self.plain_call(*args, **kwargs)
            return result
        self.plain_call(*args, **kwargs)
        raise obstacle


def _is_finite(result: Any) -> bool:
    if is_dataclass(type(result)):
        result = [getattr(result, field.name) for field in fields(result)]
    if isinstance(result, tuple | list | dict):
        return all(map(_is_finite, result.values() if isinstance(result, dict) else result))
    is_numeric = isinstance(result, float | complex | np.ndarray | np.generic)
    return not is_numeric or bool(np.isfinite(result).all())


def _on_copies(function: Any, args: Any, kwargs: Any) -> None:
    args, kwargs = copy.deepcopy((args, kwargs))
    function(*args, **kwargs)


@dataclass(frozen=True)
class Gradient(Transformation):
    argnums: int | tuple[int, ...]
    has_aux: bool
    with_value: bool

    def trace(self, m: Machine, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_single = isinstance(self.argnums, int)
        argnums: Any = (self.argnums,) if is_single else self.argnums
        result, found = gradients.gradient(m, function, args, kwargs, argnums, self.has_aux)
        gradient = found[0] if is_single else found
        if self.with_value:
            return result, gradient
        return (gradient, result[1]) if self.has_aux else gradient

    def plain_call(self, function: Any, /, *args: Any, **kwargs: Any) -> None:
        _on_copies(function, args, kwargs)


@dataclass(frozen=True)
class Forward(Transformation):
    has_aux: bool

    def trace(self, m: Machine, function: Any, primals: Any, tangents: Any, /) -> Any:
        return gradients.jvp(m, function, primals, tangents, self.has_aux)

    def plain_call(self, function: Any, primals: Any, tangents: Any, /) -> None:
        _on_copies(function, primals, {})


@dataclass(frozen=True)
class Reverse(Transformation):
    has_aux: bool

    def trace(self, m: Machine, function: Any, /, *primals: Any) -> Any:
        def make(pullback: gradients.Pullback, saved: tuple[Any, ...]) -> Partial:
            export = functools.partial(functools.partial, Derivative(_Pull(pullback)))
            return Partial(Native(functools.partial(pullback.trace, m), exported=export), (saved,))

        return gradients.vjp(m, function, primals, self.has_aux, make)

    def plain_call(self, function: Any, /, *primals: Any) -> None:
        _on_copies(function, primals, {})


@dataclass(frozen=True)
class _Pull(Transformation):
    pullback: gradients.Pullback

    def trace(self, m: Machine, saved: Any, cotangent: Any, /) -> Any:
        return self.pullback.trace(m, saved, cotangent)


def _identify(function: Any) -> tuple[Any, str]:
    """What all the functions share that one piece of source makes, and the device of this one."""
    devices = []
    while not inspect.isfunction(function):
        if isinstance(function, functools.partial):
            inner = function.func
            is_derivative = isinstance(inner, Derivative) and callable(function.args[0])
            function = function.args[0] if is_derivative else inner
        elif inspect.ismethod(function):
            function = function.__func__
        elif isinstance(function, JittedFunction):
            devices.append(function.device)
            function = function.__wrapped__
        elif inspect.isfunction(type(function).__call__) and not isinstance(function, type):
            function = type(function).__call__
        else:
            break
    name = getattr(function, "__name__", type(function).__name__)
    return function.__code__ if inspect.isfunction(function) else name, next(iter(devices), "cpu")


class Derivative(JittedFunction[..., Any]):
    """The compiled versions of one transformation of all the functions that have one `code`."""

    __slots__ = ("_code",)

    def __init__(self, transformation: Transformation, code: Any = None) -> None:
        name = getattr(code, "co_name", code or "pullback")
        super().__init__(transformation, strict=True, label=f"derivative_of_{name}")
        self._code = code

    def traced(self, call: Call, history: History) -> Trace:
        try:
            trace = frontend.trace(self.__wrapped__, *call, history)
        except UncompilableError as refusal:
            code, problems = self._code, refusal.problems
            if inspect.iscode(code):
                start = (Frame(code.co_filename, code.co_firstlineno, code.co_name),)
                problems = tuple(
                    p if p.location[-1].line else Problem(start, p.reason) for p in problems
                )
            name = self.label.removeprefix("derivative_of_")
            raise DifferentiationError(name, problems, refusal.steps) from None
        return replace(trace, module=replace(trace.module, name=self.label))

    def _is_watched(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """A derivative has no lines in Python for a debugger to see."""
        return False

    def _on_miss(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        if reason := pythons.objection():
            return self._refuse_this_python(reason)
        call, additions = Call(args, kwargs), self._versions.additions
        with exclusion.compiler(), exclusion.freeing_cycles():
            return ... if additions != self._versions.additions else self._specialize(call)


class _ExactSizes(History):
    """Keeps sizes fixed, since some of the guesses about those that vary fail for a size of 1."""

    def size_varies(self, path: str, size: int) -> bool:
        return False


class _Cautious(Derivative):
    """Guesses nothing about the data, and says why where the usual code would give up."""

    __slots__ = ()

    def __init__(self, transformation: Transformation, code: Any) -> None:
        super().__init__(transformation, code)
        self._speculate, self._history = False, _ExactSizes()
        _native.Dispatcher.__init__(self, _give_up)

    def traced(self, call: Call, history: History) -> Trace:
        with carefully():
            trace = super().traced(call, history)
        return replace(trace, module=_Explainer(trace.module).run())

    def _on_review(self, *_: object) -> None:
        """There is nothing to give way to."""


def _give_up(*args: Any, **kwargs: Any) -> None:
    raise OnlyInPython("this call cannot be differentiated, since a check in it fails")


class _Explainer(Rewriter):
    def rewrite(self, op: Op) -> Any:
        if op.opcode != "check" or op.attrs["error"]:
            return self.copy(op)
        message = (
            f"this line cannot be differentiated for these values, since {op.attrs['message']}. "
            "Only Python handles that case; test for it before the line"
        )
        self.check(self.new(op.operands[0]), OnlyInPython, message, *self.all_new(op.operands[1:]))
        return None


@functools.cache
def _class_for(device: str) -> type[Derivative]:
    if device == "cpu":
        return Derivative
    from numfuse.jit.cuda.function import CudaFunction

    class CudaDerivative(Derivative, CudaFunction[..., Any]):
        __slots__ = ()

    return CudaDerivative


@functools.lru_cache(_KEPT_FUNCTIONS)
def _usual(transformation: Transformation, code: Any, device: str) -> Derivative:
    return _class_for(device)(transformation, code)


_cautious = functools.lru_cache(_KEPT_FUNCTIONS)(_Cautious)


def derivative(transformation: Transformation, function: Any) -> Derivative:
    """What to call with `function` and then the other arguments of the transformation."""
    if not callable(function):
        raise TypeError(f"only a function can be differentiated, not {function!r}")
    code, device = _identify(function)
    # A pullback keeps what it needs in NumPy's arrays.
    return _usual(transformation, code, "cpu" if isinstance(transformation, Reverse) else device)
