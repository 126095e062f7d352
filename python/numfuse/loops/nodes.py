"""Scalar expressions of the loop IR, and the buffers that they read.

Nodes are interned, so equal expressions are one object and `is` compares them.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Atom, Index, Shape
from numfuse.hlo.ir import BOOL, INT64, DType, Value, dense
from numfuse.hlo.primitives import PRIMITIVES, identity

_serials = itertools.count()


@dataclass(frozen=True, eq=False)
class Buffer:
    """Memory. With no axes, and no `ref` that escapes, it is a mutable variable."""

    dtype: DType
    shape: Shape = ()
    strides: Shape = ()
    ref: Value | None = None  # The HLO reference, if others may name the same memory.
    table: np.ndarray[Any, Any] | None = None  # The contents of a constant.
    serial: int = field(default_factory=lambda: next(_serials))

    @property
    def size(self) -> Index:
        return algebra.product(self.shape)

    def offset(self, index: Shape) -> Index:
        """How many elements from the start `index` lies."""
        if index not in self._offsets:
            self._offsets[index] = algebra.offset_of(index, self.strides)
        return self._offsets[index]

    def surely_has(self, index: Shape) -> bool:
        """Whether the bounds of its symbols prove `index` to be in range."""
        pairs = zip(index, self.shape, strict=True)
        return all(algebra.nonnegative(i) and algebra.nonnegative(n - 1 - i) for i, n in pairs)

    @cached_property
    def _offsets(self) -> dict[Shape, Index]:
        return {}

    def __repr__(self) -> str:
        return f"b{self.serial}"


def temporary(
    dtype: DType, shape: Sequence[Index] = (), order: Sequence[int] | None = None
) -> Buffer:
    return Buffer(dtype, tuple(shape), dense(dtype, shape, order).strides)


class Node:
    """`kind` is `constant`, `index`, `load`, `ufunc` or the name of a primitive.

    `detail` is, in that order: the bytes; the expression; (buffer, index); (ufunc, result
    dtypes, which result, quiet); and whether the primitive is quiet.
    """

    __slots__ = ("__weakref__", "args", "buffers", "detail", "dtype", "kind", "leaves")
    kind: str
    dtype: DType
    args: tuple[Node, ...]
    detail: Any
    leaves: frozenset[Atom]  # The symbols that it depends on.
    buffers: frozenset[Buffer]  # The buffers that it reads.

    @property
    def value(self) -> Any:
        """The NumPy scalar of a constant; None for any other node."""
        return np.frombuffer(self.detail, self.dtype)[0] if self.kind == "constant" else None


_interned: weakref.WeakValueDictionary[Any, Node] = weakref.WeakValueDictionary()
_NOTHING: frozenset[Any] = frozenset()


def _node(kind: str, dtype: DType, args: tuple[Node, ...], detail: Any) -> Node:
    key = (kind, dtype, args, detail)
    node = _interned.get(key)
    if node is None:
        node = Node()
        node.kind, node.dtype, node.args, node.detail = key
        node.leaves = _NOTHING.union(*(arg.leaves for arg in args))
        node.buffers = _NOTHING.union(*(arg.buffers for arg in args))
        if kind == "index":
            node.leaves = algebra.leaves(detail)
        elif kind == "load":
            node.leaves, node.buffers = leaves_of(detail[1]), frozenset(detail[:1])
        _interned[key] = node
    return node


def leaves_of(indices: Iterable[Index]) -> frozenset[Atom]:
    return _NOTHING.union(*map(algebra.leaves, indices))


def constant(value: Any, dtype: DType) -> Node:
    return _node("constant", dtype, (), np.array(value, dtype).tobytes())


TRUE, FALSE = constant(True, BOOL), constant(False, BOOL)


def index(e: Index) -> Node:
    return constant(e, INT64) if isinstance(e, int) else _node("index", INT64, (), e)


def index_of(node: Node) -> Index | None:
    """The inverse of `index`."""
    if node.kind == "constant" and node.dtype == INT64:
        return int(node.value)
    return node.detail if node.kind == "index" else None


def load(buffer: Buffer, at: Sequence[Index] = ()) -> Node:
    at = tuple(at)
    if buffer.table is not None and all(
        isinstance(i, int) and 0 <= i < n for i, n in zip(at, buffer.table.shape, strict=True)
    ):
        return constant(buffer.table[at], buffer.dtype)  # type: ignore[index]
    return _node("load", buffer.dtype, (), (buffer, at))


def margin(kind: str, args: Sequence[Node]) -> Index | None:
    """For an ordering of two indices: the expression that is >= 0 exactly where it holds."""
    if kind not in ("less", "less_equal"):
        return None
    a, b = map(index_of, args)
    return None if a is None or b is None else b - a - (kind == "less")


def primitive(kind: str, dtype: DType, *args: Node, quiet: bool = False) -> Node:
    """Folds what becomes constant when loop variables are replaced by numbers."""
    first = args[0]
    if kind == "select" and first in (TRUE, FALSE):
        return args[1] if first is TRUE else args[2]
    if kind == "select" and args[1] is args[2]:
        return args[1]
    if kind == "bit_not" and first in (TRUE, FALSE):
        return FALSE if first is TRUE else TRUE
    if kind == "add" and dtype.kind in "iu" and args[1].value == 0:
        return first
    if kind in ("bit_and", "bit_or") and dtype == BOOL:
        neutral, absorbing = (TRUE, FALSE) if kind == "bit_and" else (FALSE, TRUE)
        if absorbing in args:
            return absorbing
        if neutral in args:
            return args[first is neutral]
    elif (gap := margin(kind, args)) is not None:
        if algebra.nonnegative(gap) or algebra.nonnegative(-gap - 1):
            return TRUE if algebra.nonnegative(gap) else FALSE
    elif all(arg.kind == "constant" and arg.dtype.kind in "biu" for arg in args):
        if kind in ("equal", "not_equal"):
            return TRUE if (first is args[1]) == (kind == "equal") else FALSE
        if kind == "convert" and dtype != np.float16:
            return constant(first.value.astype(dtype), dtype)
    return _node(kind, dtype, args, quiet)


def all_of(*conditions: Node) -> Node:
    return reduce(partial(primitive, "bit_and", BOOL), conditions, TRUE)


def any_of(*conditions: Node) -> Node:
    return reduce(partial(primitive, "bit_or", BOOL), conditions, FALSE)


def nothing(combiner: str, dtype: DType) -> Node:
    """What an accumulation starts from."""
    return constant(identity(combiner, dtype), dtype)


def ufunc(
    function: np.ufunc, args: Sequence[Node], dtypes: tuple[DType, ...], k: int, quiet: bool
) -> Node:
    return _node("ufunc", dtypes[k], tuple(args), (function, dtypes, k, quiet))


def with_args(node: Node, args: Sequence[Node]) -> Node:
    if node.kind == "ufunc":
        return _node("ufunc", node.dtype, tuple(args), node.detail)
    return primitive(node.kind, node.dtype, *args, quiet=node.detail)


def is_quiet(node: Node) -> bool:
    return bool(node.detail[3] if node.kind == "ufunc" else node.kind in PRIMITIVES and node.detail)


def may_signal(node: Node) -> bool:
    if node.kind not in PRIMITIVES:
        return node.kind == "ufunc"
    uses_floats = any(arg.dtype.kind in "fc" for arg in node.args) or node.dtype == np.float16
    return PRIMITIVES[node.kind].may_signal and (uses_floats or node.kind.startswith("signal_"))


def walk(roots: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """Each distinct node under `roots` once, without looking inside those that `stop` accepts."""
    seen: set[Node] = set()
    pending = list(roots)[::-1]
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            yield node
            if not (stop and stop(node)):
                pending += node.args[::-1]


def loads(roots: Iterable[Node]) -> list[Node]:
    return [node for node in walk(roots, lambda n: not n.buffers) if node.kind == "load"]
