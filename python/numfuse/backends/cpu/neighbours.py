"""Moves neighbouring elements of each lane's row 16 bytes at a time, rather than one by one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from numfuse.backends.cpu import memory
from numfuse.backends.cpu.memory import Address
from numfuse.backends.llvm_builder import Type, Value
from numfuse.hlo import algebra
from numfuse.hlo.algebra import Index
from numfuse.loops.lanes import elements_in_block
from numfuse.loops.nodes import Buffer, Node


def blocks(elements: Iterable[Node]) -> Iterator[tuple[Node, ...]]:
    """The loads among these that fill 16 consecutive bytes, in the order of their addresses."""
    rows: dict[tuple[Buffer, Index], dict[int, Node]] = defaultdict(dict)
    for node in elements:
        buffer, index = node.detail
        if index and elements_in_block(buffer.dtype) > 1:
            offset = buffer.offset(index)
            column = algebra.terms_of(offset).get((), 0)
            rows[buffer, offset - column][column] = node
    for (buffer, _), row in rows.items():
        count = elements_in_block(buffer.dtype)
        for start in sorted(row):
            if all(start + k in row for k in range(count)):
                yield tuple(row.pop(start + k) for k in range(count))


def suits(at: Address, count: int) -> bool:
    """Whether the lanes' blocks lie apart, at even distances."""
    is_apart = not isinstance(at.step, int) or abs(at.step) >= count
    return at.offsets is None and at.lanes >= count and is_apart


def read(at: Address, count: int) -> list[Value]:
    """For each of `count` consecutive elements, its value in all lanes."""
    block = Type(at.element, count)
    rows = [at.pointer.function.load(block, lane.pointer) for lane in memory.each_lane(at)]
    return _transposed([Value.followed_by(*rows[k::count]) for k in range(count)])


def write(at: Address, values: Sequence[Value]) -> None:
    count, rows = len(values), _transposed([value.splat(at.lanes) for value in values])
    for k, lane in enumerate(memory.each_lane(at)):
        start = k - k % count
        at.pointer.function.store(
            rows[k % count].shuffle(range(start, start + count)), lane.pointer
        )


def _transposed(vectors: list[Value]) -> list[Value]:
    """Transposes each square that the vectors' blocks form, by interleaving within blocks."""
    count, lanes = len(vectors), vectors[0].type.lanes
    half = count // 2

    def interleave(a: Value, b: Value, first: int) -> Value:
        picks = [k - k % count + first + k % count // 2 + k % 2 * lanes for k in range(lanes)]
        return a.shuffle(picks, b)

    for _ in range(count.bit_length() - 1):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [interleave(a, b, first) for a, b in pairs for first in (0, half)]
    return vectors
