"""`grad`, `value_and_grad`, `jvp`, `vjp` and `register_gradient`."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, TypeVar

from numfuse.frontend import intrinsics
from numfuse.frontend.bridge import lowered
from numfuse.frontend.machine import Machine
from numfuse.frontend.values import Native, Partial
from numfuse.jit import pickling
from numfuse.jit.derivatives import Derivative, Forward, Gradient, Reverse, derivative
from numfuse.jit.function import Stats
from numfuse.ops.python_numbers import static_int
from numfuse.ops.tracing import Unsupported

F = TypeVar("F", bound=Callable[..., Any])


class GradientFunction(functools.partial):
    """What `grad` and `value_and_grad` give. Those made from the same source share their code."""

    func: Derivative

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = vars(self).get("__qualname__", "")
        if pickling.find(self.__module__, name) is self:
            return str(name)  # It has taken the name of the function that it decorates.
        return _gradient_function, (self.func.__wrapped__, *self.args)

    def __repr__(self) -> str:
        return f"<gradient of {self.args[0]!r}>"

    def stats(self) -> Stats:
        return self.func.stats()

    def compiler_ir(self, /, *args: Any, **kwargs: Any) -> str:
        """As that of a jitted function."""
        return self.func.compiler_ir(*self.args, *args, **kwargs)


def _gradient_function(gradient: Gradient, f: Callable[..., Any]) -> GradientFunction:
    function = GradientFunction(derivative(gradient, f), f)
    for name in ("__module__", "__name__", "__qualname__"):
        if isinstance(value := getattr(f, name, None), str):
            setattr(function, name, value)
    return function


def _positions(argnums: Any, index: Callable[[Any], int] = operator.index) -> Any:
    try:
        return tuple(map(index, argnums)) if isinstance(argnums, Sequence) else index(argnums)
    except TypeError:
        raise TypeError(f"argnums must be an int or a sequence of ints, not {argnums!r}") from None


def grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> GradientFunction:
    """The function that gives the gradient of `f`, which returns a real scalar.

    The gradient has the structure, shapes and dtypes of the argument. `f` works on copies of its
    arguments, and all of it must compile.

    Args:
        argnums: The position of the argument to differentiate by, or several, for a tuple of
            gradients. It may be an array, a float, or tuples, lists, dicts and dataclasses of them.
        has_aux: `f` returns `(value, aux)`, and the new function `(gradient, aux)`.
    """
    return _gradient_function(Gradient(_positions(argnums), bool(has_aux), False), f)


def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> GradientFunction:
    """Like `grad`, but the new function gives `(what f returns, gradient)`."""
    return _gradient_function(Gradient(_positions(argnums), bool(has_aux), True), f)


def jvp(
    f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> Any:
    """`f(*primals)`, and its derivative in the direction of `tangents`, by forward mode.

    With `has_aux`, `f` returns `(value, aux)`, and `aux` is a third result.
    """
    return derivative(Forward(bool(has_aux)), f)(f, primals, tangents)


def vjp(f: Callable[..., Any], *primals: Any, has_aux: bool = False) -> Any:
    """`f(*primals)`, and the function from a cotangent of that to a tuple of those of `primals`.

    With `has_aux`, `f` returns `(value, aux)`, and `aux` is a third result.
    """
    return derivative(Reverse(bool(has_aux)), f)(f, *primals)


def register_gradient(op: Callable[..., Any]) -> Callable[[F], F]:
    """A decorator for the gradient of a custom op, a ufunc or a Python function.

    The rule is called as `rule(cotangent, output, *args, **kwargs)`. It returns the cotangent of
    the one positional argument, or a tuple with one for each, where None stands for zero. It is
    compiled like any other function, and must be linear in `cotangent`.
    """
    if not callable(op):
        raise TypeError(f"register_gradient takes the op's function, not {op!r}")

    def register(rule: F) -> F:
        if not callable(rule):
            raise TypeError(f"a gradient must be a function, not {rule!r}")
        intrinsics.Gradients.rules = {**intrinsics.Gradients.rules, id(op): (op, rule)}
        return rule

    return register


def _tracing(function: Any) -> Callable[[F], F]:
    """Registers what `function` means inside compiled code."""

    def register(handler: F) -> F:
        def checked(m: Machine, /, *args: Any, **kwargs: Any) -> Any:
            try:
                inspect.signature(function).bind(*args, **kwargs)
            except TypeError as error:
                raise Unsupported(f"{function.__name__}() {error}") from None
            return handler(m, *args, **kwargs)

        intrinsics.HANDLERS[function] = checked
        return handler

    return register


def _traced_gradient(
    with_value: bool, m: Machine, f: Any, argnums: Any = 0, has_aux: Any = False
) -> Partial:
    gradient = Gradient(_positions(lowered(m, argnums), static_int), bool(has_aux), with_value)
    return Partial(Native(functools.partial(gradient.trace, m)), (f,))


_tracing(grad)(functools.partial(_traced_gradient, False))
_tracing(value_and_grad)(functools.partial(_traced_gradient, True))


@_tracing(jvp)
def _traced_jvp(m: Machine, f: Any, primals: Any, tangents: Any, has_aux: Any = False) -> Any:
    return Forward(bool(has_aux)).trace(m, f, primals, tangents)


@_tracing(vjp)
def _traced_vjp(m: Machine, f: Any, *primals: Any, has_aux: Any = False) -> Any:
    return Reverse(bool(has_aux)).trace(m, f, *primals)
