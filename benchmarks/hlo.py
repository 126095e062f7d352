"""Times XLA:CPU and `nf.load_hlo` on the same HLO: the JAX ports, and two training steps.

XLA runs first, in a process of its own that saves each program's text, arguments and results.
A ratio is XLA's best time over numfuse's. Every result of numfuse is checked against XLA's.
"""

import argparse
import pickle
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import numfuse
from benchmarks.checking import mismatch
from benchmarks.measure import time_calls
from benchmarks.programs import all_programs

_TRAINING_RTOL = 1e-3


class Case(NamedTuple):
    name: str
    text: str
    arguments: list[Any]
    results: list[Any]
    rtol: float
    compile_s: float
    best_s: float


def _programs() -> Iterator[tuple[str, Any, Callable[[], Sequence[Any]], float]]:
    from benchmarks import hlo_programs

    for step, arguments in hlo_programs.PROGRAMS:
        yield step.__name__, step, arguments, _TRAINING_RTOL
    for p in all_programs():
        if p.has_port("jax"):
            yield p.name, p.port("jax"), lambda p=p: p.arguments("medium"), p.rtol


def _with_xla(name: str, function: Any, given: Sequence[Any], rtol: float, options: Any) -> Case:
    import jax

    lowered, start = function.lower(*given), time.perf_counter()
    compiled = lowered.compile()
    compile_s = time.perf_counter() - start
    # In each port, the arguments that are not static come first.
    dynamic = given[: len(lowered.args_info[0])]

    def on_device() -> Any:
        moved = jax.tree.map(lambda a: jax.numpy.array(a) if np.ndim(a) else a, dynamic)
        return jax.block_until_ready(moved)

    times, first, _ = time_calls(
        lambda *args: jax.block_until_ready(compiled(*args)), on_device, options.budget
    )
    text = compiled.as_text() if options.optimized else lowered.as_text("hlo")
    arguments, results = (list(map(np.asarray, jax.tree.leaves(x))) for x in (dynamic, first))
    return Case(name, text, arguments, results, rtol, compile_s, min(times))


def save_cases(folder: Path, options: argparse.Namespace) -> None:
    for name, function, arguments, rtol in _programs():
        if not options.only or name in options.only.split(","):
            case = _with_xla(name, function, arguments(), rtol, options)
            (folder / name).write_bytes(pickle.dumps(tuple(case)))


def compare(case: Case, budget_s: float) -> float:
    start = time.perf_counter()
    function = numfuse.load_hlo(case.text)
    load_s = time.perf_counter() - start
    times, first, last = time_calls(function, lambda: case.arguments, budget_s)
    for result in first, last:
        if difference := mismatch(result, case.results, case.rtol):
            raise SystemExit(f"{case.name}: {difference}")
    ratio = case.best_s / min(times)
    figures = 1e3 * case.best_s, 1e3 * min(times), ratio, case.compile_s, load_s + times[0]
    print(f"{case.name:20}", *(f"{figure:11.2f}" for figure in figures), flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", help="names, separated by commas")
    parser.add_argument("--optimized", action="store_true", help="the HLO after XLA's passes")
    parser.add_argument("--budget", type=float, default=0.5, help="seconds for each timing")
    options, ratios = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            process.submit(save_cases, Path(folder), options).result()
        headings = "XLA ms", "numfuse ms", "ratio", "XLA first s", "our first s"
        print(f"{'':20}", *(f"{heading:>11}" for heading in headings))
        for path in sorted(Path(folder).iterdir()):
            try:
                ratios.append(compare(Case(*pickle.loads(path.read_bytes())), options.budget))
            except numfuse.HloError as error:
                print(f"{path.name:20} refused: {error.cause}")
    if ratios:
        print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


if __name__ == "__main__":
    main()
