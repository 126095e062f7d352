"""`np.einsum`: a view, a matrix product, or a sum of products over one index space."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index, Shape
from numfuse.hlo.ir import Value
from numfuse.ops import layout
from numfuse.ops.array import Array, allocate, new_array
from numfuse.ops.conversion import asarray, result_type
from numfuse.ops.library.control import unwrapped, without_warnings
from numfuse.ops.products import matrix_product
from numfuse.ops.rearranging import permuted, reshaped
from numfuse.ops.reductions import combine, reduced
from numfuse.ops.registry import implements
from numfuse.ops.sizes import broadcast_shapes, is_equal, require_equal
from numfuse.ops.tracing import Unsupported, builder
from numfuse.ops.values import ask, cast, widened

# A letter, or a negative number for an axis of the ellipsis.
Label: TypeAlias = Hashable
Labels: TypeAlias = tuple[Label, ...]


class _Term(NamedTuple):
    value: Value
    labels: Labels  # One for each axis, all different.


def _labels(text: str, ndim: int) -> Labels:
    before, dots, after = text.partition("...")
    return (*before, *range(len(before) + len(after) - ndim if dots else 0, 0), *after)


def _parsed(subscripts: str, arrays: Sequence[Array]) -> tuple[list[Labels], Labels]:
    """The labels of the operands and of the result."""
    stand_ins = [np.zeros((1,) * a.ndim) for a in arrays]
    rank = np.ndim(ask(np.einsum, subscripts, *stand_ins))
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    inputs = [_labels(text, a.ndim) for text, a in zip(left.split(","), arrays, strict=True)]
    once = "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    return inputs, _labels(right if arrow else f"...{once}", rank)


def _sizes(arrays: Sequence[Array], inputs: Sequence[Labels]) -> dict[Label, Index]:
    sizes: dict[Label, Index] = {}
    for a, labels in zip(arrays, inputs, strict=True):
        own: dict[Label, Index] = {}
        for label, n in zip(labels, a.sizes, strict=True):
            own[label] = require_equal(own.get(label, n), n, "a diagonal of sizes {} and {}")
        for label, n in own.items():
            (sizes[label],) = broadcast_shapes((sizes.get(label, n),), (n,))
    return sizes


def _viewed(a: Array, labels: Labels, space: Labels, sizes: dict[Label, Index]) -> Array:
    """`a` with one axis for each label of `space`."""
    shape = tuple(sizes[label] for label in space)
    dims = dict(zip(space, algebra.dims(shape), strict=True))
    stretched = [n != sizes[c] and is_equal(n, 1) for c, n in zip(labels, a.sizes, strict=True)]
    return a.viewed([0 if s else dims[c] for c, s in zip(labels, stretched, strict=True)], shape)


class _Contraction:
    """Multiplies terms, and sums over the labels that the result lacks."""

    def __init__(self, sizes: dict[Label, Index]) -> None:
        self._sizes = sizes

    def _shape(self, labels: Sequence[Label]) -> Shape:
        return tuple(self._sizes[label] for label in labels)

    def _spread(self, term: _Term, space: Labels) -> Value:
        dims = dict(zip(space, algebra.dims(self._shape(space)), strict=True))
        return builder().reindex(term.value, [dims[c] for c in term.labels], self._shape(space))

    def directly(self, terms: Sequence[_Term], result: Labels) -> Value:
        space = tuple(dict.fromkeys(itertools.chain(result, *(term.labels for term in terms))))
        if len(terms) == 2 and (product := self._as_matmul(*terms, result=result)):
            return product
        factors = [self._spread(term, space) for term in terms]
        product = functools.reduce(functools.partial(combine, np.multiply), factors)
        summed = range(len(result), len(space))
        return reduced(np.add, product, summed) if summed else product

    def _as_matmul(self, *pair: _Term, result: Labels) -> Value | None:
        left, right = (set(term.labels) for term in pair)
        batch = [c for c in result if c in left & right]
        rows, columns = ([c for c in result if c in s] for s in (left - right, right - left))
        inner = [c for c in pair[0].labels if c not in result]
        if not (rows and columns and inner) or not left ^ right <= set(result):
            return None

        def matrices(term: _Term, *groups: list[Label]) -> Value:
            x = self._spread(term, (*batch, *groups[0], *groups[1]))
            merged = [algebra.product(self._shape(group)) for group in groups]
            return reshaped(x, (*self._shape(batch), *merged))

        x, y = matrices(pair[0], rows, inner), matrices(pair[1], inner, columns)
        labels = [*batch, *rows, *columns]
        product = reshaped(matrix_product(x, y, x.dtype), self._shape(labels))
        return permuted(product, [labels.index(c) for c in result])

    def in_pairs(self, terms: list[_Term], result: Labels) -> Value:
        """Contracts, again and again, the two terms that leave the fewest axes."""
        while len(terms) > 2:
            options = []
            for i, j in itertools.combinations(range(len(terms)), 2):
                rest = [term for k, term in enumerate(terms) if k not in (i, j)]
                needed = set(result).union(*(term.labels for term in rest))
                own = dict.fromkeys(terms[i].labels + terms[j].labels)
                options.append((tuple(c for c in own if c in needed), [terms[i], terms[j]], rest))
            labels, pair, rest = min(options, key=lambda option: len(option[0]))
            terms = [*rest, _Term(new_array(self.directly(pair, labels)).read(), labels)]
        return self.directly(terms, result)


@implements(np.einsum)
def einsum(subscripts: Any, /, *operands: Any, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str) or not isinstance(optimize, bool | str):
        raise Unsupported("np.einsum compiles with a string of subscripts, and no explicit path")
    arrays = [asarray(x) for x in operands]
    inputs, output = _parsed(subscripts, arrays)
    sizes = _sizes(arrays, inputs)
    if len(arrays) == 1 and len(sizes) == len(output):
        return unwrapped(_viewed(arrays[0], inputs[0], output, sizes))
    space = tuple(dict.fromkeys((*output, *sorted(sizes, key=str))))
    spread = [_viewed(a, c, space, sizes).ref for a, c in zip(arrays, inputs, strict=True)]
    order = layout.common_order(spread[0].shape, spread)
    dtype = result_type(*arrays)
    result = allocate(dtype, spread[0].shape[: len(output)], [k for k in order if k < len(output)])
    terms = []
    for a, labels in zip(arrays, inputs, strict=True):
        distinct = tuple(dict.fromkeys(labels))
        value = widened(cast(_viewed(a, labels, distinct, sizes).read(), dtype))
        terms.append(_Term(value, distinct))
    contraction = _Contraction(sizes)
    with without_warnings():
        total = (contraction.in_pairs if optimize else contraction.directly)(terms, output)
        # NumPy adds to a zero, which no negative zero survives.
        result.write(combine(np.add, total, builder().constant(0, total.dtype)))
    return unwrapped(result)
