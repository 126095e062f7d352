"""Fuzzes `nf.load_hlo`.

`programs` compares compiled code with the interpreter on random modules, and with XLA if JAX is
installed. `text` damages modules: each must be refused with an `HloError`, or else be valid and
run in the interpreter, which checks every index.
"""

import argparse
import collections
import functools
import importlib.util
import itertools
import math
import random
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

import numfuse as nf
from numfuse.hlo.verifier import verify
from numfuse.xla_import.shapes import map_leaves
from tests.support.xla_programs import mutated, random_module

_MAX_RUN_SIZE = 10**6  # Elements in any array of a damaged module that is run.


def with_xla(text: str, arguments: list[Any]) -> list[Any]:
    import jax
    from jax._src.lib import _jax, xla_client

    jax.config.update("jax_enable_x64", True)
    device = jax.devices("cpu")[0]
    proto = xla_client.hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto()
    module = _jax.mlir.hlo_to_stablehlo(proto)
    loaded = device.client.compile_and_load(module, [device], _jax.CompileOptions())
    return list(map(np.asarray, loaded.execute(list(map(jax.device_put, arguments)))))


@functools.cache
def _xla_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"))


def try_program(seed: int, options: argparse.Namespace) -> str:
    text, arguments = random_module(seed, options.ops)
    (options.out / "last.hlo").write_text(text)
    function = nf.load_hlo(text)
    results = {"compiled code": function(*arguments)}
    if importlib.util.find_spec("jax") and not options.no_xla:
        try:
            results["XLA"] = _xla_process().submit(with_xla, text, arguments).result()
        except RuntimeError:  # It refuses a few valid modules, and aborts on others.
            _xla_process.cache_clear()
    for who, result in results.items():
        for ours, theirs in zip(function.interpret(*arguments), result, strict=True):
            assert np.array_equal(ours, theirs), f"{who} differs from the interpreter"
    return " and ".join(results)


def try_text(seed: int, options: argparse.Namespace) -> str:
    rng = random.Random(seed)
    from_file = options.files and rng.random() < 0.7
    text = rng.choice(options.files).read_text() if from_file else random_module(seed, 2)[0]
    (options.out / "last.hlo").write_text(text := mutated(text, rng))
    try:
        function = nf.load_hlo(text)
    except nf.HloError as error:
        assert error.line > 0 and error.column > 0 and error.cause
        return "refused"
    module = function.program().module
    verify(module)
    sizes = (
        math.prod(n for n in x.shape if isinstance(n, int))
        for op in module.body.walk()
        for x in op.results
    )
    if "while" in text or max(sizes, default=0) > _MAX_RUN_SIZE:
        return "loaded"

    def argument(shape: Any) -> Any:
        return np.random.default_rng(seed).integers(-9, 9, shape.dims).astype(shape.type.dtype)

    function.interpret(*map_leaves(argument, function.parameter_shapes), checks=False)
    return "ran"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=("programs", "text"))
    parser.add_argument("files", nargs="*", type=Path, help="more modules to damage")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    parser.add_argument("--ops", type=int, default=6, help="in each random module")
    parser.add_argument("--no-xla", action="store_true")
    parser.add_argument("--out", type=Path, required=True, help="a folder for what fails")
    options, outcomes = parser.parse_args(), collections.Counter[str]()
    options.out.mkdir(parents=True, exist_ok=True)
    end = time.monotonic() + options.seconds
    for seed in itertools.count(options.seed):
        try:
            outcomes[(try_text if options.mode == "text" else try_program)(seed, options)] += 1
        except Exception:
            outcomes["FAILED"] += 1
            (options.out / "last.hlo").rename(options.out / f"{seed}.hlo")
            print(f"seed {seed}: {traceback.format_exc(-2)}", flush=True)
        if time.monotonic() > end:
            break
    print(dict(outcomes), f"in {time.process_time():.0f} s of processor time")
    raise SystemExit("FAILED" in outcomes)


if __name__ == "__main__":
    main()
