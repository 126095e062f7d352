"""Times `nf.grad` against the compiled forward function, and against `jax.jit(jax.grad(...))`.

Each tool runs in a process of its own, as their idle threads would slow the other. JAX's arguments
are on its device beforehand. Every gradient is checked against JAX's.
"""

import argparse
import importlib.util
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, NamedTuple

import numpy as np

from benchmarks.checking import leaves
from benchmarks.gradients_programs import PROGRAMS
from benchmarks.measure import time_calls


class Timing(NamedTuple):
    first_s: float
    best_s: float
    result: list[Any]


def _timed(function: Callable[..., Any], args: Any, budget_s: float) -> Timing:
    time.sleep(0.05)  # Lets the threads of the last function go to sleep.
    times, _, last = time_calls(function, lambda: args, budget_s)
    return Timing(times[0], min(times[1:]), [np.asarray(x) for x in leaves(last)])


def _measure(tool: str, names: Sequence[str], budget_s: float) -> list[Timing]:
    import numfuse as nf

    timings = []
    for name in names:
        loss, make = PROGRAMS[name]
        args = make(np.random.default_rng(0))
        if tool == "jax":
            import jax

            from benchmarks import gradients_jax

            gradient = jax.jit(jax.grad(getattr(gradients_jax, name)))
            args = jax.block_until_ready(jax.device_put(args))

            def function(*args: Any, gradient: Any = gradient) -> Any:
                return jax.block_until_ready(gradient(*args))
        else:
            function = nf.grad(loss) if tool == "gradient" else nf.jit(loss, strict=True)  # type: ignore[assignment]
        timings.append(_timed(function, args, budget_s))
    return timings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(PROGRAMS)}")
    parser.add_argument("--budget", type=float, default=0.3, help="seconds for each timing")
    parser.add_argument("--no-jax", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.names) - set(PROGRAMS):
        parser.error(f"there is no program {', '.join(sorted(unknown))}")
    names = options.names or list(PROGRAMS)
    has_jax = not options.no_jax and importlib.util.find_spec("jax") is not None
    columns = []
    for tool in ("forward", "gradient", "jax")[: 2 + has_jax]:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            columns.append(pool.submit(_measure, tool, names, options.budget).result())
    print(
        "| Loss | Forward, ms | Gradient, ms | Forward runs | First call, s | JAX, ms | Speed-up |"
    )
    print("| --- " * 7 + "|")
    speedups = []
    for name, forward, ours, *peers in zip(names, *columns, strict=True):
        cells = [f"`{name}`", f"{1e3 * forward.best_s:.3g}", f"{1e3 * ours.best_s:.3g}"]
        cells += [f"{ours.best_s / forward.best_s:.1f}", f"{ours.first_s:.1f}"]
        for peer in peers:
            for got, want in zip(ours.result, peer.result, strict=True):
                np.testing.assert_allclose(got, want, 1e-7, 1e-9 * np.abs(want).max(), err_msg=name)
            speedups.append(peer.best_s / ours.best_s)
            cells += [f"{1e3 * peer.best_s:.3g}", f"{speedups[-1]:.2f}x"]
        print(f"| {' | '.join(cells)} |")
    if speedups:
        print(f"\nGeometric mean of the speed-ups: {statistics.geometric_mean(speedups):.2f}x")


if __name__ == "__main__":
    main()
