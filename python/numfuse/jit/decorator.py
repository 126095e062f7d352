"""`jit`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, TypeVar, overload

from numfuse.jit.function import JittedFunction

P = ParamSpec("P")
R = TypeVar("R")


class _Decorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> JittedFunction[P, R]: ...


@overload
def jit(
    f: Callable[P, R], *, strict: bool = False, device: str = "cpu"
) -> JittedFunction[P, R]: ...
@overload
def jit(*, strict: bool = False, device: str = "cpu") -> _Decorator: ...
def jit(f: Any = ..., *, strict: bool = False, device: str = "cpu") -> Any:
    """Compiles a NumPy function, for the arguments that it meets, without changing what it does.

    Use it as `@jit`, `@jit(strict=True)` or `jit(f)`.

    Args:
        strict: Raise `UncompilableError` where a part would otherwise run in NumPy.
        device: "cpu", or "cuda" for an NVIDIA GPU.
    """
    if device not in ("cpu", "cuda"):
        raise ValueError(f"numfuse has no backend for the device {device!r}; use 'cpu' or 'cuda'")
    if f is ...:
        return functools.partial(jit, strict=strict, device=device)
    if isinstance(f, staticmethod | classmethod):
        return type(f)(jit(f.__func__, strict=strict, device=device))
    if not callable(f):
        raise TypeError(f"jit takes a function, not {f!r}; pass its options by keyword")
    function = f.__wrapped__ if isinstance(f, JittedFunction) else f
    if device == "cuda":
        from numfuse.jit.cuda.function import CudaFunction

        return CudaFunction(function, strict)
    return JittedFunction(function, strict)
