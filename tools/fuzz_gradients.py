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

from tests.autodiff.generated import always_checkpointing, judge
from tests.support.programs.choices import Choices
from tests.support.programs.families import FAMILIES, generate

_FAMILIES = {family.__name__: family for family in FAMILIES}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    parser.add_argument("--family", choices=_FAMILIES, help="by default, a mixture")
    parser.add_argument("--out", type=Path, default=Path("fuzz-failures"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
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
