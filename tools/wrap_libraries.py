"""Runs two libraries' own tests twice: as they are, and with their Python functions in `nf.jit`.

    pip install scipy scikit-learn
    python -m tools.wrap_libraries [scipy.signal.windows] [sklearn.preprocessing]

It fails if any test's outcome differs. This module is also the pytest plugin that wraps them.
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from types import FunctionType
from typing import Any

TESTS = {
    "scipy.signal.windows": "scipy.signal.tests.test_windows",
    "sklearn.preprocessing": "sklearn.preprocessing.tests",
}
_PACKAGE, _RESULTS = "NUMFUSE_WRAP_PACKAGE", "NUMFUSE_WRAP_RESULTS"
_outcomes: dict[str, str] = {}
_jitted: dict[FunctionType, Any] = {}
_faults: list[str] = []


def wrap(package: str) -> None:
    """Replaces each function and method that the package defines, wherever it has been imported."""
    import numfuse as nf

    def is_own(obj: Any) -> bool:
        return f"{obj.__module__}.".startswith(f"{package}.")

    def swapped(obj: Any) -> Any:
        if type(obj) is FunctionType and is_own(obj):
            return _jitted.setdefault(obj, nf.jit(obj))
        if type(obj) is tuple and any(type(item) is FunctionType for item in obj):
            return tuple(map(swapped, obj))
        return obj

    def replace(owner: Any) -> None:
        for name, member in list(vars(owner).items()):
            if type(member) is dict and not name.startswith("__"):  # A table of functions.
                member.update({key: swapped(value) for key, value in member.items()})
            elif swapped(member) is not member:
                setattr(owner, name, swapped(member))

    importlib.import_module(package)
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == package.partition(".")[0]:
            replace(module)
            for member in list(vars(module).values()):
                if isinstance(member, type) and is_own(member):
                    replace(member)
    if scipy_tables := sys.modules.get(
        "scipy._lib._array_api"
    ):  # Its tests look functions up here.
        table = scipy_tables.xp_capabilities_table
        table.update({twin: table[plain] for plain, twin in _jitted.items() if plain in table})
    nf.add_activity_listener(_note_fault)


def _note_fault(event: Any) -> None:
    if event.kind == "remark" and event.topic == "fault":
        _faults.append(f"{event.name}: {event.message}")


def pytest_configure(config: Any) -> None:
    if package := os.environ.get(_PACKAGE):
        wrap(package)
        # Many of the functions only check arguments, and some tests allow no warning at all.
        from numfuse.jit import faults

        faults.warn = lambda function, message: None


def pytest_runtest_logreport(report: Any) -> None:
    if _outcomes.get(report.nodeid, "passed") == "passed":
        _outcomes[report.nodeid] = report.outcome


def pytest_sessionfinish() -> None:
    clusters = [cluster for jitted in _jitted.values() for cluster in jitted.clusters]
    counts = {
        "functions wrapped": len(_jitted),
        "functions that ran compiled whole": sum(bool(f.compiled_calls) for f in _jitted.values()),
        "clusters that ran compiled": sum(bool(c.compiled_calls) for c in clusters),
        "compiled calls": sum(f.stats().compiled_calls for f in _jitted.values()),
    }
    results = {"outcomes": _outcomes, "counts": counts, "faults": _faults}
    Path(os.environ[_RESULTS]).write_text(json.dumps(results))


def run_tests(package: str, wrapped: bool) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {_RESULTS: f"{folder}/results.json", _PACKAGE: package * wrapped}
        env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
        options = ["-q", "--tb=short", "-p", "no:cacheprovider", "-p", "tools.wrap_libraries"]
        command = [sys.executable, "-m", "pytest", *options, "--pyargs", TESTS[package]]
        subprocess.run(command, cwd=folder, env=env, stdout=sys.stderr, check=False)
        return json.loads(Path(env[_RESULTS]).read_text())


def main() -> int:
    differences = 0
    for package in sys.argv[1:] or TESTS:
        before, after = run_tests(package, False)["outcomes"], run_tests(package, True)
        changed = {test for test, _ in before.items() ^ after["outcomes"].items()}
        print(f"{package}: {dict(Counter(before.values()))}; {len(changed)} outcomes changed")
        for test in sorted(changed):
            print(f"  {test}: {before.get(test)}, then {after['outcomes'].get(test)}")
        print(*(f"  {name}: {count}" for name, count in after["counts"].items()), sep="\n")
        print(f"  compiler faults: {len(after['faults'])}", *after["faults"], sep="\n")
        differences += len(changed) + len(after["faults"]) + (not before)
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
