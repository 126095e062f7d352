"""What `explain` gives, and how it is shown as text and as HTML."""

from __future__ import annotations

import html
import linecache
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from numfuse.frontend import Problem
from numfuse.hlo.ir import Location, Module
from numfuse.jit import exclusion
from numfuse.jit.clustering import limits
from numfuse.jit.compilation import for_device
from numfuse.loops import ir
from numfuse.loops.gpu.ir import Kernel, OnHost, is_library_call

_USUAL_REMEDY = "rewrite it with what compiles, or move it out of the hot loop"
# Translucent, to suit light and dark themes.
_CLUSTER_COLOURS = ("#2da44e33", "#0969da33", "#8250df33", "#1b7c8333")
_FALLBACK_COLOUR = "#cf222e33"


class Listing(NamedTuple):
    """The lines of one function."""

    file: str
    function: str
    lines: range


class Loop(NamedTuple):
    """A loop that the user wrote, or those of an array statement."""

    file: str
    line: int
    lanes: int
    threaded: bool
    place: str = ""  # In a cluster that uses the GPU: where it runs, in words.

    @property
    def vectorised(self) -> bool:
        return self.lanes > 1

    def __str__(self) -> str:
        if self.place:
            return self.place
        vectors = f"vectorised ({self.lanes} lanes)" if self.vectorised else "not vectorised"
        return f"{vectors}, {'threaded' if self.threaded else 'one thread'}"


class Cluster(NamedTuple):
    """Lines that compile together; or, if `operand` is its text, one expression in them."""

    number: int
    file: str
    function: str
    lines: range
    size: int  # In ops.
    loops: tuple[Loop, ...]
    operand: str
    assumed: bool  # Whether it rests on a guess at the result of code that does not compile.
    device: str = "cpu"
    why_not_gpu: str = ""  # If that was asked for.


class Fallback(NamedTuple):
    """A line that runs in NumPy. `callers` lead to it, outermost first."""

    file: str
    line: int
    reason: str
    remedy: str
    callers: Location = ()


class _Row(NamedTuple):
    mark: str
    colour: str
    number: int
    text: str
    notes: list[str]


@dataclass(repr=False)
class Explanation:
    name: str
    clusters: list[Cluster] = field(default_factory=list)
    fallbacks: list[Fallback] = field(default_factory=list)
    last_recompile: str | None = None  # The guard that failed, in words.
    listings: list[Listing] = field(default_factory=list)
    undecided: set[tuple[str, int]] = field(default_factory=set)  # Files and lines.
    device: str = "cpu"  # The one that was asked for.

    @property
    def loops(self) -> list[Loop]:
        return [loop for cluster in self.clusters for loop in cluster.loops]

    def add_cluster(
        self, where: Listing, lines: range, module: Module, operand: str = "", assumed: bool = False
    ) -> None:
        compilation = exclusion.on_deep_stack(lambda: for_device(self.device, module))
        body = exclusion.on_deep_stack(lambda: compilation.program).body
        loops: dict[tuple[str, int], Loop] = {}
        for loop in _loops(body, 0, False) if compilation.device == "cpu" else _gpu_loops(body):
            old = loops.get(loop[:2], loop)
            places = "; ".join(dict.fromkeys([*old.place.split("; "), loop.place]))
            loops[loop[:2]] = Loop(
                *loop[:2], max(old.lanes, loop.lanes), old.threaded | loop.threaded, places
            )
        number, size = len(self.clusters), limits.size_of(module)
        found = tuple(sorted(loops.values()))
        cluster = Cluster(number, where.file, where.function, lines, size, found, operand, assumed)
        self.clusters.append(
            cluster._replace(device=compilation.device, why_not_gpu=compilation.refusal)
        )

    def add_fallback(self, problem: Problem) -> None:
        *callers, (file, line, _) = problem.location
        reason, _, remedy = problem.reason.partition("; ")
        if not any(known[:3] == (file, line, reason) for known in self.fallbacks):
            remedy = remedy or _USUAL_REMEDY
            self.fallbacks.append(Fallback(file, line, reason, remedy, tuple(callers)))

    def _heading(self) -> str:
        clusters, lines = len(self.clusters), len({f[:2] for f in self.fallbacks})
        counts = f"{clusters} cluster{'s' * (clusters != 1)}, {lines} line{'s' * (lines != 1)}"
        return f"{self.name}: {counts} left to NumPy"

    def _ending(self) -> Iterator[str]:
        for fallback in self.fallbacks:
            if not any(
                fallback.file == each.file and fallback.line in each.lines for each in self.listings
            ):
                yield f"{fallback.file}:{fallback.line}: {fallback.reason}; {fallback.remedy}"
                yield from (
                    f"    called from {c.filename}:{c.line}" for c in fallback.callers[::-1]
                )
        if self.last_recompile:
            yield f"The last recompile happened because {self.last_recompile}"

    def _rows(self, listing: Listing) -> Iterator[_Row]:
        clusters = [c for c in self.clusters if c[1:3] == listing[:2]]
        for number in listing.lines:
            here = [c for c in clusters if number in c.lines]
            place = listing.file, number
            notes = [_describe(c) for c in here if number == c.lines[0]]
            notes += [str(loop) for c in here for loop in c.loops if loop[:2] == place]
            reasons = [f"{f.reason}; {f.remedy}" for f in self.fallbacks if f[:2] == place]
            mark, colour = "", "transparent"
            if reasons:
                mark, colour = "NumPy", _FALLBACK_COLOUR
            elif place in self.undecided:
                mark = "?"
                notes.append("this depends on code that does not compile; call the function first")
            elif here:
                mark = f"cluster {here[0].number}"
                colour = _CLUSTER_COLOURS[here[0].number % len(_CLUSTER_COLOURS)]
            yield _Row(mark, colour, number, linecache.getline(*place).rstrip(), notes + reasons)

    def __repr__(self) -> str:
        lines = [self._heading()]
        for listing in self.listings:
            lines += ["", f"{listing.file}, in {listing.function}"]
            for row in self._rows(listing):
                lines.append(f"{row.mark:>10} {row.number:4} | {row.text}".rstrip())
                lines += [f"{'':15} | {_indent(row.text)}^ {note}" for note in row.notes]
        ending = list(self._ending())
        return "\n".join([*lines, *[""] * bool(ending), *ending])

    def _repr_html_(self) -> str:
        parts = [f"<b>{html.escape(self._heading())}</b>"]
        for listing in self.listings:
            parts.append(f"<p>{html.escape(f'{listing.file}, in {listing.function}')}</p><pre>")
            for row in self._rows(listing):
                text = html.escape(f"{row.mark:>10} {row.number:4} | {row.text}")
                parts.append(f'<div style="background:{row.colour}">{text}</div>')
                for note in row.notes:
                    text = html.escape(f"{'':15} | {_indent(row.text)}^ {note}")
                    parts.append(f'<div style="font-style:italic;opacity:0.75">{text}</div>')
            parts.append("</pre>")
        parts += [f"<p>{html.escape(line)}</p>" for line in self._ending()]
        return "".join(parts)


def _indent(text: str) -> str:
    return text[: len(text) - len(text.lstrip())]


def _describe(cluster: Cluster) -> str:
    text = f"cluster {cluster.number}: {cluster.size} op{'s' * (cluster.size != 1)}"
    text += f" in {cluster.operand}" if cluster.operand else ""
    text += ", on the GPU" * (cluster.device != "cpu")
    text += f", on the CPU because {cluster.why_not_gpu}" * bool(cluster.why_not_gpu)
    return text + ", if the code before it gives an array like its input" * cluster.assumed


def _loops(body: ir.Body, lanes: int, threaded: bool, is_users: bool = False) -> Iterator[Loop]:
    """`lanes` is 0 outside all loops. `is_users` says whether the user wrote the innermost."""
    for statement in body:
        inner = lanes, threaded, is_users
        if isinstance(statement, ir.For):
            inner = (
                max(lanes, statement.lanes),
                threaded or statement.threaded,
                bool(statement.location),
            )
            if statement.location:
                yield Loop(*statement.location[0][:2], statement.lanes, statement.threaded)
        elif isinstance(statement, ir.Store) and statement.location and lanes and not is_users:
            yield Loop(*statement.location[0][:2], lanes, threaded)
        for nested in statement.bodies():
            yield from _loops(nested, *inner)


def _gpu_loops(body: ir.Body) -> Iterator[Loop]:
    for s in ir.walk(body):
        inside = [s, *ir.walk(s.body)] if isinstance(s, Kernel | OnHost) else [s]
        if isinstance(s, OnHost):
            place = f"on the CPU, because {s.reason}"
        elif isinstance(s, Kernel):
            place = "GPU kernel" if s.threads > 1 else "one GPU thread"
        elif isinstance(s, ir.For):
            place = "the host runs this loop, and launches what is in it"
        elif is_library_call(s):
            place = "GPU library"
        else:
            continue
        locations: list[Location] = [getattr(each, "location", ()) for each in inside]
        for location in filter(None, locations):
            yield Loop(location[0].filename, location[0].line, 1, place == "GPU kernel", place)
