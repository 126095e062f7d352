"""The benchmark of every entry point."""

import numpy as np

from benchmarks.breadth import running
from benchmarks.breadth.running import Timing
from benchmarks.isolation import run_python


def test_a_case_is_timed_beside_its_peer_at_both_sizes():
    done = run_python("-m", "benchmarks.breadth", "cooling", "--budget", "0", capture_output=True)
    _, *rows = (line.split() for line in done.stdout.splitlines())
    assert done.returncode == 0
    assert [(row[0], row[1], row[5]) for row in rows] == [
        ("clusters/cooling", size, "numpy") for size in ("100", "300000")
    ]


def test_the_lead_is_over_the_best_peer_and_a_wrong_result_is_named():
    [case] = running.select_cases(["swirl"])

    def timed(seconds, value):
        return {("jit", "swirl", n): Timing(0.0, seconds, [np.full(2, value)]) for n in case.sizes}

    timings = {"numfuse": timed(1.0, 7.0), "numpy": timed(9.0, 7.0), "jax": timed(3.0, 8.0)}
    assert [row[3] for row in running.rows(timings)] == ["lead", "3.00x", "3.00x"]
    assert ["beside jax" in line for line in running.differences([case], timings)] == [True, True]
