"""Measures how much of its speed-up a program keeps when `print` keeps it from compiling whole.

    python -m benchmarks.clustered --only fused,stencil --size medium

Each program is timed with one `print` in the middle of its top-level statements, and with one
between every two of them. A `print` shows one value: an element of what was last assigned.
"""

import argparse
import ast
import contextlib
import copy
import inspect
import io
import linecache
import statistics
import time
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

import numfuse as nf
from benchmarks.checking import leaves, mismatch
from benchmarks.programs import FAMILIES, SCALES, Program, select_programs

ORIGINAL_FAMILIES = FAMILIES[:6]
_WARM_UP_CALLS = 3  # Clusters whose sizes or counters vary are compiled again by a later call.


def _statements(function: Callable[..., Any]) -> tuple[ast.FunctionDef, list[ast.stmt]]:
    node: Any = ast.parse(inspect.getsource(function)).body[0]
    return node, node.body[ast.get_docstring(node) is not None :]


def one_value(variable: Any) -> Any:
    """What a program prints of a variable."""
    if isinstance(variable, np.ndarray):
        return variable.item(0)
    return variable if isinstance(variable, int | float | np.generic) else type(variable).__name__


def with_prints(function: Callable[..., Any], after: Collection[int]) -> Callable[..., Any]:
    """The function, with a `print` after the top-level statements at these positions."""
    node, statements = _statements(function)
    latest, node.body = node.args.args[0].arg, []
    for position, statement in enumerate(statements):
        node.body.append(statement)
        if isinstance(statement, ast.Assign | ast.AugAssign):
            target = (
                statement.target if isinstance(statement, ast.AugAssign) else statement.targets[0]
            )
            while not isinstance(target, ast.Name):
                target = target.elts[0] if isinstance(target, ast.Tuple) else target.value  # type: ignore[attr-defined]
            latest = target.id
        if position in after:
            node.body += ast.parse(f"print(one_value({latest}))").body
    text, filename = ast.unparse(node), f"<{node.name} with prints after {sorted(after)}>"
    linecache.cache[filename] = len(text), None, (text + "\n").splitlines(True), filename
    namespace = {**function.__globals__, "one_value": one_value}
    exec(compile(text, filename, "exec"), namespace)
    printing: Callable[..., Any] = namespace[node.name]
    return printing


def variants(function: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    gaps = range(max(len(_statements(function)[1]) - 1, 1))
    return {
        "one": with_prints(function, [gaps[len(gaps) // 2]]),
        "all": with_prints(function, gaps),
    }


def best_seconds(function: Callable[..., Any], arguments: Any, repeats: int) -> tuple[float, Any]:
    times = []
    for _ in range(repeats):
        fresh = copy.deepcopy(arguments)
        with contextlib.redirect_stdout(io.StringIO()):
            start = time.perf_counter()
            result = function(*fresh)
            times.append(time.perf_counter() - start)
    return min(times), result


def measure(program: Program, size: str, repeats: int) -> tuple[float, dict[str, float]]:
    """The speed-up of the program as it is, and the share of it that each variant keeps."""
    arguments = program.arguments(size)
    numpy_s, want = best_seconds(program.function, arguments, 2)
    whole = nf.jit(program.function, strict=True)
    whole_s, _ = best_seconds(whole, arguments, _WARM_UP_CALLS + repeats)
    shares = {}
    for name, variant in variants(program.function).items():
        seconds, got = best_seconds(nf.jit(variant), arguments, _WARM_UP_CALLS + repeats)
        if detail := mismatch(got, leaves(want), program.rtol):
            raise RuntimeError(f"{program.name} is wrong with prints: {detail}")
        shares[name] = whole_s / seconds  # The prints take NumPy no time to speak of.
    return numpy_s / whole_s, shares


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(ORIGINAL_FAMILIES), help="programs or families")
    parser.add_argument("--size", choices=SCALES, default="medium")
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    print("| Program | Speed-up | Kept with one `print` | Kept with one in every gap |")
    print("| --- | ---: | ---: | ---: |")
    rows = []
    for program in select_programs(options.only.split(",")):
        speed_up, shares = measure(program, options.size, options.repeats)
        rows.append((speed_up, shares["one"], shares["all"]))
        print("| {} | {:.1f} | {:.0%} | {:.0%} |".format(program.name, *rows[-1]), flush=True)
    means = map(statistics.geometric_mean, zip(*rows, strict=True))
    print("| Geometric mean | {:.1f} | {:.0%} | {:.0%} |".format(*means))


if __name__ == "__main__":
    main()
