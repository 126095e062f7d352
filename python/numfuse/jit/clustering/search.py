"""Finds how far a cluster reaches from a site, by tracing it with the variables' present values."""

from __future__ import annotations

import ast
import bisect
import functools
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Any

from numfuse import flags
from numfuse.frontend import History, Problem, Trace, UncompilableError
from numfuse.jit.clustering import limits, prints
from numfuse.jit.clustering.flow import bound_names, deleted_names
from numfuse.jit.clustering.outlining import NO_LINE, Outline
from numfuse.jit.clustering.structure import Block, Kind, Site, Structure
from numfuse.jit.overruns import Overruns

# A first trace takes this many statements, and each later one this many times more. So a site costs
# time in proportion to its cluster, however long the function is.
_FIRST_WINDOW, _GROWTH = 12, 8
# Entering and leaving a cluster takes about as long as Python does for so many. An estimate.
_FEWEST_SCALAR_OPS = 10
_PRINTING_WINDOW = 64  # Statements from the first `print` that a cluster goes past.


@dataclass
class Finding:
    """The longest run that compiles, if any, and the problems that were met in looking for it."""

    outline: Outline | None = None
    trace: Trace | None = None
    history: History | None = None
    problems: list[Problem] = field(default_factory=list)

    def obstacles(self) -> list[Problem]:
        """The problems that have a line."""
        return [p for p in dict.fromkeys(self.problems) if p.location[0].line != NO_LINE]


class Search:
    """Remembers the statements that were refused, so that later runs end before them."""

    def __init__(self, structure: Structure, overruns: Overruns) -> None:
        self._structure, self._overruns = structure, overruns
        self._cuts: set[Site] = set()
        self._too_light: set[Site] = set()  # Prints that it did not pay to go past.
        self.kept_out: set[Site] = set()  # Statements that no cluster may hold.

    def expect(self, problems: tuple[Problem, ...]) -> None:
        """Starts again from the problems of the whole function."""
        self._cuts.clear()
        self._too_light.clear()
        self._note(self._structure.top, problems)

    def _note(self, block: Block, problems: tuple[Problem, ...]) -> list[int]:
        found = [k for p in problems if (k := _position(block, p.location[0].line)) is not None]
        self._cuts.update(block.sites[k] for k in found)
        return found

    def find(self, site: Site, values: Mapping[str, Any], limit: int | None = None) -> Finding:
        """A run from `site` that ends no later than the position `limit`."""
        finding, start = Finding(), site.position
        if self._overruns.stop_clustering():
            return finding
        if site.kind is Kind.OPERAND:
            self._attempt(finding, site, start + 1, values)
            return finding
        limit = site.limit if limit is None else limit
        good, bad = start, limit + 1  # The longest end that compiles, and the shortest that fails.
        end = self._reach(site, 1 if site in self._cuts else _FIRST_WINDOW, limit)
        while good < end < bad and not self._overruns.stop_clustering():
            problems = self._attempt(finding, site, end, values)
            if not problems:
                good = end
                end = self._reach(site, max(_GROWTH * (end - start), _FIRST_WINDOW), limit)
            elif positions := [k for k in self._note(site.block, problems) if start <= k < end]:
                end = min(positions)
                bad = end + 1
            else:
                bad = end
            if end >= bad:
                end = (good + bad) // 2
        return finding

    def past_prints(self, found: Finding, values: Mapping[str, Any], limit: int) -> Finding:
        """A run that goes on from one that a `print` has ended, if that pays. Else `found`."""
        if not found.outline or found.outline.is_operand or found.outline.site.block.guarded:
            return found
        site, first = found.outline.site, found.outline.end
        ahead = site.block.sites[first : min(first + _PRINTING_WINDOW, limit)]
        waiting = {each for each in ahead if prints.parse(self._structure.scope, each.node)}
        if not ahead or ahead[0] not in waiting or ahead[0] in self._too_light:
            return found
        longer, end = Finding(), self._reach(site, limit, ahead[-1].position + 1, waiting)
        while not waiting.issuperset(site.block.sites[first:end]) and not longer.trace:
            if problems := self._attempt(longer, site, end, values, printing=True):
                positions = (_position(site.block, p.location[0].line) for p in problems)
                end = min(end - 1, *((first + end) // 2 if k is None else k for k in positions))
        if longer.outline and longer.trace and not longer.outline.is_seen_after_error:
            if limits.numpy_seconds(longer.trace.module.body) >= prints.WORTH_SECONDS:
                longer.problems = found.problems
                return longer
        self._too_light.update(site.block.sites[first:end])
        return found

    def _reach(self, site: Site, window: int, limit: int, passed: Container[Site] = ()) -> int:
        sites, own = site.block.sites, set[str]()
        end = min(site.position + window, limit)
        for position in range(site.position, end):
            here = sites[position]
            is_cut = position > site.position and here in self._cuts
            if (is_cut or here in self.kept_out) and here not in passed:
                return position
            # The memory of an input is freed only when the cluster ends.
            if isinstance(here.node, ast.Delete) and not own.issuperset(deleted_names(here.node)):
                return position
            own.update(bound_names(here.node))
        return end

    def _attempt(
        self,
        finding: Finding,
        site: Site,
        end: int,
        values: Mapping[str, Any],
        printing: bool = False,
    ) -> tuple[Problem, ...]:
        outline, history = Outline(self._structure, site, end, values, printing), History()
        attempt = functools.partial(outline.trace, outline.arguments(values), history)
        try:
            finding.trace = self._overruns.trace_part(attempt)
        except UncompilableError as refusal:
            finding.problems += refusal.problems
            return refusal.problems
        finding.outline, finding.history = outline, history
        return ()


def _position(block: Block, line: int) -> int | None:
    """Of the one statement that is on this line."""
    sites = block.sites
    k = bisect.bisect_left(sites, line, key=lambda site: site.node.end_lineno)
    if line == NO_LINE or k == len(sites) or sites[k].node.lineno > line:
        return None
    return None if k + 1 < len(sites) and sites[k + 1].node.lineno <= line else k


def objection(outline: Outline, trace: Trace, is_whole: bool = False) -> str | None:
    """Why a cluster that compiles should not be compiled, if there is a reason."""
    module, fewest = trace.module, flags.tf_xla_min_cluster_size
    if outline.has_loop or "loop" in module.body.opcodes:
        return None
    size = limits.size_of(module)
    if size < (1 if is_whole else max(fewest, 1)):
        return (
            f"{size} {'op is' if size == 1 else 'ops are'} too few to win; "
            "bring the array statements together, or lower tf_xla_min_cluster_size"
        )
    ops = list(module.body.walk())
    on_arrays = any(x.shape and not x.is_ref for op in ops for x in (*op.operands, *op.results))
    accesses = sum(op.opcode in ("load", "store") for op in ops)
    if not on_arrays and size + accesses < _FEWEST_SCALAR_OPS and not limits.is_eager():
        return "a few single numbers are as quick in Python; set tf_xla_auto_jit=2 to compile this"
    return None
