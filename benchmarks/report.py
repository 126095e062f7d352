"""Turns measurements into ratios and a table.

A ratio exists only between two correct runs. Anything else is named in the table and left out of
the means, and a mean that leaves programs out says how many it covers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean, median

from benchmarks.measure import Measurement


@dataclass(frozen=True)
class Row:
    family: str
    name: str
    tools: dict[str, Measurement]

    def speedup(self, tool: str, over: str = "numpy") -> float | None:
        ours, theirs = self.tools[tool].best_s, self.tools[over].best_s
        return theirs / ours if ours and theirs else None

    def lead(self) -> float | None:
        """numfuse's speed-up over the fastest other tool, NumPy included."""
        ratios = [self.speedup("numfuse", over=tool) for tool in self.tools if tool != "numfuse"]
        return min(filter(None, ratios), default=None)

    def problems(self) -> list[str]:
        return [
            f"{self.name} [{tool}] {result.status}: {result.detail}"
            for tool, result in self.tools.items()
            if result.status not in ("ok", "absent")
        ]


def format_table(lines: Sequence[Sequence[str]]) -> str:
    """Aligns the first column left and the others right. Lines may be short or empty."""
    columns = range(max(map(len, lines)))
    widths = [max(len(line[k]) for line in lines if k < len(line)) for k in columns]
    return "\n".join(
        "   ".join(
            cell.rjust(widths[k]) if k else cell.ljust(widths[k]) for k, cell in enumerate(line)
        ).rstrip()
        for line in lines
    )


def format_mean(ratios: Sequence[float | None]) -> str:
    known = [ratio for ratio in ratios if ratio is not None]
    if not known:
        return "-"
    coverage = f" ({len(known)} of {len(ratios)})" if len(known) < len(ratios) else ""
    return f"{geometric_mean(known):.2f}x{coverage}"


def _cell(row: Row, tool: str) -> str:
    result = row.tools[tool]
    if result.best_s is None:
        return result.status if result.status == "absent" else result.status.upper()
    time = f"{1e3 * result.best_s:.3f}"
    if tool == "numpy":
        return time
    return f"{time} {format_mean([row.speedup(tool)]):>8} ({result.first_s:.2f})"


def format_report(rows: list[Row]) -> str:
    tools = list(rows[0].tools)

    def lead(group: list[Row]) -> list[str]:
        return [format_mean([row.lead() for row in group])] if "numfuse" in tools else []

    lines = [["ms, speed-up (first call, s)", *tools]]
    if "numfuse" in tools:
        lines[0].append("numfuse over best other")
    for row in rows:
        lines.append([f"{row.family}/{row.name}", *(_cell(row, t) for t in tools), *lead([row])])
    lines.append([])
    for family in [*dict.fromkeys(row.family for row in rows), "all"]:
        group = [row for row in rows if family in (row.family, "all")]
        means = [format_mean([row.speedup(tool) for row in group]) for tool in tools]
        lines.append([f"geometric mean, {family}", *means, *lead(group)])
    firsts = [[s for row in rows if (s := row.tools[tool].first_s)] for tool in tools]
    lines.append(["correct", *(f"{len(times)} of {len(rows)}" for times in firsts)])
    lines.append(["median first call", *(f"{median(s):.2f} s" if s else "-" for s in firsts)])
    return "\n".join([format_table(lines), *(line for row in rows for line in row.problems())])
