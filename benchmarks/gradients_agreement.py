"""Compares the gradients of the benchmark programs with JAX's gradients of their ports.

The loss is a random sum of all floating-point results, and it is differentiated by every
floating-point array among the arguments. JAX cannot reverse a `while_loop`, so for a port with one
the gradient is compared with `jax.jvp` in a random direction. A port may read the other
triangle of a symmetric matrix, so only the symmetric part of such a gradient is compared. Missing
data is filled in, since a NaN that `jnp.where` leaves out still makes JAX's gradient NaN.
"""

import argparse
import copy
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import numfuse as nf
from benchmarks.checking import leaves
from benchmarks.programs import SCALES, Program, all_programs, select_programs


def _is_float(x: Any) -> bool:
    return np.asarray(x).dtype.kind == "f"


def _without_nan(x: Any) -> Any:
    return np.nan_to_num(x) if isinstance(x, np.ndarray) else x


def _comparable(g: Any, x: Any) -> Any:
    is_symmetric = x.ndim == 2 and np.array_equal(x, x.T)
    return np.asarray(g + g.T if is_symmetric else g)


def _loss(function: Callable[..., Any], args: Sequence[Any], weights: Any, xp: Any) -> Any:
    """Takes the floating-point arrays, and then a tuple of the other arguments."""
    chosen = [k for k, x in enumerate(args) if isinstance(x, np.ndarray) and _is_float(x)]
    others = [k for k in range(len(args)) if k not in chosen]
    order = tuple((chosen + others).index(k) for k in range(len(args)))

    def loss(arrays: Any, rest: Any) -> Any:
        everything = arrays + rest
        results = function(*[everything[k] for k in order])
        total = 0.0
        for result, weight in zip(results if isinstance(results, tuple) else (results,), weights):  # noqa: B905
            if weight is not None:
                total = total + xp.sum(xp.where(weight != 0, result, 0) * weight)
        return total

    return loss, tuple(args[k] for k in chosen), tuple(args[k] for k in others)


def compare(program: Program, size: str) -> tuple[str, float]:
    """How it was compared, and the greatest relative difference in the 2-norm."""
    import jax

    rng, args = np.random.default_rng(0), tuple(map(_without_nan, program.arguments(size)))
    results = leaves(program.function(*copy.deepcopy(args)))
    weights = tuple(
        np.where(np.isfinite(x), rng.uniform(0.5, 1.5, np.shape(x)), 0) if _is_float(x) else None
        for x in results
    )
    loss, arrays, rest = _loss(program.function, args, weights, np)
    if not arrays or all(weight is None for weight in weights):
        return "nothing to differentiate", 0.0
    ours = nf.grad(loss)(arrays, rest)
    port = _loss(program.port("jax"), args, weights, jax.numpy)[0]
    try:
        theirs = jax.jit(jax.grad(lambda arrays: port(arrays, rest)))(arrays)
    except ValueError as error:
        if "Reverse-mode" not in str(error):
            raise
        tangents = tuple(rng.normal(size=x.shape).astype(x.dtype) * x for x in arrays)
        want = jax.jvp(lambda arrays: port(arrays, rest), (arrays,), (tangents,))[1]
        got = sum(np.sum(g * t) for g, t in zip(ours, tangents, strict=True))
        return "jax.jvp", float(abs(got - want) / abs(want))
    pairs = zip(*(map(_comparable, found, arrays) for found in (ours, theirs)), strict=True)
    errors = [np.linalg.norm(a - b) / (np.linalg.norm(b) or 1) for a, b in pairs]
    return "jax.grad", float(np.max(errors))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="of programs or families")
    parser.add_argument("--size", choices=SCALES, default="small")
    options, failed = parser.parse_args(), False
    for program in select_programs(options.names) if options.names else all_programs():
        if program.has_port("jax"):
            method, error = compare(program, options.size)
            agrees = error <= 100 * max(program.rtol, 1e-10)
            failed |= not agrees
            verdict = "agrees" if agrees else "DIFFERS"
            print(f"{program.name:22} {verdict:8} {error:8.1e}  {method}", flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(main())
