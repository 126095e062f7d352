"""How a function that is not elementwise gives its derivative.

    def _inverse_gradient(g, y, a):
        return -adjoint(y) @ g @ adjoint(y)

    result = with_gradient(_inverse_gradient, result, a)

A rule takes the cotangent of the output, the output and the inputs, and gives the cotangent of each
input. Forward mode comes from transposing it. A complex cotangent here is the pair of those of the
real and imaginary parts, so a rule applies the conjugate transpose of the derivative.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from numfuse.hlo import algebra
from numfuse.hlo.ir import Value
from numfuse.ops import layout
from numfuse.ops.array import Array, Scalar, Tensor, array_or_scalar, new_array
from numfuse.ops.registry import xp
from numfuse.ops.tracing import builder
from numfuse.ops.values import cast, prim

_order: ContextVar[int] = ContextVar("numfuse_derivative_order", default=0)
_is_careful: ContextVar[bool] = ContextVar("numfuse_careful_derivative", default=False)


def derivative_order() -> int:
    """How many more times the code being traced may be differentiated."""
    return _order.get()


@contextmanager
def differentiating(more: int) -> Iterator[None]:
    token = _order.set(_order.get() + more)
    try:
        yield
    finally:
        _order.reset(token)


def is_careful() -> bool:
    """Whether rules must let a zero cotangent win over data that is NaN or infinite.

    Usually they need not: a gradient that holds NaN is thrown away, and made again `carefully`.
    """
    return _is_careful.get()


@contextmanager
def carefully() -> Iterator[None]:
    token = _is_careful.set(True)
    try:
        yield
    finally:
        _is_careful.reset(token)


@dataclass(frozen=True, eq=False)
class Rule:
    """The attribute of a `derived` op, whose operands are its results and then the inputs.

    `pullback(cotangents, outputs, inputs)` works on values, where None stands for zero. If the rule
    has a `name`, it is the user's, and the results must depend on nothing but the inputs. If it
    `may_be_hasty`, it may ask `is_careful`.
    """

    pullback: Callable[
        [Sequence[Value | None], Sequence[Value], Sequence[Value]], Sequence[Value | None]
    ]
    name: str | None = None
    may_be_hasty: bool = False


CONSTANT = Rule(lambda cotangents, outputs, inputs: ())
_SAME = Rule(lambda cotangents, outputs, inputs: cotangents)


def is_inexact(x: Value | Tensor) -> bool:
    return x.dtype.kind in "fc"


def derived(rule: Rule, outputs: Sequence[Value], inputs: Sequence[Value]) -> Sequence[Value]:
    """`outputs`, whose derivative is the rule's and not that of the code that made them."""
    types = [x.type for x in outputs]
    return builder().emit("derived", [*outputs, *inputs], types, {"rule": rule}).results


def holding(like: Tensor, x: Value) -> Tensor:
    """A new array or scalar that is as `like` in all but its contents."""
    if isinstance(like, Array):
        return new_array(x, layout.named_order("K", like.ndim, like.ref))
    return Scalar(x)


def detached(x: Any) -> Any:
    """The tensor `x`, on which no derivative is to depend."""
    if not derivative_order() or not is_inexact(x):
        return x
    return holding(x, *derived(CONSTANT, [x.read()], ()))


def changing_like(x: Value, smooth: Value) -> Value:
    """`x`, with the derivative of `smooth`: a formula for it that sets no special value apart."""
    return derived(_SAME, [x], [smooth])[0] if derivative_order() else x


def fitted(g: Value, x: Value) -> Value:
    """`g` as a cotangent of `x`: summed over the axes that were broadcast, and in its dtype."""
    b, extra = builder(), len(g.shape) - len(x.shape)
    axes = [k for k, n in enumerate(g.shape) if k < extra or (x.shape[k - extra] == 1 and n != 1)]
    if g.dtype.kind == "c" and x.dtype.kind != "c":
        g = prim.real(g)
    if axes:
        kept = [d for k, d in enumerate(algebra.dims(x.shape), extra) if k not in axes]
        g = b.reindex(b.reduce(g, "add", axes), kept, x.shape)
    return cast(g, x.dtype)


def with_gradient(rule: Callable[..., Any], output: Any, *inputs: Tensor) -> Any:
    """`output`, a tensor or a list of them, with `rule` as its derivative.

    For a list the rule gets lists too, with None for a cotangent that is known to be zero. The
    rule runs in another module, so any size that it needs must come from its arguments.
    """
    if not derivative_order() or not any(map(is_inexact, inputs)):
        return output
    several = isinstance(output, list)

    def pullback(*groups: Sequence[Any]) -> list[Value | None]:
        gs, ys, xs = ([x and array_or_scalar(x) for x in group] for group in groups)
        found = rule(gs, ys, *xs) if several else rule(*gs, *ys, *xs)
        pairs = zip(found if isinstance(found, tuple) else [found], groups[2], strict=True)
        return [None if g is None or not is_inexact(x) else fitted(g.read(), x) for g, x in pairs]

    outputs = output if several else [output]
    attribute = Rule(pullback, may_be_hasty=True)
    values = derived(attribute, [y.read() for y in outputs], [x.read() for x in inputs])
    results = list(map(holding, outputs, values))
    return results if several else results[0]


def weighted(product: Callable[[Any, Any], Any], g: Any, data: Any) -> Any:
    """`product(g, data)`, which sums products of an element of each, for a cotangent `g`."""
    plain = product(g, data)
    if not is_careful():
        return plain
    is_known = xp.isfinite(data)
    spoilt = product((g != 0).astype(g.dtype), (~is_known).astype(data.dtype))
    return xp.where(spoilt != 0, plain, product(g, xp.where(is_known, data, 0)))


def adjoint(a: Any) -> Any:
    """The conjugate transpose of each matrix."""
    return (xp.conjugate(a) if a.dtype.kind == "c" else a).mT
