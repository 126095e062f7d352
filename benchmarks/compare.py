"""Times NumPy programs under numfuse, Numba and JAX, and checks every result against NumPy's.

numfuse gets the unmodified function, with strict=True; the peers get hand-written ports. A time is
the best steady call. The exit status is 1 if any run fails, times out or gives a wrong result.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmarks.measure import TOOLS, Job, Measurement, measure
from benchmarks.programs import FAMILIES, SCALES, Program, select_programs
from benchmarks.report import Row, format_report


def parse_options(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    add = parser.add_argument
    add("--tools", default=",".join(TOOLS), help="default: %(default)s; NumPy always runs")
    add("--only", default=",".join(FAMILIES), help="programs or families; default: %(default)s")
    add(
        "--size",
        choices=SCALES,
        default="medium",
        help="small fits in cache, medium (the default) takes about 100 ms in NumPy, "
        "large ten times that",
    )
    add("--budget", type=float, default=1.0, help="seconds of steady calls per program and tool")
    add("--limit", type=float, default=120.0, help="seconds after which such a run is ended")
    add("--json", type=Path, help="also write the measurements to this file")
    add("--list", action="store_true", help="print the programs' names and run nothing")
    options = parser.parse_args(argv)
    options.tools = list(dict.fromkeys(["numpy", *options.tools.split(",")]))
    if unknown := set(options.tools).difference(TOOLS):
        parser.error(f"no tool is named {', '.join(sorted(unknown))}; use {', '.join(TOOLS)}")
    try:
        options.programs = select_programs(options.only.split(","))
    except ValueError as error:
        parser.error(str(error))
    return options


def compare(program: Program, options: argparse.Namespace) -> Row:
    """Runs the tools back to back, so that a drift in the machine's speed touches them alike."""
    results: dict[str, Measurement] = {}
    with tempfile.TemporaryDirectory() as folder:
        for tool in options.tools:
            if tool == "numpy" or results["numpy"].status == "ok":
                job = Job(program.name, tool, options.size, options.budget, f"{folder}/numpy.npz")
                results[tool] = measure(job, options.limit)
            else:
                results[tool] = Measurement("absent", "NumPy gave no result to check against")
            print(f"{program.name} [{tool}]: {results[tool].status}", file=sys.stderr)
    return Row(program.family, program.name, results)


def main(argv: list[str] | None = None) -> int:
    options = parse_options(argv)
    if options.list:
        print("\n".join(f"{program.family:<10}{program.name}" for program in options.programs))
        return 0
    rows = [compare(program, options) for program in options.programs]
    print(format_report(rows))
    if options.json:
        record = {"size": options.size, "programs": [asdict(row) for row in rows]}
        options.json.write_text(json.dumps(record, indent=1) + "\n")
    return int(any(row.problems() for row in rows))


if __name__ == "__main__":
    sys.exit(main())
