"""Ratios and means come only from runs that were correct."""

import re

from benchmarks.calls import Timing, format_dispatch, format_timings
from benchmarks.measure import Measurement
from benchmarks.report import Row, format_report

ABSENT, WRONG = Measurement("absent", "no port"), Measurement("wrong", "result 0 differs")


def row(family, name, *results):
    measured = [Measurement("ok", "", 0.5, r) if isinstance(r, float) else r for r in results]
    return Row(family, name, dict(zip(("numpy", "numfuse", "numba"), measured, strict=True)))


def cells(report, label):
    [line] = [line for line in report.splitlines() if line.startswith(label)]
    return re.split(" {2,}", line)[1:]


def test_lead_is_over_the_fastest_other_tool_including_numpy():
    assert row("f", "p", 8.0, 1.0, 2.0).lead() == 2
    assert row("f", "p", 8.0, 1.0, 16.0).lead() == 8
    assert row("f", "p", 8.0, 1.0, ABSENT).lead() == 8
    assert row("f", "p", 8.0, WRONG, 2.0).lead() is None


def test_means_are_geometric_and_per_family():
    rows = [
        row("f", "p", 8.0, 4.0, 8.0),
        row("f", "q", 8.0, 1.0, 2.0),
        row("g", "r", 4.0, 8.0, 2.0),
    ]
    report = format_report(rows)
    assert cells(report, "geometric mean, f") == ["1.00x", "4.00x", "2.00x", "2.00x"]
    assert cells(report, "geometric mean, all") == ["1.00x", "2.00x", "2.00x", "1.00x"]
    assert " ".join(cells(report, "f/q")) == (
        "8000.000 1000.000 8.00x (0.50) 2000.000 4.00x (0.50) 2.00x"
    )


def test_absent_and_wrong_runs_are_shown_and_never_counted():
    report = format_report([row("f", "p", 8.0, 2.0, ABSENT), row("f", "q", 8.0, WRONG, ABSENT)])
    assert cells(report, "f/q") == ["8000.000", "WRONG", "absent", "-"]
    assert cells(report, "geometric mean, f") == ["1.00x", "4.00x (1 of 2)", "-", "4.00x (1 of 2)"]
    assert cells(report, "correct") == ["2 of 2", "1 of 2", "0 of 2"]
    assert report.endswith("\nq [numfuse] wrong: result 0 differs")


def test_single_call_table():
    report = format_timings(
        [Timing("exp", "strided", 8, 3e-6, 2e-6), Timing("exp", "strided", 100, problem="no good")]
    )
    assert cells(report, "exp, strided ") == ["3.00", "1.50x", "FAILED"]
    assert cells(report, "geometric mean") == ["1.50x", "-"]
    assert report.endswith("exp, strided, 100: no good")
    assert format_dispatch({"numpy": 4e-7, "numba": None}).endswith("numpy 400 ns, numba absent")
