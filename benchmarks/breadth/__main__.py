"""Times every public entry point beside its nearest peers, on a small and a large input.

Each tool runs in a process of its own, with an empty disk cache. A lead is the best peer's time
over numfuse's. numfuse's results are checked against every peer's, and the exit status is 1 if
one differs.
"""

import argparse
import importlib.util
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.breadth import running
from benchmarks.isolation import BLAS_OVERRIDES
from benchmarks.report import format_table


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.breadth", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="cases or entry points")
    parser.add_argument("--without", nargs="+", default=(), choices=("numba", "jax", "torch"))
    parser.add_argument("--budget", type=float, default=0.1, help="seconds for each timing")
    options = parser.parse_args()
    if not (cases := running.select_cases(options.names)):
        parser.error("no case or entry point has such a name")
    for name in BLAS_OVERRIDES:
        os.environ.pop(name, None)
    timings = {}
    for tool in dict.fromkeys(tool for case in cases for tool in case.tools):
        if tool not in options.without and importlib.util.find_spec(tool):
            with tempfile.TemporaryDirectory() as os.environ["NUMFUSE_CACHE_DIR"]:
                with ProcessPoolExecutor(1, get_context("spawn")) as process:
                    job = process.submit(running.measure, tool, options.names, options.budget)
                    timings[tool] = job.result()
    differences = list(running.differences(cases, timings))
    print(format_table(list(running.rows(timings))), *differences, sep="\n")
    return int(bool(differences))


if __name__ == "__main__":
    sys.exit(main())
