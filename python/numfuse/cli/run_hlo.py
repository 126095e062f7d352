"""`numfuse run-hlo`: runs XLA modules and checks their results, like `run_hlo_module`."""

from __future__ import annotations

import argparse
import math
import statistics
import sys
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from numfuse.cli import hlo_inputs, options
from numfuse.jit.hlo_function import HloFunction
from numfuse.xla_import import comparing
from numfuse.xla_import.errors import HloCheckError
from numfuse.xla_import.shapes import leaves

# The default bound, in units in the last place, for types in which that is more than 1e-3.
_DEFAULT_BOUND, _DEFAULT_ULPS = 1e-3, 4
_PATIENCE = 10  # Seconds after which the user is told why nothing is happening.


def _at_least(lowest: int, kind: type) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not lowest <= (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"must be at least {lowest}, not {text}")
        return value

    return number


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = options.Options("run-hlo", "Runs XLA modules, and compares with an interpreter.")
    add, bound = parser.add_argument, _at_least(0, float)
    add(
        "files",
        nargs="+",
        metavar="FILE",
        help="HLO text, a folder of *.hlo, or - for standard input",
    )
    add(
        "--inputs", metavar="X.npz", help="the arguments, by name or else in order; default: random"
    )
    add("--seed", type=_at_least(0, int), default=0, help="of the random arguments")
    add("--output", metavar="Y.npz", help="receives the results, as arr_0, arr_1 and so on")
    add("--print_literals", "--print-literals", action="store_true", help="prints the results")
    add(
        "--reference_platform",
        "--reference-platform",
        "--reference",
        type=str.lower,
        choices=("interpreter", "none", ""),
        default="interpreter",
        metavar="interpreter|none",
        help="what to compare with",
    )
    add("--abs_error_bound", "--abs-error-bound", type=bound, metavar="X", help="default: 1e-3")
    add("--rel_error_bound", "--rel-error-bound", type=bound, metavar="X", help="default: 1e-3")
    add("--iterations", type=_at_least(1, int), metavar="N", help="times so many more calls")
    given = parser.parse_intermixed_args(arguments)
    parser.check_flags()
    given.files = [file for path in given.files for file in _files(path)]
    if given.output and len(given.files) > 1:
        parser.error("--output takes the results of one file")
    parser.protect(given.files, given.output)
    return given


def _files(path: str) -> list[str]:
    inside = Path(path).glob("*.hlo") if path else ()
    return sorted(str(file) for file in inside if not file.is_dir()) or [path]


def _compare(function: HloFunction, actual: Any, expected: Any, given: argparse.Namespace) -> None:
    triples = zip(leaves(function.result_shape), leaves(actual), leaves(expected), strict=True)
    for k, (shape, ours, theirs) in enumerate(triples):
        kind, absolute, relative = shape.type, given.abs_error_bound, given.rel_error_bound
        ulps = _DEFAULT_ULPS * float(kind.part.finfo.eps) if kind.kind in "fc" else 0
        default = max(_DEFAULT_BOUND, ulps)
        if absolute is None:
            absolute = (
                default * max(comparing.typical_size(theirs, kind), 1) if relative is None else 0
            )
        relative = (
            relative if relative is not None else default if given.abs_error_bound is None else 0
        )
        if difference := comparing.mismatch(ours, theirs, kind, absolute, relative):
            raise HloCheckError(f"result {k} differs from the interpreter's: {difference}")


def _interpreted(path: str, function: HloFunction, arguments: Sequence[Any]) -> Any:
    hint = f"{path} is still in the slow reference interpreter; --reference_platform=none skips it"
    timer = threading.Timer(_PATIENCE, tqdm.write, (hint, sys.stderr))
    timer.start()
    try:
        return function.interpret(*arguments, checks=False)
    finally:
        timer.cancel()


def _timed(function: Callable[..., Any], arguments: Sequence[Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - start


def _run(path: str, given: argparse.Namespace) -> str:
    """What there is to say of a module that passes."""
    if path and Path(path).is_dir():
        raise ValueError("this folder has no *.hlo files; name any others one by one")
    function = options.load(path)
    arguments = (
        hlo_inputs.random(function, given.seed)
        if given.inputs is None
        else hlo_inputs.read(function, given.inputs)
    )
    is_compared = given.reference_platform == "interpreter"
    # The interpreter goes first, so that both start from one state of any random numbers.
    expected = _interpreted(path, function, arguments) if is_compared else None
    result, first = _timed(function, arguments)
    if given.output:
        with open(given.output, "wb") as file:
            np.savez(file, *leaves(result))
    if is_compared:
        _compare(function, result, expected, given)
    remarks = [f"{function.check_count} check{'s' * (function.check_count > 1)}"] * bool(
        function.check_count
    )
    if given.iterations:
        rounds = tqdm(range(given.iterations), leave=False, disable=None, delay=0.5)
        times = [1e3 * _timed(function, arguments)[1] for _ in rounds]
        remarks.append(
            f"first call {first:.3g} s; {len(times)} iterations: best {min(times):.4g} ms, "
            f"median {statistics.median(times):.4g} ms"
        )
    literals = "".join(f"\n{x!r}" for x in leaves(result)) if given.print_literals else ""
    return (f" ({'; '.join(remarks)})" if remarks else "") + literals


def main(arguments: Sequence[str]) -> int | None:
    given, failed = _parse(arguments), 0
    for path in tqdm(given.files, unit="module", leave=False, disable=None):
        try:
            line = f"PASS {path}{_run(path, given)}"
        except Exception as error:
            failed += 1
            is_known = isinstance(error, OSError | ValueError | TypeError | HloCheckError)
            cause = str(error) if is_known else f"{type(error).__name__}: {error}"
            line = f"FAIL {path}: {cause.removeprefix(f'{path}: ')}"
        tqdm.write(line.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))
    print(f"{len(given.files) - failed} passed, {failed} failed")
    return 1 if failed else None
