"""Checks the derivatives of random programs. Run it from the root of the repository.

python -m tools.fuzz_gradients --programs 1000 --seed 0 --out failures

Each program is differentiated in both modes, and compared with central differences where it is
smooth. Every second one has all its loops checkpointed.
"""

import argparse
import collections
import contextlib
import sys
import traceback
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numfuse as nf
from tests.autodiff.cases import CASES
from tests.autodiff.generated import always_checkpointing, judge
from tests.support.programs.choices import Choices
from tests.support.programs.families import FAMILIES, generate

_FAMILIES = {family.__name__: family for family in FAMILIES}


def _check_cases(order: int) -> int:
    failures = 0
    for name, (function, *args) in CASES.items():
        try:
            with always_checkpointing() if order > 1 else contextlib.nullcontext():
                print(f"{name}: {nf.check_grads(function, args, order)}", flush=True)
        except (AssertionError, TypeError) as error:
            failures += 1
            print(f"{name} FAILED: {error}", flush=True)
    return 1 if failures else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    parser.add_argument("--family", choices=_FAMILIES, help="by default, a mixture")
    parser.add_argument("--out", type=Path, default=Path("fuzz-failures"))
    parser.add_argument("--cases", type=int, metavar="ORDER", help="check the fixed cases instead")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.cases:
        return _check_cases(options.cases)
    verdicts = collections.Counter[str]()
    for seed in range(options.seed, options.seed + options.programs):
        case = generate(Choices.seeded(seed), family=_FAMILIES.get(options.family))
        try:
            with always_checkpointing() if seed % 2 else contextlib.nullcontext():
                verdicts[judge(case)[:100]] += 1
        except Exception as error:
            verdicts["failed"] += 1
            options.out.mkdir(parents=True, exist_ok=True)
            (options.out / f"{seed}.txt").write_text(f"{case}\n{traceback.format_exc()}")
            print(seed, case.family, type(error).__name__, flush=True)
    for verdict, count in verdicts.most_common():
        print(f"{count:7} {verdict}")
    return 1 if verdicts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
