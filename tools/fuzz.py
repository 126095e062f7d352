"""Compares random programs under numfuse and NumPy. Run it from the root of the repository.

python -m tools.fuzz --programs 1000 --seed 0 --jobs 2 --out failures
python -m tools.fuzz --reduce failures/123.py
"""

import argparse
import collections
import faulthandler
import functools
import multiprocessing
import os
import pickle
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.cuda import machine
from tests.cuda.fuzzing import on_gpu
from tests.support.programs import obstacles
from tests.support.programs.case import Case
from tests.support.programs.checking import Verdict, judge
from tests.support.programs.choices import Choices
from tests.support.programs.families import FAMILIES, generate
from tests.support.programs.reduction import reduce

# Seconds of processor time after which a program counts as hanging.
_CPU_LIMIT = 15
# Programs that one process judges in a row.
_BATCH = 100
_FAMILIES = {family.__name__: family for family in FAMILIES}
_CLUSTERED = "clustered"  # Programs with statements that do not compile.


def isolated(cases: Sequence[Case]) -> Iterator[Verdict]:
    """Judges the cases in a child process, and in a new one after each crash."""
    done = 0
    while done < len(cases):
        reading, writing = os.pipe()
        child = os.fork()
        if not child:
            _judge_and_exit(cases[done:], writing)
        os.close(writing)
        with open(reading, "rb") as pipe:
            while pipe.peek(1):
                done += 1
                yield pickle.load(pipe)
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            done += 1
            yield Verdict("failed", "hang" if status == -signal.SIGPROF else f"crash ({status})")


def _judge_and_exit(cases: Iterable[Case], descriptor: int) -> None:
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, all_threads=False, chain=True)
    try:
        for case in cases:
            signal.setitimer(signal.ITIMER_PROF, _CPU_LIMIT)
            os.write(descriptor, pickle.dumps(judge(case)))
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(0)


def _judge_seeds(family: str | None, device: str, seeds: range) -> list[tuple[int, Case, Verdict]]:
    make = obstacles.generate if family == _CLUSTERED else generate
    cases = [make(Choices.seeded(seed), family=_FAMILIES.get(family)) for seed in seeds]
    cases = list(map(on_gpu, cases, seeds)) if device == "cuda" else cases
    return list(zip(seeds, cases, isolated(cases), strict=True))


def _reduced(case: Case, verdict: Verdict) -> Case:
    def still_fails(candidate: Case) -> bool:
        (found,) = isolated([candidate])
        return found[:2] == verdict[:2]

    return reduce(case, still_fails)


def _run(
    seeds: range, family: str | None, device: str, jobs: int, out: Path, reductions: int
) -> int:
    statuses, steps, kinds = (collections.Counter[str]() for _ in range(3))
    batches = [seeds[k : k + _BATCH] for k in range(0, len(seeds), _BATCH)]
    out.mkdir(parents=True, exist_ok=True)
    with multiprocessing.get_context("fork").Pool(jobs) as pool:
        for batch in pool.imap(functools.partial(_judge_seeds, family, device), batches):
            for seed, case, verdict in batch:
                statuses[verdict.status] += 1
                steps.update(verdict.steps)
                if verdict.kind:
                    kinds[kind := f"{verdict.status}: {verdict.kind}"] += 1
                    if verdict.status == "failed" and kinds[kind] <= reductions:
                        case = _reduced(case, verdict)
                    (out / f"{seed}.py").write_text(str(case))
                    print(seed, case.family, kind)
            print(f"up to seed {seed}: {dict(statuses)}", flush=True)
    for title, counts in (("Programs", statuses), ("Changed by", steps), ("Kinds", kinds)):
        print(f"{title}:", *(f"{count:7} {name}" for name, count in counts.most_common()), sep="\n")
    return 1 if statuses["failed"] else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of the first program")
    parser.add_argument("--family", choices=[*_FAMILIES, _CLUSTERED], help="by default, a mixture")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="cuda: emulated")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("fuzz-failures"))
    parser.add_argument("--reductions", type=int, default=2, help="of each kind of failure")
    parser.add_argument("--replay", type=Path, nargs="+", default=[], help="saved cases to judge")
    parser.add_argument("--reduce", type=Path, nargs="+", default=[], help="saved cases to shrink")
    options = parser.parse_args()
    if options.device == "cuda":
        machine.load_libraries()
    # A first compilation loads what every child would otherwise load for itself.
    judge(Case("def case(x):\n    return x + 1\n", ("(np.ones(9),)",)))
    for path in options.replay + options.reduce:
        case = Case.parse(path.read_text())
        (verdict,) = isolated([case])
        if verdict.kind and path in options.reduce:
            path.write_text(str(case := _reduced(case, verdict)))
            (verdict,) = isolated([case])
        print(f"{path}: {verdict.status} {verdict.kind}", flush=True)
        if verdict.kind:
            print(case, verdict.detail, sep="", flush=True)
    if options.replay or options.reduce:
        return 0
    seeds = range(options.seed, options.seed + options.programs)
    return _run(
        seeds, options.family, options.device, options.jobs, options.out, options.reductions
    )


if __name__ == "__main__":
    sys.exit(main())
