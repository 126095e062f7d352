"""Checks that no array is written after a list took a copy of it in place of a reference."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping

from numfuse.frontend.errors import Problem
from numfuse.hlo.aliasing import Aliasing, root, written_refs
from numfuse.hlo.ir import Module, Op, Region, Value

_REASON = (
    "this writes to an array that a list holds, and the list has a run-time length; append a copy"
)
_SHARED = (
    "an array in a list of run-time length is returned, and may have another name; "
    "append a copy, or return np.array() of the list"
)


def stale_copies(
    module: Module, aliasing: Aliasing, copies: Mapping[Op, Value]
) -> Iterator[Problem]:
    """`copies` maps each op that made such a copy to the array that must stay as it is."""
    ops = list(module.body.walk())
    position = {op: k for k, op in enumerate(ops)}
    # A write can follow a copy if it comes after the start of the outermost loop around the copy.
    starts = dict(_outermost_loops(module.body, None))
    writes = [(op, root(ref)) for op in ops if not op.regions for ref in written_refs(op)]
    for copy, array in copies.items():
        if copy not in position:
            continue
        sources = aliasing.sources(array)
        sources |= {x for pair in module.overlaps if pair & sources for x in pair}
        for write, target in writes:
            later = position[write] > position[copy]
            since = copy if later else starts[copy]
            if since is None or position[write] <= position[since]:
                continue
            if any(_may_be(aliasing, target, source, position, since, copy) for source in sources):
                yield Problem(write.location, _REASON)


def shared_copies(
    module: Module, aliasing: Aliasing, copies: Mapping[Op, Value], lists_arrays: bool
) -> Iterator[Problem]:
    """If the caller gets arrays out of such a list, nothing else may have shared their memory."""
    regions = [module.body, *(region for op in module.body.walk() for region in op.regions)]
    home = {op: region for region in regions for op in region.ops}
    returned = {x for result in module.body.results for x in aliasing.sources(result)}
    made = [(op, array) for op, array in copies.items() if op in home]
    taken_out = {array for op, array in made if op.operands[0] is array}
    if not lists_arrays and not taken_out & returned:
        return
    stored = [(op, aliasing.sources(array)) for op, array in made if array not in taken_out]

    def is_fresh(array: Value, copy: Op) -> bool:
        if array.opcode == "cond" and array.op and _same_trip(array.op, copy, home):
            inside = {op for region in array.op.regions for op in region.ops}
            arms = aliasing.arrivals(array)
            return all(x.opcode == "alloc" and x.op in inside or is_fresh(x, copy) for x in arms)
        return array.opcode == "alloc" and bool(array.op and _same_trip(array.op, copy, home))

    for op, array in made:
        sources = aliasing.sources(array)
        others = [other for other, read in stored if other is not op and read & sources]
        alone = not sources & returned and all(_exclusive(op, other, home) for other in others)
        if array not in taken_out and not (alone and is_fresh(array, op)):
            yield Problem(op.location, _SHARED)
        elif array in taken_out and (
            op.operands[0] is not array or lists_arrays and array in returned
        ):
            yield Problem(op.location, _SHARED)


def _exclusive(first: Op, second: Op, home: Mapping[Op, Region]) -> bool:
    """Whether they lie in different arms of one branch."""
    return any(
        first in one.walk() and second in other.walk()
        for op in home
        if op.opcode == "cond"
        for one, other in itertools.permutations(op.regions)
    )


def _same_trip(first: Op, second: Op, home: Mapping[Op, Region]) -> bool:
    """Whether `second` runs at most once for each time that `first` does."""
    loops = [op for op in home[first].walk() if op.opcode == "loop"]
    return not any(second in loop.regions[0].walk() for loop in loops)


def _may_be(
    aliasing: Aliasing, target: Value, source: Value, position: dict[Op, int], since: Op, copy: Op
) -> bool:
    """Whether `target` may be the memory that `source` was when it was copied."""
    if target.op and target.op.opcode == "alloc" and position.get(target.op, 0) > position[since]:
        # It is new on each trip of the loops around it, but an inner loop may copy it repeatedly.
        return target is source and since is not copy and _repeats(target.op, copy, since, position)
    return source in aliasing.sources(target)


def _repeats(alloc: Op, copy: Op, outermost: Op, position: dict[Op, int]) -> bool:
    """Whether a loop that starts after `alloc` holds both `copy` and a write to that memory."""
    for loop in outermost.regions[0].walk():
        if loop.opcode == "loop" and position[loop] > position[alloc]:
            if copy in loop.regions[0].walk() and alloc.result in map(root, written_refs(loop)):
                return True
    return False


def _outermost_loops(region: Region, loop: Op | None) -> Iterator[tuple[Op, Op | None]]:
    for op in region.ops:
        yield op, loop
        for inner in op.regions:
            yield from _outermost_loops(inner, loop or (op if op.opcode == "loop" else None))
