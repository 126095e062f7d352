"""Turns the files that `benchmarks.compare --json` writes into the manual's table and chart.

python -m benchmarks.publish small.json medium.json large.json --chart docs/performance.svg
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.bounds import Roof, measure_roof
from benchmarks.measure import Measurement
from benchmarks.programs import select_programs
from benchmarks.report import Row, format_mean

Runs = dict[str, list[Row]]  # By size.


def read(path: Path) -> tuple[str, list[Row]]:
    record = json.loads(path.read_text())
    return record["size"], [
        Row(row["family"], row["name"], {t: Measurement(**m) for t, m in row["tools"].items()})
        for row in record["programs"]
    ]


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _lead(row: Row) -> str:
    text = format_mean([lead := row.lead()])
    return f"**{text}**" if lead and lead < 1 else text


def family_table(runs: Runs) -> Iterator[str]:
    yield _line("Family", *(f"Lead, {size}" for size in runs), "Over NumPy, medium")
    yield _line(*["---"] * (len(runs) + 2))
    for family in [*dict.fromkeys(row.family for row in runs["medium"]), "all"]:
        groups = {size: [r for r in runs[size] if family in (r.family, "all")] for size in runs}
        leads = (format_mean([row.lead() for row in group]) for group in groups.values())
        yield _line(family, *leads, format_mean([r.speedup("numfuse") for r in groups["medium"]]))


def program_table(runs: Runs, roof: Roof) -> Iterator[str]:
    tools = list(runs["medium"][0].tools)
    yield _line("Program", *tools, "Bound", *(f"Lead, {size}" for size in runs))
    yield _line(*["---"] * (len(tools) + len(runs) + 2))
    for rows in zip(*runs.values(), strict=True):
        row = rows[list(runs).index("medium")]
        [program] = select_programs([row.name])
        seconds = [*(row.tools[tool].best_s for tool in tools), roof.seconds(program, "medium")]
        times = (f"{1e3 * s:.3g}" if s else "" for s in seconds)
        yield _line(f"{row.family}/`{row.name}`", *times, *map(_lead, rows))


def other_figures(runs: Runs) -> Iterator[str]:
    for size, rows in runs.items():
        slowest = min(rows, key=lambda row: row.speedup("numfuse") or 0)
        least = format_mean([slowest.speedup("numfuse")])
        yield f"{size}: least over NumPy, {slowest.name}: {least}"
        peaks = {
            row.name: (ours - theirs) / 2**20
            for row in rows
            if (ours := row.tools["numfuse"].peak_bytes)
            and (theirs := row.tools["numpy"].peak_bytes)
        }
        worst, usual = max(peaks, key=peaks.__getitem__), median(peaks.values())
        yield f"{size}: MiB over NumPy's peak: median {usual:.0f}, {worst} {peaks[worst]:.0f}"
    rows = runs.get("small", runs["medium"])  # A short call says most about what the first adds.
    for tool in rows[0].tools:
        results = [row.tools[tool] for row in rows]
        cold = [m.first_s - m.best_s for m in results if m.first_s and m.best_s]
        warm = [m.warm_s - m.best_s for m in results if m.warm_s and m.best_s]
        for label, added in (("empty", cold), ("warm", warm)):
            if added and tool != "numpy":
                usual, most = median(added), max(added)
                yield f"{tool}, first call, {label} cache: median {usual:.3f} s, most {most:.3f} s"


def draw(rows: list[Row], path: Path) -> None:
    """Each family's speed-up over NumPy, for each tool."""
    from matplotlib import figure, rc_context, ticker

    families = list(dict.fromkeys(row.family for row in rows))[::-1]
    chart = figure.Figure(figsize=(7, 5.5), layout="constrained")
    axes = chart.subplots()
    for k, tool in enumerate(("numfuse", "numba", "jax")):
        groups = ([r.speedup(tool) for r in rows if r.family == family] for family in families)
        means = [geometric_mean(filter(None, group)) if any(group) else 0 for group in groups]
        label = {"numfuse": "numfuse, unmodified", "numba": "Numba port", "jax": "JAX port"}[tool]
        axes.barh([y + 0.27 * (1 - k) for y in range(len(families))], means, 0.27, label=label)
    axes.set(xscale="log", xlim=(1, None), xlabel="Speed-up over NumPy (geometric mean)")
    axes.set_yticks(range(len(families)), families)
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}x"))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "numfuse"}):
        chart.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.publish", description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+", help="one for each size, medium among them")
    parser.add_argument("--chart", type=Path, help="needs matplotlib")
    options = parser.parse_args(argv)
    runs, roof = dict(map(read, options.runs)), measure_roof()
    if "medium" not in runs:
        parser.error("none of the files is a run at the medium size")
    print(*family_table(runs), "", *program_table(runs, roof), "", *other_figures(runs), sep="\n")
    print(f"Roof: {roof.operations_per_s / 1e9:.0f} GFLOP/s, {roof.bytes_per_s / 1e9:.0f} GB/s")
    if options.chart:
        draw(runs["medium"], options.chart)


if __name__ == "__main__":
    main()
